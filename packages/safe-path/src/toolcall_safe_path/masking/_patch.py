"""Mask a unified diff, with each file's lines judged as lines of that file."""

import re
from collections.abc import Callable

_FILE_HEADER = re.compile(r"""(?:---|\+\+\+|rename from|rename to|copy from) "?([^\t"]+)""")
_HUNK_HEADER = re.compile(r"(@@+) (?:-\d+(?:,(\d+))? )+\+\d+(?:,(\d+))? @@+ ?")
_NEXT_FILE_OR_COMMIT = re.compile(r"diff (?:--git|--cc|--combined|-\w+) |commit [0-9a-f]{7}")
# What `git log --graph` draws before each line.
_GRAPH = re.compile(r"[|*/\\ ]*?(?=diff --)")


def mask_patch(patch: str, masker_for: Callable[[str], Callable[[str], str] | None]) -> str:
    """Return the patch with the hunks of secret files masked line by line.

    Args:
        patch: One or more diffs, perhaps with commit messages between them.
        masker_for: Given a path, returns what masks one of its lines, or None for no masking.
    """
    lines = patch.split("\n")
    masker: Callable[[str], str] | None = None
    margin = 0
    columns = 0  # The width of the signs before each line of a hunk, and 0 outside hunks.
    remaining: int | None = None  # None where the lines cannot be counted, as in a word diff.
    for index, whole in enumerate(lines):
        if graph := _GRAPH.match(whole) if not columns or whole.startswith("|") else None:
            margin = graph.end()
        elif whole.startswith("diff "):
            margin = 0
        line = whole[margin:]
        if _NEXT_FILE_OR_COMMIT.match(line):
            masker, columns = None, 0
        elif hunk := _HUNK_HEADER.match(line):
            columns = len(hunk[1]) - 1
            remaining = int(hunk[2] or 1) + int(hunk[3] or 1) if columns == 1 else None
            if masker:  # Git repeats a line from above the hunk in its header.
                lines[index] = whole[: margin + hunk.end()] + masker(line[hunk.end() :])
        elif not columns:
            if header := _FILE_HEADER.match(line):
                masker = masker or masker_for(header[1])
        elif not line.startswith("\\ "):
            signs = line[:columns]
            signed = bool(signs) and not signs.strip(" +-")
            if masker:
                kept = margin + columns * signed
                lines[index] = whole[:kept] + masker(whole[kept:])
            if remaining is not None:
                remaining = remaining - 1 - (signs == " ") if signed else None
            if remaining is not None and remaining <= 0:
                columns = 0
    return "\n".join(lines)
