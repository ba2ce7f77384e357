"""Some paths as they were at one moment."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from .._errors import InvalidPathError, StateError
from .._names import beneath
from .._root import Root
from .._state import state_errors
from ._contents import Contents
from ._disk import Reader, Writer
from ._format1 import remove_home
from ._records import Version
from ._store import Store


class SnapshotEntry(NamedTuple):
    """A file, folder or link in a snapshot."""

    path: str
    mode: int
    size: int
    digest: bytes


@attrs.frozen
class Snapshot:
    """One snapshot, from `Snapshots.take` or from iterating over `Snapshots`.

    Attributes:
        paths: What was asked for, resolved. Those that were absent are among them.
        note: What the caller gave with it.
        size: What it counts for against the caps, in bytes.
    """

    root: Root
    _store: Store
    _id: int
    paths: tuple[str, ...]
    note: dict[str, Any]
    size: int

    @property
    def folder(self) -> Path:
        """A folder with plain copies of the files, each under its path from the root.

        The copies are made when this is first asked for, and last as long as the snapshot.
        """
        with self._store.locked(), state_errors():
            folder = self._home() / "files"
            if not folder.exists() and self._exists():
                self._write_copies(folder)
            return folder

    def entries(self) -> list[SnapshotEntry]:
        """Return all that was kept, each folder before its contents."""
        with self._store.locked():
            if not self._exists():
                raise StateError("The snapshot has been discarded, or has expired.")
            rows = self._store.run(
                "SELECT path, mode, size, digest FROM snapshot_entries WHERE snapshot = ? "
                "ORDER BY rowid",
                self._id,
            )
        return [SnapshotEntry(os.fsdecode(path), *rest) for path, *rest in rows]

    def matches(self, entry: SnapshotEntry) -> bool:
        """Tell whether the project now has what the entry had, permissions aside."""
        with Reader(self.root, Contents(self._store)) as reader:
            status = reader.status(entry.path)
            if status is None or stat.S_IFMT(status.st_mode) != stat.S_IFMT(entry.mode):
                return False
            if stat.S_ISDIR(entry.mode):
                return True
            digest = hashlib.sha256()
            for piece in reader.pieces(entry.path, status):
                digest.update(piece)
            return digest.digest() == entry.digest

    def restore(self) -> None:
        """Put back what was kept, and delete a file at a path that was absent.

        Each file comes back atomically, and a restore that was cut short can be run again.
        What has since been added to a folder stays, a link in a file's place is replaced, and
        a folder there is moved aside.

        Raises:
            ProtectedPathError: A path has become protected, and nothing was changed. In a
                snapshot of the whole root, such paths are left alone instead.
        """
        with self.root.batch(), self._store.locked():
            entries = self.entries()
            absent = set(self.paths) - {entry.path for entry in entries}
            if "." in self.paths:
                entries = [e for e in entries if not is_protected(self.root, e.path)]
            self._check(entries)
            writer, contents = Writer(self.root), Contents(self._store)
            for path in absent:
                self._clear(path)
            made = []
            for entry in entries:
                status = self.root._exact.stat(entry.path, follow=False)
                if status and self.matches(entry):
                    if stat.S_ISREG(entry.mode) and status.st_mode != entry.mode:
                        writer.set_permissions(entry.path, entry.mode)
                    continue
                if not (status and stat.S_ISREG(status.st_mode) and stat.S_ISREG(entry.mode)):
                    self._clear(entry.path)
                writer.put(entry.path, entry.mode, contents.read(entry.digest))
                made.append(entry)
            for entry in reversed(made):  # Last, since a folder may have been read-only.
                if stat.S_ISDIR(entry.mode):
                    writer.set_permissions(entry.path, entry.mode)

    def discard(self) -> None:
        """Delete the snapshot with its plain copies. This never fails."""
        store = self._store
        with contextlib.suppress(OSError), store.locked():
            remove_home(self._home())
            with store.transaction():
                digests = [entry.digest for entry in self.entries()]
                store.run("DELETE FROM snapshot_entries WHERE snapshot = ?", self._id)
                store.run("DELETE FROM snapshots WHERE id = ?", self._id)
                Contents(store).release(digests)

    def _exists(self) -> bool:
        return bool(self._store.one("SELECT 1 FROM snapshots WHERE id = ?", self._id))

    def _home(self) -> Path:
        # Results have named the folders of format 1, so those stay where they are.
        old = self._store.one("SELECT format1_home FROM snapshots WHERE id = ?", self._id)
        return Path(os.fsdecode(old)) if old else self._store.folder / "copies" / str(self._id)

    def _write_copies(self, folder: Path) -> None:
        unfinished = folder.with_name("unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(0o700, parents=True)
        for entry in self.entries():
            if stat.S_ISREG(entry.mode):
                copy = unfinished / entry.path
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.touch(0o600)
                with copy.open("wb") as file:
                    file.writelines(Contents(self._store).read(entry.digest))
        unfinished.rename(folder)

    def _check(self, entries: list[SnapshotEntry]) -> None:
        for path in self.paths:
            if self.root.relative(path, follow=False) != path:
                raise InvalidPathError(f"A link now stands on the way to {path!r}.")
            inside = [(e.path, e.mode) for e in entries if beneath(e.path, path)]
            self.root.check_new(inside or [(path, stat.S_IFREG)])

    def _clear(self, path: str) -> None:
        root = self.root._exact
        status = root.stat(path, follow=False)
        if status is None:
            return
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            root.delete(path)
        else:
            root.move_aside(path)


def is_protected(root: Root, path: str) -> bool:
    """Tell whether a resolved path is itself protected, wherever it may lead as a link."""
    return path in root._protected_paths.protection()


def entry_rows(snapshot: int, versions: dict[str, Version]) -> Iterator[tuple[object, ...]]:
    """Yield the rows of `snapshot_entries` for what a snapshot holds."""
    for path, version in versions.items():
        yield snapshot, os.fsencode(path), version.mode, version.size, version.digest
