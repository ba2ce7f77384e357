"""Fit new text to the form of the file that it goes into, or say what changes.

A model sees neither a byte-order mark nor an encoding, so it cannot keep them by itself.
"""

import codecs
from typing import NamedTuple

from ._results import RefusalError

_CODECS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_END_NAMES = {"\r\n": "CRLF", "\n": "LF", "\r": "CR"}


class Fitted(NamedTuple):
    """The bytes to write, and what to tell the model about them."""

    data: bytes
    notes: list[str]


class _Form(NamedTuple):
    mark: bytes
    codec: str
    text: str

    @classmethod
    def of(cls, data: bytes) -> _Form:
        mark = next((mark for mark in _CODECS if data.startswith(mark)), b"")
        codec = _CODECS.get(mark, "utf-8")
        return cls(mark, codec, data[len(mark) :].decode(codec, "replace"))

    def is_in_other_encoding(self, data: bytes) -> bool:
        # The last character may be cut, where only the start of a large file was read.
        stray = self.text[:-1].count("\ufffd") > data.count("\ufffd".encode())
        return stray and self.codec == "utf-8"


def replacing(old: bytes, content: str) -> Fitted:
    """Keep the old content's byte-order mark and its encoding. Line ends are the model's choice."""
    form, notes = _Form.of(old), list[str]()
    if "\0" in form.text:
        return Fitted(content.encode(), ["It held NUL bytes, and is now UTF-8 text."])
    if form.mark:
        content = content.removeprefix("\ufeff")
        notes.append(f"Its byte-order mark and its encoding, {form.codec}, were kept.")
    if form.is_in_other_encoding(old) and not content.isascii():
        notes.append("It was not UTF-8, and now is. file_edit with charset keeps an encoding.")
    before, after = _only_line_end(form.text), _only_line_end(content)
    if before and after and before != after:
        notes.append(f"Its lines ended in {_END_NAMES[before]}, and now in {_END_NAMES[after]}.")
    if before and content and form.text.endswith(before) and not content.endswith(("\n", "\r")):
        notes.append("It ended with a line end, and no longer does.")
    return Fitted(form.mark + content.encode(form.codec), notes)


def appending(old: bytes, content: str) -> Fitted:
    """Write as the old content is written, since a file must not mix encodings or line ends."""
    form, notes = _Form.of(old), list[str]()
    if "\0" in form.text:
        return Fitted(content.encode(), ["It holds NUL bytes. The content was added as UTF-8."])
    if form.is_in_other_encoding(old) and not content.isascii():
        raise RefusalError(
            "not_text",
            "The file is not UTF-8, so this content would mix two encodings in it. Add it with "
            'file_edit, and name the encoding as charset, such as "windows-1252".',
        )
    end = _only_line_end(form.text)
    # Content that is written in parts may be split in the middle of a CRLF.
    completes_crlf = form.text.endswith("\r") and content.startswith("\n")
    if end and end != "\n" and _only_line_end(content) == "\n" and not completes_crlf:
        content = content.replace("\n", end)
        notes.append(f"Its lines end in {_END_NAMES[end]}, so the new ones do too.")
    return Fitted(content.encode(form.codec), notes)


def joins_last_line(old: bytes, content: str) -> bool:
    """Tell whether appended content would run on from a last line that has no line end."""
    text = _Form.of(old).text
    return bool(text and content) and text[-1] not in "\r\n" and content[0] not in "\r\n"


def _only_line_end(text: str) -> str | None:
    """Return the line end that all lines have, or None if there is none or they differ."""
    pairs = text.count("\r\n")
    counts = {"\r\n": pairs, "\n": text.count("\n") - pairs, "\r": text.count("\r") - pairs}
    used = [end for end, count in counts.items() if count]
    return used[0] if len(used) == 1 else None


def links_note(links: int) -> list[str]:
    """Say what becomes of a file's other hard links. A write makes a new file, to be whole."""
    if links < 2:
        return []
    others = "another hard link, which keeps" if links == 2 else "other hard links, which keep"
    return [f"The file had {others} the old content."]
