"""Split a command as a shell would, and explain what only a shell could do."""

import re
import shlex

from toolcall_spi import InvalidToolCallError

_MAX_LENGTH = 32_768

_QUOTED = re.compile(r"""'[^']*+'|"(?>[^"\\]|\\.)*+"|\\\r\n|\\.""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+|\$\(|`|[\r\n]")
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
# What a word processor or a web page makes of a space, a quote or a flag's hyphen.
_TYPOGRAPHIC = re.compile(r"[\xa0\u2018\u2019\u201c\u201d]|(?<!\S)[\u2010-\u2015\u2212\uff0d]")


def split_command(command: str, program: str, example: str) -> list[str]:
    """Return a command's words, without the program's name if it leads. Nothing is expanded.

    Raises:
        InvalidToolCallError: It is empty, or needs a shell. The first message gives `example`.
    """
    if len(command) > _MAX_LENGTH:
        raise InvalidToolCallError(f"command is longer than {_MAX_LENGTH:,} characters.")
    if _UNSENDABLE.search(command):
        raise InvalidToolCallError("command cannot contain a NUL character or a lone surrogate.")
    line = _QUOTED.sub(_join_lines, command.removeprefix("\ufeff")).strip()
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InvalidToolCallError(f"command cannot be split into words: {error}.") from None

    bare = _QUOTED.sub("_", line)
    found = _OPERATOR.search(bare)
    if found:
        raise InvalidToolCallError(
            f"command is not run by a shell, so {found[0]!r} does not work. Make separate calls, "
            "one command each; both output streams are returned. Quote an argument that "
            "contains such a character."
        )
    found = _TYPOGRAPHIC.search(bare)
    if found:
        raise InvalidToolCallError(
            f"command contains the typographic character U+{ord(found[0]):04X}. "
            "Use plain spaces, quotes and hyphens, or put the text in quotes."
        )
    if words and re.match(r"\w+=", words[0]):
        raise InvalidToolCallError(
            "command cannot set a variable. The shell tool can, and the operator's pass_env "
            "setting passes on the host's variables."
        )
    if words and words[0].lower() == program:
        del words[0]
    if not words:
        raise InvalidToolCallError(f'command is empty. Send for example "{example}".')
    return words


def _join_lines(quoted: re.Match[str]) -> str:
    return "" if quoted[0] in ("\\\n", "\\\r\n") else quoted[0]
