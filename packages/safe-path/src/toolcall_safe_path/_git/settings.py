"""The syntax of git's configuration files, by git-config(1)."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\[ (?P<section>[\w.-]+) (?:[ \t]+"(?P<subsection>(?:\\.|[^"\\\n])*)")? \]
      | (?P<key>[a-zA-Z][\w-]*) [ \t]* (?: = (?P<value>
            (?> "(?>\\.|[^"\\\n])*+" | \\. | [^"\\\n\#;] )*+ ) )?
      | [^\s][^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}


class Setting(NamedTuple):
    """One assignment in a configuration file.

    Attributes:
        name: The section and key in lower case, with `*` for a subsection: `filter.*.clean`.
        subsection: What the `*` stands for, or None.
        value: The value without quotes and escapes. A key that has none means "true".
        span: Where the key starts and the value ends in the text.
    """

    name: str
    subsection: str | None
    value: str
    span: tuple[int, int]


def parse_settings(text: str) -> Iterator[Setting]:
    """Yield the assignments in order. A line that git would refuse is passed over."""
    section, subsection = "", None
    for token in _TOKEN.finditer(text):
        if token["section"]:
            section, subsection = token["section"].lower(), token["subsection"]
            if subsection is not None:
                subsection = re.sub(r"\\(.)", r"\1", subsection)
            elif "." in section:  # Git still reads the older form, [section.subsection].
                section, _, subsection = section.partition(".")
        elif token["key"]:
            middle = "." if subsection is None else ".*."
            value = "true" if token["value"] is None else _unquote(token["value"].strip())
            yield Setting(section + middle + token["key"].lower(), subsection, value, token.span())


def _unquote(raw: str) -> str:
    return re.sub(r'(?s)\\(.)|"', lambda match: _ESCAPES.get(match[1], match[1] or ""), raw)
