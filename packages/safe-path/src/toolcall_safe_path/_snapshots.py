"""Earlier versions of files and folders, kept outside the project.

A snapshot is a folder named `<time>-<bytes>`. `files/` holds plain copies under their own
paths, `entries.json` their types and permissions, and `snapshot.json`, which comes last, the
format version, the paths and the caller's note. Without that file it was never finished.
"""

import contextlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from ._errors import StateError, TooLargeError
from ._resolve import join
from ._root import Root, chunks_of
from ._state import state_error, state_folder

FORMAT = 1
_NAME = re.compile(r"(\d{20})-(\d+)")
_ENTRY_BYTES = 4096  # what even an empty file costs


class Entry(NamedTuple):
    """A file, folder or link as it was."""

    path: str
    mode: int  # `st_mode`
    size: int = 0
    target: str = ""


@attrs.frozen
class Snapshot:
    root: Root
    _home: Path
    paths: tuple[str, ...]  # what was asked for, resolved; those that were absent too
    note: dict[str, Any]

    @property
    def folder(self) -> Path:
        """Where the plain copies are, each under its path from the root."""
        return self._home / "files"

    def entries(self) -> list[Entry]:
        """Return all that was kept, each folder before its contents."""
        with _in_state():
            return [Entry(*row) for row in json.loads((self._home / "entries.json").read_bytes())]

    def matches(self, entry: Entry) -> bool:
        """Tell whether the project now has what the entry had, permissions aside."""
        root = self.root.trusted
        found = root.stat(entry.path, follow=False)
        if found is None or stat.S_IFMT(found.st_mode) != stat.S_IFMT(entry.mode):
            return False
        if stat.S_ISLNK(entry.mode):
            return root.read_link(entry.path) == entry.target
        if stat.S_ISDIR(entry.mode):
            return True
        with root.open(entry.path) as now, _in_state(), open(self.folder / entry.path, "rb") as old:
            same = all(now.read(len(chunk)) == chunk for chunk in chunks_of(old))
            return same and not now.read(1)

    def restore(self) -> None:
        """Put back what was kept, and delete a file at a path that was absent.

        Each file comes back atomically, and a restore that was cut short can be run again.
        What has since been added to a folder stays. Protected paths are refused.
        """
        root, entries = self.root.trusted, self.entries()
        with root.lock():
            for path in self.paths:
                if root.relative(path, follow=False) != path:
                    raise StateError(f"A link now stands on the way to {path!r}.")
                tree = [e for e in entries if f"{e.path}/".startswith(f"{path}/")]
                self.root.check_new([(e.path, e.mode) for e in tree] or [(path, stat.S_IFREG)])
            for path in set(self.paths) - {entry.path for entry in entries}:
                if root.stat(path, follow=False):
                    root.delete(path)
            made = [e for e in entries if self._put_back(e) and stat.S_ISDIR(e.mode)]
            for entry in reversed(made):  # last, since a folder may have been read-only
                root.make_folder(entry.path, stat.S_IMODE(entry.mode))

    def _put_back(self, entry: Entry) -> bool:
        root = self.root.trusted
        found = root.stat(entry.path, follow=False)
        if self.matches(entry) and found and (found.st_mode == entry.mode or not _is_file(entry)):
            return False
        if found and not (stat.S_ISREG(found.st_mode) and _is_file(entry)):
            root.delete(entry.path)  # never write through a link that has taken its place
        if stat.S_ISDIR(entry.mode):
            root.make_folder(entry.path, stat.S_IMODE(entry.mode) | 0o700)
        elif stat.S_ISLNK(entry.mode):
            root.make_link(entry.path, entry.target)
        else:
            with _in_state():
                copy = open(self.folder / entry.path, "rb")  # noqa: SIM115
            with copy:
                root.write(
                    entry.path,
                    chunks_of(copy),
                    parents=True,
                    permissions=stat.S_IMODE(entry.mode),
                    sync=entry.path in self.paths,  # a flush for each file of a tree takes minutes
                )
        return True

    def discard(self) -> None:
        _remove(self._home)


@attrs.frozen
class Snapshots:
    """One purpose's snapshots of a root. The oldest go when a cap is passed."""

    root: Root
    purpose: str
    max_bytes: int = attrs.field(default=64 << 20, kw_only=True)  # for one snapshot
    max_total_bytes: int = attrs.field(default=512 << 20, kw_only=True)
    max_count: int = attrs.field(default=1000, kw_only=True)
    max_age_days: float = attrs.field(default=14, kw_only=True)

    def take(self, paths: Iterable[str], note: dict[str, Any] | None = None) -> Snapshot:
        """Keep the paths as they are now, or raise `TooLargeError` before copying anything.

        A path may be absent. A link is kept as a link; pass `root.relative(path)` for its target.
        """
        root = self.root.trusted
        with root.lock():
            resolved = tuple(root.relative(path, follow=False) for path in paths)
            entries, size = [], _ENTRY_BYTES
            for path in resolved:
                for entry in _scan(root, path):
                    entries.append(entry)
                    size += max(entry.size, _ENTRY_BYTES)
                    if size > self.max_bytes:
                        raise TooLargeError(f"It is more than {self.max_bytes} bytes.")
            store = self._store()
            # The order must hold even if the clock is set back.
            latest = max((taken for taken, _, _ in _listing(store)), default=0)
            home = store / f"{max(time.time_ns(), latest + 1):020}-{size}"
            snapshot = Snapshot(self.root, home, resolved, note or {})
            try:
                self._fill(snapshot, home, entries)
            except BaseException:
                _remove(home)
                raise
            self._prune(store)
            return snapshot

    def __iter__(self) -> Iterator[Snapshot]:
        """Yield the snapshots, newest first."""
        for taken, _, home in _listing(self._store()):
            if taken < self._oldest():
                return
            with _in_state():
                try:
                    header = json.loads((home / "snapshot.json").read_bytes())
                except FileNotFoundError:
                    continue
            if header["format"] != FORMAT:
                raise StateError("A snapshot was made by a newer release. Upgrade to use it.")
            yield Snapshot(self.root, home, tuple(header["paths"]), header["note"])

    def _store(self) -> Path:
        return state_folder("snapshots", self.purpose, self.root.key)

    def _oldest(self) -> float:
        return time.time_ns() - self.max_age_days * 86400e9

    def _fill(self, snapshot: Snapshot, home: Path, entries: list[Entry]) -> None:
        with _in_state():
            home.mkdir(0o700, parents=True)
        for entry in filter(_is_file, entries):
            with self.root.trusted.open(entry.path) as source, _in_state():
                copy = snapshot.folder / entry.path
                copy.parent.mkdir(parents=True, exist_ok=True)
                with open(copy, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                    shutil.copyfileobj(source, file)
        header = {"format": FORMAT, "paths": snapshot.paths, "note": snapshot.note}
        with _in_state():
            (home / "entries.json").write_text(json.dumps(entries), "ascii")
            (home / "unfinished").write_text(json.dumps(header), "ascii")
            (home / "unfinished").rename(home / "snapshot.json")

    def _prune(self, store: Path) -> None:
        total, oldest = 0, self._oldest()
        for count, (taken, size, home) in enumerate(_listing(store)):
            total += size
            over = total > self.max_total_bytes or count >= self.max_count or taken < oldest
            # A killed process leaves an unfinished one, and only ever as the latest.
            if count and (over or (count == 1 and not (home / "snapshot.json").exists())):
                _remove(home)
        # Projects that nobody opens any more must not keep their copies for ever.
        with contextlib.suppress(OSError):
            for other in store.parent.iterdir():
                if other.stat().st_mtime_ns < oldest:
                    shutil.rmtree(other, ignore_errors=True)


def _is_file(entry: Entry) -> bool:
    return stat.S_ISREG(entry.mode)


def _scan(root: Root, path: str) -> Iterator[Entry]:
    def describe(path: str, found: os.stat_result) -> Iterator[Entry]:
        if stat.S_ISLNK(found.st_mode):
            yield Entry(path, found.st_mode, target=root.read_link(path))
        elif stat.S_ISREG(found.st_mode):  # a socket or FIFO has nothing to keep
            yield Entry(path, found.st_mode, found.st_size)

    if (found := root.stat(path, follow=False)) is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        yield from describe(path, found)
        return
    for folder in root.walk(path):
        if folder.error:
            raise folder.error
        yield Entry(folder.path, os.fstat(folder.fd).st_mode)
        for file in folder.files:
            yield from describe(join(folder.path, file.name), file.stat(follow_symlinks=False))


def _listing(store: Path) -> Iterator[tuple[int, int, Path]]:
    with _in_state():
        names = sorted(os.listdir(store), reverse=True)
    for name in names:
        if match := _NAME.fullmatch(name):
            yield int(match[1]), int(match[2]), store / name


def _remove(home: Path) -> None:
    with contextlib.suppress(OSError):
        (home / "snapshot.json").unlink()
    shutil.rmtree(home, ignore_errors=True)


@contextlib.contextmanager
def _in_state() -> Iterator[None]:
    """Keep the state folder's path out of errors."""
    try:
        yield
    except OSError as error:
        raise state_error(error) from error
    except ValueError as error:
        raise StateError("A snapshot is damaged and cannot be read.") from error
