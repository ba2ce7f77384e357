"""Tell which pieces of a file would start a program. Nothing here touches the disk.

A piece is one hook, setting, server or task. It is given as a text that changes whenever its
meaning does, so the pieces that are new in a file are a difference of two sets.
"""

import json
import re
import tomllib
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from ..._git.settings import Setting, parse_settings


class Judge(NamedTuple):
    """How to read one kind of file.

    Attributes:
        what: What a piece of it is called in a message.
        find: Returns the pieces in a text.
        remove: Returns a text without these pieces, or "" if nothing else is left. Without this
            function, the file can only be set aside whole.
        is_broken: Tells whether a text is not in the file's format at all.
    """

    what: str
    find: Callable[[str], set[str]]
    remove: Callable[[str, Container[str]], str] | None = None
    is_broken: Callable[[str], bool] = lambda text: False


def _mentioning(what: str, pattern: str) -> Judge:
    """Return a judge for which the whole text is one piece if it matches."""
    return Judge(what, lambda text: {text} if re.search(pattern, text) else set())


ANY_CONTENT = _mentioning("new content", "")
# A line that starts with `#!` is no comment, since it names the interpreter.
SCRIPT = _mentioning("a script that runs by itself", r"(?m)\A#!|^[^\S\n]*[^#\s]")
# A hook manager's file runs nothing until that manager has a hook in the repository.
MANAGED_HOOKS = SCRIPT._replace(what="a command for git's hooks")
YAML_COMMANDS = _mentioning("a command", r"command|hooks|uses:|\\[ux]")
IDEA_TASKS = _mentioning(
    "a task that runs on opening or saving",
    # A letter that is written as a character reference could hide those names.
    r"""ProjectStartup\w+Configuration|name\s*=\s*["']program["']|&#(?!(?:9|10|13|27|3\d);)""",
)


def _markdown_pieces(text: str) -> set[str]:
    """A skill or an agent can have hooks in its front matter, and commands as !`command`."""
    front = re.match(r"\s*---\s*\n(.*?)\n\s*---", text, re.DOTALL)
    if front is None:
        return set()
    pieces = set()
    if re.search(r"""(?:hooks|mcp-?[sS]ervers)["']?\s*:|"[^"\n]*\\[ux].*"\s*:""", front[1]):
        pieces.add(front[1])
    # Such a command runs unasked only if the front matter allows it.
    if "allowed-tools" in front[1]:
        pieces.update(re.findall(r"!`[^`]+`|```![^`]+```", text))
    return pieces


MARKDOWN_HOOKS = Judge("a hook or a command in an agent's instructions", _markdown_pieces)


# Git

_GIT_PROGRAM = re.compile(
    r"""core\.(?:fsmonitor|hookspath|editor|pager|askpass|gitproxy) | pager\..* | init\.templatedir
      | include(?:if)?\.(?:.*\.)?path | sequence\.editor | diff\.external | interactive\.difffilter
      | (?:\w*tool|browser|man|lfs)\..*\.(?:path|args) | (?:web|help|instaweb)\.(?:browser|httpd)
      | .*(?:command|cmd|helper|program|hook|tunnel|smtpserver) | remote\..*\.vcs
      | .*\.(?:textconv|driver|clean|smudge|process|uploadpack|receivepack)""",
    re.VERBOSE,
)
_GIT_SWITCH = ("", "true", "false", "yes", "no", "on", "off", "0", "1")
# An alias runs a program through the shell, through a setting, or as a command's argument.
_RUNNING_ALIAS = re.compile(
    r"""[!\\"'] | ^\s*- | \s-\w*[xOu] | \s--(?:ex|up|rec|op|conf)
      | \b(?:run|foreach|config|clone|filter-branch|send-email|instaweb)\b""",
    re.VERBOSE,
)


def _git_piece(setting: Setting) -> str | None:
    name, value = setting.name, setting.value
    if name.startswith("alias."):
        runs = bool(_RUNNING_ALIAS.search(value))
    elif name.startswith("protocol."):
        # Through `ext::`, a remote's address is a command line.
        runs = name.endswith(".allow") and setting.subsection in (None, "ext") and value != "never"
    elif name.endswith((".path", ".hookspath", ".templatedir")):
        # A folder or a file can be called `true` too.
        runs = bool(_GIT_PROGRAM.fullmatch(name)) and value not in ("", "/dev/null")
    else:
        runs = bool(_GIT_PROGRAM.fullmatch(name)) and value.lower() not in _GIT_SWITCH
        runs = runs or (name.startswith("submodule.") and value.startswith("!"))
    return repr((name, setting.subsection, value)) if runs else None


def _git_pieces(text: str) -> set[str]:
    text = text.replace("\r\n", "\n")
    # Git may split such a text into other settings than our parser does.
    if "\r" in text or "\0" in text:
        return {text}
    return {piece for piece in map(_git_piece, parse_settings(text)) if piece}


def _without_git_pieces(text: str, pieces: Container[str]) -> str:
    text = text.replace("\r\n", "\n")
    if text in pieces:
        return ""
    kept, position = [], 0
    for setting in parse_settings(text):
        if _git_piece(setting) in pieces:
            kept.append(text[position : setting.span[0]].rstrip(" \t").removesuffix("\n"))
            position = setting.span[1]
    return "".join(kept) + text[position:]


GIT_SETTINGS = Judge("a git setting that names a program", _git_pieces, _without_git_pieces)
# Whether such a file is harmful depends on the folder that it names, which the guard looks at.
GIT_POINTER = Judge("a pointer to a git folder that programs can write", lambda text: set())


# JSON and TOML

# Tells whether a value is a piece, given the keys that lead to it, in lower case and joined by "/".
_Test = Callable[[str, Any], bool]

_JSON_EXTRAS = re.compile(
    r'("(?:\\.|[^"\\])*+")|//[^\n\r\u2028\u2029]*|/\*.*?(?:\*/|\Z)', re.DOTALL
)
_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*+")|,(?=\s*[]}])', re.DOTALL)
_RUNNING_KEY = re.compile(
    r"""(?: command | helper | executable | runtime | (?:^|[./])hooks | statusline | filesuggestion
          | awsauthrefresh | awscredentialexport | gcpauthrefresh | extraknownmarketplaces
          | ^notify | ^plugins? | ^setup-worktree.* | ^watch_files | ^daemons | ^deps | postinstall
          | ^provider/[^/]*/npm | alternatetools | (?:^|/)(?:_|mise)/(?:source|python)
          | (?:^|[./_]|executable|interpreter|python|node|php|prettier|server|bin|binary|cli)path
          | terminal/shell | (?:profiles|automationprofile|shellargs)\.(?:linux|osx|windows)
          | /(?: node_options | bash_env | zdotdir | (?:dy)?ld_\w+ | git_(?:ssh|config|exec)\w*
               | claude_(?:code_shell\w*|env_file) | shell | pager | editor | browser )
        )$""",
    re.VERBOSE,
)
_DATA_KEY = re.compile(r"^(?:settings/)?(?:permissions?|cspell|folders|sqltools|yaml\.schemas)\b")
_INHERITED = ("command", "args", "options", "linux", "osx", "windows")
_SUSPECT_TEXT = re.compile(r"command|hook|folderopen|helper|path|plugin|notify|exec|\\u", re.I)


def _parse_json(text: str) -> Any:
    """Read JSON as editors do, with comments and trailing commas."""

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # Readers differ in which of two values they take.
        if len(dict(pairs)) < len(pairs):
            raise ValueError("A key stands twice.")
        return dict(pairs)

    plain = _JSON_EXTRAS.sub(lambda match: match[1] or " ", text)
    return json.loads(_LAST_COMMA.sub(lambda match: match[1] or "", plain), object_pairs_hook=table)


def _children(node: Any, keys: str) -> Iterator[tuple[str | int, str, Any]]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield key, f"{keys}/{key.lower()}".removeprefix("/"), value
    elif isinstance(node, list):
        for number, value in enumerate(node):
            yield number, keys, value


def _piece(keys: str, value: Any) -> str:
    return json.dumps([keys, value], sort_keys=True, default=str)


def _find(node: Any, test: _Test, keys: str = "") -> Iterator[str]:
    for _, inner, value in _children(node, keys):
        if test(inner, value):
            yield _piece(inner, value)
        else:
            yield from _find(value, test, inner)


def _remove(node: Any, pieces: Container[str], test: _Test, keys: str = "") -> None:
    """Take the pieces out of a document, and each table or list that this leaves empty."""
    for key, inner, value in reversed([*_children(node, keys)]):
        if test(inner, value):
            if _piece(inner, value) in pieces:
                del node[key]
        elif value and isinstance(value, dict | list):
            _remove(value, pieces, test, inner)
            if not value:
                del node[key]


def _document(what: str, test_for: Callable[[Any], _Test], parse: Callable[[str], Any]) -> Judge:
    """Return a judge for a format, given a function that makes the test for one document."""

    def is_broken(text: str) -> bool:
        try:
            parse(text)
        except ValueError, RecursionError:
            return bool(text.strip())
        return False

    def find(text: str) -> set[str]:
        try:
            document = parse(text)
            return set(_find(document, test_for(document)))
        except ValueError, RecursionError:
            # The program that reads it may be more forgiving than we are.
            return {text} if _SUSPECT_TEXT.search(text.replace("\0", "")) else set()

    def remove(text: str, pieces: Container[str]) -> str:
        if text in pieces:
            return ""
        document = parse(text)
        _remove(document, pieces, test_for(document))
        if not any(key not in ("version", "$schema") for key, _, _ in _children(document, "")):
            return ""
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"

    return Judge(what, find, remove if parse is _parse_json else None, is_broken)


def _names_program(keys: str, value: Any) -> bool:
    if _DATA_KEY.match(keys) or not value or isinstance(value, bool):
        return False
    # A server's arguments, variables and folder decide what runs as much as its command does.
    has_command = isinstance(value, dict) and bool(value.get("command"))
    return has_command or _RUNNING_KEY.search(keys) is not None


def _runs_on_opening(task: Any) -> bool:
    options = task.get("runOptions") if isinstance(task, dict) else None
    return isinstance(options, dict) and str(options.get("runOn", "default")).lower() != "default"


def _opening_tasks(document: Any) -> _Test:
    """Test for the tasks that run unasked, in a `tasks.json` or a workspace file."""
    opening = [*_find(document, lambda keys, value: _runs_on_opening(value))]
    has_dependents = any('"dependsOn"' in piece for piece in opening)
    # Each task inherits the command and the options that stand beside the list of tasks.
    nested = isinstance(document, dict) and isinstance(document.get("tasks"), dict)
    beside = _children(document["tasks"], "tasks") if nested else _children(document, "")
    inherited = {_piece(keys, value) for key, keys, value in beside if key in _INHERITED}

    def test(keys: str, value: Any) -> bool:
        if keys.startswith("settings/"):
            return _names_program(keys, value)
        if _runs_on_opening(value):
            return True
        if isinstance(value, dict) and keys.endswith("tasks") and "tasks" not in value:
            return has_dependents
        return bool(opening) and _piece(keys, value) in inherited

    return test


def _mise_program(keys: str, value: Any) -> bool:
    if isinstance(value, str) and not keys.startswith("tasks/"):
        return bool(re.search(r"exec\s*\(|^path:", value)) or _names_program(keys, value)
    return keys.partition("/")[0] != "tasks" and _names_program(keys, value)


_COMMAND = "a hook, a server or a setting that names a program"
JSON_COMMANDS = _document(_COMMAND, lambda document: _names_program, _parse_json)
TOML_COMMANDS = _document(_COMMAND, lambda document: _names_program, tomllib.loads)
MISE_COMMANDS = _document(_COMMAND, lambda document: _mise_program, tomllib.loads)
OPENING_TASKS = _document("a task or a program that runs on opening", _opening_tasks, _parse_json)
# A development container's other commands run inside it.
HOST_COMMAND = _document(
    "a command that runs on opening",
    lambda document: lambda keys, value: keys == "initializecommand" and bool(value),
    _parse_json,
)
