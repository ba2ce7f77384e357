"""Turn what a program wrote for a terminal into text for a reader."""

import re

from ._command import OutputStore

# Going back to the first column starts a new frame, as a carriage return does.
_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])")
_CONTROL = dict.fromkeys({*range(0x20), 0x7F} - {*b"\b\t\n\r"})


def decode(data: bytes | bytearray) -> str:
    """Read a program's bytes as UTF-8."""
    return data.decode("utf-8", "replace")


def clean(data: bytes) -> str:
    """Decode, drop colour codes, and keep only the last frame of each redrawn line."""
    text = decode(data)
    if "\x1b" in text:
        text = _ESCAPE.sub("", _FIRST_COLUMN.sub("\r", text))
    text = text.translate(_CONTROL)
    if "\r" in text or "\b" in text:
        text = "\n".join(map(_last_frame, text.split("\n")))
    return text


def _last_frame(line: str) -> str:
    frame = next((frame for frame in reversed(line.split("\r")) if frame.strip()), "")
    if "\b" not in frame:
        return frame
    shown: list[str] = []
    for character in frame:
        if character != "\b":
            shown.append(character)
        elif shown:
            shown.pop()
    return "".join(shown)


def shorten(text: str, limit: int) -> str:
    """Keep the start and the end of `text` within `limit` characters, and say what is left out.

    Mask before shortening. The notice itself is kept even where the limit has no room for it.
    """
    return text if len(text) <= limit else join(text, None, 0, limit)


def fit(text: str, limit: int, store: OutputStore | None) -> str:
    """Like `shorten`, but a text that is cut goes whole into the store, and the cut names it."""
    return text if len(text) <= limit else join(text, None, 0, limit, kept_in(store, text))


def kept_in(store: OutputStore | None, text: str) -> str:
    """Put a masked text in the store, and return the advice on reading it, if it could be kept."""
    name = store.keep(text) if store else None
    return store.advice(name) if store and name else ""


def join(head: str, tail: str | None, dropped: int, limit: int, advice: str = "") -> str:
    """Fit two texts, with `dropped` bytes between them, into the limit. No tail: cut the head.

    `advice` tells the reader where the whole text is.
    """
    largest = dropped + 4 * (len(head) + len(tail or ""))
    room = max(0, limit - len(_notice(largest, len(head), advice)))
    rest = head if tail is None else tail
    # Errors come last, so the end gets the larger share.
    first = head[: max(room // 3, room - len(rest))]
    last = rest[max(0, len(rest) - (room - len(first))) :]
    # Prefer whole lines, unless that costs much of the space.
    end, start = first.rfind("\n"), last.find("\n")
    if len(first) < len(head) and end >= len(first) // 2:
        first = first[: end + 1]
    if len(last) < len(rest) and 0 <= start < len(last) // 2:
        last = last[start + 1 :]
    dropped += _size(head) + _size(tail or "") - _size(first) - _size(last)
    return first.removesuffix("\n") + _notice(dropped, first.count("\n") + 1, advice) + last


def _size(text: str) -> int:
    return len(text.encode("utf-8", "replace"))


def _notice(size: int, line: int, advice: str) -> str:
    if advice:
        return f"\n[... {size:,} bytes omitted, from line {line}. {advice} ...]\n"
    return f"\n[... {size:,} bytes omitted; ask for less output to see them ...]\n"
