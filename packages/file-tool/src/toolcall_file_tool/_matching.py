"""Match a model's pattern against lines, in time that grows only with the text.

The engine is Rust's `regex`, as in ripgrep. It comes with pydantic-core, which has wheels for
every platform that we support, and which offers one question only: does this text hold a match?
"""

import bisect
import functools
import itertools
import re
from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

from toolcall_safe_path.masking import MASK
from toolcall_spi import InvalidToolCallError

Test = Callable[[str | bytes], bool]

_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$#&~-]")
# An escape, a counted repeat, or else the brace that Rust refuses and other engines take as text.
_BRACE = re.compile(r"\\[pPxuUb]\{[^}]*\}|\\.|\{\d+(?:,\d*)?\}|(\{)", re.DOTALL)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
# These make a pattern match one line by itself, but not that line within its file.
_WHOLE_TEXT_ONLY = re.compile(r"\\[Az]|\(\?\w*-\w*m")
_LOOKS_LIKE_REGEX = re.compile(r"\||\.[*+]|\\[\w.(\[$|]|^\^|\$\Z|\[.+\]|\(\?")


class Matcher:
    """One pattern. Raises `InvalidToolCallError` if it cannot be used.

    Attributes:
        in_line: Tells whether a line matches.
        in_text: Is false only if no line of a text matches. It takes ASCII bytes too.
    """

    def __init__(self, pattern: str, *, regex: bool, ignore_case: bool) -> None:
        if "\n" in pattern:
            raise InvalidToolCallError(
                "file_search matches one line at a time. Give one line as pattern, and use context."
            )
        self._flags = "(?mi)" if ignore_case else "(?m)"
        self._source = _in_rusts_syntax(pattern) if regex else _escape(pattern)
        try:
            self.in_line = _compile(self._flags + self._source)
        except SchemaError as error:
            raise InvalidToolCallError(_refusal(str(error))) from None
        self.in_text: Test = self.in_line
        if regex and _WHOLE_TEXT_ONLY.search(pattern):
            self.in_text = lambda text: True
        self._inside = functools.cache(self._compile_inside)

    def beside_masks(self, line: str) -> bool:
        """Tell whether a masked line matches, whatever its masks stand for.

        A search skips the files whose real text has no match. If a match could depend on a mask,
        then whether it is shown would tell the model something about the real value.
        """
        parts = line.split(MASK)
        for index, part in enumerate(parts):
            # A value may start or end with a letter or not, which matters to `\b`.
            lefts = "a " if index > 0 else [""]
            rights = "a " if index < len(parts) - 1 else [""]
            test = self._inside(index > 0, index < len(parts) - 1)
            if all(test(left + part + right) for left, right in itertools.product(lefts, rights)):
                return True
        return False

    def end_of_match(self, line: str) -> int:
        """Return about where the first match in a line ends."""
        test, step = self._inside(False, True), 16
        ends = range(step, len(line), step)
        return step * bisect.bisect_left(ends, True, key=lambda end: test(line[:end]))

    def _compile_inside(self, left: bool, right: bool) -> Test:
        """Return a test for a match that has one more character on those sides."""
        try:
            return _compile(f"{self._flags}{'.' * left}(?:{self._source}){'.' * right}")
        except SchemaError:  # As with a pattern that ends in a comment.
            return lambda text: False


def hint_for_no_match(pattern: str, *, regex: bool) -> str:
    """Return advice for a pattern that may have been meant in another notation, or nothing."""
    if re.fullmatch(r"/.+/[gimsu]*", pattern) and (regex or _LOOKS_LIKE_REGEX.search(pattern)):
        return "The slashes were searched for too. Send the bare pattern, with regex true."
    if regex and re.search(r"\\[|(+?{]", pattern):
        return r"In this syntax \| \( \+ \? and \{ are plain characters, unlike in grep's."
    if regex and re.search(r"[\w)]\(.*\)|\w\[.+\]|\$\w", pattern):
        return "The pattern was taken as a regular expression. For plain text, leave regex out."
    if not regex and (_LOOKS_LIKE_REGEX.search(pattern) or "*" in pattern):
        return "The pattern was taken as plain text. For a regular expression, set regex true."
    if pattern != pattern.strip():
        return "The white space around the pattern was searched for too."
    return ""


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def _in_rusts_syntax(pattern: str) -> str:
    r"""Rewrite two things that RE2 and PCRE take and Rust does not: `\Q…\E`, and a plain `{`."""
    pattern = _QUOTED.sub(lambda m: m[0] if m[1] is None else _escape(m[1]), pattern)
    return _BRACE.sub(lambda m: r"\{" if m[1] else m[0], pattern)


def _compile(source: str) -> Test:
    schema = core_schema.str_schema(pattern=source, regex_engine="rust-regex")
    return SchemaValidator(schema).isinstance_python


def _refusal(error: str) -> str:
    if "size limit" in error:
        return "file_search needs a simpler pattern, with fewer repeats."
    reason = error.strip().rpartition("\n")[2].removeprefix("error: ")
    return (
        f"file_search cannot use the pattern: {reason}. The syntax is ripgrep's, without "
        "look-around and back-references. For literal text, leave regex out."
    )
