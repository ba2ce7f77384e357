"""How a file is opened and read without leaving the root."""

import os

from .._errors import TooLargeError
from .permission import Checks, require_file
from .resolve import MAX_DEPTH, Resolver
from .system import READ, linkless_opener


def open_file(resolver: Resolver, prefix: bytes, path: str) -> tuple[int, list[str]]:
    """Open a path for reading, and return the descriptor with each name that led to it.

    `prefix` is the root's real path with a final slash.
    """
    # A path in normal form that crosses no link is its own resolution: one system call.
    encoded = _in_normal_form(path)
    fd = linkless_opener()(prefix + encoded) if encoded else -1
    if fd >= 0:
        return fd, [path]
    with resolver.locate(path) as at:
        require_file(at.stat(), at.path)
        return at.open(READ), [*at.aliases, at.path]


def admit(checks: Checks, fd: int, names: list[str]) -> tuple[int, int]:
    """Return an open file with its size if it may be read, or else close it and raise."""
    try:
        found = os.fstat(fd)
        checks.read(names, found)
    except BaseException:
        os.close(fd)
        raise
    return fd, found.st_size


def read_and_close(fd: int, size: int, max_bytes: int | None) -> bytes:
    """Return all of a file that had this size, even if it grows meanwhile."""
    try:
        data = b""
        while max_bytes is None or size <= max_bytes:
            chunk = os.read(fd, size + 1 - len(data))
            data += chunk
            if len(data) == size or not chunk:
                return data
            size = max(len(data), os.fstat(fd).st_size)
        raise TooLargeError(f"The file has {size} bytes, and the limit is {max_bytes}.")
    finally:
        os.close(fd)


def _in_normal_form(path: str) -> bytes | None:
    fenced = f"/{path}/"
    if "//" in fenced or "/./" in fenced or "/../" in fenced or "\0" in path:
        return None
    try:
        return os.fsencode(path) if path.count("/") < MAX_DEPTH else None
    except UnicodeEncodeError:
        return None
