"""Find things by name in a whole tree, reading again only the folders that have changed."""

import collections
import contextlib
import math
import os
import stat
import time
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from ._errors import raise_if_exhausted
from ._policy import DEPENDENCY_FOLDERS, fold, is_git_name
from ._resolve import MAX_DEPTH, Resolver, join

_COARSEST_TIMESTAMP_NS = 2_000_000_000
# Reading one file must not cost a walk through a million.
_MAX_LINK_FOLDERS = 5_000
_MAX_LINK_NAMES = 200_000

Wanted = Callable[[str, os.DirEntry[str]], bool]


class _Listing(NamedTuple):
    version: tuple[int, int]
    size: int
    folders: list[str]
    found: list[str]


class Survey:
    """Stays out of `.git`, dependency folders and `closed` ones. Follows no link."""

    def __init__(self, root: str, closed: Container[str], wanted: Wanted) -> None:
        self._root = root
        self._closed = closed
        self._wanted = wanted
        self._listings: dict[str, _Listing] = {}

    def find(
        self, max_folders: float = math.inf, max_names: float = math.inf
    ) -> tuple[list[str], list[str]]:
        """Return the wanted paths and the folders that could not be listed, shallow ones first."""
        found: list[str] = []
        unlisted = []
        listings = {}
        settled = time.time_ns() - _COARSEST_TIMESTAMP_NS
        pending = collections.deque(["."])
        while pending and max_folders > 0 and max_names > 0:
            folder = pending.popleft()
            try:
                listing = self._list(folder)
            except OSError as error:
                raise_if_exhausted(error)
                unlisted.append(folder)
                continue
            # A folder that has just changed could change again within one tick of its clock.
            if listing.version[1] < settled:
                listings[folder] = listing
            found += listing.found
            max_folders, max_names = max_folders - 1, max_names - listing.size
            if folder.count("/") < MAX_DEPTH:
                pending += listing.folders
        self._listings = listings
        return found, unlisted

    def _list(self, folder: str) -> _Listing:
        absolute = f"{self._root}/{folder}"
        status = os.lstat(absolute)
        version = (status.st_ino, status.st_ctime_ns)
        if (known := self._listings.get(folder)) and known.version == version:
            return known
        size, folders, found = 0, [], []
        with os.scandir(absolute) as entries:
            for entry in entries:
                size += 1
                if self._wanted(folder, entry):
                    found.append(join(folder, entry.name))
                if entry.is_dir(follow_symlinks=False) and entry.name not in DEPENDENCY_FOLDERS:
                    path = join(folder, entry.name)
                    if not is_git_name(entry.name) and path not in self._closed:
                        folders.append(path)
        return _Listing(version, size, folders, found)


class SecretLinks:
    """Where the links with a secret's name lead, as when `.env` stands for `config/local`."""

    def __init__(
        self,
        root: str,
        resolver: Resolver,
        closed: Container[str],
        is_secret: Callable[[str], bool],
    ) -> None:
        self._root = root
        self._resolver = resolver
        self._survey = Survey(
            root, closed, lambda folder, e: e.is_symlink() and is_secret(join(folder, e.name))
        )
        self._fresh = (0, 0.0)  # while the root folder has this version, until this time
        self.targets: dict[str, str] = {}  # a folded path, and the link that makes it secret

    def expire(self) -> None:
        self._fresh = (0, 0.0)

    def refresh(self, *, in_batch: bool) -> None:
        """Look again, though for no more than a twentieth of the time in a burst of calls."""
        if in_batch and self._fresh[1]:
            return
        try:
            version = os.stat(self._root).st_ctime_ns
        except OSError:
            return  # the operation itself reports that
        start = time.monotonic()
        if version == self._fresh[0] and start < self._fresh[1]:
            return
        links, _ = self._survey.find(_MAX_LINK_FOLDERS, _MAX_LINK_NAMES)
        self.targets = {fold(path): link for link in links for path in self._follow(link)}
        end = time.monotonic()
        self._fresh = (version, end + min(20 * (end - start), 1))

    def _follow(self, link: str) -> Iterator[str]:
        """Yield the file and each link on the way, whose removal would uncover it."""
        with contextlib.ExitStack() as stack:
            try:
                at = stack.enter_context(self._resolver.locate(link))
                found = at.find()
            except OSError as error:
                raise_if_exhausted(error)
                return
            if not (found and stat.S_ISDIR(found.st_mode)):  # `.env` can be a virtual environment
                yield from (at.path, *at.links[1:])
