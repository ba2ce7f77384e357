"""What a running container really has mounted, by the kernel's account and not the engine's.

The two differ once the host has replaced a mounted path, or if a link has sent a mount elsewhere.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from .._files import within
from .containers import Detail


class _Line(NamedTuple):
    """The first fields of a line of proc_pid_mountinfo(5)."""

    id: str
    parent: str
    device: str
    root: str
    point: str
    options: str


class MountTable:
    """A container's mounts beside this process's own."""

    def __init__(self, container: list[_Line]) -> None:
        self._container = container
        self._host = _read("self")

    @classmethod
    def of(cls, detail: Detail) -> MountTable | None:
        """Return a container's table, if it runs and this process can see its processes."""
        lines = _read(detail["State"]["Pid"])
        # With an engine in a virtual machine, the number is some other process's. The container's
        # own table names its ID, in the source of /etc/hostname.
        return cls(lines) if any(detail["Id"] in line.root for line in lines) else None

    def writable_through(self, path: str) -> Iterator[str]:
        """Yield the host folder of each mount through which the container can write to `path`."""
        disk = self._disk_of(path)
        if disk is None:
            return
        on_disk = _rebase(path, disk.point, disk.root)
        for line in self._container:
            writable = line.device == disk.device and line.options.startswith("rw")
            if writable and within(on_disk, line.root):
                inside = _rebase(on_disk, line.root, line.point)
                over = (other for other in self._container if other.parent == line.id)
                if not any(within(inside, other.point) for other in over):
                    yield _rebase(line.root, disk.root, disk.point)

    def mounts(self, path: str) -> bool:
        """Whether the container has mounted the very file or folder that is now at `path`."""
        disk = self._disk_of(path)
        if disk is None:
            return True
        wanted = (disk.device, _rebase(path, disk.point, disk.root))
        return any((line.device, line.root) == wanted for line in self._container)

    def _disk_of(self, path: str) -> _Line | None:
        holders = [line for line in reversed(self._host) if within(path, line.point)]
        return max(holders, key=lambda line: len(line.point), default=None)


def _rebase(path: str, old: str, new: str) -> str:
    return posixpath.normpath(posixpath.join(new, posixpath.relpath(path, old)))


def _read(process: int | str) -> list[_Line]:
    def unescape(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), field))

    try:
        with open(f"/proc/{process}/mountinfo", "rb") as file:
            return [_Line(*map(unescape, line.split(b" ")[:6])) for line in file]
    except OSError:
        return []
