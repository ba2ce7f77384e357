"""The stored copy of the project as it was last seen, and how the project differs from it."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .._errors import InvalidPathError, LockError
from .._names import split
from .._root import Root
from ..tree import Entry, Mark
from ..tree._entry import Role, entry_of
from ._coverage import FOLDER_LOSSES, Coverage
from ._disk import Reader, can_be_kept, unkept
from ._journal import Journal, version_from
from ._records import MAX_LOG_BYTES, Loss, Step, Version, identical, parents_of
from ._settings import UndoPolicy

_BATCH_PATHS = 4000
_BATCH_BYTES = 32 << 20
_MAX_VALUES = 999  # For one statement, before SQLite 3.32.
_LARGE_BYTES = 1 << 20
_SPARE_DISK_BYTES = 256 << 20
_IGNORED_SHARE = 0.75  # An ignored data set must leave room for the sources.
_PROGRESS_SECONDS = 0.5
_UNSETTLED = "?"  # Ends the stamp of a file that was too new for its times to be trusted.

_Batch = dict[str, Entry | None]
_Record = Callable[[list[Step]], None]


class _Row(NamedTuple):
    """One path of the copy. Its stamp tells whether the file must be read again."""

    version: Version
    stamp: str
    rebuildable: bool


class TreeCopy:
    """Follows the index, so that an update costs what changed. The caller holds the store's lock.

    The copy lasts from one process to the next, which reads only files with another stamp.
    """

    def __init__(self, root: Root, journal: Journal, policy: UndoPolicy) -> None:
        self._root = root
        self._index = root.index
        self._journal = journal
        self._store = journal.store
        self._policy = policy
        self._coverage = Coverage(root)
        self._mark: Mark | None = None
        self._pending: set[str] = set()
        self._writer = b""  # What the fact `tree_writer` was when this object last saw it.
        self._bytes = 0  # The size of the copy.
        self._free_bytes = 0  # The room on the store's disk, as of this batch.

    def update(
        self,
        record: _Record | None,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        """Bring the copy up to date, in batches that each stay if a later one fails.

        Args:
            record: Gets each batch's differences, inside its transaction. Without it the earlier
                versions are let go.
            cancelled: Asked between batches. If it says so, `LockError` is raised.
            progress: Gets a line now and then if the update is slow.
        """
        self._find_pending()
        is_first = len(self._pending) > _BATCH_PATHS and self._store.is_empty()
        with self._store.unflushed() if is_first else contextlib.nullcontext():
            self._update_pending(record, cancelled, progress)

    def _update_pending(
        self,
        record: _Record | None,
        cancelled: Callable[[], bool] | None,
        progress: Callable[[str], object] | None,
    ) -> None:
        total, done, reported = len(self._pending), 0, time.monotonic()
        generated: set[str] = set()
        for batch in self._batches():
            if cancelled and cancelled():
                raise LockError("Cancelled while the project's files were being kept for undo.")
            if progress and done and time.monotonic() - reported > _PROGRESS_SECONDS:
                progress(f"Keeping the project's files for undo: {done:,} of {total:,}")
                reported = time.monotonic()
            with self._store.transaction():
                self._update_batch(batch, generated, record)
            self._pending.difference_update(batch)
            done += len(batch)
        if total > _BATCH_PATHS:
            self._store.shrink()

    def _find_pending(self) -> None:
        self._index.refresh()
        if self._mark and self._writer == self._store.fact("tree_writer"):
            self._pending.update(self._mark.take())
            return
        # This is the first look, or someone else has written rows that the mark knows nothing of.
        self._mark = None
        mark = self._index.mark()
        stamps: dict[str, str] = {}
        self._bytes = 0
        for path, stamp, size, loss in self._store.run("SELECT path, stamp, size, loss FROM tree"):
            stamps[os.fsdecode(path)] = "" if loss and size else stamp  # It may fit by now.
            self._bytes += 0 if loss else size
        self._pending = {
            path
            for path, entry in self._index.entries()
            if self._coverage.follows(path, entry)
            if path not in stamps or stamps.pop(path) != _stamp(entry)
        }
        self._pending.update(stamps)
        self._mark, self._writer = mark, self._store.fact("tree_writer")

    def _batches(self) -> Iterator[_Batch]:
        """Yield the pending paths. Large files come last, since they are first to be left out."""
        entries = {path: self._index.get(path) for path in self._pending}
        sizes = {path: entry.size if entry else 0 for path, entry in entries.items()}
        batch: _Batch = {}
        size = 0
        for path in sorted(sizes, key=lambda path: (max(sizes[path], _LARGE_BYTES), split(path))):
            batch[path] = entries[path]
            size += sizes[path]
            if len(batch) >= _BATCH_PATHS or size >= _BATCH_BYTES:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch

    def _update_batch(self, batch: _Batch, generated: set[str], record: _Record | None) -> None:
        """Write the rows of one batch.

        `generated` gathers, across batches, the folders that held build output or dependencies.
        """
        steps, replaced = [], []
        rows, written = self._rows([*batch]), {}
        self._free_bytes = shutil.disk_usage(self._store.folder).free
        with Reader(self._root, self._journal.contents) as reader:
            for path, entry in batch.items():
                old, is_followed = rows.get(path), self._coverage.follows(path, entry)
                if old is None and not is_followed:
                    continue
                role = entry.role if entry else self._index.role(path)
                # Where case does not count, the disk would still answer to a name that is gone.
                is_gone = entry is None and role == "own"
                new = None if is_gone else self._look(reader, path, role, old)
                if old and old.version.is_folder and old.version.loss:
                    generated.add(path)
                if new == old and is_followed:
                    continue
                # A file that has only now dropped out of the index still counts this once.
                written[path] = new if is_followed else None
                self._bytes += _stored_bytes(written[path]) - _stored_bytes(old)
                if old:
                    replaced += [row.version.digest for row in (old, new) if row]
                if record and _is_news(old, new):
                    # If a folder stops being build output, the files in it are not new for that.
                    was_hidden = old is None and not generated.isdisjoint(parents_of(path))
                    if not (was_hidden and entry and entry.role == "own"):
                        steps.append(_step(path, old, new))
        self._write(written)
        if record and steps:
            record(steps)
        self._journal.contents.release(replaced)

    def _look(self, reader: Reader, path: str, role: Role, old: _Row | None) -> _Row | None:
        """Return the row for what is on the disk now, with its content stored."""
        try:
            status = reader.status(path)
            if status is None or not can_be_kept(status.st_mode):
                return None
            stamp = _stamp(entry_of(status, role))
            if stat.S_ISDIR(status.st_mode):
                loss = FOLDER_LOSSES.get(role)
                return _Row(Version(status.st_mode, loss=loss), stamp, rebuildable=bool(loss))
            if old and old.stamp == stamp and not old.version.loss:
                return old
            if _is_recent(status):
                stamp += _UNSETTLED
            is_by_product = self._coverage.is_by_product(path)
            if is_by_product and status.st_size > MAX_LOG_BYTES:
                return _Row(unkept(status, Loss.LOG), stamp, rebuildable=True)
            return _Row(self._keep(reader, path, status, old), stamp, is_by_product)
        except FileNotFoundError:
            return None
        except PermissionError, InvalidPathError:
            return old  # It lies in a closed folder, or too deep to reach.

    def _keep(self, reader: Reader, path: str, status: os.stat_result, old: _Row | None) -> Version:
        size = status.st_size
        if size <= self._policy.undo_max_bytes and not self._has_room(path, size, old):
            return unkept(status, Loss.SPACE)
        version = reader.keep(path, status, self._policy.undo_max_bytes)
        if version.loss is Loss.UNREADABLE and old and _same_bytes(old.stamp, status):
            return old.version._replace(mode=status.st_mode)
        return version

    def _has_room(self, path: str, size: int, old: _Row | None) -> bool:
        share = (self._bytes - _stored_bytes(old) + size) / self._policy.undo_max_tree_bytes
        # The write-ahead log holds a second copy for a moment.
        is_disk_short = self._free_bytes < 2 * size + _SPARE_DISK_BYTES
        if share > 1 or (is_disk_short and size > _LARGE_BYTES):
            return False
        is_tight = is_disk_short or share > _IGNORED_SHARE
        return not (is_tight and self._coverage.can_give_way(path))

    def _rows(self, paths: list[str]) -> dict[str, _Row]:
        rows = {}
        for start in range(0, len(paths), _MAX_VALUES):
            names = [os.fsencode(path) for path in paths[start : start + _MAX_VALUES]]
            query = f"SELECT * FROM tree WHERE path IN ({', '.join('?' * len(names))})"
            for name, *columns, stamp, rebuildable in self._store.run(query, *names):
                version = version_from(*columns)
                assert version
                rows[os.fsdecode(name)] = _Row(version, stamp, bool(rebuildable))
        return rows

    def _write(self, rows: dict[str, _Row | None]) -> None:
        if not rows:
            return
        gone = [(os.fsencode(path),) for path, row in rows.items() if row is None]
        kept = [(os.fsencode(path), *row.version, *row[1:]) for path, row in rows.items() if row]
        self._store.run_many("DELETE FROM tree WHERE path = ?", gone)
        self._store.run_many("INSERT OR REPLACE INTO tree VALUES (?, ?, ?, ?, ?, ?, ?)", kept)
        # Should the transaction fail, this differs from the fact, and all is compared anew.
        self._writer = os.urandom(8)
        self._store.set_fact("tree_writer", self._writer)


def _stamp(entry: Entry) -> str:
    """Return a text that differs whenever the path may hold something else."""
    return f"{entry.size} {entry.mtime_ns} {entry.inode} {entry.ctime_ns} {entry.mode} {entry.role}"


def _same_bytes(stamp: str, status: os.stat_result) -> bool:
    return stamp.startswith(f"{status.st_size} {status.st_mtime_ns} {status.st_ino} ")


def _is_recent(status: os.stat_result) -> bool:
    """Tell whether the file could change again within the same tick of its clock."""
    tick = 20_000_000 if status.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return status.st_ctime_ns > time.time_ns() - tick


def _stored_bytes(row: _Row | None) -> int:
    return row.version.size if row and not row.version.loss else 0


def _is_news(old: _Row | None, new: _Row | None) -> bool:
    """Tell whether the difference between two rows is a step of a change."""
    if old is None:
        return new is not None and not (new.version.is_folder and new.version.loss)
    if new is None:
        return True
    if old.version.is_folder and new.version.is_folder and old.version.loss:
        return False
    is_unread = old.version.loss or new.version.loss  # Then only the stamps can tell.
    if is_unread and old.stamp.rstrip(_UNSETTLED) == new.stamp.rstrip(_UNSETTLED):
        return False
    return not identical(old.version, new.version)


def _step(path: str, old: _Row | None, new: _Row | None) -> Step:
    rebuildable = all(row.rebuildable for row in (old, new) if row)
    return Step(path, old and old.version, new and new.version, rebuildable=rebuildable)
