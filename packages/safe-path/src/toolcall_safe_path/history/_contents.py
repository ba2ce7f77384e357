"""Bytes by their SHA-256, so that equal content is kept once.

Long content is cut into pieces, each a blob of its own. A database or a log that changes in a
few places therefore costs only those pieces.
"""

import hashlib
import itertools
from collections.abc import Iterable, Iterator

from .._errors import StateError
from ._store import Store

PIECE_BYTES = 64 << 10

_IS_STORED = """
    SELECT EXISTS (SELECT 1 FROM blobs WHERE digest = ?1)
        OR EXISTS (SELECT 1 FROM pieces WHERE whole = ?1)"""
_IS_NEEDED = """
    SELECT EXISTS (SELECT 1 FROM tree WHERE digest = ?1)
        OR EXISTS (SELECT 1 FROM steps WHERE before_digest = ?1 AND before_loss IS NULL)
        OR EXISTS (SELECT 1 FROM steps WHERE after_digest = ?1 AND after_loss IS NULL)
        OR EXISTS (SELECT 1 FROM snapshot_entries WHERE digest = ?1)
        OR EXISTS (SELECT 1 FROM pieces WHERE digest = ?1)"""


def _cut(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield pieces of one length, so that equal content always has equal pieces."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = len(data) - len(data) % PIECE_BYTES
        for start in range(0, end, PIECE_BYTES):
            yield data[start : start + PIECE_BYTES]
        rest = data[end:]
    if rest:
        yield rest


class Contents:
    """The content of one store. The caller holds its lock, and a transaction for each write."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, chunks: Iterable[bytes]) -> tuple[int, bytes]:
        """Keep content that comes in chunks of any length. Return its size and digest.

        Refer to the digest in the same transaction, or the content is never cleared away.
        """
        rest = _cut(chunks)
        first, second = next(rest, b""), next(rest, b"")
        if not second:
            return len(first), self._add_blob(first)
        size, total, digests = 0, hashlib.sha256(), []
        for piece in itertools.chain([first, second], rest):
            size += len(piece)
            total.update(piece)
            digests.append(self._add_blob(piece))
        whole = total.digest()
        if not self.has(whole):
            rows = [(whole, number, digest) for number, digest in enumerate(digests)]
            self._store.run_many("INSERT INTO pieces VALUES (?, ?, ?)", rows)
        return size, whole

    def has(self, digest: bytes) -> bool:
        """Tell whether the content of this digest is kept."""
        return bool(self._store.one(_IS_STORED, digest))

    def read(self, digest: bytes) -> Iterator[bytes]:
        """Yield the content piece by piece, or raise `StateError` if it is gone or damaged."""
        for name in self._pieces(digest) or [digest]:
            data = self._store.one("SELECT data FROM blobs WHERE digest = ?", name)
            if data is None or hashlib.sha256(data).digest() != name:
                raise StateError("An earlier version is missing from the history, or damaged.")
            yield data

    def release(self, digests: Iterable[bytes]) -> None:
        """Delete each of these contents that nothing refers to any more."""
        for digest in set(digests):
            if not digest or self._store.one(_IS_NEEDED, digest):
                continue
            self._store.run("DELETE FROM blobs WHERE digest = ?", digest)
            pieces = self._pieces(digest)
            if pieces:
                self._store.run("DELETE FROM pieces WHERE whole = ?", digest)
                self.release(pieces)

    def _add_blob(self, data: bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        self._store.run("INSERT OR IGNORE INTO blobs VALUES (?, ?)", digest, data)
        return digest

    def _pieces(self, whole: bytes) -> list[bytes]:
        rows = self._store.run("SELECT digest FROM pieces WHERE whole = ? ORDER BY number", whole)
        return [digest for (digest,) in rows]
