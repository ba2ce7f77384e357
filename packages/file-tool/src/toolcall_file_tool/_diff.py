"""Show a change, or what came closest to one, in time that grows only with the file."""

import collections
import difflib
import heapq
import io
import re
from collections.abc import Iterator

from toolcall_safe_path import fold

from ._text import CLIP, clip

MAX_DIFF = 8000
_CONTEXT = 3
_WINDOW = 500  # lines; difflib's time grows with the square of what it is given


def unified(path: str, before: str, after: str) -> str:
    pieces, size = [f"--- a/{path}\n+++ b/{path}\n"], 0
    if "\n" not in before and "\n" not in after:  # lines may end in a lone CR
        before, after = before.replace("\r", "\n"), after.replace("\r", "\n")
    for line in _hunks(_lines(before), _lines(after)):
        if (size := size + len(line)) > MAX_DIFF:
            pieces.append(f"[The diff is cut at {MAX_DIFF} characters. Read the file for more.]\n")
            break
        pieces.append(line)
    return "".join(pieces) if size else ""


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    i = j = 0
    while True:
        same, most = 0, min(len(old) - i, len(new) - j)
        while same < most and old[i + same] == new[j + same]:
            same += 1
        if i + same == len(old) and j + same == len(new):
            return
        i, j = i + max(0, same - _CONTEXT), j + max(0, same - _CONTEXT)
        a, b = old[i : i + _WINDOW], new[j : j + _WINDOW]
        group = next(iter(difflib.SequenceMatcher(None, a, b).get_grouped_opcodes(_CONTEXT)))
        (_, a_start, _, b_start, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        yield f"@@ -{_range(i + a_start, i + a_end)} +{_range(j + b_start, j + b_end)} @@\n"
        for tag, a1, a2, b1, b2 in group:
            if tag == "equal":
                yield from (_show(" ", line, 0) for line in a[a1:a2])
                continue
            pairs = zip(a[a1], b[b1], strict=False) if tag == "replace" else ()
            column = next((n for n, (x, y) in enumerate(pairs) if x != y), 0)
            yield from (_show("-", line, column) for line in a[a1:a2])
            yield from (_show("+", line, column) for line in b[b1:b2])
        i, j = i + a_end, j + b_end


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _show(sign: str, line: str, column: int) -> str:
    ending = "\n" if line.endswith("\n") else "\n\\ No newline at end of file\n"
    return sign + clip(line.removesuffix("\n"), column) + ending


def nearest(text: str, old: str) -> str:
    """Describe the lines that look most like `old`, if any do."""
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    places = {_squeeze(line): index for index, line in reversed([*enumerate(wanted)])}
    places.pop("", None)
    votes: collections.Counter[int] = collections.Counter()
    for number, line in enumerate(lines):
        if (key := _squeeze(line)) in places:
            votes[number - places[key]] += len(key)
    anchor = max(wanted, key=len).strip()[:CLIP]
    if votes and (best := votes.most_common(1)[0])[1] * 3 >= len(_squeeze(old)):
        first = max(0, best[0])
    elif (similar := _most_similar(lines, anchor)) is not None:
        first = max(0, similar - wanted.index(max(wanted, key=len)))
    else:
        return " Read the file again: nothing in it is close."
    found = lines[first : first + len(wanted)]
    cause = ""
    if _squeeze(old) in _squeeze("".join(found)):
        cause = " It differs only in white space, letter case or Unicode form."
    # Start near the first line that differs, since a long match is cut.
    differing = (i for i, (a, b) in enumerate(zip(found, wanted, strict=False)) if a != b)
    skipped = max(0, next(differing, 0) - 5)
    shown = "\n".join(clip(line, line.find(anchor[:12])) for line in found[skipped : skipped + 12])
    return f"{cause} The nearest text, from line {first + skipped + 1}:\n{shown}"


def _squeeze(text: str) -> str:
    return fold("".join(text.split()).replace("/", "\\") + "$")[:-1]


def _most_similar(lines: list[str], anchor: str) -> int | None:
    words = re.compile(r"\w+").findall
    wanted = set(words(anchor.lower()))
    shared = ((len(wanted.intersection(words(s.lower()))), -n) for n, s in enumerate(lines))
    best, best_score = None, 0.5
    for _, negated in heapq.nlargest(50, shared):
        line = lines[-negated].strip()
        start = max(0, line.find(anchor[:12])) if len(line) > CLIP else 0
        matcher = difflib.SequenceMatcher(None, anchor, line[start : start + CLIP], autojunk=False)
        runs = sum(block.size for block in matcher.get_matching_blocks() if block.size > 2)
        if (score := runs / max(1, len(anchor))) > best_score:
            best, best_score = -negated, score
    return best
