"""What is in git's index, by gitformat-index(5). Running git would obey the project's config."""

import functools
import os
import stat
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .._access.resolve import MAX_PATH_BYTES
from .._errors import raise_if_exhausted

_MAX_BYTES = 512 << 20  # for the file, and for its names once they are spelled out
_STAT_BYTES = 40
_EXTENDED = 0x40


class IndexEntry(NamedTuple):
    """What the index has for one path.

    Attributes:
        blob: The id of its content.
        ctime_ns: The file's change time when git last wrote or read it.
    """

    blob: bytes
    ctime_ns: int


def paths_in(git_dir: str, hash_bytes: int) -> tuple[str, ...]:
    """Return the paths in order. An index that git could not read either has none."""
    return _paths(git_dir, hash_bytes, _version(git_dir))


def entries_in(git_dir: str, hash_bytes: int) -> dict[str, IndexEntry]:
    """Return the entry of each path. The result is shared, so do not change it."""
    return _entries(git_dir, hash_bytes, _version(git_dir))


def _version(git_dir: str) -> object:
    try:
        found = os.stat(f"{git_dir}/index")
    except OSError as error:
        raise_if_exhausted(error)
        return None
    return found.st_ino, found.st_ctime_ns, found.st_size


@functools.lru_cache(64)
def _paths(git_dir: str, hash_bytes: int, version: object) -> tuple[str, ...]:
    return tuple(sorted(os.fsdecode(name) for name, _ in _rows(git_dir, hash_bytes)))


@functools.lru_cache(2)
def _entries(git_dir: str, hash_bytes: int, version: object) -> dict[str, IndexEntry]:
    return {
        os.fsdecode(name): IndexEntry(
            fields[_STAT_BYTES:], int.from_bytes(fields[:4]) * 10**9 + int.from_bytes(fields[4:8])
        )
        for name, fields in _rows(git_dir, hash_bytes)
    }


def _rows(git_dir: str, hash_bytes: int) -> list[tuple[bytes, bytes]]:
    """Return each name with the fields before its flags."""
    try:
        rows, link = _parse(f"{git_dir}/index", hash_bytes)
        if not any(link[:hash_bytes]):
            return rows
        # A split index holds only what differs from a shared one. Its first rows have no name, and
        # replace the rows that the second of its two bitmaps names.
        shared, _ = _parse(f"{git_dir}/sharedindex.{link[:hash_bytes].hex()}", hash_bytes)
        first = link[hash_bytes:]
        second = first[12 + 8 * int.from_bytes(first[4:8]) :]
        for number, (_, fields) in zip(_set_bits(second, len(shared)), rows, strict=False):
            shared[number] = shared[number][0], fields
        deleted = set(_set_bits(first, len(shared)))
        kept = (row for number, row in enumerate(shared) if number not in deleted)
        return [row for row in (*kept, *rows) if row[0]]
    except OSError as error:
        raise_if_exhausted(error)
        return []
    except ValueError, IndexError, struct.error:
        return []


def _parse(path: str, hash_bytes: int) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """Return the rows, and the `link` extension if there is one."""
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
        raise ValueError
    with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
        data = file.read(found.st_size)
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError
    rows, name, at, total = [], b"", 12, 0
    for _ in range(count):
        flags = at + _STAT_BYTES + hash_bytes
        fields = data[at:flags]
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
        rows.append((name, fields))
    while at < len(data) - hash_bytes:
        signature, size = struct.unpack_from(">4sI", data, at)
        at += 8 + size
        if signature == b"link":
            return rows, data[at - size : at]
    return rows, b""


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
