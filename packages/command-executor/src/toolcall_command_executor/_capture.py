"""Keep the start and the end of a stream in constant memory, and turn them into text."""

import contextlib
import fcntl
import mmap
import os
import re
import sys

from toolcall_safe_path.masking import Redactor

from ._command import OutputOptions
from ._text import clean, decode, fit, join, kept_in

_WINDOW = 256 * 1024
_KEPT = 8 * 1024 * 1024  # Bytes from the end of a stream that go to `OutputOptions.keep`.
_LAST_LINES = 8 * 1024


class Capture:
    """One pipe's first and last bytes. Only what is shown or kept is ever cleaned or masked.

    Positions count bytes from the start of the stream. The caller serialises all calls.
    `raw` leaves the text unmasked, and makes `max_output` a number of bytes.
    """

    def __init__(self, options: OutputOptions, *, raw: bool = False) -> None:
        self._options = options
        self._raw = raw
        # Wider than the limit, since cleaning shrinks text and a character takes up to four bytes.
        self._window = options.max_output if raw else max(_WINDOW, 4 * options.max_output)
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
                size = _WINDOW if self._raw else max(self._window, _KEPT * bool(self._options.keep))
                # A mapping takes memory only for the pages that are written.
                self._ring = memoryview(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))
                if sys.platform == "linux":
                    with contextlib.suppress(OSError):  # Fewer context switches, where allowed.
                        fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, 1024 * 1024)
            at = self.size % len(self._ring)
            count = os.readv(fd, [self._ring[at:], self._ring[:at]])
        self.size += count
        return count

    def since(self, start: int, *, whole: bool = False) -> tuple[bytes, int, bytes]:
        """Return what is left from `start` on: bytes, the length of the gap, and bytes after it.

        Unless `whole`, the end is only as long as it takes to fill the limit.
        """
        head = bytes(self._head[start:])
        wanted = self.size - start - len(head)
        kept = min(wanted, len(self._ring), wanted if whole else self._window)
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

    def last_line(self, start: int, redactor: Redactor) -> str:
        """Return the last line with content from `start` on, masking no more than it takes."""
        recent = max(start, self.size - _LAST_LINES)
        if recent > start:
            first_break = self.since(recent)[0].rstrip().find(b"\n")
            start = start if first_break < 0 else recent + first_break + 1
        head, _, tail = self.masked(start, redactor, finished=False)
        return (tail or head).rstrip().rpartition("\n")[2].strip()

    def text(self, start: int, redactor: Redactor, *, finished: bool) -> tuple[str, bool]:
        """Return the text from `start` on, within the limit, and whether any is left out."""
        if self._raw:
            return decode(self._head[start:]), self.size > self._window
        limit, store = self._options.max_output, self._options.keep
        head, gap, tail = self.compacted(start, redactor, finished=finished)
        if not gap:
            return fit(head, limit, store), len(head) > limit
        advice = ""
        if store:
            first, lost, last = self.compacted(start, redactor, finished=finished, whole=True)
            missing = f"[... {lost:,} bytes were too many to keep ...]\n" if lost else ""
            advice = kept_in(store, first + missing + last)
        return join(head, tail, gap, limit, advice), True

    def compacted(
        self, start: int, redactor: Redactor, *, finished: bool, whole: bool = False
    ) -> tuple[str, int, str]:
        """Like `masked`, and then rewritten by the command's `compact`."""
        head, gap, tail = self.masked(start, redactor, finished=finished, whole=whole)
        compact = self._options.compact
        return (compact(head), gap, tail and compact(tail)) if compact else (head, gap, tail)

    def masked(
        self, start: int, redactor: Redactor, *, finished: bool, whole: bool = False
    ) -> tuple[str, int, str]:
        """Like `since`, but cleaned and masked."""
        as_text = clean if self._options.clean else decode
        head, gap, tail = self.since(start, whole=whole)
        # Half a secret is not recognised, so the broken line on each side of a gap goes too.
        next_line = re.search(rb"[\r\n]", tail[:4096])
        if next_line:
            gap, tail = gap + next_line.end(), tail[next_line.end() :]
        last = as_text(tail if gap else head)
        if not finished:
            lines, newline, rest = last.rpartition("\n")
            last = lines + newline + redactor.settled(rest.rstrip("\ufffd"))
        last = redactor.redact(last)
        if not gap:
            return last, 0, ""
        first, reach = redactor.redact(as_text(head)), redactor.reach
        end = max(first.rfind("\n") + 1, len(first) - reach)
        begin = 0 if next_line else min(last.find("\n") + 1 or reach, reach)
        gap += len(first[end:].encode()) + len(last[:begin].encode())
        return first[:end], gap, last[begin:]
