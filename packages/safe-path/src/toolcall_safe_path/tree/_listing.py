"""The folders of the tree as they were last read, and the reading of them."""

import collections
import contextlib
import os
import stat
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator

from .._errors import raise_if_exhausted
from .._names import join, split
from ._entry import Entry, Role, entry_of
from ._events import Events
from ._roles import GIT_DATA, Roles, is_database
from ._views import Changes

# Git can enter a folder that cannot be listed, so these names are tried there one by one.
_GUESSES = (".git", "HEAD", "commondir", "objects", "refs", "config", "hooks")
# What a folder holds, by name. A name that is only remembered or guessed comes with None.
_Found = dict[str, os.DirEntry[str] | None]


class Listing:
    """One folder's entries, by name."""

    __slots__ = ("entries", "is_new", "path", "read_ns", "role", "version", "watch")

    def __init__(self, path: str, role: Role, *, is_new: bool) -> None:
        self.path = path
        self.role = role
        self.is_new = is_new  # It appeared after the first scan.
        self.entries: dict[str, Entry] = {}
        self.watch: int | None = None
        self.version = (0, 0)  # A polled folder's inode and change time when it was listed.
        self.read_ns = 0  # When all its files were last looked at.


class Listings:
    """All the listings of a root. The index holds its lock around every use.

    Attributes:
        folders: Each listing by its path. Dependency folders and git's data have none.
        watched: The listings that the kernel reports on, by the number of their watch.
        polled: The paths of the others.
        unlisted: The folders that could not be listed.
        linked: The inodes of changed files that have more than one name.
        changes: What has been found since the index last emptied this.
    """

    def __init__(self, root: str, closed: Container[str], notable: Callable[[str], bool]) -> None:
        self._root = root
        self._closed = closed
        self._notable = notable
        self.events = Events()
        self.roles = Roles(root)
        self.started = False
        self.folders: dict[str, Listing] = {}
        self.watched: dict[int, Listing] = {}
        self.polled: set[str] = set()
        self.unlisted: set[str] = set()
        self.linked: set[int] = set()
        self.changes: Changes = {}

    def get(self, path: str) -> Entry | None:
        folder, name = split(path)
        listing = self.folders.get(folder)
        return listing.entries.get(name) if listing else None

    def beneath(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Yield all that lies in a folder, each folder before its contents."""
        pending = [folder]
        while pending:
            if listing := self.folders.get(pending.pop()):
                prefix = "" if listing.path == "." else f"{listing.path}/"
                for name, entry in listing.entries.items():
                    yield prefix + name, entry
                    if stat.S_ISDIR(entry.mode):
                        pending.append(prefix + name)

    def scan(self, path: str, *, deep: bool = True) -> None:
        """Read a folder again, with all beneath it or, unless `deep`, with only what is new."""
        parent = self.folders.get(split(path)[0])
        if parent is None and path != ".":
            return
        beside = _OnDisk(f"{self._root}/{split(path)[0]}")
        pending: collections.deque[tuple[str, Container[str]]] = collections.deque([(path, beside)])
        # Build folders come last, so that the project's own get watches if there are too few.
        generated: list[tuple[str, Container[str]]] = []
        while pending or generated:
            path, names = pending.popleft() if pending else generated.pop()
            listing, found = self._read(path, names)
            if listing is None:
                continue
            later = generated if listing.role == "build" else pending
            for name in self._fill(listing, found):
                inner = join(path, name)
                if deep or inner not in self.folders:
                    later.append((inner, found))
                elif inner not in self.polled:
                    self.update(listing, name, written=False)

    def update(self, listing: Listing, name: str, *, written: bool) -> None:
        """Look at one name again. If it was `written`, it counts as changed whatever its status."""
        path = join(listing.path, name)
        try:
            status = os.lstat(f"{self._root}/{path}")
        except FileNotFoundError, NotADirectoryError:
            self._set(listing, name, None)
            return
        except OSError as error:
            raise_if_exhausted(error)
            return
        known = listing.entries.get(name)
        if not stat.S_ISDIR(status.st_mode):
            if self._is_indexed(listing, name, is_link=stat.S_ISLNK(status.st_mode)):
                self._set_file(listing, name, status, written=written)
            else:
                self._set(listing, name, None)
        elif written or known is None or known != entry_of(status, known.role):
            self.scan(path)

    def poll(self, listing: Listing, *, files: bool) -> None:
        """Look for changes in a folder that has no watch: to its names, and to its `files`."""
        try:
            status = os.lstat(f"{self._root}/{listing.path}")
        except OSError as error:
            raise_if_exhausted(error)
            return
        if listing.version != _version(status) or _is_recent(status.st_ctime_ns, listing.read_ns):
            self.scan(listing.path, deep=False)
        elif files:
            before, listing.read_ns = listing.read_ns, time.time_ns()
            for name, entry in [*listing.entries.items()]:
                if not (entry.is_folder and join(listing.path, name) in self.polled):
                    self.update(listing, name, written=_is_recent(entry.ctime_ns, before))

    def watch_anew(self) -> None:
        """Take a new queue, in which no folder is watched until it is read again."""
        self.events.close()
        self.events.open()
        self.watched.clear()
        for listing in self.folders.values():
            listing.watch = None

    def stop_watching(self, listing: Listing) -> None:
        if listing.watch is not None:
            self.events.unwatch(listing.watch)
            del self.watched[listing.watch]
            listing.watch = None
        self.polled.add(listing.path)

    def _read(self, path: str, beside: Container[str]) -> tuple[Listing | None, _Found]:
        """Enter a folder into its parent, and return its listing with what it now holds.

        There is no listing if it is gone, or is a folder that the index stays out of.
        """
        absolute = f"{self._root}/{path}"
        folder, name = split(path)
        parent = None if path == "." else self.folders.get(folder)
        if parent is None and path != ".":
            return None, {}
        try:
            status = os.lstat(absolute)
        except OSError as error:
            raise_if_exhausted(error)
            if parent is None:
                self._forget(".")
            else:
                self.update(parent, name, written=False)
            return None, {}
        if parent and not stat.S_ISDIR(status.st_mode):
            self.update(parent, name, written=False)
            return None, {}

        listing = self.folders.get(path)
        role: Role = "own" if parent is None else self.roles.by_place(path, parent.role, beside)
        role = _kept(listing, role)
        found: _Found = {}
        is_data = role == "git" and name in GIT_DATA and "HEAD" in beside
        stays_out = role == "dependency" or is_data or path in self._closed
        if not stays_out:
            known = listing
            listing = known or Listing(path, role, is_new=self.started)
            self.folders[path] = listing
            # The watch comes first, so that no change can fall between it and the listing.
            self._watch(listing, absolute, status.st_dev)
            found = self._list(listing, absolute)
            if listing.watch is None:
                listing.version = _version(status)
            role = listing.role = _kept(known, self.roles.by_content(path, role, found))
        if parent:
            self._set(parent, name, entry_of(status, role))
        if stays_out or role == "dependency":
            self._forget(path)
            return None, {}
        return listing, found

    def _list(self, listing: Listing, absolute: str) -> _Found:
        try:
            with os.scandir(absolute) as items:
                found: _Found = {item.name: item for item in items}
        except FileNotFoundError, NotADirectoryError:
            return {}
        except OSError as error:
            raise_if_exhausted(error)
            self.unlisted.add(listing.path)
            self.stop_watching(listing)
            guessed = (name for name in _GUESSES if os.path.lexists(f"{absolute}/{name}"))
            return dict.fromkeys([*listing.entries, *guessed])
        self.unlisted.discard(listing.path)
        return found

    def _fill(self, listing: Listing, found: _Found) -> list[str]:
        """Bring a listing's files up to date, and return the names of its folders."""
        before, listing.read_ns = listing.read_ns, time.time_ns()
        for name in listing.entries.keys() - found.keys() if listing.entries else ():
            self._set(listing, name, None)
        folders = []
        for name, item in found.items():
            if item is None:
                self.update(listing, name, written=False)
            elif item.is_dir(follow_symlinks=False):
                folders.append(name)
            elif not self._is_indexed(listing, name, is_link=item.is_symlink()):
                self._set(listing, name, None)
            else:
                try:
                    status = item.stat(follow_symlinks=False)
                except OSError:
                    self.update(listing, name, written=False)
                    continue
                recent = self.started and _is_recent(status.st_ctime_ns, before)
                self._set_file(listing, name, status, written=recent)
        return folders

    def _is_indexed(self, listing: Listing, name: str, *, is_link: bool) -> bool:
        if listing.role != "build" or is_link:
            return True
        return is_database(name) or self._notable(join(listing.path, name))

    def _watch(self, listing: Listing, absolute: str, device: int) -> None:
        watch = self.events.watch(absolute, device)
        if watch is not None and watch == listing.watch:
            return
        self.stop_watching(listing)
        if watch is None:
            return
        # A folder has one watch under all its paths. The other path was moved, or is a mount.
        if other := self.watched.get(watch):
            other.watch = None
            self.polled.add(other.path)
        listing.watch, self.watched[watch] = watch, listing
        self.polled.discard(listing.path)

    def _set_file(
        self, listing: Listing, name: str, status: os.stat_result, *, written: bool
    ) -> None:
        changed = self._set(listing, name, entry_of(status, listing.role), written=written)
        if changed and status.st_nlink > 1 and self.started:
            self.linked.add(status.st_ino)

    def _set(
        self, listing: Listing, name: str, entry: Entry | None, *, written: bool = False
    ) -> bool:
        """Store or remove an entry, and return whether that counts as a change."""
        before = listing.entries.get(name)
        if entry == before and not written:
            return False
        if entry is None:
            del listing.entries[name]
        else:
            listing.entries[sys.intern(name)] = entry  # Names repeat all over a large tree.
        if self.started:
            path = join(listing.path, name)
            self._record([(path, before, entry)])
            if before and before.is_folder and not (entry and entry.is_folder):
                self._forget(path)
        return True

    def _forget(self, folder: str) -> None:
        """Drop a folder's listing and all beneath it."""
        inside = [*self.beneath(folder)]
        if self.started:
            self._record((path, entry, None) for path, entry in inside)
        for path in (folder, *(path for path, entry in inside if entry.is_folder)):
            with contextlib.suppress(KeyError):
                self.stop_watching(self.folders.pop(path))
            self.polled.discard(path)
            self.unlisted.discard(path)

    def _record(self, changes: Iterable[tuple[str, Entry | None, Entry | None]]) -> None:
        for path, before, after in changes:
            self.changes[path] = self.changes.get(path, (before,))[0], after


class _OnDisk:
    """The names in a folder, asked for one at a time."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __contains__(self, name: object) -> bool:
        return os.path.lexists(f"{self._folder}/{name}")


def _kept(known: Listing | None, role: Role) -> Role:
    """Return the role that a folder gets, given what the evidence now says.

    Evidence that a script writes must not take the project's own files out of sight. Only a new
    folder can still turn out to hold dependencies, as installers write their records last.
    """
    if known and known.role == "own" and not (known.is_new and role == "dependency"):
        return "own"
    return role


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_ctime_ns


def _is_recent(ctime_ns: int, read_ns: int) -> bool:
    """Tell whether something could have changed again, unseen, within one tick of its clock."""
    tick = 20_000_000 if ctime_ns % 1_000_000_000 else 2_000_000_000
    return ctime_ns > read_ns - tick
