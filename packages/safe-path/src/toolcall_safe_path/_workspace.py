"""The one of each that a project folder has."""

import contextlib
import os
from collections.abc import Callable, Hashable, Iterator
from typing import Protocol, Self

from ._errors import InvalidPathError
from ._names import StrPath
from ._policy import PathPolicy
from ._report import Report
from ._root import Root
from .history import History, UndoPolicy
from .masking import SecretKeeper
from .protection import ProjectGuard


class Sharing(Protocol):
    """What `Workspace.shared` needs of a toolbox. The `Project` of toolcall-spi is one."""

    def __getitem__[T](self, cls: type[T], /) -> T:
        """Return the operator's settings that an attrs class declares."""

    def shared[T](self, key: Hashable, build: Callable[[], T], /) -> T:
        """Return the object of this key, which is built once and closed with the toolbox."""


class Workspace:
    """A project folder as it is now, for all the tools and threads that work in it.

    Attributes:
        root: Access to its files.
        index: What its tree holds, and what changed.
        secrets: Its secret values.
        guard: Keeps programs from leaving anything for the host to run.
        history: What calls have changed, and the way back.
    """

    def __init__(self, root: Root | StrPath, undo: UndoPolicy | None = None) -> None:
        self.root = root if isinstance(root, Root) else Root(root)
        self.index = self.root.index
        self.secrets = SecretKeeper(self.root)
        self.guard = ProjectGuard(self.root._protected_paths)
        self.history = History(self.root, undo or UndoPolicy())

    @classmethod
    def shared(cls, project: Sharing, folder: StrPath, setting: str = "The root") -> Self:
        """Return a toolbox's one workspace for a folder, under its `PathPolicy` and `UndoPolicy`.

        Raises:
            InvalidPathError: There is no such folder. The message names it as `setting`.
        """
        if not os.path.isdir(folder):
            raise InvalidPathError(f'{setting} "{os.fspath(folder)}" is not a directory.')
        key = ("workspace", os.path.realpath(folder))
        paths, undo = project[PathPolicy], project[UndoPolicy]
        return project.shared(key, lambda: cls(Root(folder, paths), undo))

    @contextlib.contextmanager
    def changing(
        self,
        tool: str,
        summary: str,
        *,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Iterator[Report]:
        """Bracket all that one call does. The report is complete after the block, come what may."""
        report = Report(tool, summary, cancelled, progress)
        # The history looks last, so that it sees the tree as the guard has left it.
        with self.history.around(report), self.guard.around(report):
            yield report

    def background(self, summary: str) -> contextlib.ExitStack:
        """Say that a job or a container can write between calls, until the result is closed."""
        lease = contextlib.ExitStack()
        lease.callback(self.history.background(summary).close)
        return lease

    def close(self) -> None:
        """Judge and record what jobs changed last, and stop watching the folder."""
        self.guard.close()
        self.history.close()
        self.index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
