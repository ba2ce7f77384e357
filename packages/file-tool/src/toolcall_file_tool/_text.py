"""Bytes into text, with a message where they are not."""

import webencodings

from ._results import RefusalError

CLIP = 300
"""The most characters of one line that a match or a diff shows."""


def encoding_of(charset: str | None) -> webencodings.Encoding:
    """Return the encoding of a web label, or UTF-8 for none. Raises `ValueError` if unknown."""
    if charset is None:
        return webencodings.UTF8
    found = webencodings.lookup(charset) if charset.isascii() else None
    if found is None or found.name == "replacement":
        raise ValueError(
            f"The charset {charset[:40]!r} is unknown. Give a label as on the web, such as "
            "windows-1252, iso-8859-2, shift_jis, gbk or utf-16le."
        )
    return found


def wrong_encoding(encoding: webencodings.Encoding, advice: str = "") -> RefusalError:
    """Return the refusal of bytes that this encoding cannot read."""
    return RefusalError(
        "not_text",
        f"The file is not valid {encoding.name} text. If it has another encoding, name that as "
        f'charset, such as "windows-1252".{advice}',
    )


def holds_nul(advice: str = "") -> RefusalError:
    """Return the refusal of a file with NUL bytes."""
    return RefusalError(
        "not_text",
        "The file holds NUL bytes: it is binary, UTF-32, or UTF-16 without a byte-order mark, "
        f'for which charset is "utf-16le" or "utf-16be".{advice}',
    )


def line_end_of(text: str) -> str:
    """Return the character that ends lines. A lone CR does so only in a text without LF."""
    return "\r" if "\r" in text and "\n" not in text else "\n"


def clip(line: str, around: int = 0) -> str:
    """Cut a long line down to the part around one position."""
    if len(line) <= CLIP:
        return line
    start = max(0, min(around - CLIP // 3, len(line) - CLIP))
    rest = len(line) - start - CLIP
    head = f"[{start} characters]…" if start else ""
    return head + line[start : start + CLIP] + (f"…[{rest} characters]" if rest else "")
