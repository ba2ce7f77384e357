"""Copies that a caller takes and restores by itself, such as Composer's backups."""

import contextlib
import errno
import json
import os
import stat
import time
from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from .._errors import SecretPathError, TooLargeError
from .._root import Root
from ._contents import Contents
from ._disk import Reader, can_be_kept, walk_statuses
from ._format1 import old_snapshots
from ._records import Loss, Version
from ._snapshot import Snapshot, entry_rows, is_protected
from ._store import Store, store_of

_ENTRY_BYTES = 4096  # What even an empty file counts for.


@attrs.define
class Snapshots:
    """One purpose's snapshots of a root. The oldest go when a cap is passed.

    Their content lies in the project's one store, but they have their own caps, and are no part
    of its list of changes.

    Attributes:
        max_bytes: The most for one snapshot.
    """

    root: Root
    purpose: str
    max_bytes: int = attrs.field(default=64 << 20, kw_only=True)
    max_total_bytes: int = attrs.field(default=512 << 20, kw_only=True)
    max_count: int = attrs.field(default=1000, kw_only=True)
    max_age_days: float = attrs.field(default=14, kw_only=True)
    _store: Store = attrs.field(init=False, repr=False, eq=False)
    _in_batch: bool = attrs.field(default=False, init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        self._store = store_of(self.root.path)

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Hold the root's lock, and prune only once for all that is taken meanwhile."""
        with self.root.batch():
            if self._in_batch:
                yield
                return
            self._in_batch = True
            try:
                yield
            finally:
                self._in_batch = False
                with contextlib.suppress(OSError):
                    self._prune()

    def take(self, paths: Iterable[str], note: dict[str, Any] | None = None) -> Snapshot:
        """Keep the paths as they are now, with a note that JSON can hold.

        A path may be absent. A link is kept as a link; pass `root.relative(path)` for its target.
        What is protected inside a folder, such as its `.git`, is left out.

        Raises:
            TooLargeError: It is more than `max_bytes`. Nothing was copied.
        """
        with self.batch(), self._store.locked():
            self._import_format1()
            resolved = tuple(self.root.relative(path, follow=False) for path in paths)
            found, size = {}, _ENTRY_BYTES
            for path, status in (item for top in resolved for item in self._walk(top)):
                found[path] = status
                size += max(0 if stat.S_ISDIR(status.st_mode) else status.st_size, _ENTRY_BYTES)
                if size > self.max_bytes:
                    raise TooLargeError(f"It is more than {self.max_bytes} bytes.")
            header = {"paths": resolved, "note": note or {}}
            with self._store.transaction(), Reader(self.root, Contents(self._store)) as reader:
                versions = {path: _keep(reader, path, status) for path, status in found.items()}
                number = self._add(time.time_ns(), size, header, versions)
            return Snapshot(self.root, self._store, number, resolved, note or {}, size)

    def __iter__(self) -> Iterator[Snapshot]:
        """Yield the snapshots, newest first."""
        oldest = self._oldest()
        return (snapshot for taken, snapshot in self._all() if taken >= oldest)

    def _walk(self, top: str) -> Iterator[tuple[str, os.stat_result]]:
        found = walk_statuses(self.root, top, lambda path: not is_protected(self.root, path))
        return ((path, status) for path, status in found if can_be_kept(status.st_mode))

    def _add(
        self,
        taken: int,
        size: int,
        header: dict[str, Any],
        versions: dict[str, Version],
        format1_home: bytes | None = None,
    ) -> int:
        values = (self.purpose, taken, size, json.dumps(header), format1_home)
        number = self._store.insert("INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, ?)", *values)
        rows = [*entry_rows(number, versions)]
        self._store.run_many("INSERT INTO snapshot_entries VALUES (?, ?, ?, ?, ?)", rows)
        return number

    def _import_format1(self) -> None:
        for old in old_snapshots(self.root.path, self.purpose):
            home = os.fsencode(old.home)
            if not self._store.one("SELECT 1 FROM snapshots WHERE format1_home = ?", home):
                with self._store.transaction():
                    header = old.header()
                    self._add(
                        old.taken, old.size, header, old.versions(Contents(self._store)), home
                    )

    def _all(self) -> list[tuple[int, Snapshot]]:
        """Return each snapshot with its time, newest first, even if the clock was set back."""
        with self._store.locked():
            self._import_format1()
            rows = self._store.run(
                "SELECT taken, id, size, header FROM snapshots WHERE purpose = ? ORDER BY id DESC",
                self.purpose,
            )
        found = []
        for taken, number, size, text in rows:
            header = json.loads(text)
            paths, note = tuple(header["paths"]), header["note"]
            found.append((taken, Snapshot(self.root, self._store, number, paths, note, size)))
        return found

    def _oldest(self) -> float:
        return time.time_ns() - self.max_age_days * 86400e9

    def _prune(self) -> None:
        total, oldest = 0, self._oldest()
        for count, (taken, snapshot) in enumerate(self._all()):
            total += snapshot.size
            is_over = total > self.max_total_bytes or count >= self.max_count
            if taken < oldest or (is_over and count):
                snapshot.discard()


def _keep(reader: Reader, path: str, status: os.stat_result) -> Version:
    version = reader.keep(path, status, status.st_size)
    if version.loss is Loss.SECRET_LINK:
        raise SecretPathError(f"{path!r} is a hard link to a secret file, so it cannot be copied.")
    if version.loss:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return version
