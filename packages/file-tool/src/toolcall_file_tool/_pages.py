"""Read some lines of a text file of any size, in bounded memory."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import webencodings

from ._results import RefusalError, Result, stop_if
from ._text import holds_nul, wrong_encoding

_CHUNK = 1 << 18


class Wanted(NamedTuple):
    """Where a page starts, from line 1 and column 1, and the most that it holds."""

    line: int
    column: int
    max_lines: int | None
    max_bytes: int


def read_page(
    file: BinaryIO,
    encoding: webencodings.Encoding,
    wanted: Wanted,
    mask: Callable[[Iterator[str]], Iterator[str]],
    cancelled: Callable[[], bool],
) -> Result:
    """Return the page's fields. `mask` hides the secrets in the chunks of the file's text."""

    def blocks() -> Iterator[bytes]:
        file.seek(0)
        while block := file.read(_CHUNK):
            stop_if(cancelled)
            yield block

    try:
        # A stray byte matters only if it is on this page, where encoding it fails.
        end = _line_end(webencodings.iter_decode(blocks(), encoding, "surrogateescape")[0])
        decoded, encoding = webencodings.iter_decode(blocks(), encoding, "surrogateescape")
        chunks = mask(decoded)
        window = _skip_lines(chunks, wanted.line - 1, end)
        window = _skip_characters(chunks, window, wanted.column - 1, end)
        while len(window) <= wanted.max_bytes and (chunk := next(chunks, "")):
            window += chunk
        page = first_lines(window, wanted, end)
        page.encode()
    except UnicodeError:
        raise wrong_encoding(encoding) from None
    if "\0" in page:
        raise holds_nul()

    result: Result = {"content": page, "size_bytes": file.seek(0, os.SEEK_END)}
    if len(page) < len(window):
        result |= way_on(page, wanted, end)
        if "next_column" in result:
            result["message"] = "The line goes on. Continue with next_offset and next_column."
        elif page.count(end) != wanted.max_lines:
            result["message"] = (
                f"The page ends at {wanted.max_bytes} bytes. Continue with next_offset."
            )
    return result


def first_lines(text: str, wanted: Wanted, end: str) -> str:
    """Return the whole lines that fit, or else as much of the first line as does."""
    page = text[: wanted.max_bytes]
    while len(page) > 1:
        excess = len(page.encode("utf-8", "replace")) - wanted.max_bytes
        if excess <= 0:
            break
        page = page[: -max(1, excess // 4)]
    if wanted.max_lines and page.count(end) >= wanted.max_lines:
        return page[: len(page) - len(page.split(end, wanted.max_lines)[-1])]
    if len(page) < len(text) and end in page:
        return page[: page.rindex(end) + 1]
    return page


def way_on(page: str, wanted: Wanted, end: str) -> Result:
    """Return the fields that say where the text after this page starts."""
    lines = page.count(end)
    if lines:
        return {"next_offset": wanted.line + lines}
    return {"next_offset": wanted.line, "next_column": wanted.column + len(page)}


def _line_end(chunks: Iterator[str]) -> str:
    """Do as `line_end_of` does, without holding the whole text."""
    first = next(chunks, "")
    only_cr = "\r" in first and "\n" not in first and not any("\n" in chunk for chunk in chunks)
    return "\r" if only_cr else "\n"


def _skip_lines(chunks: Iterator[str], count: int, end: str) -> str:
    """Consume that many lines, and return what was read past them."""
    passed, unfinished = 0, False
    for chunk in chunks:
        ends = chunk.count(end)
        if passed + ends >= count and (rest := chunk.split(end, count - passed)[-1]):
            return rest
        passed, unfinished = passed + ends, not chunk.endswith(end)
    if count:
        raise RefusalError("out_of_range", f"The file ends at line {passed + unfinished}.")
    return ""


def _skip_characters(chunks: Iterator[str], text: str, count: int, end: str) -> str:
    """Consume that many characters of the line that `text` starts, and return the rest."""
    while count and text and end not in text[:count]:
        if count < len(text):
            return text[count:]
        count, text = count - len(text), next(chunks, "")
    if count:
        raise RefusalError("out_of_range", "The line ends before that column.")
    return text
