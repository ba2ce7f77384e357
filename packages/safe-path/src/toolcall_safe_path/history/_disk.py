"""Read versions from the project's files, and write them back. No link is ever followed."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Self

from .._access import writing
from .._access.resolve import Location
from .._access.system import LIST, READ, linkless_opener
from .._errors import InvalidPathError
from .._names import join, split
from .._root import Root
from ._contents import PIECE_BYTES, Contents
from ._records import Loss, Version

_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def unkept(status: os.stat_result, loss: Loss) -> Version:
    """Return the version of something that is not read. Its size and time stand for its bytes."""
    if stat.S_ISDIR(status.st_mode):
        return Version(status.st_mode, loss=loss)
    digest = b"unread:%d:%d" % (status.st_size, status.st_mtime_ns)
    return Version(status.st_mode, status.st_size, digest, loss)


def can_be_kept(mode: int) -> bool:
    """Tell a file, folder or link from a socket, a FIFO or a device, which have no content."""
    return stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


class Reader:
    """Looks at resolved paths. It keeps the last folder open, so sorted paths are quickest."""

    def __init__(self, root: Root, contents: Contents) -> None:
        self._root = root
        self._contents = contents
        self._folder = ""
        self._fd = -1
        self._knows_secrets = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._leave()

    def status(self, path: str) -> os.stat_result | None:
        """Return the status, or None if nothing is there, or a link or a file is on the way."""
        try:
            fd, name = self._enter(path)
            return os.lstat(name, dir_fd=fd)
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise

    def keep(self, path: str, status: os.stat_result, max_bytes: float) -> Version:
        """Store what the path holds, and return its version, whose `loss` tells if that failed.

        Raises:
            FileNotFoundError: It has been removed or replaced since `status`.
        """
        mode = status.st_mode
        if stat.S_ISDIR(mode):
            return Version(mode)
        if status.st_size > max_bytes:
            return unkept(status, Loss.SIZE)
        if status.st_nlink > 1 and self._is_second_name_of_a_secret(path, status):
            return unkept(status, Loss.SECRET_LINK)
        try:
            return Version(mode, *self._contents.add(self.pieces(path, status)))
        except PermissionError:
            return unkept(status, Loss.UNREADABLE)

    def pieces(self, path: str, status: os.stat_result) -> Iterator[bytes]:
        """Yield a link's target, or a file's bytes up to the size that it had at `status`."""
        folder, name = self._enter(path)
        try:
            if stat.S_ISLNK(status.st_mode):
                yield os.fsencode(os.readlink(name, dir_fd=folder))
                return
            fd = os.open(name, READ, dir_fd=folder)
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.EINVAL, errno.ENXIO):
                raise _gone(path) from None
            raise
        try:
            if not stat.S_ISREG(os.fstat(fd).st_mode):
                raise _gone(path)
            left = status.st_size
            while left > 0:
                piece = os.read(fd, min(left, PIECE_BYTES))
                if not piece:
                    return
                left -= len(piece)
                yield piece
        finally:
            os.close(fd)

    def names_in(self, folder: str) -> list[str]:
        """Return the names in a folder, as the disk spells them."""
        parent, name = self._enter(folder)
        fd = os.open(name, LIST, dir_fd=parent)
        try:
            return os.listdir(fd)
        finally:
            os.close(fd)

    def can_change(self, path: str) -> bool:
        """Tell whether the folder that holds the path lets this user add and remove names."""
        return os.access(".", os.W_OK, dir_fd=self._enter(path)[0])

    def _is_second_name_of_a_secret(self, path: str, status: os.stat_result) -> bool:
        # Once restored, it would be an ordinary file that anyone may read.
        secrets = self._root._secret_paths
        if not self._knows_secrets:
            secrets.refresh()
            self._knows_secrets = True
        return bool(secrets.other_name(status)) and not secrets.is_secret(path)

    def _enter(self, path: str) -> tuple[int, str]:
        folder, name = split(path)
        if folder != self._folder:
            self._leave()
            self._fd, self._folder = self._open_folder(folder, path), folder
        if self._fd < 0:
            raise _gone(path)
        return self._fd, name

    def _open_folder(self, folder: str, inside: str) -> int:
        """Return a descriptor of the folder that holds a path, or -1 if there is none."""
        fd = linkless_opener()(os.fsencode(f"{self._root.path}/{folder}/"))
        if fd >= 0:
            return fd
        with self._root._exact._locate(inside, follow=False) as at:
            return -1 if at.missing else os.dup(at.fd)

    def _leave(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd, self._folder = -1, ""


def _gone(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def walk_statuses(
    root: Root, top: str, wanted: Callable[[str], bool] = lambda path: True
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a resolved path if it exists, and all that is `wanted` beneath it, parents first."""
    status = root._exact.stat(top, follow=False)
    if status is None or not stat.S_ISDIR(status.st_mode):
        yield from [(top, status)] if status else []
        return
    for folder in root._exact.walk(top):
        if folder.error:
            raise folder.error
        yield folder.path, os.fstat(folder.fd)
        folder.folders[:] = [name for name in folder.folders if wanted(join(folder.path, name))]
        for file in folder.files:
            path = join(folder.path, file.name)
            if wanted(path):
                with contextlib.suppress(FileNotFoundError):
                    yield path, file.stat(follow_symlinks=False)


class Writer:
    """Changes resolved paths under no rule, so the caller checks them and holds the root's lock."""

    def __init__(self, root: Root) -> None:
        self._root = root._exact
        self._note_temporary = self._root._lock.note_temporary

    def put(self, path: str, mode: int, pieces: Iterable[bytes]) -> None:
        """Make a folder, or put a file or a link in place of one in a single step.

        A folder is left open to its owner, so that it can be filled.
        """
        permissions = stat.S_IMODE(mode)
        if stat.S_ISDIR(mode):
            self._root.make_folder(path, permissions | stat.S_IRWXU)
            return
        note = self._note_temporary
        with self._root._locate(path, follow=False) as at:
            at.make_parents()
            if stat.S_ISREG(mode):
                writing.put(at, pieces, at.find(), permissions, note)
            else:
                name = writing.TEMPORARY_PREFIX + os.urandom(8).hex()
                note("/".join([*at.folders, name]))
                os.symlink(b"".join(pieces), name, dir_fd=at.fd)
                os.rename(name, at.name, src_dir_fd=at.fd, dst_dir_fd=at.fd)
                note("")
        self._root.index.notice(path)

    def remove(self, path: str) -> None:
        """Remove a file, a link or an empty folder."""
        with self._root._locate(path, follow=False) as at:
            remove = os.rmdir if stat.S_ISDIR(at.stat().st_mode) else os.unlink
            remove(at.name, dir_fd=at.fd)
        self._root.index.notice(path)

    def set_permissions(self, path: str, mode: int) -> None:
        """Give a file or a folder the permissions of this `st_mode`, even one that is closed."""
        with self._root._locate(path, follow=False) as at:
            try:
                fd = at.open(READ)
            except PermissionError:
                _set_permissions_unopened(at, stat.S_IMODE(mode))
                return
            try:
                os.fchmod(fd, stat.S_IMODE(mode))
            finally:
                os.close(fd)


def _set_permissions_unopened(at: Location, permissions: int) -> None:
    try:
        os.chmod(at.name, permissions, dir_fd=at.fd, follow_symlinks=False)
    except NotImplementedError, ValueError:  # glibc can only do this since 2.32.
        raise InvalidPathError(f"{at.path!r} is closed. Make it readable first.") from None
