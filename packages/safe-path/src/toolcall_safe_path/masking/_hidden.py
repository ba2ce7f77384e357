"""Decide which stretches of a settings file are hidden."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ._keys import is_descriptive_key, is_secret_key, may_name_a_slot
from ._syntax import Item, parse
from ._values import (
    is_harmless,
    is_path,
    is_placeholder,
    is_unset,
    is_words,
    random_runs,
    secret_parts,
)

_SETTING_IN_PROSE = re.compile(
    r"""(?<![\w.-])([\w.-]++)(?::|[ ]is|[ ]was)[ ]++["']?(?!\w++://)(\S+?)["']?$"""
)
_MENTIONS_A_SECRET = re.compile(r"pass|secret|token|key|login|credential|\bpw", re.IGNORECASE)
_LETTERS_AND_DIGITS = re.compile(
    r"(?<!\S)(?=[^\s\d]*+\d)(?=[^\sA-Za-z]*+[A-Za-z])[^\s/]{7,}+(?!\S)"
)
_COMPOSER_CREDENTIALS = re.compile(r'"(?:password|bearer|\w++-oauth|(?:gitlab|forgejo)-token)"')
_VARIABLE = re.compile(r"\$\$?(?:[{(]|[A-Z_]{2}|[A-Za-z_]++\Z)")
# A value without quotes that is computed: a variable, a call or a lookup, a collection, YAML's
# alias or tag, or Maven's property.
_CODE = re.compile(
    r"""\$[A-Za-z_{(] | @?[\w.:\\]++(?:\((?:["'$)]|\Z|[\w.]++[,()])|\[["']) | [{\[].*[}\]],?\Z
    | \*[A-Za-z_-]++\Z | !!?[a-z/]++(?:\s|\Z) | @[\w.-]++@\Z""",
    re.VERBOSE,
)


class Hidden(NamedTuple):
    """A stretch to mask, and the key that it belongs to."""

    key: str
    start: int
    end: int
    secret: bool
    """False if it is hidden only because nothing shows that it is harmless."""


def hidden_in_settings(text: str) -> Iterator[Hidden]:
    """For a file that exists to hold secrets: yield all but what is plainly harmless."""
    shown_from = 0
    for item in parse(text):
        yield from _random(text, shown_from, item.start)  # A key can itself be a secret.
        shown_from = max(shown_from, item.end)
        value = text[item.start : item.end]
        key = item.key
        if item.parent and not is_descriptive_key(key):
            key = key if is_secret_key(key) else item.parent
        yield from _parts(key, value, item.start, tokens_in_urls=True)
        if item.kind == "comment":
            yield from _in_comment(text, item)
        elif item.kind == "other" or not is_harmless(key, value):
            yield Hidden(key, item.start, item.end, is_secret_key(key))
    yield from _random(text, shown_from, len(text))


def hidden_in_configuration(text: str) -> Iterator[Hidden]:
    """For an ordinary file of configuration: yield only the values that have a secret's name."""
    for item in parse(text):
        value = text[item.start : item.end]
        parts = _parts(item.key, value, item.start, tokens_in_urls=False)
        yield from (part for part in parts if _is_real(part.key, text[part.start : part.end]))
        if item.kind in ("comment", "section") or not is_secret_key(item.key):
            continue
        # Compose lists the names of its secrets, and PHP and ERB compute values.
        computed = item.kind == "bare" and _CODE.match(value)
        if _is_real(item.key, value) and not computed and item.key != "secrets":
            yield Hidden(item.key, item.start, item.end, True)


def hidden_in_composer_json(text: str) -> Iterator[Hidden]:
    """Yield the credentials under `config`. Elsewhere keys name packages, such as "acme/jwt"."""
    for item in parse(text) if _COMPOSER_CREDENTIALS.search(text) else ():
        in_table = _COMPOSER_CREDENTIALS.fullmatch(f'"{item.parent}"') and item.key != "username"
        if (in_table or item.key == "password") and not is_unset(text[item.start : item.end]):
            yield Hidden("password", item.start, item.end, True)


def _is_real(key: str, value: str) -> bool:
    """Whether a value under a secret's key is itself a secret, and no stand-in for one."""
    if is_unset(value) or is_path(value) or is_placeholder(value) or _VARIABLE.match(value):
        return False
    return not (may_name_a_slot(key) and is_words(value))


def _parts(key: str, value: str, offset: int, *, tokens_in_urls: bool) -> Iterator[Hidden]:
    for name, (start, end) in secret_parts(key, value, tokens_in_urls=tokens_in_urls):
        yield Hidden(name, offset + start, offset + end, True)


def _random(text: str, start: int, end: int) -> Iterator[Hidden]:
    for first, last in random_runs(text[start:end]):
        # Names such as S3_EC2_K8S_ROLE_V2 change between letters and digits as often.
        if not re.fullmatch(
            r"[A-Z0-9]{1,12}(?:_[A-Z0-9]{1,12})+=?", text[start + first : start + last]
        ):
            yield Hidden("token", start + first, start + last, True)


def _in_comment(text: str, comment: Item) -> Iterator[Hidden]:
    """People leave old passwords in comments, in no fixed form."""
    prose = text[comment.start : comment.end]
    without_urls = re.sub(r"://\S+", lambda url: "/" * len(url[0]), prose)
    for hidden in _random(without_urls.replace("/", " "), 0, len(prose)):
        yield hidden._replace(start=comment.start + hidden.start, end=comment.start + hidden.end)
    setting = _SETTING_IN_PROSE.search(prose)
    if setting and is_secret_key(setting[1]) and _is_real(setting[1], setting[2].rstrip(".")):
        start, end = setting.span(2)
        yield Hidden(setting[1], comment.start + start, comment.start + end, ":" in setting[0])
    if _MENTIONS_A_SECRET.search(prose):
        for word in _LETTERS_AND_DIGITS.finditer(prose):
            yield Hidden("", comment.start + word.start(), comment.start + word.end(), False)
