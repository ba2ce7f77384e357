"""Keep up with the secret values in a project's files."""

import errno
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._names import StrPath
from ._values import Secrets

if TYPE_CHECKING:
    from .._root import Root

_MAX_BYTES = 1024 * 1024
_BINARY = (".p12", ".pfx", ".jks", ".keystore", ".kdbx")


class SecretKeeper:
    """Reads the files that the root calls secret, and parses again only those that changed."""

    def __init__(self, root: "Root") -> None:
        self._root = root
        self._parsed: dict[str, tuple[bytes, Secrets]] = {}

    def load(self, more: Iterable[StrPath]) -> Secrets:
        parsed, found = {}, Secrets()
        for path in {*self._root.secret_files(), *(os.fspath(path) for path in more)}:
            if path.lower().endswith(_BINARY) or not (data := self._read(path)):
                continue
            known = self._parsed.get(path)
            if known is None or known[0] != data:
                known = data, Secrets()
                # Output is decoded like this too, so both spell a value the same.
                known[1].add_file(
                    data.replace(b"\r", b"\n").replace(b"\0", b"").decode(errors="replace")
                )
            parsed[path] = known
            found.update(known[1])
        self._parsed = parsed
        return found

    def _read(self, path: str) -> bytes:
        try:
            with self._root.trusted.open(path) as file:
                return file.read(_MAX_BYTES)
        except OSError as error:
            # What a program cannot read either needs no masking. What we failed to read does.
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise
            return b""
