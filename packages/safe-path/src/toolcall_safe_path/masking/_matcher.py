"""Find all secrets in a text in one pass, however many are known."""

import collections
import functools
import re
from collections.abc import Callable, Iterable, Iterator

import ahocorasick  # type: ignore[import-not-found]

from . import _shapes
from ._findings import Findings
from ._shapes import Rule
from ._spellings import spellings
from ._values import MASK, Span, is_words

# The automaton copies its input at four bytes a character, so a long text goes in by blocks.
_BLOCK = 1 << 20
_PIECE = 256
_PASSWORD_KEYS = ("password", "Password", "PASSWORD", "PASS", "passwd", "secret", "SECRET", "PWD")
# What stands between a key and its value in settings, JSON, PHP's dumps and command lines.
_SEPARATOR = re.compile(
    r"""(?>\\?["'\]]){0,2}+
    (?:=>\s*+string\(\d++\)[ ]|[ \t]*+(?:=>|[=:])[ \t]*+|(?<=["']),[ ]?(?=["'])|[ ]\.{3,}+[ ])
    (?:\\?["'`])?""",
    re.VERBOSE,
)
_LINE = re.compile(r"[^\r\n]+")
_UP_TO_A_CUT = re.compile(r"[^\r\n]{4,256}?(?=[\r\n…]|\.\.\.|\Z)")
_WORD_GOES_ON = re.compile(r"[\w(]|[.-]\w")


class Matcher:
    """Finds the findings, and with `shapes` also what is secret by its form. It never changes.

    Attributes:
        values: Every spelling of what is masked wherever it stands, sorted.
        longest: The length of the longest text that it looks for.
    """

    def __init__(self, findings: Findings, *, shapes: bool) -> None:
        self.values = sorted({form for value in findings.everywhere() for form in spellings(value)})
        passwords = findings.weak | {v for _, v in findings.pairs if not is_words(v)}
        weak_pairs = [(key, value) for key in _PASSWORD_KEYS for value in findings.weak]
        for_all: list[tuple[str, Rule]] = [(piece, _itself) for piece in _pieces(self.values)]
        for_all += _pair_rules(_beside_key, [*findings.pairs, *weak_pairs])
        # No rule may refer to this object. The garbage collector cannot look inside the automaton,
        # so it would never free such a cycle.
        for_all += [("://", functools.partial(_known_url_password, passwords))]
        for_output = _pair_rules(_beside_key, findings.unproven)
        for_output += _pair_rules(_cut_short, findings.keyed)
        if shapes:
            for_all += [*_shapes.rules(), ("://", _shapes.real_url_password)]
            # In a file, `user:pw@host` is a sample. In a program's output it is a real login.
            for_output += [("://", _shapes.url_password)]
        # For each announcing text: its length, its rules for files, and its rules for output.
        table: dict[str, tuple[int, list[Rule], list[Rule]]] = {}
        for rules, in_files in ((for_all, True), (for_output, False)):
            for word, rule in rules:
                entry = table.setdefault(word, (len(word), [], []))
                entry[1].extend([rule] * in_files)
                entry[2].append(rule)
        self.longest = max(map(len, [*table, *(value for _, value in findings.pairs)]))
        self._automaton = ahocorasick.Automaton()
        for word, entry in table.items():
            self._automaton.add_word(word, entry)
        self._automaton.make_automaton()

    def spans(self, text: str, *, is_output: bool = False) -> Iterator[Span]:
        """Yield where the secrets are, in no order. They may overlap."""
        for block in range(0, len(text), _BLOCK):
            offset = max(0, block - self.longest)
            hits = self._automaton.iter(text[offset : block + _BLOCK])
            for last, (length, for_files, for_output) in hits:
                end = offset + last + 1
                if end > block:
                    for rule in for_output if is_output else for_files:
                        yield from rule(text, end - length, end)


def _known_url_password(passwords: set[str], text: str, start: int, end: int) -> Iterator[Span]:
    for first, last in _shapes.url_password(text, start, end) if passwords else ():
        if text[first:last] in passwords:
            yield first, last


def _pieces(values: Iterable[str]) -> set[str]:
    """Cut long values into pieces that overlap. The automaton is slow on long repetitive ones."""
    pieces = set()
    for value in values:
        starts = range(0, len(value) - _PIECE, _PIECE - 1)
        pieces.update([value[-_PIECE:], *(value[start : start + _PIECE] for start in starts)])
    return pieces


def _pair_rules(
    rule: Callable[..., Iterator[Span]], pairs: Iterable[tuple[str, str]]
) -> list[tuple[str, Rule]]:
    beside: dict[str, set[str]] = collections.defaultdict(set)
    for key, value in pairs:
        if key and key != value:  # Source code is full of `password=password`.
            beside[key].add(value)
    return [(key, functools.partial(rule, values)) for key, values in beside.items()]


def _itself(text: str, start: int, end: int) -> Iterator[Span]:
    yield start, end


def _beside_key(values: set[str], text: str, start: int, end: int) -> Iterator[Span]:
    separator = _SEPARATOR.match(text, end)
    if separator:
        first = separator.end()
        for value in values:
            last = first + len(value)
            if text.startswith(value, first) and not _WORD_GOES_ON.match(text, last):
                yield first, last


def _cut_short(values: set[str], text: str, start: int, end: int) -> Iterator[Span]:
    """Yield the start of a value beside its key, which is what `cut -c1-30 .env` leaves.

    This is not for files, where a writer could use it to guess a value letter by letter.
    """
    separator = _SEPARATOR.match(text, end)
    rest = separator and _UP_TO_A_CUT.match(text, separator.end())
    if rest and any(value.startswith(rest[0]) for value in values):
        yield rest.span()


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


def masked(text: str, spans: Iterable[Span], start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]` with a mask for each of the tidy spans that reach into it."""
    end = len(text) if end is None else end
    pieces = []
    for first, last in spans:
        if last > start and first < end:
            pieces += [text[start:first], MASK]
            start = last
    return "".join([*pieces, text[start:end]])
