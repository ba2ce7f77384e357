"""Find out on Linux which TCP ports are listened on, and by which sandbox."""

import contextlib
import ipaddress
import os
import struct
import time
from collections.abc import Iterator

from .._sandbox.limits import pids_in, read_in
from .rules import LOOPBACK

_LISTEN = b"0A"
_FULL_LOOK_SECONDS = 3


class TreeListeners:
    """The listening sockets of the processes that an open /proc folder shows."""

    def __init__(self, proc: int) -> None:
        self._proc = proc
        self._is_ours: dict[int, bool] = {}  # By the socket's inode.
        self._found: dict[int, str] = {}
        self._counts: list[bytes] = []
        self._due = 0.0

    def current(self, *, force: bool = False) -> dict[int, str]:
        """Return each port, with an address at which it is reached from the same network."""
        # Reading the table takes milliseconds, so it waits until the number of sockets changes.
        statistics = read_in(self._proc, "1/net/sockstat") + read_in(self._proc, "1/net/sockstat6")
        counts = [line.split()[2] for line in statistics.splitlines() if line.startswith(b"TCP")]
        if not force and counts == self._counts and time.monotonic() < self._due:
            return self._found
        self._counts, self._due = counts, time.monotonic() + _FULL_LOOK_SECONDS
        table = list(_listeners(self._proc, "1"))
        if any(inode not in self._is_ours for _, _, inode in table):
            ours = self._sockets()
            self._is_ours = {inode: inode in ours for _, _, inode in table}
        # Reversed, so that an IPv4 address wins over an IPv6 one.
        self._found = {port: at for at, port, inode in reversed(table) if self._is_ours[inode]}
        return self._found

    def _sockets(self) -> set[int]:
        inodes: set[int] = set()
        for pid in pids_in(self._proc):
            with contextlib.suppress(OSError):  # It may end meanwhile, or hide its descriptors.
                folder = os.open(f"{pid}/fd", os.O_RDONLY, dir_fd=self._proc)
                try:
                    inodes.update(_socket_inodes(folder))
                finally:
                    os.close(folder)
        return inodes


def ports_of_the_host() -> set[int]:
    """Return the ports that are listened on at the host's own loopback."""
    proc = os.open("/proc", os.O_RDONLY)
    try:
        return {port for at, port, _ in _listeners(proc, "self") if at in LOOPBACK}
    finally:
        os.close(proc)


def _socket_inodes(folder: int) -> Iterator[int]:
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):
            target = os.readlink(name, dir_fd=folder)
            if target.startswith("socket:["):
                yield int(target[8:-1])


def _listeners(proc: int, pid: str) -> Iterator[tuple[str, int, int]]:
    """Yield the address, port and inode of each listening socket in a process's network."""
    for table in ("tcp", "tcp6"):
        for line in read_in(proc, f"{pid}/net/{table}").splitlines()[1:]:
            fields = line.split()
            if fields[3] == _LISTEN:
                address, port = fields[1].decode().split(":")
                yield _reached_at(address), int(port, 16), int(fields[9])


def _reached_at(hexadecimal: str) -> str:
    """Read an address of the kernel's table. One that stands for all becomes the loopback's."""
    words = [int(hexadecimal[at : at + 8], 16) for at in range(0, len(hexadecimal), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)
