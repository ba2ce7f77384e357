"""A project's history for the person: the entry point behind `toolcall changes` and `undo`."""

import contextlib
import difflib
import io
import itertools
import operator
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolcall_safe_path import Workspace
from toolcall_safe_path.history import Change, Step, UndoError, Version, has_history
from toolcall_spi import Project, ToolConfigurationError, ToolExecutionError

from ._results import explain, printable

MAX_DIFF_BYTES = 2 << 20
_CONTEXT_LINES = 3


class Review:
    """Answers in plain data with secrets masked, and fails with `ToolError`s.

    Args:
        project: Holds the settings and all that is opened. The caller closes it.
        folder: The project's root. None means the current folder, or the nearest one above it
            that has a history, within the same repository.

    Attributes:
        folder: The project's root, as an absolute path.
    """

    def __init__(self, project: Project, folder: str | None) -> None:
        try:
            folder = _nearest_project() if folder is None else folder
            workspace = Workspace.shared(project, os.path.expanduser(folder), "The project root")
        except OSError as error:
            raise ToolConfigurationError(str(error)) from error
        self._root, self._history = workspace.root, workspace.history
        self._secrets = workspace.secrets
        self.folder = str(self._root.path)
        with _tool_errors():
            self._learn_earlier_secrets()

    def changes(self, limit: int) -> list[dict[str, Any]]:
        """Return the latest changes, newest first, each as `change` describes it."""
        with _tool_errors():
            return [self._describe(change) for change in self._history.changes(limit)]

    def change(self, number: int) -> dict[str, Any]:
        """Return a change's `id`, `time`, `tool`, `summary`, `doubt`, and numbers of `paths`.

        `undone` is how many of those paths have been taken back.
        """
        with _tool_errors():
            return self._describe(self._history.change(number))

    def diff(self, number: int, path: str | None) -> Iterator[tuple[str, Iterator[str]]]:
        """Yield a heading for each path that a change touched, with the lines of its unified diff.

        `path` limits this to one file or folder. A diff is only made when its lines are read.
        """
        with _tool_errors():
            top = Path(self._root.relative(path or ".", follow=False))
            for step in self._history.steps(number):
                if any(Path(p).is_relative_to(top) for p in (step.path, step.destination) if p):
                    yield _heading(step), self._hunks(step)

    def undo(self, number: int | None, path: str | None, skip_changed: bool) -> dict[str, Any]:
        """Take a change back. Return it as `change`, with a `message` and the undo's `changes`."""
        with _tool_errors():
            undone = self._history.undo(
                number, path, skip_changed=skip_changed, tool="toolcall undo"
            )
            change = self.change(undone.change.id)
        return {"change": change, "message": undone.message, "changes": undone.changes}

    def _describe(self, change: Change) -> dict[str, Any]:
        steps = self._history.steps(change.id)
        return {
            "id": change.id,
            "time": change.time,
            "tool": change.tool,
            "summary": self._secrets.redact(change.summary),
            "doubt": change.doubt and change.doubt.value,
            "paths": len(steps),
            "undone": sum(step.undone for step in steps),
        }

    def _learn_earlier_secrets(self) -> None:
        """A secret that has since been replaced may still stand in an old command or file."""
        for path, version in self._history.versions(self._is_secret):
            data = self._history.read(version) if version.size <= MAX_DIFF_BYTES else None
            if data:
                with contextlib.suppress(OSError):
                    self._secrets.learn(path, data)

    def _is_secret(self, path: str) -> bool:
        try:
            return self._root.is_secret(path)
        except OSError:  # A file or a bad link stands on the way to it by now.
            return False

    def _hunks(self, step: Step) -> Iterator[str]:
        has_same_bytes = step.before and step.after and step.before.digest == step.after.digest
        if step.destination or step.is_folder or has_same_bytes:
            return
        try:
            with _tool_errors():
                before, after = (self._text(step.path, side) for side in (step.before, step.after))
        except _NotShownError as reason:
            yield f"  Not shown: {reason}."
            return
        if before == after and step.before and step.after:
            yield "  Only masked values changed."
        elif before != after and before.replace("\r\n", "\n") == after.replace("\r\n", "\n"):
            yield "  Only line ends changed."
            return
        for line in _unified(_lines(before), _lines(after)):
            yield printable(line.removesuffix("\n").removesuffix("\r"))
            if not line.endswith("\n"):
                yield "\\ No newline at end of file"

    def _text(self, path: str, version: Version | None) -> str:
        if version is None or version.is_folder:
            return ""
        if version.size > MAX_DIFF_BYTES:
            raise _NotShownError(f"it has {version.size:,} bytes")
        data = self._history.read(version)
        if data is None:
            raise _NotShownError(version.loss.reason if version.loss else "it was not kept")
        if b"\0" in data:
            raise _NotShownError("it is not text")
        text = data.decode("utf-8", "surrogateescape")
        if stat.S_ISLNK(version.mode):
            return f"a link to {self._secrets.redact(text)}\n"
        try:
            if self._secrets.kind(path) == "closed":
                raise _NotShownError("it is a secret file")
            return self._secrets.mask(path, text)
        except OSError:
            raise _NotShownError("its path now leads elsewhere, so it may be secret") from None


class _NotShownError(Exception):
    """A version has no text for a diff. The message says why."""


def _nearest_project() -> str:
    here = Path.cwd()
    for folder in (here, *here.parents):
        if has_history(folder):
            return str(folder)
        if os.path.lexists(folder / ".git"):
            break
    return str(here)


def _unified(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield the hunks of a unified diff.

    The equal start and end are cut off first, since difflib matches no line that occurs often.
    """
    start = _equal_lines(old, new)
    end = _equal_lines(old[start:][::-1], new[start:][::-1])
    start, end = max(0, start - _CONTEXT_LINES), max(0, end - _CONTEXT_LINES)
    lines = difflib.unified_diff(old[start : len(old) - end], new[start : len(new) - end])
    for line in itertools.islice(lines, 2, None):  # The first two would repeat the heading.
        if line.startswith("@@"):
            yield re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        else:
            yield line


def _equal_lines(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, old, new, strict=False)))


def _heading(step: Step) -> str:
    path = printable(step.path) + ("/" if step.is_folder else "")
    if step.destination:
        return f"moved {path} to {printable(step.destination)}"
    if step.before is None:
        return f"added {path}"
    if step.after is None:
        return f"deleted {path}" + (f" ({step.before.loss.reason})" if step.before.loss else "")
    modes = [stat.filemode(version.mode) for version in (step.before, step.after)]
    return f"modified {path}" + (f" ({modes[0]} to {modes[1]})" if modes[0] != modes[1] else "")


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


@contextlib.contextmanager
def _tool_errors() -> Iterator[None]:
    try:
        yield
    except UndoError as error:
        raise ToolExecutionError(str(error).replace("skip_changed", "--skip-changed")) from error
    except OSError as error:
        raise ToolExecutionError(explain(error)[1]) from error
