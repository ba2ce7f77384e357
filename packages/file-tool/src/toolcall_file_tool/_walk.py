"""The walk that file_list and file_search share, and its account of what it left out."""

import contextlib
import os
from collections.abc import Generator, Iterator
from typing import NamedTuple

from toolcall_safe_path import Folder
from toolcall_safe_path.tree import Ignore
from toolcall_spi import Context, InvalidToolCallError, ToolExecutionError

from ._globs import Globs
from ._paths import not_found, understand
from ._results import RefusalError, explain, printable, stop_if
from ._scope import Scope

INCLUDE_IGNORED = "Also dependencies and what git ignores."
_REASONS = {
    "ignored": "ignored by git (set include_ignored)",
    "generated": "installed or generated (set include_ignored)",
    "secret": "secret (project setting allow_secret_paths)",
    "extension_not_allowed": "kept out by allow_extensions or deny_extensions",
    "not_a_file": "links or special files",
    "binary": "binary, or UTF-16 without a byte-order mark",
    "not_text": "not UTF-8, so that only ASCII can match",
    "too_large": "too large or too deep",
    "unreadable": "unreadable",
}
_EXAMPLES = 2


class LeftOut:
    """Counts what a walk passed over, with a few examples for each reason."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[int, list[str]]] = {}

    def add(self, reason: str, prefix: str, *names: str) -> None:
        """Count names in one folder. `reason` is an item's status, or a key of `_REASONS`."""
        if names:
            reason = reason if reason in _REASONS else "unreadable"
            count, examples = self._found.get(reason, (0, []))
            examples += [prefix + name for name in names[: _EXAMPLES - len(examples)]]
            self._found[reason] = (count + len(names), examples)

    def forget(self, *reasons: str) -> None:
        """Say nothing about what was passed over for these reasons."""
        for reason in reasons:
            self._found.pop(reason, None)

    def __str__(self) -> str:
        parts = [
            f"{count} {_REASONS[reason]}: {', '.join(examples)}{', …' * (count > len(examples))}"
            for reason, (count, examples) in self._found.items()
        ]
        return printable(f"Left out: {'; '.join(parts)}.") if parts else ""


class Step(NamedTuple):
    """One folder of a walk."""

    prefix: str
    """Its path with a final slash, or nothing for the root."""
    folder: Folder
    """The open folder, with only the files that are chosen."""
    folders: list[str]
    """The names of the folders in it that are chosen."""


class Walk:
    """One call's way through the tree beneath `path`, which may also be a single file.

    Raises `OSError` for a path that cannot be used.

    Attributes:
        start: Where `path` leads, from the root.
        status: Its status.
        left_out: What was passed over so far.
    """

    def __init__(self, scope: Scope, path: str, globs: Globs | None) -> None:
        self._scope = scope
        self._globs = globs
        self.path = understand(scope, path)
        self.start = scope.root.relative(self.path)
        if self.start != "." and not scope.leads_in(f"{self.start}/"):
            scope.check_place(self.start)
        status = scope.root.stat(self.start)
        if status is None:
            raise not_found(scope, self.path)
        self.status: os.stat_result = status
        self.left_out = LeftOut()

    def steps(self, context: Context, *, include_ignored: bool) -> Generator[Step]:
        """Yield each folder, parents first. Close the generator to close the folders."""
        root = self._scope.root
        ignore, skips_generated = None, False
        if not include_ignored:
            ignore = Ignore(root.path)
            root.index.refresh(quick=True)
            # Whoever names a folder of dependencies wants to see inside it.
            skips_generated = root.index.role(self.start) == "own"
        with contextlib.closing(root.walk(self.start)) as walk:
            for folder in walk:
                stop_if(context.cancelled)
                prefix = "" if folder.path == "." else f"{folder.path}/"
                if folder.error and folder.path == self.start:
                    raise folder.error
                if folder.error:
                    self.left_out.add(explain(folder.error)[0], prefix, "")
                    continue
                if ignore and (ignored := ignore.prune(folder)):
                    self._pass_over("ignored", prefix, ignored)
                if ".git" in folder.folders:
                    folder.folders.remove(".git")
                if skips_generated and folder.folders:
                    self._drop_generated(prefix, folder)
                yield self._choose(prefix, folder)

    def _drop_generated(self, prefix: str, folder: Folder) -> None:
        role = self._scope.root.index.role
        generated = {n for n in folder.folders if role(prefix + n) in ("dependency", "build")}
        if generated:
            folder.folders[:] = [name for name in folder.folders if name not in generated]
            self._pass_over("generated", prefix, [f"{name}/" for name in sorted(generated)])

    def _pass_over(self, reason: str, prefix: str, names: list[str]) -> None:
        """Count the names that the call would have chosen. A folder's name ends in a slash."""
        if self._scope.restricted:
            names = [name for name in names if self._scope.leads_in(prefix + name)]
        if self._globs:
            within, globs = self._within(prefix), self._globs
            names = [
                name
                for name in names
                if globs.match(within + name.rstrip("/"))
                or (name.endswith("/") and globs.may_lie_in(within + name))
            ]
        self.left_out.add(reason, prefix, *names)

    def _within(self, prefix: str) -> str:
        return prefix if self.start == "." else prefix[len(self.start) + 1 :]

    def _choose(self, prefix: str, folder: Folder) -> Step:
        scope, globs = self._scope, self._globs
        if scope.restricted:
            folder.folders[:] = [n for n in folder.folders if scope.leads_in(f"{prefix}{n}/")]
        folders = folder.folders
        if globs:
            within, match = self._within(prefix), globs.match
            folder.files[:] = [entry for entry in folder.files if match(within + entry.name)]
            folders = [name for name in folders if match(within + name)]
            folder.folders[:] = [n for n in folder.folders if globs.may_lie_in(f"{within}{n}/")]
        if scope.restricted:
            folder.files[:] = [e for e in folder.files if self._is_allowed(prefix, e.name)]
        return Step(prefix, folder, folders)

    def _is_allowed(self, prefix: str, name: str) -> bool:
        try:
            self._scope.check(prefix + name)
        except RefusalError as error:
            if error.status != "outside_root":  # There, even the names are out of reach.
                self.left_out.add(error.status, prefix, name)
            return False
        return True


@contextlib.contextmanager
def whole_call(tool: str, path: str) -> Iterator[None]:
    """Turn an `OSError` into an error of the call, since these tools have no items to fail."""
    try:
        yield
    except OSError as error:
        status, message = explain(error)
        is_the_machines = status in ("io_error", "cancelled", "permission_denied")
        kind = ToolExecutionError if is_the_machines else InvalidToolCallError
        raise kind(printable(f"{tool} cannot use the path {path[:200]!r}. {message}")) from error
