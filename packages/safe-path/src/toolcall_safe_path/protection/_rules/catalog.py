"""All the sites of a project, kept up to date at the cost of what changed."""

import collections
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence

from ..._git.repository import MARKS, is_git_folder
from ..._names import fold, is_git_name, join, original_name, split, upwards
from ...tree import Index, Mark
from .sites import Site, Source
from .table import rule_for

# The key of the site that stands for the operator's paths and the running Python environment.
HOST = ""
# A folder of the operator's with more files is protected, but its files are not read and compared.
_MAX_COMPARED_FILES = 500
_log = logging.getLogger("toolcall")


class Feed:
    """What has changed since the feed's one reader last emptied it.

    Attributes:
        keys: The sources that may have changed.
        repositories: The `.git` folders that have appeared.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = set(keys)
        self.repositories: set[str] = set()


class Catalog:
    """Reads a site again only when the index reports a change to something that it was read from.

    Hold `lock` while reading the attributes.

    Args:
        root: An absolute path without links.
        index: The root's index.
        listed: The operator's protected paths.
        private: The state folder, if it lies in the root.

    Attributes:
        sites: Each site by its key: the path of its name from the table, of its `.git`, or of
            its `HEAD` if it is a git folder of another name.
        protected: How many sites protect a path, by that path's folded spelling.
        on_the_way: The same for each folder above a protected path.
        links: The target of each link that a site is reached through.
        new_hook_folders: When git's settings came to name each of these, by `time.monotonic`.
        version: Grows whenever the protected paths change.
    """

    def __init__(
        self, root: str, index: Index, listed: Sequence[str], private: Sequence[str]
    ) -> None:
        self._root = root
        self._index = index
        self._listed = [os.path.expanduser(path) for path in listed]
        self._private = [*private]
        self._mark: Mark | None = None
        self._stale: set[str] = set()
        self._feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
        self._sources: dict[str, dict[str, Source]] = {}
        self._by_name: dict[str, set[str]] = {}
        self._by_folder: dict[str, set[str]] = {}
        # For what the index does not report on: its last status, and the sites that it concerns.
        self._stamps: dict[str, object] = {}
        self._by_stamp: dict[str, set[str]] = {}
        self.lock = threading.RLock()
        self.sites: dict[str, Site] = {}
        self.protected: collections.Counter[str] = collections.Counter()
        self.on_the_way: collections.Counter[str] = collections.Counter()
        self.links: dict[str, str] = {}
        self.new_hook_folders: dict[str, float] = {}
        self.version = 0

    def refresh(self, *, quick: bool = False) -> None:
        """Catch up with the disk. `quick` is passed on to the index."""
        with self.lock:
            self._index.refresh(quick=quick)
            if self._mark is None:
                self._start()
            else:
                for path in self._mark.take():
                    self._stale.update(self._concerned(path))
            for path, stamp in self._stamps.items():
                now = self._stamp(path)
                if now != stamp:
                    self._stamps[path] = now
                    self._stale.update(self._by_stamp[path])
            # A key stays until it has been read, so that a failure loses nothing.
            for key in sorted(self._stale):
                self._replace(key, self._read(key))
                self._stale.remove(key)

    def feed(self) -> Feed:
        """Return a feed that starts with all the sources."""
        with self.lock:
            feed = Feed(self._sources)
            self._feeds.add(feed)
            return feed

    def source(self, key: str) -> Source | None:
        """Return a source. Where two sites have it, git's reading counts: it is the stricter."""
        with self.lock:
            readings = self._sources.get(key)
            if not readings:
                return None
            return readings[min(readings, key=lambda site: (bool(rule_for(split(site)[1])), site))]

    def _start(self) -> None:
        mark = self._index.mark()
        for path in self._listed[:]:
            inside = os.path.relpath(os.path.realpath(os.path.join(self._root, path)), self._root)
            entry = self._index.get(inside)
            is_large = sum(1 for _ in self._index.entries(inside)) > _MAX_COMPARED_FILES
            if is_large or (entry and entry.is_folder and entry.role != "own"):
                _log.warning(
                    "In %s: %s of protected_paths is too large to compare. It is read-only for "
                    "sandboxed programs, but what others change there is not put back.",
                    self._root,
                    inside,
                )
                self._listed.remove(path)
                self._private.append(path)
        self._stale.update((HOST, ".git"))
        self._stale.update(filter(None, (_site_key(path) for path, _ in self._index.entries())))
        self._mark = mark

    def _concerned(self, path: str) -> Iterator[str]:
        key = _site_key(path)
        if key:
            yield key
        yield from self._by_name.get(path, ())
        yield from self._by_folder.get(split(path)[0], ())

    def _read(self, key: str) -> Site | None:
        folder, name = split(key)
        site = Site(self._root, folder)
        rule = rule_for(name)
        if key == HOST:
            site.read_host(self._listed, self._private)
        elif key == ".git":
            site.read_repository(".")
            site.read_repositories_above()
        elif name == "HEAD":
            is_indexed = folder == "." or self._index.get(folder) is not None
            if not is_indexed or self._index.role(folder) == "dependency":
                return None
            if is_git_name(split(folder)[1]) or not is_git_folder(f"{self._root}/{folder}"):
                return None
            site.read_repository(folder, bare=True)
        elif self._index.get(key) is None or self._index.role(folder) == "git":
            return None
        elif rule:
            site.read_rule(key, rule)
        else:
            site.read_repository(folder)
            site.protected.setdefault(key, "existing")
        return site

    def _replace(self, key: str, new: Site | None) -> None:
        old = self.sites.pop(key, None)
        if old:
            self._withdraw(key, old)
        if new:
            self._enter(key, new)
        if (old.protected if old else {}) != (new.protected if new else {}):
            self.version += 1
        before, after = (site.hook_folders if site else set() for site in (old, new))
        for folder in before - after:
            self.new_hook_folders.pop(folder, None)
        if old:
            self.new_hook_folders.update(dict.fromkeys(after - before, time.monotonic()))
        was, now = (site.protected.get(key) if site else None for site in (old, new))
        is_new_repository = is_git_name(split(key)[1]) and was != now == "existing"
        for feed in self._feeds:
            feed.repositories.update([key] if is_new_repository else ())
            feed.keys.update(old.sources if old else (), new.sources if new else ())

    def _enter(self, key: str, site: Site) -> None:
        self.sites[key] = site
        self.links.update(site.links)
        for path, source in site.sources.items():
            self._sources.setdefault(path, {})[key] = source
        for paths, table in ((site.named, self._by_name), (site.listed, self._by_folder)):
            for path in paths:
                table.setdefault(path, set()).add(key)
        for path in site.named | site.listed:
            if self._is_unreported(path, site):
                self._by_stamp.setdefault(path, set()).add(key)
                self._stamps.setdefault(path, self._stamp(path))
        self.protected.update(map(fold, site.protected))
        self.on_the_way.update(_folders_above(site))

    def _withdraw(self, key: str, site: Site) -> None:
        for path in site.sources:
            del self._sources[path][key]
            if not self._sources[path]:
                del self._sources[path]
        for path in site.named | site.listed:
            for table in (self._by_name, self._by_folder, self._by_stamp):
                table.get(path, set()).discard(key)
                if not table.get(path, True):
                    del table[path]
            if path not in self._by_stamp:
                self._stamps.pop(path, None)
        for link in site.links:
            if link not in self._by_name:
                self.links.pop(link, None)
        _subtract(self.protected, map(fold, site.protected))
        _subtract(self.on_the_way, _folders_above(site))

    def _is_unreported(self, path: str, site: Site) -> bool:
        """Tell whether a path can change with no word from the index."""
        if os.path.isabs(path):
            return True
        role = self._index.role(path)
        if role == "build":
            # The index has each folder there, but not each file in a folder.
            entry = self._index.get(path)
            if path in site.listed:
                return not is_notable(f"{path}/any")
            return not (is_notable(path) or (entry and entry.is_folder) or split(path)[1] in MARKS)
        return role == "dependency"

    def _stamp(self, path: str) -> object:
        try:
            found = os.lstat(os.path.join(self._root, path))
        except OSError, ValueError:
            return None
        return found.st_ino, found.st_ctime_ns, found.st_size


def is_notable(path: str) -> bool:
    """Tell whether the index must know a file although it lies in a build folder."""
    *folders, name = original_name(path).split("/")
    if name.lower() in ("head", "commondir", "config", "config.worktree"):
        return True
    if rule_for(name) or is_git_name(name) or folders[-1:] == ["hooks"]:
        return True
    # Most folders on the way are plainly none of the table's, and that is quick to see.
    return any(rule_for(folder) for folder in folders if folder[:1] == "." or folder == "mise")


def _site_key(path: str) -> str | None:
    """Return the key of the site that a path would make, judging by its name alone."""
    folder, name = split(path)
    if name.lower() in MARKS:
        return join(folder, "HEAD")
    return path if rule_for(name) or is_git_name(name) else None


def _folders_above(site: Site) -> Iterator[str]:
    for path in site.protected:
        yield from upwards(split(fold(path))[0])


def _subtract[T](counter: collections.Counter[T], keys: Iterable[T]) -> None:
    for key in keys:
        counter[key] -= 1
        if not counter[key]:
            del counter[key]
