"""Describe what came closest to an edit that missed, in time that grows only with the file."""

import collections
import difflib
import heapq
import re

from ._lookalikes import first_difference, outline
from ._text import CLIP, clip

_SHOWN_LINES = 12


def nearest(text: str, old: str) -> str:
    """Return sentences on the lines that look most like `old`, each after a space."""
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    anchor = max(wanted, key=len).strip()[:CLIP]
    first = _first_line(lines, wanted, anchor)
    if first is None:
        return " Read the file again: nothing in it is close."
    found = lines[first : first + len(wanted)]
    cause = ""
    if outline(old) in outline("".join(found)):
        cause = " It differs only in white space, letter case or Unicode form."
    differing = _first_differing(found, wanted)
    if differing is not None:
        sent, actual = _aligned(wanted[differing], found[differing], partial=differing == 0)
        cause += f" {first_difference(sent, actual, f'line {first + differing + 1}')}"
    # Start near the first line that differs, since a long match is cut.
    skipped = max(0, (differing or 0) - 5)
    shown = (clip(line, line.find(anchor[:12])) for line in found[skipped:][:_SHOWN_LINES])
    return f"{cause} The nearest text, from line {first + skipped + 1}:\n" + "\n".join(shown)


def _first_line(lines: list[str], wanted: list[str], anchor: str) -> int | None:
    """Return the index of the line where the best candidate starts."""
    # Each line that looks like a wanted one votes, by its length, for where the match starts.
    places = {outline(line): index for index, line in reversed([*enumerate(wanted)])}
    places.pop("", None)
    votes: collections.Counter[int] = collections.Counter()
    longest = max(places, key=len, default="")
    holds_longest = None
    for number, line in enumerate(map(outline, lines)):
        if line in places:
            votes[number - places[line]] += len(line)
        elif longest and holds_longest is None and longest in line:
            holds_longest = number - places[longest]
    for start, weight in votes.most_common(1):
        if weight * 3 >= len(outline("".join(wanted))):
            return max(0, start)
    if holds_longest is not None:
        return max(0, holds_longest)
    similar = _most_similar(lines, anchor)
    return None if similar is None else max(0, similar - wanted.index(max(wanted, key=len)))


def _first_differing(found: list[str], wanted: list[str]) -> int | None:
    """Return the index of the first line that stops a match. The outer lines may be parts."""
    for index, (actual, sent) in enumerate(zip(found, wanted, strict=False)):
        if len(wanted) == 1:
            fits = sent in actual
        elif index == 0:
            fits = actual.endswith(sent)
        else:
            fits = actual.startswith(sent) if index == len(wanted) - 1 else actual == sent
        if not fits:
            return index
    return None


def _aligned(sent: str, actual: str, *, partial: bool) -> tuple[str, str]:
    """Return both lines from where they correspond, if `sent` may start within the line."""
    if not partial or (sent[:1].isspace() and outline(actual).startswith(outline(sent))):
        return sent, actual
    probe = sent[:CLIP]
    offset = max(0, actual.find(probe.strip()[:4]) - 10) if len(actual) > 10 * CLIP else 0
    matcher = difflib.SequenceMatcher(None, probe, actual[offset:][: 10 * CLIP], autojunk=False)
    in_sent, in_actual, _ = matcher.get_matching_blocks()[0]
    return sent, actual[offset + max(0, in_actual - in_sent) :]


def _most_similar(lines: list[str], anchor: str) -> int | None:
    """Compare the anchor closely with the 50 lines that share most words with it."""
    words = re.compile(r"\w+").findall
    wanted = set(words(anchor.lower()))
    shared = ((len(wanted.intersection(words(s.lower()))), -n) for n, s in enumerate(lines))
    best, best_score = None, 0.5
    for _, negated in heapq.nlargest(50, shared):
        line = lines[-negated].strip()
        start = max(0, line.find(anchor[:12])) if len(line) > CLIP else 0
        matcher = difflib.SequenceMatcher(None, anchor, line[start : start + CLIP], autojunk=False)
        runs = sum(block.size for block in matcher.get_matching_blocks() if block.size > 2)
        score = runs / max(1, len(anchor))
        if score > best_score:
            best, best_score = -negated, score
    return best
