"""Tell the person's save from a program's write, when a mounted file is replaced.

A program cannot rename or delete a file that is mounted read-only. So the first such event is the
person's, and it takes the mount away. If nothing else has happened to the name by the time that
the file is read, the content is theirs too. A file's status cannot show that, but the order of
inotify's events does.
"""

import contextlib
import re
import sys
from collections.abc import Iterable

from .._names import join, split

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

# After any writes under the mount, a new file is renamed into place, as by `sed -i`. Or the old one
# is renamed to a backup (B) and a new one is written once or renamed into place, as by Vim, Emacs
# and JetBrains' editors. A file that is deleted and then made again could be anyone's.
_ONE_SAVE = re.compile(r"[mw]*(?:B?T|BCm*w?)")
_BACKUP_ENDINGS = ("~", "___jb_old___", ".bak", ".orig")
_MAX_EVENTS = 200


class Saves:
    """Follows what happens to a few files, on Linux. Elsewhere it vouches for nothing."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._queue: INotify | None = None
        self._folders: dict[int, str] = {}
        self._events: dict[str, str] = {}
        self._moved: dict[int, str] = {}  # By the cookie that joins the two halves of a rename.

    def follow(self, paths: Iterable[str]) -> None:
        """Start following these files. Call it before they are mounted."""
        if sys.platform != "linux":
            return
        for path in paths:
            folder = split(path)[0]
            # The numbers of queues and of watches are limited for each user.
            with contextlib.suppress(OSError):
                self._queue = self._queue or INotify(nonblocking=True)
                self._folders[self._queue.add_watch(f"{self._root}/{folder}", _WANTED)] = folder
                self._events.setdefault(path, "")

    def read(self) -> list[str]:
        """Take the kernel's events, and return the files to which something has happened."""
        if sys.platform != "linux" or self._queue is None:
            return []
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
        return [path for path, events in self._events.items() if events]

    def was_saved_once(self, path: str) -> bool:
        """Tell whether all that happened to a file since `forget` is one save that replaced it."""
        events = self._events.get(path, "")
        return len(events) < _MAX_EVENTS and _ONE_SAVE.fullmatch(events) is not None

    def is_being_saved(self, path: str) -> bool:
        """Tell whether an editor has moved a file to its backup, and not yet written a new one."""
        return self._events.get(path, "").lstrip("mw") in ("F", "B")

    def forget(self, path: str) -> None:
        if path in self._events:
            self._events[path] = ""

    def close(self) -> None:
        if self._queue is not None:
            self._queue.close()
        self._queue = None
        self._folders.clear()
        self._events.clear()

    __del__ = close
