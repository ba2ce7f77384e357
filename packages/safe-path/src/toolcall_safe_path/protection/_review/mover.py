"""Take a file out of the host's way, and leave in its place what is harmless of it."""

import contextlib
import os
import stat
from collections.abc import Iterator

from ..._access import writing
from ..._access.resolve import Location, Resolver
from ..._names import split
from .versions import Reader, Version


class Mover:
    """Changes protected files of one root. It follows no link, and takes no lock."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._resolver = Resolver(root, root, max_links=0)

    def set_aside(self, path: str, version: Version | None) -> str:
        """Rename a file with this content, or else a link, and return its new path.

        A program that writes the same again and again leaves only one such file.
        """
        with self._opened(path) as at:
            if stat.S_ISDIR(at.stat().st_mode):
                raise IsADirectoryError(0, "it has become a folder")
            moved = f"{path}.blocked-{version.digest[:8] if version else os.urandom(4).hex()}"
            if os.path.lexists(f"{self._root}/{moved}"):
                there = Reader(self._root).read(moved)
                if version and there and there.digest == version.digest:
                    os.unlink(at.name, dir_fd=at.fd)
                    return moved
                moved = f"{path}.blocked-{os.urandom(4).hex()}"
            writing.move(at.fd, at.name, at.fd, split(moved)[1])
        return moved

    def create(self, path: str, data: bytes, mode: int) -> None:
        """Write a file that does not exist, whole."""
        with self._opened(path) as at:
            writing.put(at, [data], None, mode & 0o777, lambda temporary: None)

    def link(self, path: str, target: str) -> None:
        with self._opened(path) as at:
            os.symlink(target, at.name, dir_fd=at.fd)

    def reopen(self, folder: str) -> None:
        """Give the owner a folder back that a program closed to hide what it left there."""
        if folder == ".":
            with contextlib.suppress(OSError):
                os.chmod(self._root, os.stat(self._root).st_mode | stat.S_IRWXU)
            return
        with (
            contextlib.suppress(OSError, NotImplementedError, ValueError),
            self._resolver.locate(folder, follow=False) as at,
        ):
            mode = at.stat().st_mode
            if stat.S_ISDIR(mode):
                os.chmod(at.name, mode | stat.S_IRWXU, dir_fd=at.fd, follow_symlinks=False)

    @contextlib.contextmanager
    def _opened(self, path: str) -> Iterator[Location]:
        folder = split(path)[0]
        if not os.access(f"{self._root}/{folder}", os.W_OK | os.X_OK):
            self.reopen(folder)
        with self._resolver.locate(path, follow=False) as at:
            if at.missing:
                at.stat()  # This raises the usual error for a path that is gone.
            yield at
