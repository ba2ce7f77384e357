"""Find where literal text is to be replaced, whatever the line ends, and touch nothing else."""

from collections.abc import Iterator
from typing import NamedTuple

from ._results import RefusalError
from ._text import line_end_of

MAX_BYTES = 16 << 20
MAX_MATCHES = 100_000


class Replacement(NamedTuple):
    """`text[start:end]` becomes `new`."""

    start: int
    end: int
    new: str


def replacements(text: str, old: str, new: str, *, every: bool) -> list[Replacement]:
    """Return the replacements of one edit, in order, or raise `RefusalError`.

    A line end in `old` matches LF and CRLF, and new lines end as the line of the match does.
    """
    plain_old, plain_new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    # Only an edit that is about line ends, or names a lone carriage return, means them exactly.
    exact = (plain_old == plain_new or "\r" in plain_old) and old in text
    only_cr = line_end_of(text) == "\r"
    plain = text
    if not exact:
        plain = text.replace("\r", "\n") if only_cr else text.replace("\r\n", "\n")
        old, new = plain_old, plain_new if "\r" in text or old != plain_old else new
    starts = _find(plain, old, every)
    if len(text) + len(starts) * (len(new) - len(old)) > MAX_BYTES:
        raise RefusalError("too_large", f"The file would grow past {MAX_BYTES} bytes.")
    if exact or "\r" not in text:
        return [Replacement(start, start + len(old), new) for start in starts]

    versions = {end: new.replace("\n", end) for end in ("\n", "\r\n", "\r")}
    found, newline = [], -1
    last = text.rfind("\n")
    for start, end in _spans(text, starts, len(old)):
        if newline < min(start, last):  # Find the end of this match's line, or else the last one.
            newline = text.find("\n", start) if start <= last else last
        crlf = newline > 0 and text[newline - 1] == "\r"
        found.append(
            Replacement(start, end, versions["\r" if only_cr else "\r\n" if crlf else "\n"])
        )
    return found


def _find(text: str, old: str, every: bool) -> list[int]:
    starts: list[int] = []
    # For a single edit, overlapping matches are as ambiguous as any others.
    step, most = (len(old), MAX_MATCHES) if every else (1, 20)
    position = text.find(old)
    while position >= 0 and len(starts) <= most:
        starts.append(position)
        position = text.find(old, position + step)
    if not starts:
        from ._nearest import nearest  # Only a miss needs it.

        raise RefusalError("no_match", f"old does not occur in the file.{nearest(text, old)}")
    if every and len(starts) > most:
        raise RefusalError("too_large", f"old occurs more than {most} times.")
    if not every and len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:most])
        raise RefusalError(
            "ambiguous",
            f"old occurs on lines {lines}{' and more' if len(starts) > most else ''}. "
            "Add text around it to single one out, or set replace_all.",
        )
    return starts


def _spans(text: str, starts: list[int], length: int) -> Iterator[tuple[int, int]]:
    """Turn positions that count CRLF as one character into real ones."""
    end = counted = 0
    for target in starts:
        start = _advance(text, end, target - counted)
        end = _advance(text, start, length)
        counted = target + length
        yield start, end


def _advance(text: str, position: int, count: int) -> int:
    """Return the position that many characters on, where CRLF counts as one."""
    while count:
        position, count = position + count, text.count("\r\n", position, position + count + 1)
    return position
