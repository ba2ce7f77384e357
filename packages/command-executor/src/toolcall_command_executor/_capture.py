"""Keep the start and the end of a stream in constant memory."""

import contextlib
import fcntl
import os
import re
import sys
from collections.abc import Callable

from toolcall_safe_path.masking import Redactor

from ._text import clean, join, shorten

_WINDOW = 256 * 1024


class Capture:
    """One pipe's first and last bytes. Only what is shown is ever decoded, cleaned or masked."""

    def __init__(
        self, limit: int, compact: Callable[[str], str] | None, *, raw: bool = False
    ) -> None:
        self._compact = compact
        self._limit = limit
        self._raw = raw
        # Wider than the limit, since cleaning shrinks text and a character takes up to four bytes.
        self._window = limit if raw else max(_WINDOW, 4 * limit)
        self._head = bytearray()
        self._ring = memoryview(b"")
        self.size = 0

    def fill(self, fd: int) -> int:
        """Read once from the pipe. Return the number of bytes, which is 0 at its end."""
        if self.size < self._window:
            chunk = os.read(fd, min(65536, self._window - self.size))
            self._head += chunk
            count = len(chunk)
        else:
            if not self._ring:
                self._ring = memoryview(bytearray(_WINDOW if self._raw else self._window))
                if sys.platform == "linux":
                    with contextlib.suppress(OSError):  # fewer context switches, where allowed
                        fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, 1024 * 1024)
            at = self.size % len(self._ring)
            count = os.readv(fd, [self._ring[at:], self._ring[:at]])
        self.size += count
        return count

    def since(self, start: int) -> tuple[bytes, int, bytes]:
        """Return what is left from `start` on: bytes, the length of the gap, and bytes after it."""
        head = bytes(self._head[start:])
        wanted = self.size - start - len(head)
        kept = min(wanted, len(self._ring))
        tail = b""
        if kept:
            at = (self.size - kept) % len(self._ring)
            tail = bytes(self._ring[at : at + kept])
            tail += self._ring[: kept - len(tail)]
        return (head + tail, 0, b"") if kept == wanted else (head, wanted - kept, tail)

    def line_start(self, start: int) -> int:
        """Return where the unfinished last line begins, but not before `start`."""
        head, gap, tail = self.since(start)
        last = tail if gap else head
        end = last.rfind(b"\n")
        return start if end < 0 else self.size - len(last) + end + 1

    def text(self, start: int, redactor: Redactor, *, finished: bool) -> tuple[str, bool]:
        """Return the text from `start` on, within the limit, and whether any is left out."""
        if self._raw:
            return self._head[start:].decode("utf-8", "replace"), self.size > self._window
        head, gap, tail = self.masked(start, redactor, finished=finished)
        if self._compact:
            head, tail = self._compact(head), tail and self._compact(tail)
        if gap:
            return join(head, tail, gap, self._limit), True
        return shorten(head, self._limit), len(head) > self._limit

    def masked(self, start: int, redactor: Redactor, *, finished: bool) -> tuple[str, int, str]:
        """Like `since`, but cleaned and masked."""
        head, gap, tail = self.since(start)
        # Half a secret is not recognised, so the broken line on each side of a gap goes too.
        if resumed := gap and re.search(rb"[\r\n]", tail[:4096]):
            gap, tail = gap + resumed.end(), tail[resumed.end() :]
        last = clean(tail if gap else head)
        if not finished:
            lines, newline, rest = last.rpartition("\n")
            last = lines + newline + redactor.settled(rest.rstrip("\ufffd"))
        last = redactor.redact(last)
        if not gap:
            return last, 0, ""
        first, reach = redactor.redact(clean(head)), redactor.reach
        end = max(first.rfind("\n") + 1, len(first) - reach)
        begin = 0 if resumed else min(last.find("\n") + 1 or reach, reach)
        gap += len(first[end:].encode()) + len(last[:begin].encode())
        return first[:end], gap, last[begin:]
