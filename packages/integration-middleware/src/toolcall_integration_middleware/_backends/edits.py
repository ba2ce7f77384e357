"""Express a file's new text as edits of its old text."""

from difflib import SequenceMatcher

# The most that one `file_edit` call takes.
_MAX_EDITS = 100


def edits_between(old: str, new: str) -> list[dict[str, str]]:
    """Return the `edits` for `file_edit` that turn `old`, which must not be empty, into `new`.

    Each one covers only the lines that differ, and as few others as make it match once. So the
    rest of the file keeps its bytes, and a masked value elsewhere in it is never written.
    """
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    changes = _changes(before, after)
    if len(changes) > _MAX_EDITS:
        changes = [(changes[0][0], changes[-1][1], changes[0][2], changes[-1][3])]
    edits = []
    for old_start, old_end, new_start, new_end in changes:
        # Edits apply in order, so by now the lines above this change are the new ones.
        above, below = after[:new_start], before[old_end:]
        removed, added = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
        head, tail = _surroundings(above, removed, below)
        edits.append({"old": head + removed + tail, "new": head + added + tail})
    return edits


def _changes(before: list[str], after: list[str]) -> list[tuple[int, ...]]:
    """Return where each run of differing lines starts and ends, in `before` and then in `after`."""
    # Most saves change one place in a long file, and comparing only that is much quicker.
    start = _common_length(before, after)
    kept = _common_length(before[start:][::-1], after[start:][::-1])
    matcher = SequenceMatcher(
        None, before[start : len(before) - kept], after[start : len(after) - kept]
    )
    return [
        tuple(start + line for line in lines)
        for kind, *lines in matcher.get_opcodes()
        if kind != "equal"
    ]


def _common_length(first: list[str], second: list[str]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(first), len(second)))


def _surroundings(above: list[str], middle: str, below: list[str]) -> tuple[str, str]:
    """Return enough of the lines on each side of `middle` for it to occur once."""
    # `file_edit` lets either line end match the other.
    whole = "".join([*above, middle, *below]).replace("\r\n", "\n")
    count = 0
    while True:
        head, tail = "".join(above[max(len(above) - count, 0) :]), "".join(below[:count])
        piece = (head + middle + tail).replace("\r\n", "\n")
        if piece == whole or (piece and whole.find(piece) == whole.rfind(piece)):
            return head, tail
        count = count * 2 or 1
