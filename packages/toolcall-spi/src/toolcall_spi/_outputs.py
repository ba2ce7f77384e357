"""A bounded place for texts that were too long to show, so that a model can go back to them."""

import contextlib
import os
import re
import threading
from typing import IO

import attrs

MAX_TOTAL_BYTES = 128 << 20
MAX_TEXTS = 10_000

_NAME = re.compile(r"output:\d+")


@attrs.frozen
class _Place:
    start: int
    size: int
    fingerprint: int


class Outputs:
    """Keeps whole texts under names such as "output:3", until the toolbox closes.

    A toolbox's tools share one, as `project.shared(Outputs, Outputs)`. The texts lie in a
    temporary file that has no name, so no other program can open it and a killed host leaves
    nothing behind. Past `max_bytes` or 10,000 texts, the oldest go. Any thread may call it.
    """

    def __init__(self, max_bytes: int = MAX_TOTAL_BYTES) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._places: dict[str, _Place] = {}
        self._readers: set[str] = set()
        self._count = 0
        self._end = 0
        self._closed = False

    @staticmethod
    def is_name(text: str) -> bool:
        """Whether the text has the form of the names that `keep` returns."""
        return _NAME.fullmatch(text) is not None

    def add_reader(self, tool: str) -> None:
        """Record that a tool takes these names in place of a path, so that notices name it."""
        self._readers.add(tool)

    def keep(self, text: str) -> str | None:
        """Store a text, whose secrets must already be masked, and return its name.

        Returns None if no tool could read it, or if it is too large or the disk is full.
        The same text keeps the same name.
        """
        if not self._readers:
            return None
        data = text.encode(errors="replace")
        with self._lock:
            if self._closed or len(data) > self._max_bytes:
                return None
            for name, place in self._places.items():
                if place.fingerprint == hash(text) and self._load(place) == data:
                    return name
            with contextlib.suppress(OSError):
                return self._store(data, hash(text))
            return None

    def read(self, name: str) -> bytes | None:
        """Return a kept text as UTF-8, or None if it was never kept or has been dropped."""
        with self._lock:
            place = self._places.get(name)
            return self._load(place) if place else None

    def notice(self, name: str | None, first_line: int, last_line: int) -> str:
        """Word the line that stands for the lines of a kept text that were cut, from 1."""
        lines = f"Lines {first_line}-{last_line} are"
        if first_line == last_line:
            lines = f"Some of line {first_line} is"
        if name is None:
            return f"[{lines} left out.]"
        return f"[{lines} left out. {self.advice(name)}]"

    def advice(self, name: str) -> str:
        """Word how the model gets at a kept text."""
        return f"For all of it, give {' or '.join(sorted(self._readers))} the path {name}"

    def close(self) -> None:
        """Drop every text."""
        with self._lock:
            self._closed = True
            self._places.clear()
            if self._file is not None:
                self._file.close()

    def _load(self, place: _Place) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), place.size, place.start)

    def _store(self, data: bytes, fingerprint: int) -> str:
        """Write after the newest text, or at the start if the file would grow too large."""
        if self._file is None:
            import tempfile  # Most toolboxes never keep a text.

            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        start = self._end if self._end + len(data) <= self._max_bytes else 0
        end = start + len(data)
        newest = [*self._places.items()][1 - MAX_TEXTS :]
        self._places = {
            name: place
            for name, place in newest
            if place.start >= end or place.start + place.size <= start
        }
        written = 0
        while written < len(data):
            written += os.pwrite(self._file.fileno(), data[written:], start + written)
        self._count, self._end = self._count + 1, end
        name = f"output:{self._count}"
        self._places[name] = _Place(start, len(data), fingerprint)
        return name
