"""Mask secrets and the project's location in what programs print."""

import bisect
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator

from ._findings import Findings
from ._matcher import Matcher, masked, tidy
from ._shapes import LONGEST_KEY, TOKEN_PREFIXES
from ._values import Span

_UNFINISHED_URL = re.compile(r"""://[^\s/:"'<>]{0,256}+:(?!\d{1,5}\Z)([^\s/"<>@]{1,512})\Z""")
_LAST_WORD = re.compile(r"(?<![\w.-])[\w.-]++\Z")
# A prompt such as "ready" must not lose its last letter because some secret starts with it.
_SHORTEST_HELD_BACK = 3


class Redactor:
    """Text in, text out. Passwords in URLs, issued tokens and private keys are always masked.

    Args:
        secrets: Values to mask wherever they occur, also when escaped or in Base64.
        paths: Folders to show as `.`, so that `/srv/shop/a.js` becomes `./a.js`. A folder directly
            under `/` is left as it is, since `/app/settings` may as well be a route.
    """

    def __init__(
        self, secrets: Iterable[str] = (), *, paths: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        self._findings = Findings()
        self._findings.values.update(secrets)
        self._project: Callable[[], Matcher] | None = None
        folders = {os.fspath(path).rstrip("/") for path in paths}
        self._paths = sorted((path for path in folders if path.count("/") > 1), key=len)[::-1]

    @classmethod
    def of_project(
        cls,
        project: Callable[[], Matcher],
        more: Findings,
        paths: Iterable[str | os.PathLike[str]],
    ) -> Redactor:
        """Return a redactor that follows a project's secrets, for `SecretKeeper.redactor`."""
        redactor = cls(paths=paths)
        redactor._project, redactor._findings = project, more
        return redactor

    @functools.cached_property
    def _own(self) -> Matcher:
        return Matcher(self._findings, shapes=self._project is None)

    def _matchers(self) -> list[Matcher]:
        if self._project is None:
            return [self._own]
        return [self._project(), self._own] if self._findings.any() else [self._project()]

    def redact(self, text: str) -> str:
        """Return the text with secrets as `MASK` and the folders as `.`. Lines stay lines."""
        return self._without_paths(masked(text, self._spans(text)))

    def stream(self) -> Stream:
        """Return what masks a text that arrives in pieces."""
        return Stream(self._spans, self.reach, self._without_paths)

    @property
    def reach(self) -> int:
        """How far from a cut the remains of something that is masked can extend."""
        return max(1024, *(matcher.longest for matcher in self._matchers()), *map(len, self._paths))

    def settled(self, line: str) -> str:
        """Return an unfinished line without an end that may yet turn out to be a secret."""
        keep = min([len(line), *self._unfinished(line)])
        # Never cut into a whole secret, whose start would then go unrecognised.
        for start, end in self._spans(line):
            if start < keep < end:
                keep = end
        return line[:keep]

    def _unfinished(self, line: str) -> Iterator[int]:
        """Yield each position from which the rest of the line is the start of something masked."""
        nearest = max(0, len(line) - self.reach)
        for values in (sorted(self._paths), *(matcher.values for matcher in self._matchers())):
            for start in range(nearest, len(line) - _SHORTEST_HELD_BACK + 1) if values else ():
                rest = line[start:]
                after = bisect.bisect_right(values, rest)
                if after < len(values) and values[after].startswith(rest):
                    # A whole secret is the start of its own Base64 padding or cut form.
                    if not (after and values[after - 1] == rest):
                        yield start
                    break
        word = _LAST_WORD.search(line, nearest)
        if word and word[0].startswith(TOKEN_PREFIXES):
            yield word.start()
        url = _UNFINISHED_URL.search(line, nearest)
        if url:
            yield url.start(1)

    def _spans(self, text: str) -> list[Span]:
        found = (matcher.spans(text, is_output=True) for matcher in self._matchers())
        return tidy(text, itertools.chain.from_iterable(found))

    def _without_paths(self, text: str) -> str:
        for path in self._paths:
            if path in text:
                # Only the whole path: neither `/srv/shop2` nor `/mnt/srv/shop` is the project.
                whole = rf"(?:file://|(?<![\w.~-])){re.escape(path)}(?![\w-]|\.\w)"
                text = re.sub(whole, ".", text)
        return text


class Stream:
    """Masks a text that arrives in pieces as if it had come whole, in bounded memory."""

    def __init__(
        self, find: Callable[[str], list[Span]], reach: int, finish: Callable[[str], str] = str
    ) -> None:
        self._find = find
        self._reach = max(reach, LONGEST_KEY)
        self._finish = finish
        self._given = ""  # The end of what was returned. It may hold the header of a key.
        self._held = ""

    def feed(self, text: str) -> str:
        """Take the next piece, and return the whole lines that are now known, masked.

        Of a very long line, all is returned but an end that could still hold part of a secret.
        """
        self._held += text
        end = self._held.rfind("\n") + 1
        if len(self._held) - end > 4 * self._reach:
            end = len(self._held) - self._reach
        return self._release(end) if end else ""

    def finish(self) -> str:
        """Return the rest, masked."""
        return self._release(len(self._held))

    def blanked(self, pieces: Iterator[str], lines: int) -> Iterator[str]:
        """Yield the pieces, with only the line ends of what lies well before that many lines end.

        What follows those lines is masked as it would be with all of the text.
        """
        held, needed = "", 2 * self._reach
        for piece in pieces:
            held += piece
            lines -= piece.count("\n")
            if lines <= 0:
                break
            yield "\n" * held[:-needed].count("\n")
            held = held[-needed:]
        yield held
        yield from pieces

    def _release(self, length: int) -> str:
        text, start = self._given + self._held, len(self._given)
        spans, end = self._find(text), start + length
        for first, last in spans:
            if first < end < last:
                end = last
        given, self._held = text[max(0, end - self._reach) : end], text[end:]
        # Earlier text matters only inside a key or a line, and searching it again takes time.
        needed = "PRIVATE KEY" in given or not given.endswith("\n")
        self._given = given if needed else given[-256:]
        return self._finish(masked(text, spans, start, end))
