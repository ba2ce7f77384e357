"""The content of a file that could start a program, at one moment."""

import hashlib
import os
import stat
from typing import NamedTuple

from ..._access.resolve import Resolver
from ..._access.system import READ
from ..._errors import raise_if_exhausted
from .._rules.judges import Judge

MAX_BYTES = 4 << 20


class Stamp(NamedTuple):
    """The part of a file's status that any change to the file changes."""

    inode: int
    ctime_ns: int
    size: int
    link_count: int


class Version(NamedTuple):
    """A file as it was read.

    Attributes:
        real: Its path from the root, or its absolute path if it lies outside.
        data: Its bytes, or None if it is too large, is closed to us or is no regular file.
        mode: Its `st_mode`.
        stamp: Its status, from before the bytes were read.
    """

    real: str
    data: bytes | None
    mode: int
    stamp: Stamp

    @property
    def text(self) -> str:
        return (self.data or b"").decode("utf-8-sig", "surrogateescape")

    @property
    def digest(self) -> str:
        """A name for the content. What cannot be read is known by its status."""
        return hashlib.sha256(b"%r" % (self.stamp,) if self.data is None else self.data).hexdigest()

    def pieces(self, judge: Judge) -> set[str]:
        """Return what in it would start a program. A file that cannot be read might."""
        return {self.digest} if self.data is None else judge.find(self.text)


def is_same(one: Version | None, other: Version | None) -> bool:
    """Tell whether two readings found the same content in the same place, or both found nothing."""
    if one is None or other is None:
        return one is other
    is_equal = one.stamp == other.stamp if one.data is None else one.data == other.data
    return is_equal and one.real == other.real


class Reader:
    """Reads the files of one root. No link that a program swaps in can lead it to another file."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._resolver = Resolver(root, root, max_links=0)

    def stamp(self, real: str) -> Stamp | None:
        """Return the status of a path itself, or None if nothing is there."""
        try:
            return _stamp(os.lstat(os.path.join(self._root, real)))
        except OSError, ValueError:
            return None

    def is_current(self, version: Version) -> bool:
        """Tell whether a file's status is still what it was when this version was read."""
        real = version.real
        try:
            found = os.lstat(real if real[0] == "/" else f"{self._root}/{real}")
        except OSError, ValueError:
            return False
        # This runs for every accepted file, so it builds no `Stamp`.
        return (found.st_ino, found.st_ctime_ns, found.st_size, found.st_nlink) == version.stamp

    def read(self, real: str) -> Version | None:
        """Return what is at a path that has no links, or None if that is nothing or a folder."""
        try:
            found = os.lstat(os.path.join(self._root, real))
        except OSError, ValueError:
            return None
        if stat.S_ISDIR(found.st_mode):
            return None
        data = None
        try:
            if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_BYTES:
                with open(self._open(real), "rb") as file:
                    found = os.fstat(file.fileno())
                    data = file.read(found.st_size + 1) if found.st_size <= MAX_BYTES else None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise_if_exhausted(error)
        # Nothing comes out of /dev/null, which people link to in order to turn a file off.
        return Version(real, b"" if real == os.devnull else data, found.st_mode, _stamp(found))

    def _open(self, real: str) -> int:
        if os.path.isabs(real):
            return os.open(real, READ)
        with self._resolver.locate(real, follow=False) as at:
            return at.open(READ)


def _stamp(found: os.stat_result) -> Stamp:
    return Stamp(found.st_ino, found.st_ctime_ns, found.st_size, found.st_nlink)
