"""Name a difference between two texts that a reader cannot see."""

import re
import unicodedata

from toolcall_safe_path import fold

# Typographic quotes and dashes, and the Cyrillic and Greek letters that look like Latin ones.
_PLAIN = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u2010\u2011\u2012\u2013\u2014\u2212"
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u03bf",
    "'''\"\"------aeopcyxio",
)
_UNSEEN = re.compile(r"[\s\x00-\x1f\x7f\ufe0e\ufe0f]+")
_NAMES = {"\t": "a tab", " ": "a space", "\n": "a line end", "\r": "a carriage return"}


def outline(text: str) -> str:
    """Return one spelling for all texts that differ only in white space, case or look-alikes."""
    # `fold` is made for paths, and would drop the dots before a slash and at the end.
    folded = fold(_UNSEEN.sub("", text).replace("/", "\\") + "$")[:-1]
    return folded if folded.isascii() else folded.translate(_PLAIN)


def first_difference(sent: str, actual: str, place: str) -> str:
    """Return a sentence on the first characters that differ. `place` is where `actual` stands."""
    same = next(
        (index for index, (a, b) in enumerate(zip(sent, actual, strict=False)) if a != b),
        min(len(sent), len(actual)),
    )
    lead = sent[max(0, same - 20) : same].rpartition("\n")[2]
    where = f"After {lead!r}" if lead else "At the start"
    ours, theirs = _describe(sent, same), _describe(actual, same)
    return f"{where}, you sent {ours} where {place} has {theirs}."


def _describe(text: str, index: int) -> str:
    if index >= len(text):
        return "nothing"
    character = text[index]
    if character in _NAMES:
        return _NAMES[character]
    marked = index + 1 < len(text) and unicodedata.combining(text[index + 1])
    if character.isascii() and character.isprintable() and not marked:
        return repr(character)
    return " + ".join(map(code_point, text[index : index + 1 + bool(marked)]))


def code_point(character: str) -> str:
    """Return a character's number and name, such as "U+00A0 NO-BREAK SPACE"."""
    return f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
