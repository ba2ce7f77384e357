"""The diff of an edit, built from what it replaced. Nothing is guessed by comparing whole files."""

import difflib
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ._replace import Replacement
from ._text import clip

_CONTEXT = 3
# difflib's time grows with the product of the lines on both sides. This is for one whole diff.
_MAX_COMPARISONS = 500_000


class _Kept(NamedTuple):
    """A stretch that no edit touched: where it started, where it starts now, and its length."""

    old: int
    new: int
    length: int


class _Change(NamedTuple):
    """The lines `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


class Trace:
    """Follows a text through several edits, to show afterwards what they did together."""

    def __init__(self, text: str) -> None:
        self._before = text
        self._kept = [_Kept(0, 0, len(text))]

    def record(self, replacements: Sequence[Replacement]) -> None:
        """Take one edit's replacements, which are in order and refer to the current text."""
        kept, index, shift = [], 0, 0
        for old, new, length in self._kept:
            position, stop = new, new + length
            while index < len(replacements) and replacements[index].start < stop:
                start, end, text = replacements[index]
                if start > position:
                    kept.append(_Kept(old + position - new, position + shift, start - position))
                position = max(position, end)
                if end > stop:  # It reaches into the next stretch too.
                    break
                index, shift = index + 1, shift + len(text) - (end - start)
            if position < stop:
                kept.append(_Kept(old + position - new, position + shift, stop - position))
        self._kept = kept

    def unified(self, path: str, after: str) -> str:
        """Return the unified diff from the first text to `after`, with long lines clipped."""
        before = self._before
        if "\n" not in before and "\n" not in after:  # Lines may end in a lone CR.
            before, after = before.replace("\r", "\n"), after.replace("\r", "\n")
        old, new = _lines(before), _lines(after)
        changes = [*_narrowed(_between(self._kept, before, after), old, new)]
        body = "".join(line for hunk in _hunks(changes) for line in _hunk_lines(hunk, old, new))
        return f"--- a/{path}\n+++ b/{path}\n{body}" if body else ""


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _between(kept: list[_Kept], before: str, after: str) -> Iterator[_Change]:
    """Yield what lies between the whole lines that were kept."""
    old_at = new_at = old_line = new_line = 0
    for old, new, length in kept:
        start, end = old, old + length
        if before[old - 1 : old] not in ("", "\n") or after[new - 1 : new] not in ("", "\n"):
            start = before.find("\n", old, end) + 1 or end
        end = before.rfind("\n", start, end) + 1
        if end <= start:
            continue
        removed = before.count("\n", old_at, start)
        added = after.count("\n", new_at, new + start - old)
        yield _Change(old_line, old_line + removed, new_line, new_line + added)
        same = before.count("\n", start, end)
        old_line, new_line = old_line + removed + same, new_line + added + same
        old_at, new_at = end, new + end - old
    removed, added = len(_lines(before[old_at:])), len(_lines(after[new_at:]))
    yield _Change(old_line, old_line + removed, new_line, new_line + added)


def _narrowed(changes: Iterator[_Change], old: list[str], new: list[str]) -> Iterator[_Change]:
    """Leave out the lines that an edit only repeated, as it does to single out its place."""
    comparisons = 0
    for a1, a2, b1, b2 in changes:
        while a1 < a2 and b1 < b2 and old[a1] == new[b1]:
            a1, b1 = a1 + 1, b1 + 1
        while a1 < a2 and b1 < b2 and old[a2 - 1] == new[b2 - 1]:
            a2, b2 = a2 - 1, b2 - 1
        cost = (a2 - a1) * (b2 - b1)
        if cost > 1 and comparisons + cost <= _MAX_COMPARISONS:
            comparisons += cost
            opcodes = difflib.SequenceMatcher(None, old[a1:a2], new[b1:b2]).get_opcodes()
            for tag, i1, i2, j1, j2 in opcodes:
                if tag != "equal":
                    yield _Change(a1 + i1, a1 + i2, b1 + j1, b1 + j2)
        elif a1 < a2 or b1 < b2:
            yield _Change(a1, a2, b1, b2)


def _hunks(changes: list[_Change]) -> list[list[_Change]]:
    """Group the changes whose context would touch."""
    hunks: list[list[_Change]] = []
    for change in changes:
        if hunks and change.old_start - hunks[-1][-1].old_end <= 2 * _CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def _hunk_lines(hunk: list[_Change], old: list[str], new: list[str]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
    old_range = _range(first.old_start - lead, last.old_end + trail)
    yield f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
    done = first.old_start - lead
    for a1, a2, b1, b2 in hunk:
        pairs = zip(old[a1], new[b1], strict=False) if a1 < a2 and b1 < b2 else ()
        column = next((n for n, (x, y) in enumerate(pairs) if x != y), 0)
        yield from (_show(" ", line, 0) for line in old[done:a1])
        yield from (_show("-", line, column) for line in old[a1:a2])
        yield from (_show("+", line, column) for line in new[b1:b2])
        done = a2
    yield from (_show(" ", line, 0) for line in old[done : done + trail])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _show(sign: str, line: str, column: int) -> str:
    ending = "\n" if line.endswith("\n") else "\n\\ No newline at end of file\n"
    return sign + clip(line.removesuffix("\n"), column) + ending
