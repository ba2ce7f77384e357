"""Mount a replaced path again, and tell the person's save from a program's write.

A program cannot rename or delete a file that is mounted read-only. So the first such event is the
person's, and it takes the mount away. If nothing else happens to the name until it is mounted
again, the content is theirs too. A file's status cannot show that, but the order of inotify's
events does. So each mounted path has a *trail*, a text with one character for each event:

    T  renamed to this name     C  created     m  modified        |  read-only for every writer
    B  renamed to a backup      D  deleted     w  closed          ?  anything else
"""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from ..._names import join, split, upwards
from .reach import Reach

if sys.platform == "linux":
    from inotify_simple import INotify, flags

    _LETTERS = {
        flags.MOVED_TO: "T",
        flags.MOVED_FROM: "?",
        flags.CREATE: "C",
        flags.DELETE: "D",
        flags.MODIFY: "m",
        flags.CLOSE_WRITE: "w",
    }
    _WANTED = sum(_LETTERS) | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK

Replacement = Literal["saved", "rewritten"]

# Writes under a mount, before the replacement and after it, are the person's.
_REPLACEMENTS: dict[Replacement, re.Pattern[str]] = {
    # A new file is renamed into place, as by `sed -i`. Or the old one is renamed to a backup, and
    # a new one is written once or renamed into place, as by Vim, Emacs and JetBrains' editors.
    "saved": re.compile(r"\|[mw]*(?:B?T|BCm?w?)(?:\|[mw]*)*$"),
    # Git deletes the file and makes it again. But a program may also fill a gap that `rm` leaves.
    "rewritten": re.compile(r"\|[mw]*DCm?w?(?:\|[mw]*)*$"),
}
# The end of a trail that still tells something once the file's content has been accepted.
_UNFINISHED = re.compile(r"\|[mw]*(?:[BD](?:Cm?)?)?$")
_BACKUP_ENDINGS = ("~", "___jb_old___", ".bak", ".orig")
# A trail keeps its newest events. One that has lost its "|" that way vouches for nothing.
_MAX_EVENTS = 200


class Saves:
    """Follows the mounted paths of one guard's writers. Only Linux has mounts, and events."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._queue: INotify | None = None
        self._folders: dict[int, str] = {}  # By the number of their watch.
        self._trails: dict[str, str] = {}
        self._renamed = (0, "")  # The last path to be renamed, after the cookie of that event.
        self._exposed: dict[Reach, set[str]] = {}

    def follow(self, paths: Iterable[str]) -> None:
        """Start following these paths. Call it before they are mounted."""
        for path in paths:
            if path not in self._trails and self._watch(split(path)[0]):
                self._trails[path] = ""

    def mount_again(self, writers: Sequence[Reach]) -> None:
        """Make the paths that have been replaced read-only again, where that can be done."""
        self._exposed = {}
        for reach in writers:
            replaced = reach.replaced()
            self.follow(replaced)
            for folder in {split(path)[0] for path in replaced}:
                self._watch(folder)
            self._exposed[reach] = set(reach.mount_again(replaced))
        self.note_mounts(writers)

    def note_mounts(self, writers: Sequence[Reach]) -> None:
        """End with "|" the trail of each path that no writer can change now."""
        self.read_events()
        for path, trail in self._trails.items():
            if trail[-1:] != "|" and all(reach.cannot_change(path) for reach in writers):
                self._trails[path] += "|"

    def was_exposed(self, reach: Reach, path: str) -> bool:
        """Tell whether a writer could change a path until the last `mount_again`."""
        exposed = self._exposed.get(reach)
        return bool(exposed and not os.path.isabs(path) and not exposed.isdisjoint(upwards(path)))

    def replacement(self, path: str) -> Replacement | None:
        """Tell how a file that was just read came, if it replaced a mounted one in one step."""
        if path not in self._trails or not self._watch(split(path)[0]):
            return None
        self.read_events()
        trail = self._trails[path]
        return next((kind for kind, end in _REPLACEMENTS.items() if end.search(trail)), None)

    def forget(self, path: str, is_current: Callable[[], bool]) -> None:
        """Drop the events that led to an accepted version, unless the file has changed again.

        They must not vouch for a later write that has no event, as one through a hard link.
        """
        if self._trails.get(path, "|") != "|":
            self.read_events()
            if is_current():
                unfinished = _UNFINISHED.search(self._trails[path])
                self._trails[path] = unfinished[0] if unfinished else ""

    def read_events(self) -> bool:
        """Add the kernel's news to the trails, and return whether a mount may have been lost."""
        if sys.platform != "linux" or self._queue is None:
            return False
        is_lost = False
        for watch, mask, cookie, name in self._queue.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                self._trails, is_lost = dict.fromkeys(self._trails, ""), True
            last_cookie, renamed = self._renamed
            if cookie and cookie == last_cookie and name.endswith(_BACKUP_ENDINGS):
                self._trails[renamed] = re.sub(r"\?$", "B", self._trails[renamed])
            path = join(self._folders.get(watch, "/"), name)
            if path in self._trails:
                letter = _LETTERS.get(mask, "?")
                self._trails[path] = (self._trails[path] + letter).replace("mm", "m")[-_MAX_EVENTS:]
                is_lost = is_lost or letter not in "mw"
                if mask & flags.MOVED_FROM:
                    self._renamed = cookie, path
        return is_lost

    def close(self) -> None:
        if self._queue is not None:
            self._queue.close()
        self._queue, self._renamed = None, (0, "")
        self._folders.clear()
        self._trails.clear()

    __del__ = close

    def _watch(self, folder: str) -> bool:
        """Watch the folder that has this path now, and return whether that worked."""
        if sys.platform != "linux":
            return False
        # The numbers of queues and of watches are limited for each user.
        with contextlib.suppress(OSError):
            self._queue = self._queue or INotify(nonblocking=True)
            watch = self._queue.add_watch(f"{self._root}/{folder}", _WANTED)
            if self._folders.get(watch) != folder:
                # What happened in an earlier folder of this name says nothing about this one.
                self._folders = {n: name for n, name in self._folders.items() if name != folder}
                self._folders[watch] = folder
                self._trails.update((path, "") for path in self._trails if split(path)[0] == folder)
            return True
        return False
