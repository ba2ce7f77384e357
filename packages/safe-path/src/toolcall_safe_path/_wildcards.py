"""Git's wildcard patterns as regular expressions that cannot backtrack without bound.

Each star but the last takes the first place where what follows it fits, and keeps it. No later
place could do better, so nothing is lost by never going back.
"""

import re
import string

_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+\]?+(?>\[:\w+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_NEVER = "(?!)"
_MAX_ALTERNATIVES = 64


def translate(pattern: str) -> str:
    """Return a regular expression for `fullmatch`, with DOTALL, on a relative path."""
    runs: list[list[str]] = [[]]  # the segments between one `**` and the next
    segments = _segments(pattern)
    if segments[-1] == "**":
        segments.append("*")  # all that is inside, and not the folder itself
    for segment in segments:
        if segment == "**":
            runs.append([])
        else:
            runs[-1].append(_segment(segment))
    if len(runs) == 1:
        return "/".join(runs[0])
    first, *middle = ("".join(f"{segment}/" for segment in run) for run in runs[:-1])
    between = "".join(f"(?>(?:[^/]++/)*?{run})" for run in middle if run)
    return f"{first}{between}(?:[^/]++/)*{'/'.join(runs[-1])}"


def _segments(pattern: str) -> list[str]:
    segments = [""]
    for token in _TOKEN.findall(pattern):
        if token in ("/", "\\/"):
            segments.append("")
        else:
            segments[-1] += "**" if token.startswith("**") else token
    return segments


def _segment(segment: str) -> str:
    fixed = [""]  # the text between one star and the next
    for token in _TOKEN.findall(segment):
        if token[0] == "*":
            fixed.append("")
        else:
            fixed[-1] += _character(token)
    if len(fixed) == 1:
        return fixed[0]
    between = "".join(f"(?>[^/]*?{text})" for text in fixed[1:-1])
    return f"{fixed[0]}{between}[^/]*{fixed[-1]}"


def _character(token: str) -> str:
    if token == "?":
        return "[^/]"
    if token in ("[", "\\"):  # left open, which git never matches
        return _NEVER
    if token[0] != "[":
        return re.escape(token[-1])
    negated = token[1] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(token[1 + negated : -1]):
        if name and name not in _CLASSES:
            return _NEVER
        members += _CLASSES[name] if name else re.escape(low[-1])
        if high and high[-1] > low[-1]:
            members += "-" + re.escape(high[-1])
    return f"[^/{members}]" if negated else f"(?!/)[{members}]"


class Glob:
    """A model's glob: git's wildcards, and `{a,b}`."""

    def __init__(self, pattern: str) -> None:
        patterns = [_tidy(p) for p in _expand(pattern)]
        # Web frameworks name files `[id].ts`, and models do not escape that.
        patterns += [re.sub(r"(?<!\\)\[", r"\\[", p) for p in patterns if "[" in p]
        self.match = _either([translate(p) for p in patterns]).fullmatch
        self.may_lie_in = _either([_ancestors(p) for p in patterns]).fullmatch


def _tidy(pattern: str) -> str:
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    if ".." in segments or pattern.startswith("/"):
        raise ValueError('A glob cannot hold ".." or start with "/". Give the directory as path.')
    return "/".join(segments)


def _expand(pattern: str) -> list[str]:
    pending = [pattern]
    done: list[str] = []
    while pending:
        if len(pending) + len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"The glob's braces give more than {_MAX_ALTERNATIVES} patterns.")
        pattern = pending.pop()
        if braces := re.search(r"(?<!\\)\{([^{},]*+,[^{}]*+)\}", pattern):
            head, tail = pattern[: braces.start()], pattern[braces.end() :]
            pending += [head + choice + tail for choice in braces[1].split(",")]
        else:
            done.append(pattern)
    return done


def _ancestors(pattern: str) -> str:
    """Return an expression for the folders on the way to a match, each with a final slash."""
    segments = _segments(pattern)
    deep = "**" in segments
    fixed = segments[: segments.index("**")] if deep else segments[:-1]
    steps = "".join(rf"(?:{_segment(segment)}/|\Z)" for segment in fixed)
    return steps + (".*" if deep else "")


def _either(expressions: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(expressions), re.DOTALL)
