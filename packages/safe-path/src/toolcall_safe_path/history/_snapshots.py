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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from .._access.resolve import Folder
from .._errors import InvalidPathError, SecretPathError, StateError, TooLargeError
from .._names import join
from .._root import Root, WriteMode, chunks_of
from .._state import state_error, state_folder
from ..masking._paths import secret_error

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

    @property
    def size(self) -> int:
        """What it counts for against the caps, in bytes."""
        return int(self._home.name.partition("-")[2])

    def entries(self) -> list[Entry]:
        """Return all that was kept, each folder before its contents."""
        with _in_state():
            return [Entry(*row) for row in json.loads((self._home / "entries.json").read_bytes())]

    def matches(self, entry: Entry) -> bool:
        """Tell whether the project now has what the entry had, permissions aside."""
        root = self.root._exact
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

    def restore(self, *, keep_permissions: bool = False) -> None:
        """Put back what was kept, and delete a file at a path that was absent.

        Each file comes back atomically, and a restore that was cut short can be run again.
        What has since been added to a folder stays, a link in a file's place is replaced, and
        a folder there is moved aside. Protected paths are refused. With `keep_permissions`,
        a file that is still there keeps those that it has now.
        """
        root, entries = self.root._exact, self.entries()
        with root.lock():
            for path in self.paths:
                if self.root.relative(path, follow=False) != path:
                    raise InvalidPathError(f"A link now stands on the way to {path!r}.")
                tree = [e for e in entries if f"{e.path}/".startswith(f"{path}/")]
                self.root.check_new([(e.path, e.mode) for e in tree] or [(path, stat.S_IFREG)])
            for path in set(self.paths) - {entry.path for entry in entries}:
                self._clear(path)
            made: dict[str, Entry] = {}
            for entry in entries:
                # Nothing can be in the way in a folder that was only just made.
                if os.path.dirname(entry.path) in made:
                    self._put_back(entry, entry.mode, "create_new")
                elif (mode := self._make_room(entry, keep_permissions)) is not None:
                    self._put_back(entry, mode, "overwrite")
                else:
                    continue
                made[entry.path] = entry
            for entry in reversed(made.values()):
                if stat.S_ISDIR(entry.mode):  # last, since it may have been read-only
                    root.make_folder(entry.path, stat.S_IMODE(entry.mode))

    def _clear(self, path: str) -> None:
        root = self.root._exact
        if found := root.stat(path, follow=False):
            if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
                root.delete(path)
            else:
                root.move_aside(path)

    def _make_room(self, entry: Entry, keep_permissions: bool) -> int | None:
        """Return the mode to put the entry back with, or None if it is there already."""
        found = self.root._exact.stat(entry.path, follow=False)
        if found and stat.S_ISREG(found.st_mode) and _is_file(entry):
            mode = found.st_mode if keep_permissions else entry.mode
            return None if found.st_mode == mode and self.matches(entry) else mode
        if self.matches(entry):
            return None
        self._clear(entry.path)
        return entry.mode

    def _put_back(self, entry: Entry, mode: int, how: WriteMode) -> None:
        root = self.root._exact
        if stat.S_ISDIR(entry.mode):
            root.make_folder(entry.path, stat.S_IMODE(entry.mode) | 0o700)
        elif stat.S_ISLNK(entry.mode):
            root.make_link(entry.path, entry.target)
        else:
            with _in_state():
                copy = open(self.folder / entry.path, "rb")  # noqa: SIM115
            with copy:
                chunks, permissions = chunks_of(copy), stat.S_IMODE(mode)
                root.write(entry.path, chunks, how, parents=True, permissions=permissions)

    def discard(self) -> None:
        _remove(self._home)


@attrs.define
class Snapshots:
    """One purpose's snapshots of a root. The oldest go when a cap is passed."""

    root: Root
    purpose: str
    max_bytes: int = attrs.field(default=64 << 20, kw_only=True)  # for one snapshot
    max_total_bytes: int = attrs.field(default=512 << 20, kw_only=True)
    max_count: int = attrs.field(default=1000, kw_only=True)
    max_age_days: float = attrs.field(default=14, kw_only=True)
    # The store and its listing, newest first, while a batch holds the lock.
    _open: tuple[Path, list[tuple[int, int, str]]] | None = attrs.field(
        default=None, init=False, repr=False
    )

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Hold the lock, and list and prune the store once for all that is taken meanwhile."""
        with self.root.lock():
            if self._open:
                yield
                return
            store = self._store()
            listing = [*_listing(store)]
            # A killed process leaves an unfinished one, and only ever as the latest.
            if listing and not (store / listing[0][2] / "snapshot.json").exists():
                _remove(store / listing.pop(0)[2])
            self._open = store, listing
            try:
                yield
            finally:
                self._open = None
                self._prune(store, listing)

    def take(
        self,
        paths: Iterable[str],
        note: dict[str, Any] | None = None,
        *,
        max_bytes: int | None = None,
        skip: Callable[[Folder], object] = lambda folder: None,
    ) -> Snapshot:
        """Keep the paths as they are now, or raise `TooLargeError` before copying anything.

        A path may be absent. A link is kept as a link; pass `root.relative(path)` for its target.
        `skip` sees each folder on the way, and may remove from its lists what is not to be kept.
        """
        max_bytes = self.max_bytes if max_bytes is None else max_bytes
        with self.batch():
            resolved = tuple(self.root.relative(path, follow=False) for path in paths)
            entries, size = [], _ENTRY_BYTES
            for path in resolved:
                for entry in _scan(self.root, path, skip):
                    entries.append(entry)
                    size += max(entry.size, _ENTRY_BYTES)
                    if size > max_bytes:
                        raise TooLargeError(f"It is more than {max_bytes} bytes.")
            assert self._open
            store, listing = self._open
            # The order must hold even if the clock is set back.
            taken = max(time.time_ns(), listing[0][0] + 1 if listing else 0)
            home = store / f"{taken:020}-{size}"
            snapshot = Snapshot(self.root, home, resolved, note or {})
            try:
                self._fill(snapshot, home, entries)
            except BaseException:
                _remove(home)
                raise
            listing.insert(0, (taken, size, home.name))
            return snapshot

    def __iter__(self) -> Iterator[Snapshot]:
        """Yield the snapshots, newest first."""
        store = self._store()
        for taken, _, name in _listing(store):
            home = store / name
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
        files, made = snapshot.folder, ""
        for entry in filter(_is_file, entries):
            with self.root._exact.open(entry.path) as source, _in_state():
                copy = f"{files}/{entry.path}"
                if os.path.dirname(copy) != made:
                    os.makedirs(made := os.path.dirname(copy), exist_ok=True)
                with open(copy, "xb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                    shutil.copyfileobj(source, file)
        header = {"format": FORMAT, "paths": snapshot.paths, "note": snapshot.note}
        with _in_state():
            (home / "entries.json").write_text(json.dumps(entries), "ascii")
            (home / "unfinished").write_text(json.dumps(header), "ascii")
            (home / "unfinished").rename(home / "snapshot.json")

    def _prune(self, store: Path, listing: list[tuple[int, int, str]]) -> None:
        if listing and not (store / listing[0][2]).exists():  # discarded, so it pushes none out
            del listing[0]
        total, oldest = 0, self._oldest()
        for count, (taken, size, name) in enumerate(listing):
            total += size
            over = total > self.max_total_bytes or count >= self.max_count
            if taken < oldest or (over and count):
                _remove(store / name)
        # Projects that nobody opens any more must not keep their copies for ever.
        with contextlib.suppress(OSError):
            for other in store.parent.iterdir():
                if other != store and other.stat().st_mtime_ns < oldest:
                    shutil.rmtree(other, ignore_errors=True)


def _is_file(entry: Entry) -> bool:
    return stat.S_ISREG(entry.mode)


def _scan(owner: Root, path: str, skip: Callable[[Folder], object]) -> Iterator[Entry]:
    root = owner._exact
    owner._secret_paths.refresh()

    def describe(path: str, found: os.stat_result) -> Iterator[Entry]:
        if stat.S_ISLNK(found.st_mode):
            yield Entry(path, found.st_mode, target=root.read_link(path))
        elif stat.S_ISREG(found.st_mode):  # a socket or FIFO has nothing to keep
            # Restored, a secret's hard link would be a plain file that anyone may read.
            twin = owner._secret_paths.other_name(found)
            if twin and not owner._secret_paths.is_secret(path):
                raise SecretPathError(f"{path!r} is a hard link. {secret_error(twin, 'copied')}")
            yield Entry(path, found.st_mode, found.st_size)

    if (found := root.stat(path, follow=False)) is None:
        return
    if not stat.S_ISDIR(found.st_mode):
        yield from describe(path, found)
        return
    for folder in root.walk(path):
        if folder.error:
            raise folder.error
        skip(folder)
        yield Entry(folder.path, os.fstat(folder.fd).st_mode)
        for file in folder.files:
            yield from describe(join(folder.path, file.name), file.stat(follow_symlinks=False))


def _listing(store: Path) -> Iterator[tuple[int, int, str]]:
    """Yield each snapshot's time, size and name, newest first."""
    with _in_state():
        names = sorted(os.listdir(store), reverse=True)
    for name in names:
        if match := _NAME.fullmatch(name):
            yield int(match[1]), int(match[2]), name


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
