"""Record changes whose paths are known beforehand, such as those of the file tools.

Each step is stored before it is made. After a kill the path is therefore either as the step
says it was before, or as it says it is after, and undo copes with both.
"""

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Callable, Iterator, Sequence

from .._errors import PathError, SecretPathError, StateError, TooLargeError
from .._root import Root
from ._coverage import Coverage
from ._disk import Reader, can_be_kept, unkept, walk_statuses
from ._journal import STEP_BYTES, Journal
from ._records import Loss, Step, Version, name_losses, parents_of
from ._settings import UndoPolicy

MAX_REBUILDABLE_BYTES = 32 << 20
"""The most build output and dependencies that is kept when a folder is deleted."""

_NEW_FILE = stat.S_IFREG | 0o644
_NEW_FOLDER = Version(stat.S_IFDIR | 0o755)
_Found = list[tuple[str, os.stat_result]]


class NotKeptError(PathError):
    """A change was refused, because what it destroys cannot be kept for undo.

    Attributes:
        cause: The `TooLargeError`, `StateError` or `PermissionError` that tells why.
    """

    def __init__(self, message: str, cause: OSError) -> None:
        super().__init__(message)
        self.cause = cause


class Recording:
    """The change of one call, from `History.recording`. Make each part of it in a `with` block.

    Paths are resolved. A block yields a sentence on what will not be kept, or "". If it raises,
    what did not happen is taken off the record.

    Attributes:
        change: The change's id, once it has a step.
        touched: The paths that may have been changed.
    """

    def __init__(
        self,
        root: Root,
        journal: Journal,
        policy: UndoPolicy,
        *,
        open_store: Callable[[], None],
        begin_change: Callable[[], int],
        permanent: bool,
    ) -> None:
        self._root = root
        self._journal = journal
        self._policy = policy
        self._coverage = Coverage(root)
        self._open_store = open_store
        self._begin_change = begin_change
        self._permanent = permanent
        self._used = 0
        self.change: int | None = None
        self.touched: list[str] = []

    def write(
        self, path: str, data: bytes, *, append: bool = False, made: Sequence[str] = ()
    ) -> contextlib.AbstractContextManager[str]:
        """Record that a file gets this content, and that the folders in `made` are made for it."""

        def steps(reader: Reader) -> list[Step]:
            status = reader.status(path)
            kept = self._keep(reader, [(path, status)] if status else [])
            before = kept[0].before if kept else None
            if before and before.loss:
                return [Step(path, before, Version(before.mode, loss=before.loss))]
            old = reader.pieces(path, status) if status and append else ()
            content = self._journal.contents.add(itertools.chain(old, [data]))
            after = Version(before.mode if before else _NEW_FILE, *content)
            rebuildable = any(step.rebuildable for step in kept)
            return [*_folders(made), Step(path, before, after, rebuildable=rebuildable)]

        return self._record(path, steps)

    def delete(self, path: str) -> contextlib.AbstractContextManager[str]:
        """Record that a file, a link or a folder with all that is in it is deleted."""

        def steps(reader: Reader) -> list[Step]:
            found = [(p, s) for p, s in walk_statuses(self._root, path) if can_be_kept(s.st_mode)]
            return self._keep(reader, found)

        return self._record(path, steps, is_atomic=False)

    def move(
        self, source: str, destination: str, made: Sequence[str] = ()
    ) -> contextlib.AbstractContextManager[str]:
        """Record a move, and that the folders in `made` are made for it."""

        def steps(reader: Reader) -> list[Step]:
            status = reader.status(source)
            if status is None:
                return []
            version = Version(status.st_mode)
            # A template that gets a secret's name may go back while it holds nothing new.
            if stat.S_ISREG(status.st_mode) and self._root.is_secret(destination):
                version = reader.keep(source, status, self._policy.undo_max_bytes)
            return [*_folders(made), Step(source, version, None, destination)]

        return self._record(None, steps)

    @contextlib.contextmanager
    def _record(
        self, destroyed: str | None, build: Callable[[Reader], list[Step]], is_atomic: bool = True
    ) -> Iterator[str]:
        """Store the steps that `build` returns, and then let the caller make them.

        Args:
            destroyed: The path to note as lost if the steps cannot be stored.
            build: Stores the content, and returns the steps.
            is_atomic: Whether a failure of the caller's block means that nothing happened.
        """
        if not self._policy.undo:
            yield ""
            return
        try:
            steps = self._store(build)
            message = _what_is_lost(steps)
        except (TooLargeError, StateError, PermissionError) as error:
            is_closed = isinstance(error, PermissionError)
            reason = "Some of it cannot be read, and so not be kept." if is_closed else str(error)
            if not self._permanent:
                raise NotKeptError(reason, error) from error
            steps = self._store_loss(destroyed, Loss.UNREADABLE if is_closed else Loss.SIZE)
            message = f"This cannot be undone. {reason}"
        self.touched += [path for s in steps for path in (s.path, s.destination) if path]
        try:
            yield message
        except Exception:
            with contextlib.suppress(OSError):
                self._take_back(steps if is_atomic else self._still_there(steps))
            raise

    def _store(self, build: Callable[[Reader], list[Step]]) -> list[Step]:
        self._open_store()
        with self._journal.store.transaction():
            with Reader(self._root, self._journal.contents) as reader:
                steps = build(reader)
            change = self.change or self._begin_change()
            steps = self._journal.add(change, steps)
        self.change = change
        return steps

    def _store_loss(self, path: str | None, loss: Loss) -> list[Step]:
        """Note a change that is not kept, so that undo does not skip over it in silence."""

        def steps(reader: Reader) -> list[Step]:
            status = reader.status(path) if path else None
            return [Step(path, unkept(status, loss), None)] if path and status else []

        try:
            return self._store(steps)
        except StateError:
            return []

    def _still_there(self, steps: list[Step]) -> list[Step]:
        if len(steps) == 1 and not steps[0].is_folder:
            return steps
        with Reader(self._root, self._journal.contents) as reader:
            return [step for step in steps if reader.status(step.path)]

    def _take_back(self, steps: list[Step]) -> None:
        if steps:
            with self._journal.store.transaction():
                self._journal.remove(steps)

    def _keep(self, reader: Reader, found: _Found) -> list[Step]:
        """Store what is about to be destroyed, and return a step that deletes each path."""
        if not found:
            return []
        self._root.index.refresh(quick=True)
        losses = {path: self._coverage.loss_of(path) for path, _ in found}
        # The folders above a database in a build folder must come back with it.
        needed = {p for path, loss in losses.items() if not loss for p in parents_of(path)}
        own = _cost([item for item in found if not losses[item[0]]])
        generated = _cost(found) - own
        # A later part of this call must not push an earlier one out of the store.
        limit = self._policy.undo_max_bytes
        room = min(limit, self._policy.undo_max_total_bytes - self._used)
        if own > room:
            setting = "undo_max_bytes" if room == limit else "undo_max_total_bytes"
            raise TooLargeError(f"It is too large to keep (project setting {setting}).")
        keeps_all = generated <= min(room - own, MAX_REBUILDABLE_BYTES)

        steps, left_out = [], set()
        for path, status in found:
            loss = losses[path]
            if loss and not keeps_all and path not in needed:
                if os.path.dirname(path) not in left_out:
                    steps.append(Step(path, unkept(status, loss), None, rebuildable=True))
                left_out.add(path)
                continue
            version = reader.keep(path, status, limit)
            if version.loss is Loss.UNREADABLE:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
            if version.loss is Loss.SECRET_LINK:
                raise SecretPathError(f"{path!r} is a hard link to a secret file.")
            rebuildable = bool(loss) or self._coverage.is_by_product(path)
            steps.append(Step(path, version, None, rebuildable=rebuildable))
        self._used += own + (generated if keeps_all else 0)
        return steps


def _cost(found: _Found) -> int:
    return sum(STEP_BYTES + (0 if stat.S_ISDIR(s.st_mode) else s.st_size) for _, s in found)


def _folders(made: Sequence[str]) -> list[Step]:
    return [Step(folder, None, _NEW_FOLDER) for folder in sorted(made)]


def _what_is_lost(steps: list[Step]) -> str:
    losses = [(step.path, step.before.loss) for step in steps if step.before and step.before.loss]
    return f"Undo will not bring back {name_losses(losses)}." if losses else ""
