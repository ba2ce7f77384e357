"""The walk that file_list and file_search share, and its account of what it left out."""

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from toolcall_safe_path import Folder
from toolcall_spi import Context, InvalidToolCallError, ToolExecutionError

from ._results import RefusalError, explain, printable, stop_if
from ._scope import Scope

if TYPE_CHECKING:
    from toolcall_safe_path.tree import Glob

INCLUDE_IGNORED = "Also what git ignores."
_REASONS = {
    "ignored": "ignored by git (set include_ignored)",
    "secret": "secret (project setting allow_secret_paths)",
    "extension_not_allowed": "kept out by allow_extensions or deny_extensions",
    "not_a_file": "links or special files",
    "binary": "binary, or UTF-16 without a byte-order mark",
    "not_text": "not UTF-8, so that only ASCII can match",
    "too_large": "too large or too deep",
}
_EXAMPLES = 3


class LeftOut:
    def __init__(self) -> None:
        self._found: dict[str, tuple[int, list[str]]] = {}

    def add(self, reason: str, prefix: str, *names: str) -> None:
        if names:
            reason = _REASONS.get(reason, "unreadable")
            count, examples = self._found.get(reason, (0, []))
            examples += [prefix + name for name in names[: _EXAMPLES - len(examples)]]
            self._found[reason] = (count + len(names), examples)

    def __str__(self) -> str:
        parts = [
            f"{count} {reason}: {', '.join(examples)}{', …' if count > len(examples) else ''}"
            for reason, (count, examples) in self._found.items()
        ]
        return printable(f"Left out: {'; '.join(parts)}.") if parts else ""


def compile_glob(pattern: str | None, *, any_depth: bool = False) -> "Glob | None":
    from toolcall_safe_path.tree import Glob

    if not pattern:
        return None
    try:
        return Glob(f"**/{pattern}" if any_depth and "/" not in pattern else pattern)
    except ValueError as error:
        raise InvalidToolCallError(str(error)) from None


def visit(
    scope: Scope,
    start: str,
    glob: "Glob | None",
    include_ignored: bool,
    left_out: LeftOut,
    context: Context,
) -> Generator[tuple[str, Folder, list[str]], None, None]:
    """Yield each folder's prefix, the folder with its matching files, and its matching folders."""
    from toolcall_safe_path.tree import Ignore

    if start != "." and not scope.leads_in(f"{start}/"):
        scope.check_place(start)
    ignore = None if include_ignored else Ignore(scope.root.path)
    cut = 0 if start == "." else len(start) + 1
    with contextlib.closing(scope.root.walk(start)) as walk:
        for folder in walk:
            stop_if(context.cancelled)
            prefix = "" if folder.path == "." else f"{folder.path}/"
            if folder.error:
                if folder.path == start:
                    raise folder.error
                left_out.add(explain(folder.error)[0], prefix, "")
                continue
            ignored = ignore.prune(folder) if ignore else []
            if ".git" in folder.folders:
                folder.folders.remove(".git")
            if scope.restricted:
                folder.folders[:] = [n for n in folder.folders if scope.leads_in(f"{prefix}{n}/")]
                ignored = [name for name in ignored if scope.leads_in(prefix + name)]
            folders = folder.folders
            if glob:
                within, match, may_lie_in = prefix[cut:], glob.match, glob.may_lie_in
                folder.files[:] = [entry for entry in folder.files if match(within + entry.name)]
                folders = [name for name in folders if match(within + name)]
                folder.folders[:] = [n for n in folder.folders if may_lie_in(f"{within}{n}/")]
                ignored = [
                    name
                    for name in ignored
                    if match(within + name.rstrip("/"))
                    or (name.endswith("/") and may_lie_in(within + name))
                ]
            left_out.add("ignored", prefix, *ignored)
            if scope.restricted:
                folder.files[:] = [
                    e for e in folder.files if _allowed(scope, prefix, e.name, left_out)
                ]
            yield prefix, folder, folders


def _allowed(scope: Scope, prefix: str, name: str, left_out: LeftOut) -> bool:
    try:
        scope.check(prefix + name)
    except RefusalError as error:
        if error.status != "outside_root":  # there, even names are out of reach
            left_out.add(error.status, prefix, name)
        return False
    return True


@contextlib.contextmanager
def whole_call(tool: str, path: str) -> Iterator[None]:
    """These tools have no items, so what is wrong with their path is an error of the call."""
    try:
        yield
    except OSError as error:
        status, message = explain(error)
        theirs = status not in ("io_error", "cancelled", "permission_denied")
        kind = InvalidToolCallError if theirs else ToolExecutionError
        raise kind(printable(f"{tool} cannot use the path {path[:200]!r}. {message}")) from error
