"""Hear from the kernel which names changed, where it can tell.

inotify queues an event before the call that caused it returns. So reading the queue on demand is
as good as a scan, and needs neither a thread nor a wait.
"""

import contextlib
import os
import select
import sys
import time
from pathlib import Path
from typing import NamedTuple

from .._errors import raise_if_exhausted

if sys.platform == "linux":
    from inotify_simple import INotify, flags

    _NAME_CHANGED = int(flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO)
    _CHANGED = _NAME_CHANGED | int(flags.MODIFY)
    # A write through a memory map has no event of its own, but closing the file has.
    _WANTED = _CHANGED | int(flags.ATTRIB | flags.CLOSE_WRITE)
    _HOW = int(flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK)
    _OVERFLOW, _DROPPED = int(flags.Q_OVERFLOW), int(flags.IGNORED)

# On any other, such as NFS or a virtual machine's shared folder, a change may come from elsewhere.
_LOCAL_FILE_SYSTEMS = frozenset(
    {"bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "jfs", "ntfs3"}
    | {"overlay", "ramfs", "tmpfs", "vfat", "xfs", "zfs"}
)
# One project takes no more than this share of the user's watches. Their editor needs some too.
_SHARE_OF_WATCHES = 0.5


class News(NamedTuple):
    """What the queue held.

    Attributes:
        names: For each watch, the names with an event, and whether it was more than a change of
            attributes.
        dropped: The watches that ended, since their folder is gone or was unmounted.
        overflowed: Events were lost.
    """

    names: dict[int, dict[str, bool]]
    dropped: list[int]
    overflowed: bool


class Events:
    """One inotify queue. Where there can be none, it just refuses every watch."""

    def __init__(self) -> None:
        self._queue: INotify | None = None
        self._watches: set[int] = set()
        self._limit = 0
        self._is_local: dict[int, bool] = {}

    def open(self) -> None:
        self._watches.clear()
        self._is_local.clear()
        if sys.platform == "linux":
            # The number of queues is limited for each user.
            with contextlib.suppress(OSError):
                allowed = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes())
                self._limit = int(allowed * _SHARE_OF_WATCHES)
                self._queue = INotify(nonblocking=True)

    def watch(self, folder: str, device: int) -> int | None:
        """Start watching a folder, and return the watch's number, or None if it must be polled."""
        if sys.platform != "linux" or self._queue is None:
            return None
        if device not in self._is_local:
            self._is_local[device] = _file_system_of(folder) in _LOCAL_FILE_SYSTEMS
        if not self._is_local[device] or len(self._watches) >= self._limit:
            return None
        try:
            watch: int = self._queue.add_watch(folder, _WANTED | _HOW)
        except OSError:
            return None
        self._watches.add(watch)
        return watch

    def unwatch(self, watch: int) -> None:
        if self._queue is not None and watch in self._watches:
            self._watches.remove(watch)
            with contextlib.suppress(OSError):  # The kernel drops a deleted folder's watch itself.
                self._queue.rm_watch(watch)

    def read(self) -> News | None:
        """Empty the queue, or return None if nothing is in it."""
        if sys.platform != "linux" or self._queue is None:
            return None
        events = self._queue.read(timeout=0)
        if not events:
            return None
        names: dict[int, dict[str, bool]] = {}
        dropped, overflowed = [], False
        for watch, mask, _, name in events:
            if mask & _OVERFLOW:
                overflowed = True
            elif mask & _DROPPED:
                self._watches.discard(watch)
                dropped.append(watch)
            elif name:
                heard = names.setdefault(watch, {})
                heard[name] = heard.get(name, False) or bool(mask & _CHANGED)
        return News(names, dropped, overflowed)

    def wait(self, seconds: float) -> None:
        """Sleep until an event is queued, but no longer than this."""
        queue = self._queue
        if queue is None:
            time.sleep(seconds)
            return
        poll = select.poll()
        with contextlib.suppress(ValueError):  # Another thread has just closed the queue.
            poll.register(queue, select.POLLIN)
        poll.poll(seconds * 1000)

    def close(self) -> None:
        if self._queue is not None:
            self._queue.close()
            self._queue = None

    __del__ = close


def _file_system_of(folder: str) -> str:
    """Return the type of the file system that is mounted at a folder, or "" if that is unknown."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            about = Path(f"/proc/self/fdinfo/{fd}").read_bytes()
        finally:
            os.close(fd)
        mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
    except OSError as error:
        raise_if_exhausted(error)
        return ""
    mount = about.partition(b"mnt_id:")[2].split()[:1]
    kinds = (line.partition(b" - ")[2].split()[0] for line in mounts if line.split()[:1] == mount)
    return os.fsdecode(next(kinds, b""))
