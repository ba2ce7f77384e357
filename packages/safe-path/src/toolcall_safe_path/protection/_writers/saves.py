"""Mount a replaced path again, and tell the person's save from a program's write.

A program cannot rename or delete a file that is mounted read-only. So the first such event is the
person's, and it takes the mount away. If nothing else has happened to the name by the time that
the file is read, the content is theirs too. A file's status cannot show that, but the order of
inotify's events does.
"""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Literal

from ..._names import join, split, upwards
from .._review.versions import Reader, Stamp, Version
from .reach import Reach

if sys.platform == "linux":
    from inotify_simple import INotify, flags

    _LETTERS = {
        flags.MOVED_TO: "T",
        flags.MOVED_FROM: "F",
        flags.CREATE: "C",
        flags.DELETE: "D",
        flags.MODIFY: "m",
        flags.CLOSE_WRITE: "w",
    }
    _WANTED = sum(_LETTERS) | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK

Replacement = Literal["saved", "rewritten"]

# Each pattern starts with any writes under the mount, which are the person's.
_PATTERNS: dict[Replacement, re.Pattern[str]] = {
    # A new file is renamed into place, as by `sed -i`. Or the old one is renamed to a backup (B),
    # and a new one is written once or renamed into place, as by Vim, Emacs and JetBrains' editors.
    "saved": re.compile(r"[mw]*(?:B?T|BCm*w?)"),
    # Git deletes the file and makes it again. But a program may also fill a gap that `rm` leaves.
    "rewritten": re.compile(r"[mw]*DCm*w?"),
}
_BACKUP_ENDINGS = ("~", "___jb_old___", ".bak", ".orig")
_MAX_EVENTS = 200


class Saves:
    """Follows the mounted paths of one guard's writers. Only Linux has mounts, and events."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._reader = Reader(root)
        self._queue: INotify | None = None
        self._folders: dict[int, str] = {}
        self._events: dict[str, str] = {}
        self._moved: dict[int, str] = {}  # By the cookie that joins the two halves of a rename.
        self._vacated: set[str] = set()  # The person took these away from under their mounts.
        self._replacements: dict[str, tuple[Replacement, Stamp | None]] = {}
        self._exposed: dict[str, list[Reach]] = {}

    def follow(self, paths: Iterable[str]) -> None:
        """Start following these paths. Call it before they are mounted."""
        if sys.platform != "linux":
            return
        for path in paths:
            folder = split(path)[0]
            # The numbers of queues and of watches are limited for each user.
            with contextlib.suppress(OSError):
                if path not in self._events and os.path.isdir(f"{self._root}/{path}"):
                    continue
                self._queue = self._queue or INotify(nonblocking=True)
                self._folders[self._queue.add_watch(f"{self._root}/{folder}", _WANTED)] = folder
                self._events.setdefault(path, "")

    def mount_again(self, writers: Sequence[Reach]) -> None:
        """Make replaced paths read-only again, and note how each was replaced."""
        self._read_events()
        losers: dict[str, list[Reach]] = {}
        for reach in writers:
            for path in reach.replaced():
                losers.setdefault(path, []).append(reach)
        were_safe = [path for path in losers if self._was_safe(path, losers[path], writers)]
        self.follow(losers)
        self._exposed = {}
        for reach in writers:
            for path in reach.mount_again([path for path in losers if reach in losers[path]]):
                self._exposed.setdefault(path, []).append(reach)
        stamps = {path: self._reader.stamp(path) for path in were_safe}
        stale = [path for path, events in self._events.items() if events and path not in losers]
        self._events.update((path, "") for path in stale if path not in self._vacated)
        if losers:
            self._read_events()
        for path in losers:
            self._conclude(path, stamps.get(path), was_safe=path in stamps)

    def was_exposed(self, reach: Reach, path: str) -> bool:
        """Tell whether a writer could change a path until the last `mount_again`."""
        if not self._exposed or os.path.isabs(path):
            return False
        return any(reach in self._exposed.get(outer, ()) for outer in upwards(path))

    def replacement(self, version: Version) -> Replacement | None:
        """Tell how this version came, if it took the place of a mounted file in one step."""
        kind, stamp = self._replacements.get(version.real, (None, None))
        return kind if stamp == version.stamp else None

    def close(self) -> None:
        if self._queue is not None:
            self._queue.close()
        self._queue = None
        self._folders.clear()
        self._events.clear()

    __del__ = close

    def _was_safe(self, path: str, losers: list[Reach], writers: Sequence[Reach]) -> bool:
        return all(
            (path in self._vacated or reach.had_mounted(path))
            if reach in losers
            else reach.cannot_change(path)
            for reach in writers
        )

    def _conclude(self, path: str, stamp: Stamp | None, *, was_safe: bool) -> None:
        events = self._events.get(path)
        self._vacated.discard(path)
        if events is None:
            return
        if was_safe and stamp is None:
            self._vacated.add(path)  # The rest of the save may be on its way.
            return
        for kind, pattern in _PATTERNS.items():
            if was_safe and len(events) < _MAX_EVENTS and pattern.fullmatch(events):
                self._replacements[path] = kind, stamp
        self._events[path] = ""

    def _read_events(self) -> None:
        if sys.platform != "linux" or self._queue is None:
            return
        for watch, mask, cookie, name in self._queue.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                self._events = dict.fromkeys(self._events, "?")
            if mask & flags.MOVED_TO and cookie in self._moved:
                old = self._moved.pop(cookie)
                if name.endswith(_BACKUP_ENDINGS) and self._events[old].endswith("F"):
                    self._events[old] = self._events[old][:-1] + "B"
            path = join(self._folders.get(watch, "."), name)
            if path in self._events and len(self._events[path]) < _MAX_EVENTS:
                self._events[path] += _LETTERS.get(mask, "?")
                if mask & flags.MOVED_FROM:
                    self._moved[cookie] = path
