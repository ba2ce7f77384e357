"""Tell project folders apart by what they are, not by where they are."""

import contextlib
import ctypes
import functools
import os
import struct
import sys
from pathlib import Path
from typing import Any

from .._errors import InvalidPathError
from .._state import key_of

_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE = 256
_STATX_BTIME_OFFSET = 80


def identity_of(folder: Path) -> str:
    """Return a file name that follows a folder through a rename, and that no later folder has.

    A new folder often gets the inode of one that was just removed, so the time of birth is part
    of the name. Where the file system records none, the path stands in for it.
    """
    try:
        found = os.stat(folder)
    except FileNotFoundError, NotADirectoryError:
        raise InvalidPathError("The project folder no longer exists.") from None
    birth = _birth_time(folder) if sys.platform == "linux" else getattr(found, "st_birthtime", 0)
    return f"{found.st_ino}-{birth or key_of(folder)}"


def fix_identity(folder: Path) -> None:
    """Make sure that the folder's identity does not change with the first write in it.

    In a container, overlayfs copies a folder of the image when it is first changed, and the copy
    has a new time of birth. Changing the owner to itself brings that copy about now.
    """
    with contextlib.suppress(OSError):
        os.chown(folder, -1, -1)


@functools.cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)


def _birth_time(folder: Path) -> int:
    statx = _statx()
    result = ctypes.create_string_buffer(_STATX_SIZE)
    if statx is None or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, result):
        return 0
    if not struct.unpack_from("I", result)[0] & _STATX_BTIME:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", result, _STATX_BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)
