"""The paths in git's index, by gitformat-index(5). Running git would obey the project's config."""

import functools
import os
import stat
import struct
from collections.abc import Iterator

from .._access.resolve import MAX_PATH_BYTES
from .._errors import raise_if_exhausted

_MAX_BYTES = 512 << 20  # for the file, and for its names once they are spelled out
_STAT_BYTES = 40
_EXTENDED = 0x40


def paths_in(git_dir: str, hash_bytes: int) -> tuple[str, ...]:
    """Return the paths in order. An index that git could not read either has none."""
    try:
        found = os.stat(f"{git_dir}/index")
        return _paths(git_dir, hash_bytes, (found.st_ino, found.st_ctime_ns, found.st_size))
    except OSError as error:
        raise_if_exhausted(error)
        return ()


@functools.lru_cache(64)
def _paths(git_dir: str, hash_bytes: int, version: object) -> tuple[str, ...]:
    try:
        names, link = _parse(f"{git_dir}/index", hash_bytes)
        if any(link[:hash_bytes]):  # a split index holds only what differs from a shared one
            shared, _ = _parse(f"{git_dir}/sharedindex.{link[:hash_bytes].hex()}", hash_bytes)
            deleted = set(_set_bits(link[hash_bytes:], len(shared)))
            names += (name for number, name in enumerate(shared) if number not in deleted)
    except (ValueError, IndexError, struct.error):
        return ()
    return tuple(sorted(map(os.fsdecode, filter(None, names))))


def _parse(path: str, hash_bytes: int) -> tuple[list[bytes], bytes]:
    """Return the names, and the `link` extension if there is one."""
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
        raise ValueError
    with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
        data = file.read(found.st_size)
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    names, name, at, total = [], b"", 12, 0
    for _ in range(count):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if data[flags] & _EXTENDED else 2)
        if version == 4:  # how much to drop from the end of the last name, then what follows
            drop = data[start] & 0x7F
            while data[start] & 0x80 and drop < MAX_PATH_BYTES:
                start += 1
                drop = (drop + 1) << 7 | data[start] & 0x7F
            end = data.index(0, start + 1)
            name, at = name[: len(name) - drop] + data[start + 1 : end], end + 1
        else:
            end = data.index(0, start)
            name, at = data[start:end], at + (end - at + 8) // 8 * 8
        if (total := total + len(name)) > _MAX_BYTES:
            raise ValueError
        names.append(name)
    while at < len(data) - hash_bytes:
        signature, size = struct.unpack_from(">4sI", data, at)
        at += 8 + size
        if signature == b"link":
            return names, data[at - size : at]
    return names, b""


def _set_bits(bitmap: bytes, limit: int) -> Iterator[int]:
    """Read an EWAH bitmap: each marker gives a run of like words, then a count of plain ones."""
    if not bitmap:
        return
    words = iter(struct.unpack_from(f">{int.from_bytes(bitmap[4:8])}Q", bitmap, 8))
    position = 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        if marker & 1:
            yield from range(position, min(position + run, limit))
        position += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (position + bit for bit in range(64) if word >> bit & 1)
            position += 64
