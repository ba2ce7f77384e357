"""Mask secrets and the project's location in text."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from .._names import StrPath
from ._values import URL_PASSWORD, Secrets, is_placeholder

MASK = "***MASKED***"
_UNFINISHED_URL = re.compile(r"""(://[^\s/:"'<>]{0,256}+:)(?!\d{1,5}\Z)[^\s/"<>@]{1,512}\Z""")


class Redactor:
    """Text in, text out. Passwords in URLs are always masked.

    Args:
        secrets: Values to mask wherever they occur, also when escaped for JSON or a URL.
        paths: Folders to show as `.`, so that `/srv/shop/a.js` becomes `./a.js`.
    """

    def __init__(self, secrets: Iterable[str] = (), *, paths: Iterable[StrPath] = ()) -> None:
        self._needles: frozenset[str] = frozenset()
        self._pairs: frozenset[tuple[str, str]] = frozenset()
        self._paths = sorted({os.fspath(p).rstrip("/") for p in paths} - {""}, key=len)[::-1]
        given = Secrets()
        given.values.update(secrets)
        self._learn(given)

    def _learn(self, secrets: Secrets) -> None:
        # Replaced, not changed in place: another thread may be masking with the old sets.
        self._needles |= {form for value in secrets.values for form in _spellings(value) if form}
        self._pairs |= secrets.pairs

    def redact(self, text: str) -> str:
        """Return the text with secrets as `MASK` and the folders as `.`."""
        # Spans first, so that secrets that overlap each other or a URL leave no part behind.
        parts: list[str] = []
        done = 0
        for start, end in sorted(self._spans(text)):
            if start >= done:
                parts += text[done:start], MASK
            done = max(done, end)
        text = "".join(parts) + text[done:]
        for path in self._paths:
            if path in text:
                # Only the whole path: neither `/srv/shop2` nor `/mnt/srv/shop` is the project.
                text = re.sub(
                    rf"(?:file://|(?<![\w.~-])){re.escape(path)}(?![\w-]|\.\w)", ".", text
                )
        return text

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for needle in self._needles:
            start = text.find(needle)
            while start >= 0:
                yield start, start + len(needle)
                start = text.find(needle, start + len(needle))
        for key, value in self._pairs:
            if key in text:
                beside = rf"""{re.escape(key)}["'\]]{{0,2}}[ \t]*+(?:=>|[=:])[ \t]*+["']?"""
                for match in re.finditer(rf"{beside}({re.escape(value)})(?!\w)", text):
                    yield match.span(1)
        for match in URL_PASSWORD.finditer(text):
            yield match.span(2)

    def _reach(self) -> int:
        """How far from a cut the remains of something that we mask can extend."""
        return max([1024, *map(len, self._needles), *map(len, self._paths)])

    def _settled(self, line: str) -> str:
        """Return an unfinished line without an end that may yet turn out to be a secret."""
        keep = len(line)
        for needle in (*self._needles, *self._paths):
            start = line.find(needle[0], max(0, len(line) - len(needle) + 1))
            while 0 <= start < keep and not needle.startswith(line[start:]):
                start = line.find(needle[0], start + 1)
            if 0 <= start < keep:
                keep = start
        # Never cut into a whole secret, whose start would then go unrecognised.
        for start, end in sorted(self._spans(line), reverse=True):
            if start < keep < end:
                keep = end
        return _UNFINISHED_URL.sub(r"\1", line[:keep])


def _spellings(value: str) -> Iterator[str]:
    yield value
    yield from (unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value))
    yield value.replace("$", "$$")  # as `docker compose config` prints it
    yield quote(value, safe="", errors="replace")
    for escaped in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        yield escaped
        yield escaped.replace("/", r"\/")  # as PHP prints it
    if "\n" in value:
        # Logs put a prefix before each line.
        lines = (line.strip() for line in value.split("\n"))
        yield from (line for line in lines if not is_placeholder(line))
    if value.startswith("base64:") and not is_placeholder(value[7:]):
        yield value[7:]
