"""Paths as models write them: other notations, and names that miss by a little."""

import contextlib
import os
import re
import urllib.parse

from toolcall_spi import Outputs

from ._lookalikes import code_point, first_difference, outline
from ._results import RefusalError
from ._scope import Scope

_RELATIVE = "Give the path relative to the project root"
# Each notation that is refused, with what to do about it.
_FOREIGN = {
    r"^[A-Za-z]:[/\\]|^\\\\": f"This is a Windows path. {_RELATIVE}, with forward slashes.",
    r"^[A-Za-z][\w+.-]*://": f"This is a URL. {_RELATIVE}.",
    r"^~[\w.-]+/": f"This names a user's home folder. {_RELATIVE}.",
    r"^(\$[A-Z_]+|\$\{\w+\}|%\w+%)[/\\]": f"Variables are not expanded. {_RELATIVE}.",
    r"^@/": f"This is an import alias. {_RELATIVE}.",
    r"\\": "Folders are separated by forward slashes, and nothing is escaped.",
    r"""^["'`].*["'`]\Z""": "The path is in quotes. Send it without them.",
    r"^\s|\s\Z": "The path starts or ends with white space.",
    r"\*|(?<!\{)\{[\w./-]*,[\w.,/-]*\}": "This looks like a glob, but one exact path is needed.",
}
# Not the joiners, which Persian and emoji need.
_INVISIBLE = r"[\x01-\x1f\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]"
_UNUSUAL = re.compile("|".join([r"^~(/|\Z)|^file:/|^output:", *_FOREIGN, _INVISIBLE]))
_MAX_LENGTH = 4096


def understand(scope: Scope, path: str) -> str:
    """Return the path that is meant, or raise `RefusalError` for a notation that we do not read.

    `~/` and `file://` are read as a shell and a browser read them. Names that exist are taken
    as they are, however odd, and so is a path that starts with "./" and has no backslash.
    """
    if len(path) > _MAX_LENGTH or not _UNUSUAL.search(path):
        return path
    # A folder named "~" is nearly always the trace of this very mistake.
    if path == "~" or path.startswith("~/"):
        return os.path.expanduser(path)
    if url := re.fullmatch(r"file:(?://(?:localhost)?)?(/(?!/).*)", path, re.DOTALL):
        return urllib.parse.unquote(url[1])
    if path.startswith("./") and "\\" not in path:
        return path
    if Outputs.is_name(path):
        message = f"This names a kept output, which is no file. For a file, send './{path}'."
        raise RefusalError("invalid_path", message)
    known = len(_existing_part(scope, path))
    for pattern, message in _FOREIGN.items():
        if re.compile(pattern).search(path, known):
            raise RefusalError("invalid_path", message + _suggestion(scope, path))
    if found := re.compile(_INVISIBLE).search(path, known):
        message = f"The path holds {code_point(found[0])}, which cannot be seen."
        raise RefusalError("invalid_path", message + _suggestion(scope, path))
    return path


def not_found(scope: Scope, path: str) -> RefusalError:
    """Return the refusal of a path that does not exist, with the one that was probably meant."""
    return RefusalError("not_found", f"It does not exist.{_suggestion(scope, path)}")


def existing(scope: Scope, path: str) -> str:
    """Return where a path leads, without following a link at its end. It must exist."""
    meant = understand(scope, path)
    resolved = scope.root.relative(meant, follow=False)
    if scope.root.stat(resolved, follow=False) is None:
        raise not_found(scope, meant)
    return resolved


class Lookalikes:
    """Warns of new paths that look like existing ones. It lists each folder once, for one call."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._folders: dict[str, dict[str, str]] = {}

    def note(self, path: str) -> str:
        """Return the warning for a resolved path that does not exist yet, or nothing."""
        folder = _existing_part(self._scope, path)
        if folder not in self._folders:
            self._folders[folder] = {outline(n): n for n in _names_in(self._scope, folder)}
        name = path[len(folder) :].partition("/")[0]
        other = self._folders[folder].get(outline(name), name)
        if other == name:
            return ""
        difference = first_difference(name, other, "that name")
        return f"This is new, and not the {folder + other!r} that exists. {difference}"


def _suggestion(scope: Scope, path: str) -> str:
    plain = urllib.parse.unquote(path).strip().strip("\"'`").replace("\\ ", " ").replace("\\", "/")
    # Editors add a line number to a path, and chat windows an "@".
    plain = re.sub(r"^@/?|(:\d+)+\Z|#L\d+\Z", "", plain)
    # A path may also start one folder too high, with the root's own name.
    for other in (plain, plain.removeprefix(f"{scope.root.path.name}/")):
        if other and other != path and _exists(scope, other):
            return f" Did you mean {other!r}?"
    meant = _respelled(scope, path)
    if meant is None or meant == path:
        return ""
    return f" Did you mean {meant!r}? {first_difference(path, meant, 'the name')}"


def _respelled(scope: Scope, path: str) -> str | None:
    """Return the existing path whose names look like those of `path`, if there is one."""
    meant = _existing_part(scope, path)
    for name in path[len(meant) :].split("/"):
        wanted = outline(name)
        alike = [other for other in _names_in(scope, meant) if outline(other) == wanted]
        if not alike:
            return None
        meant += (name if name in alike else alike[0]) + "/"
    return meant.removesuffix("/")


def _existing_part(scope: Scope, path: str) -> str:
    """Return all of the path if it exists, or else its folders that do, with a final slash."""
    if _exists(scope, path):
        return path
    while path:
        path = path[: path.rstrip("/").rfind("/") + 1]
        if path and _exists(scope, path):
            break
    return path


def _exists(scope: Scope, path: str) -> bool:
    try:
        return scope.root.stat(path, follow=False) is not None
    except OSError:
        return False


def _names_in(scope: Scope, folder: str) -> list[str]:
    """Return the names in a folder, as far as the tool may know of them."""
    with contextlib.suppress(OSError), contextlib.closing(scope.root.walk(folder or ".")) as walk:
        found = next(walk)
        prefix = "" if found.path == "." else f"{found.path}/"
        folders = [name for name in found.folders if scope.leads_in(f"{prefix}{name}/")]
        return folders + [f.name for f in found.files if scope.leads_in(f"{prefix}{f.name}/")]
    return []
