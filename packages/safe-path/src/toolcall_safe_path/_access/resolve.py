"""Walk a path one open folder at a time, so that the kernel never follows a link for us."""

import contextlib
import errno
import operator
import os
import stat
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple, Self

from .._errors import InvalidPathError, OutsideRootError, TooLargeError, raise_if_exhausted
from .._names import join
from .system import ENTER, LIST

MAX_PATH_BYTES = 4096
MAX_DEPTH = 128
MAX_LINKS = 40


def os_error(code: int, path: str | None = None) -> OSError:
    return OSError(code, os.strerror(code), path)


class Location:
    """Where a path leads: a name in an open folder. It need not exist."""

    def __init__(self, fd: int) -> None:
        self.fd = fd  # the deepest folder on the way that exists
        self.folders: list[str] = []  # from the root to that folder
        self.missing: list[str] = []  # from there to the name
        self.name = "."
        self.links: list[str] = []  # every link that was followed
        self.aliases: list[str] = []  # those of them that stand for the name itself

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        os.close(self.fd)

    @property
    def path(self) -> str:
        return "/".join([*self.folders, *self.missing, self.name])

    def enter(self, name: str) -> None:
        self.switch(os.open(name, ENTER, dir_fd=self.fd))
        self.folders.append(name)

    def switch(self, fd: int) -> None:
        os.close(self.fd)
        self.fd = fd

    def find(self) -> os.stat_result | None:
        try:
            return None if self.missing else os.lstat(self.name, dir_fd=self.fd)
        except FileNotFoundError:
            return None

    def stat(self) -> os.stat_result:
        if (found := self.find()) is None:
            raise os_error(errno.ENOENT, self.path)
        return found

    def open(self, flags: int) -> int:
        if self.missing:
            raise os_error(errno.ENOENT, self.path)
        return os.open(self.name, flags, dir_fd=self.fd)

    def make_parents(self) -> None:
        while self.missing:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.missing[0], dir_fd=self.fd)
            self.enter(self.missing[0])
            del self.missing[0]


class Resolver:
    def __init__(self, real: str, given: str, max_links: int = MAX_LINKS) -> None:
        self._max_links = max_links
        self._real = real
        self._spellings = [_split(real), _split(given)]

    def open_root(self) -> int:
        # Opened anew each time: a root that was removed and made again just works.
        try:
            return os.open(self._real, ENTER)
        except FileNotFoundError, NotADirectoryError:
            raise InvalidPathError("The project folder no longer exists.") from None
        except OSError as error:
            raise OSError(error.errno, error.strerror) from None

    def strip_root(self, absolute: str) -> list[str] | None:
        """Return the parts that follow the root, or None for a path that starts elsewhere."""
        parts = _split(absolute)
        for prefix in self._spellings:
            if parts[: len(prefix)] == prefix:
                return parts[len(prefix) :]
        return None

    def relative(self, paths: Iterable[str]) -> Iterator[str]:
        """Yield each path from the root, by its spelling alone, unless it starts elsewhere."""
        for path in paths:
            if not path.startswith("/"):
                yield os.path.normpath(path)
            elif (parts := self.strip_root(path)) is not None:
                yield "/".join(parts) or "."

    def locate(self, path: str, *, follow: bool = True) -> Location:
        """Resolve a path. With `follow` off, a link in the last place is itself the result."""
        _check_text(path)
        at = Location(self.open_root())
        try:
            self._walk(at, path, follow)
        except BaseException:
            os.close(at.fd)
            raise
        return at

    def _parts(self, text: str, link: str | None) -> list[str]:
        parts = self.strip_root(text) if text.startswith("/") else _split(text)
        if parts is None:
            raise _outside(link)
        return parts[::-1]

    def _walk(self, at: Location, path: str, follow: bool) -> None:
        pending = self._parts(path, None)
        while pending:
            name = pending.pop()
            if name == "..":
                if at.missing:
                    at.missing.pop()
                elif at.folders:
                    # The real ".." may be anywhere by now, so come down from the root again.
                    pending += self._restart(at)[-2::-1]
                elif self._real != "/":
                    pending = self._come_back(pending, at)
                continue
            if len(at.folders) + len(at.missing) >= MAX_DEPTH:
                raise InvalidPathError(f"The path is more than {MAX_DEPTH} folders deep.")
            target = None
            if not at.missing and (pending or follow):
                target = _read_link(name, at.fd)
            if target is not None:
                link = "/".join([*at.folders, name])
                at.links.append(link)
                if len(at.links) > self._max_links:
                    raise os_error(errno.ELOOP, link)
                if not pending:
                    at.aliases.append(link)
                pending += self._parts(target, link)
                if target.startswith("/"):
                    self._restart(at)
            elif not pending:
                at.name = name
                return
            elif at.missing:
                at.missing.append(name)
            else:
                try:
                    at.enter(name)
                except FileNotFoundError:
                    at.missing.append(name)
        # The path ended in "..", or in a link to a folder above: name that folder in its parent.
        if at.missing:
            at.name = at.missing.pop()
        elif at.folders:
            *parents, at.name = self._restart(at)
            for name in parents:
                at.enter(name)

    def _restart(self, at: Location) -> list[str]:
        at.switch(self.open_root())
        folders, at.folders = at.folders, []
        return folders

    def _come_back(self, pending: list[str], at: Location) -> list[str]:
        """Take `../shop/a` as `a` when the root is `shop`, without looking outside."""
        above = self._spellings[0][:-1]
        while pending and pending[-1] == "..":
            pending.pop()
            above = above[:-1]
        return self._parts(
            "/" + "/".join(above + pending[::-1]), at.links[-1] if at.links else None
        )


class Folder(NamedTuple):
    """One step of a walk. The descriptor is open until the walk goes on."""

    path: str
    fd: int
    folders: list[str]  # remove names to keep the walk out of them
    files: list[os.DirEntry[str]]  # all that is no folder, links to folders included
    error: OSError | None = None  # why it could not be listed; `fd` is then -1


def walk(at: Location, *, bottom_up: bool = False) -> Generator[Folder]:
    """Yield a folder and all beneath it, sorted by name, never through a link."""
    if not stat.S_ISDIR(at.stat().st_mode):
        raise os_error(errno.ENOTDIR, at.path)
    return _descend(at.fd, at.name, at.path, bottom_up)


def _descend(parent: int, name: str, path: str, bottom_up: bool) -> Generator[Folder]:
    if path.count("/") >= MAX_DEPTH:
        yield Folder(path, -1, [], [], TooLargeError(f"Folders nest more than {MAX_DEPTH} deep."))
        return
    try:
        fd = os.open(name, LIST, dir_fd=parent)
    except OSError as error:
        raise_if_exhausted(error)
        yield Folder(path, -1, [], [], OSError(error.errno, error.strerror, path))
        return
    try:
        folder = Folder(path, fd, [], [])
        with os.scandir(fd) as entries:
            for entry in sorted(entries, key=operator.attrgetter("name")):
                if entry.is_dir(follow_symlinks=False):
                    folder.folders.append(entry.name)
                else:
                    folder.files.append(entry)
        if not bottom_up:
            yield folder
        for child in folder.folders:
            yield from _descend(fd, child, join(path, child), bottom_up)
        if bottom_up:
            yield folder
    finally:
        os.close(fd)


def _split(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _read_link(name: str, fd: int) -> str | None:
    try:
        return os.readlink(name, dir_fd=fd)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _outside(link: str | None) -> OutsideRootError:
    if link:
        return OutsideRootError(f"The link {link!r} leads outside the project.")
    return OutsideRootError("The path is outside the project. Give one relative to its root.")


def _check_text(path: str) -> None:
    if not path:
        raise InvalidPathError("The path is empty. The project's root is '.'.")
    try:
        encoded = os.fsencode(path)
    except UnicodeEncodeError:
        raise InvalidPathError("The path is not valid Unicode.") from None
    if len(encoded) > MAX_PATH_BYTES:
        raise InvalidPathError(f"The path is longer than {MAX_PATH_BYTES} bytes.")
    if b"\0" in encoded:
        raise InvalidPathError("The path holds a NUL character.")
