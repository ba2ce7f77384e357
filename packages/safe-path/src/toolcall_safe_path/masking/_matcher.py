"""Find all secrets in a text in one pass, however many are known."""

import collections
import functools
import re
from collections.abc import Iterable, Iterator

import ahocorasick  # type: ignore[import-not-found]

from . import _shapes
from ._findings import Findings
from ._shapes import Rule
from ._spellings import spellings
from ._values import MASK, Span

# The automaton copies its input at four bytes a character, so a long text goes in by blocks.
_BLOCK = 1 << 20
_PASSWORD_KEYS = ("password", "Password", "PASSWORD", "PASS", "passwd", "secret", "SECRET", "PWD")
# What stands between a key and its value in settings, JSON, PHP's dumps and command lines.
_SEPARATOR = re.compile(
    r"""(?>\\?["'\]]){0,2}+
    (?:=>\s*+string\(\d++\)[ ]|[ \t]*+(?:=>|[=:])[ \t]*+|(?<=["']),[ ]?(?=["'])|[ ]\.{3,}+[ ])
    (?:\\?["'`])?""",
    re.VERBOSE,
)
_LINE = re.compile(r"[^\r\n]+")
_WORD_GOES_ON = re.compile(r"[\w(]|[.-]\w")


class Matcher:
    """Finds the findings, and with `shapes` also what is secret by its form. It never changes."""

    def __init__(self, findings: Findings, *, shapes: bool) -> None:
        self.values = sorted({form for value in findings.everywhere() for form in spellings(value)})
        self.pairs = frozenset(findings.pairs)
        self._passwords = findings.weak | {value for _, value in findings.pairs}
        rules: dict[str, list[Rule]] = collections.defaultdict(list)
        for value in self.values:
            rules[value].append(_itself)
        beside: dict[str, set[str]] = collections.defaultdict(set)
        for key, value in findings.pairs:
            if key and key != value:  # Source code is full of `password=password`.
                beside[key].add(value)
        for key in _PASSWORD_KEYS if findings.weak else ():
            beside[key] |= findings.weak
        for key, values in beside.items():
            rules[key].append(functools.partial(_beside_key, frozenset(values)))
        for announcement, rule in _shapes.rules() if shapes else ():
            rules[announcement].append(rule)
        rules["://"].append(self._url_password)
        self._shapes = shapes
        self.longest = max(map(len, [*rules, *self._passwords]))
        self._automaton = ahocorasick.Automaton()
        for word, its_rules in rules.items():
            self._automaton.add_word(word, (len(word), its_rules))
        self._automaton.make_automaton()

    def spans(self, text: str) -> Iterator[Span]:
        """Yield where the secrets are, in no order. They may overlap."""
        for block in range(0, len(text), _BLOCK):
            offset = max(0, block - self.longest)
            for last, (length, rules) in self._automaton.iter(text[offset : block + _BLOCK]):
                end = offset + last + 1
                if end > block:
                    for rule in rules:
                        yield from rule(text, end - length, end)

    def _url_password(self, text: str, start: int, end: int) -> Iterator[Span]:
        span = _shapes.url_password(text, end)
        if span:
            password = text[span[0] : span[1]]
            real = self._shapes and not _shapes.is_sample_password(password)
            if real or password in self._passwords:
                yield span


def _itself(text: str, start: int, end: int) -> Iterator[Span]:
    yield start, end


def _beside_key(values: frozenset[str], text: str, start: int, end: int) -> Iterator[Span]:
    separator = _SEPARATOR.match(text, end)
    if separator:
        first = separator.end()
        for value in values:
            last = first + len(value)
            if text.startswith(value, first) and not _WORD_GOES_ON.match(text, last):
                yield first, last


def tidy(text: str, spans: Iterable[Span]) -> list[Span]:
    """Sort the spans, join those that overlap, and split them at line ends.

    No mask then covers a line end, so a masked text has the line numbers of the real one.
    """
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return [line.span() for span in joined for line in _LINE.finditer(text, *span)]


def masked(
    text: str, spans: Iterable[Span], start: int = 0, end: int | None = None, mask: str = MASK
) -> str:
    """Return `text[start:end]` with a mask for each of the tidy spans that reach into it."""
    end = len(text) if end is None else end
    pieces = []
    for first, last in spans:
        if last > start and first < end:
            pieces += [text[start:first], mask]
            start = last
    return "".join([*pieces, text[start:end]])
