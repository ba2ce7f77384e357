"""How the host and the holder send each other a value, together with open descriptors."""

import array
import errno
import marshal
import os
import socket
import struct
from collections.abc import Sequence
from typing import Any

_HEADER = struct.Struct("QQ")  # The size of the value, and the number of descriptors.
_FDS_AT_ONCE = 250  # Linux takes at most 253 in one message.


def send(line: socket.socket, value: Any, fds: Sequence[int] = ()) -> None:
    """Send plain data. The descriptors stay open here."""
    data = marshal.dumps(value)
    line.sendall(_HEADER.pack(len(data), len(fds)) + data)
    for start in range(0, len(fds), _FDS_AT_ONCE):
        send_fds(line, fds[start : start + _FDS_AT_ONCE])


def receive(line: socket.socket) -> tuple[Any, list[int]]:
    """Return a value and descriptors for the caller to close. Raise `EOFError` if none comes."""
    size, count = _HEADER.unpack(_read(line, _HEADER.size))
    value = marshal.loads(_read(line, size))
    fds: list[int] = []
    try:
        while len(fds) < count:
            fds += receive_fds(line)
    except BaseException:
        close_all(fds)
        raise
    return value, fds


def send_fds(line: socket.socket, fds: Sequence[int]) -> None:
    """Send descriptors with one byte, so that several threads can share the line."""
    socket.send_fds(line, [b"."], fds)


def receive_fds(line: socket.socket) -> list[int]:
    """Return what one `send_fds` sent. No child process inherits the descriptors."""
    fds = array.array("i")
    room = socket.CMSG_SPACE(_FDS_AT_ONCE * fds.itemsize)
    data, ancillary, flags, _ = line.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)
    if not data:
        raise EOFError
    for _, _, packed in ancillary:
        fds.frombytes(packed)
    if flags & socket.MSG_CTRUNC:
        close_all(fds)
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return list(fds)


def close_all(fds: Sequence[int]) -> None:
    """Close each descriptor."""
    for fd in fds:
        os.close(fd)


def _read(line: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = line.recv(size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return bytes(data)
