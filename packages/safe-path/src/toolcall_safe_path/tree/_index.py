"""One live view of a project's tree."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Container, Iterator

from .._names import join, split
from ._entry import Entry, Role
from ._events import News
from ._listing import Listings
from ._roles import EVIDENCE
from ._views import Mark, Selection

# A burst of quick refreshes spends no more than a twentieth of its time on polling.
_POLL_PAUSE = 20
_MAX_POLL_PAUSE_SECONDS = 1.0


class Index:
    """Knows the files, links and folders beneath a root, and what changed since a given moment.

    The first use scans the tree. After that, `refresh` costs what has changed, wherever the kernel
    reports changes: on Linux, on a local file system. Other folders are polled. No link is
    followed, paths are relative to the root, and any thread may call.

    Only `refresh` looks at the disk again, so the other methods answer as of the last one.

    Args:
        root: An absolute path without links.
        closed: Folders to stay out of.
        notable: Tells whether a file is to be indexed although it lies in a build folder.
    """

    def __init__(self, root: str, closed: Container[str], notable: Callable[[str], bool]) -> None:
        self._root = root
        self._closed = closed
        self._notable = notable
        self._lock = threading.RLock()
        self._tree: Listings | None = None
        self._owner = (0, 0, 0)  # The process that holds the watches, and the root folder.
        self._marks: weakref.WeakSet[Mark] = weakref.WeakSet()
        self._selections: weakref.WeakSet[Selection] = weakref.WeakSet()
        self._has_lost_events = False
        self._noticed: set[str] = set()
        self._polled_until = (0, 0.0)  # While the root has this change time, until this moment.

    def refresh(self, *, quick: bool = False) -> None:
        """Bring the index, its marks and its selections up to date.

        `quick` is for a single file operation, and matters only where folders are polled. There
        it looks at folders and selected files alone, and in a burst of calls not every time.
        """
        with self._lock:
            if self._tree is None:
                self._tree = Listings(self._root, self._closed, self._notable)
            tree = self._tree
            try:
                self._catch_up(tree, quick)
            except BaseException:
                self._has_lost_events = (
                    True  # Events were taken and not acted on, so scan next time.
                )
                raise
            finally:
                if tree.changes:
                    changes, tree.changes = tree.changes, {}
                    views: list[Mark | Selection] = [*self._marks, *self._selections]
                    for view in views:
                        view.apply(changes)

    def notice(self, path: str) -> None:
        """Have the next refresh look at a path that this process changed, however quick it is."""
        with self._lock:
            if self._tree and self._tree.polled:
                self._noticed.add(path)

    def get(self, path: str) -> Entry | None:
        """Return the entry of a path, or None if it is absent or not indexed."""
        with self._lock:
            return self._started().get(path)

    def entries(self, folder: str = ".") -> Iterator[tuple[str, Entry]]:
        """Yield the path and entry of all that is indexed in a folder, parents first."""
        with self._lock:
            return iter([*self._started().beneath(folder)])

    def role(self, path: str) -> Role:
        """Return the role of a path or, if it is not indexed, of the nearest folder that is."""
        with self._lock:
            tree = self._started()
            while path != ".":
                if entry := tree.get(path):
                    return entry.role
                path = split(path)[0]
            return "own"

    def ignored(self, path: str) -> bool:
        """Tell whether git ignores a path, and tracks nothing at or beneath it."""
        with self._lock:
            return self._started().roles.ignore.covers(path)

    def unlisted(self) -> list[str]:
        """Return the folders that could not be listed. The index may lack what they hold."""
        with self._lock:
            return sorted(self._started().unlisted)

    def mark(self) -> Mark:
        """Return a mark at the last refresh, which collects the changes from then on."""
        with self._lock:
            self._started()
            mark = Mark(self._lock)
            self._marks.add(mark)
            return mark

    def select(self, wanted: Callable[[str, Entry], object]) -> Selection:
        """Return the live set of the paths that pass a test of their path and entry alone."""
        with self._lock:
            selection = Selection(wanted, self._started().beneath("."))
            self._selections.add(selection)
            return selection

    @property
    def is_polled(self) -> bool:
        """Whether some folders report no changes, so that each refresh has to look at them."""
        with self._lock:
            return bool(self._started().polled)

    def wait(self, seconds: float) -> None:
        """Sleep for this long, or until the kernel reports a change that no refresh has taken."""
        with self._lock:
            events = self._started().events
        events.wait(seconds)

    def close(self) -> None:
        """Give the watches back. A later refresh takes them again, and misses nothing."""
        with self._lock:
            if self._tree:
                self._tree.events.close()
            self._owner = (0, 0, 0)

    def _started(self) -> Listings:
        if self._tree is None or not self._tree.started:
            self.refresh()
        assert self._tree
        return self._tree

    def _catch_up(self, tree: Listings, quick: bool) -> None:
        try:
            status = os.lstat(self._root)
            owner, changed_ns = (os.getpid(), status.st_dev, status.st_ino), status.st_ctime_ns
        except FileNotFoundError, NotADirectoryError:
            owner, changed_ns = (0, 0, 1), 0
        # A forked child that read the queue would take its parent's events.
        news = tree.events.read() if owner == self._owner else None
        if owner != self._owner:
            tree.watch_anew()
            self._owner, self._has_lost_events = owner, True
        if self._has_lost_events or "." not in tree.folders or (news and news.overflowed):
            self._scan_all(tree)
            self._has_lost_events = False
            return
        if news is None and not tree.polled:
            return

        named = self._take_news(tree, news) if news else []
        if tree.polled:
            self._poll(tree, quick, changed_ns)
        self._follow_links(tree)
        self._judge_again(tree, {*named, *tree.changes})

    def _take_news(self, tree: Listings, news: News) -> list[str]:
        """Look at each name that had an event, and return their paths."""
        heard = [
            (tree.watched[watch], name, written)
            for watch, names in news.names.items()
            if watch in tree.watched
            for name, written in names.items()
        ]
        if any(at.role == "git" or name in (".git", ".gitignore") for at, name, _ in heard):
            tree.roles.forget_rules()
        for listing, name, written in heard:
            # An earlier event may have taken the whole folder away.
            if tree.folders.get(listing.path) is listing:
                tree.update(listing, name, written=written)
        for watch in news.dropped:
            if watch in tree.watched:
                listing = tree.watched[watch]
                tree.stop_watching(listing)
                tree.scan(listing.path)
        return [join(listing.path, name) for listing, name, _ in heard if name in EVIDENCE]

    def _scan_all(self, tree: Listings) -> None:
        tree.roles.forget_rules()
        tree.scan(".")
        if not tree.started:
            # Composer's record may name a folder that the scan had entered before it was read.
            for path in [*tree.roles.packages]:
                if path in tree.folders:
                    tree.folders[path].is_new = True
        self._enter_packages(tree)
        tree.linked.clear()
        tree.started = True

    def _poll(self, tree: Listings, quick: bool, changed_ns: int) -> None:
        while self._noticed:
            path = self._noticed.pop()
            while split(path)[0] not in tree.folders and path != ".":
                path = split(path)[0]
            if path != ".":
                tree.update(tree.folders[split(path)[0]], split(path)[1], written=True)
        start = time.monotonic()
        if quick and changed_ns == self._polled_until[0] and start < self._polled_until[1]:
            return
        tree.roles.forget_rules()
        for path in sorted(tree.polled):
            if listing := tree.folders.get(path):
                tree.poll(listing, files=not quick)
        for path in {p for s in self._selections for p in s.paths()} if quick else ():
            folder, name = split(path)
            if folder in tree.polled:
                tree.update(tree.folders[folder], name, written=False)
        end = time.monotonic()
        pause = min(_POLL_PAUSE * (end - start), _MAX_POLL_PAUSE_SECONDS)
        self._polled_until = (changed_ns, end + pause)

    def _follow_links(self, tree: Listings) -> None:
        """A write to a file with several hard links has an event for only the name that it used."""
        if tree.linked:
            others = [
                (listing, name)
                for listing in tree.folders.values()
                for name, entry in listing.entries.items()
                if entry.inode in tree.linked and entry.is_file
            ]
            for listing, name in others:
                tree.update(listing, name, written=False)
            tree.linked.clear()

    def _judge_again(self, tree: Listings, changed: set[str]) -> None:
        """Give folders their new role where the evidence has changed."""
        folders = set()
        for folder, name in map(split, changed):
            if name in EVIDENCE:
                folders.add(split(folder)[0] if name == "installed.json" else folder)
        if any(split(path)[1] == ".gitignore" for path in changed):
            folders.update(
                path
                for path, listing in tree.folders.items()
                if listing.role == "build"
                and tree.folders[split(path)[0]].role == "own"
                and tree.roles.is_no_longer_ignored(path)
            )
        for folder in sorted(folders):
            tree.scan(folder)
        if folders:
            self._enter_packages(tree)

    def _enter_packages(self, tree: Listings) -> None:
        for path in [*tree.roles.packages]:
            if path in tree.folders:
                tree.scan(path, deep=False)
