"""Keep up with the files that secrets come from, at the cost of those that changed."""

import codecs
import contextlib
import functools
import hashlib
import os
import stat
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, BinaryIO

from .._errors import raise_if_exhausted
from .._names import fold
from ..tree import Entry, Selection
from ._file_names import is_composer_json, is_configuration_name
from ._findings import Findings
from ._matcher import Matcher

if TYPE_CHECKING:
    from .._root import Root

_BINARY = (".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".gpg")
_BLOCK = 1 << 20
_BLOCK_OVERLAP = 1 << 15
# File times are coarse, so a file this fresh may change again without a new time.
_FRESH_NS = 2_000_000_000


class Sources:
    """Reads a root's secret files and configuration, and has a matcher for all they ever held."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._findings = Findings()
        self._findings.add_names([root.path.name])
        self._matcher: tuple[int, Matcher] | None = None
        self._versions = (-1, -1)
        self._unwatched: set[str] = set()  # The index does not report changes to these.
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._digests: set[tuple[str, bytes]] = set()

    @functools.cached_property
    def _configuration(self) -> Selection:
        def wanted(path: str, entry: Entry) -> bool:
            return not entry.is_folder and is_configuration_name(fold(path))

        return self._root.index.select(wanted)

    def matcher(self) -> Matcher:
        """Return the matcher for all that was found up to the last `update`."""
        with self._lock:
            size = self._findings.size()
            if self._matcher is None or self._matcher[0] != size:
                self._matcher = size, Matcher(self._findings, shapes=True)
            return self._matcher[1]

    @contextlib.contextmanager
    def findings(self) -> Iterator[Findings]:
        """Give access to the findings, to add what comes from elsewhere."""
        with self._lock:
            yield self._findings

    def update(self, more: Iterable[str] = ()) -> None:
        """Read what has changed as of the index's last refresh, and `more` from now on.

        Raises:
            OSError: A file could not be read for lack of descriptors or memory.
        """
        with self._lock:
            self._unwatched.update(more)
            paths = self._root._secret_paths
            selections = (paths.selection, self._configuration)
            versions = (selections[0].version, selections[1].version)
            if versions != self._versions:
                for path in selections[0].paths() | selections[1].paths():
                    entry = self._root.index.get(path)
                    if not entry or paths.is_lifted(path):
                        continue
                    if entry.is_link:
                        self._unwatched.add(path)
                    elif entry.is_file:
                        self._read(path, (entry.ctime_ns, entry.size, entry.inode))
                self._versions = versions
            for path in self._unwatched:
                with _unless_unreadable():
                    found = self._root.trusted.stat(path)
                    if found and stat.S_ISREG(found.st_mode):
                        self._read(path, (found.st_ctime_ns, found.st_size, found.st_ino))

    def _read(self, path: str, stamp: tuple[int, ...]) -> None:
        if self._stamps.get(path) == stamp or path.lower().endswith(_BINARY):
            return
        is_fresh = abs(time.time_ns() - stamp[0]) < _FRESH_NS
        with _unless_unreadable(), self._root.trusted.open(path) as file:
            for block in _blocks(file):
                self._add(path, block, is_large=stamp[1] > _BLOCK)
        self._stamps[path] = () if is_fresh else stamp

    def add(self, path: str, data: bytes) -> None:
        """Take the secrets of some version of a file."""
        with self._lock:
            self._add(path, data, is_large=len(data) > _BLOCK)

    def _add(self, path: str, data: bytes, *, is_large: bool) -> None:
        digest = path, hashlib.blake2b(data).digest()
        if digest in self._digests:
            return
        folded, text = fold(path), decode(data).replace("\0", "")
        if is_large or ".tfstate" in folded:
            self._findings.add_data(text)
        elif is_composer_json(folded):
            self._findings.add_composer_json(text)
        elif is_configuration_name(folded) or "/.git/" in f"/{folded}":
            self._findings.add_configuration(text)
        else:
            self._findings.add_secret_file(text)
        self._digests.add(digest)


def decode(data: bytes) -> str:
    """Decode as programs' output is decoded, so that both spell a value the same."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", "replace")


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield a file in blocks that overlap, so that each value stands whole in one of them."""
    while block := file.read(_BLOCK):
        yield block
        if len(block) < _BLOCK:
            return
        file.seek(-_BLOCK_OVERLAP, os.SEEK_CUR)


@contextlib.contextmanager
def _unless_unreadable() -> Iterator[None]:
    """What a program cannot read either needs no masking. What we failed to read does."""
    try:
        yield
    except OSError as error:
        raise_if_exhausted(error)
