"""Collect secret values, and sort them by where they can be masked without harm."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

from ._hidden import Hidden, hidden_in_composer_json, hidden_in_configuration, hidden_in_settings
from ._keys import is_descriptive_key, is_secret_key, may_name_a_slot, only_names_a_secret
from ._syntax import parse
from ._values import (
    is_password,
    is_path,
    is_placeholder,
    is_random,
    is_unset,
    is_words,
    secret_parts,
)

_LONGEST_COMMON_WORD = 8
_NAME = re.compile(r"[\w.-]{1,40}")
_ESCAPE = re.compile(r"\\(?:(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})|\r?\n[ \t]*+|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NETRC_OR_PGPASS = re.compile(
    r"^[ \t]*+(?:(?:machine|default|login)\b[^\n]{0,256}?[ \t])?password[ \t]++([^\s=:]\S*)"
    r"|^[^\s:=#]++:[\d*]++:(?:[^\s:]++:){2}(\S+)",
    re.MULTILINE,
)
_KEY_LINE = re.compile(r"^[ \t]*+([A-Za-z0-9+/]{20,}+={0,2})[ \t]*+\r?$", re.MULTILINE)
_QUOTED_PAIR = re.compile(r'"([\w.-]{1,100}+)": ?"((?>[^"\\\n]++|\\.)*+)"')
_VARIABLE = re.compile(r"""^(?:export )?(\w++)=["']?([^\s"']++)""", re.MULTILINE)
# Where Terraform keeps outputs and generated passwords.
_RESULT_KEYS = ("value", "result")
_SCHEME = re.compile(r"^(?:base64:|(?:Bearer|Basic|Token) )", re.IGNORECASE)


class Findings:
    """The secrets met so far. It only grows, so a value stays masked after it is replaced.

    Attributes:
        values: What is masked wherever it stands.
        pairs: Keys with a value that is masked only beside them.
        keyed: Every secret with its key, to know its start where a program cut the rest off.
        unproven: Keys with a value that the masked view hides, though it may be no secret. It is
            masked beside its key when a program prints it, as `cat .env` does.
        weak: Passwords that are also ordinary words. They are masked beside any password's key.
    """

    def __init__(self) -> None:
        self.values: set[str] = set()
        self.pairs: set[tuple[str, str]] = set()
        self.keyed: set[tuple[str, str]] = set()
        self.unproven: set[tuple[str, str]] = set()
        self.weak: set[str] = set()
        self._names: set[str] = set()
        self._unless_named: set[str] = set()

    def size(self) -> int:
        """Return a number that grows with every new finding."""
        found = (self.values, self.keyed, self.unproven, self._names, self._unless_named)
        return sum(len(kind) for kind in found)

    def any(self) -> bool:
        """Tell whether there is anything to mask."""
        return bool(self.values or self.pairs)

    def everywhere(self) -> set[str]:
        """Return all that is masked wherever it stands."""
        return self.values | (self._unless_named - self._names)

    def add_names(self, names: Iterable[str]) -> None:
        """Note what the project calls its services, users and databases.

        A password that is also such a name cannot be told from it in a log.
        """
        self._names.update(name for name in names if _NAME.fullmatch(name))

    def add_variables(self, variables: Iterable[tuple[str, str]]) -> None:
        """Take the values that have a secret's name, and the secrets inside the others."""
        for key, value in variables:
            for name, (start, end) in secret_parts(key, value, tokens_in_urls=False):
                self._add_secret(name, value[start:end])
            if is_secret_key(key):
                self._add_secret(key, value)
                self._add_nested(value)
            elif is_descriptive_key(key):
                self.add_names([value])

    def add_command(self, words: Sequence[str]) -> None:
        """Take the passwords among a program's arguments, as in `redis-server --requirepass X`."""
        after_flags = [pair for pair in itertools.pairwise(words) if pair[0].startswith("--")]
        self.add_variables(pair for pair in after_flags if not pair[1].startswith("-"))
        self.add_variables([("", " ".join(words))])

    def add_data(self, text: str) -> None:
        """Take the secrets in a state file or a large file. Its many identifiers are not secret."""
        for key, value in set(_QUOTED_PAIR.findall(text)) | set(_VARIABLE.findall(text)):
            if is_secret_key(key) or (key in _RESULT_KEYS and is_random(value)):
                self._add_secret(key, _unescaped(value))
            elif "@" in value or "=" in value:
                self.add_variables([("", _unescaped(value))])

    def add_configuration(self, text: str) -> None:
        """Take the values that have a secret's name in an ordinary file of configuration."""
        self._add_names_in(text)
        for hidden in hidden_in_configuration(text):
            self._add_hidden(text, hidden)

    def add_composer_json(self, text: str) -> None:
        """Take the credentials in Composer's manifest."""
        for hidden in hidden_in_composer_json(text):
            self._add_hidden(text, hidden)

    def add_secret_file(self, text: str) -> None:
        """Take all that is secret or looks random in a settings, credentials or key file."""
        self._add_names_in(text)
        for hidden in hidden_in_settings(text):
            self._add_hidden(text, hidden)
            self._add_nested(text[hidden.start : hidden.end])
        for match in _NETRC_OR_PGPASS.finditer(text):
            self._add_secret("password", match[1] or match[2])
        self.values.update(_KEY_LINE.findall(text))

    def _add_names_in(self, text: str) -> None:
        for item in parse(text):
            if item.kind == "section":
                self.add_names([item.key])
            elif is_descriptive_key(item.key) and not is_secret_key(item.key):
                self.add_names([text[item.start : item.end]])

    def _add_nested(self, value: str) -> None:
        """Look into a value that holds JSON, or that swallowed lines after a stray quote."""
        if "\n" in value or value.startswith("{"):
            inner = _unescaped(value) if value.startswith('{\\"') else value
            for hidden in hidden_in_settings(inner):
                self._add_hidden(inner, hidden)

    def _add_hidden(self, text: str, hidden: Hidden) -> None:
        for value in _readings(text[hidden.start : hidden.end]):
            if hidden.secret:
                self._add_secret(hidden.key, value)
            elif is_random(value) or (is_password if hidden.key else _is_lone_token)(value):
                self.values.add(value)
            elif hidden.key.isupper() and value:
                self.unproven.add((hidden.key, value))

    def _add_secret(self, key: str, value: str) -> None:
        """Sort a secret by how likely the same text is to stand for something else."""
        if is_unset(value) or is_path(value):
            return
        self.keyed.add((key, value))
        names_a_slot = may_name_a_slot(key) and is_words(value)
        if is_placeholder(value) or names_a_slot or only_names_a_secret(key, value):
            self.pairs.add((key, value))
        elif value.isalpha() and is_words(value) and len(value) <= _LONGEST_COMMON_WORD:
            self.pairs.add((key, value))
            self.weak.add(value)
        elif _NAME.fullmatch(value) and not is_random(value):
            self.pairs.add((key, value))
            self.weak.add(value)
            self._unless_named.add(value)
        else:
            self.values.add(value)
            # Programs print a URL's password decoded, and a token without what introduces it.
            inner = [unquote(value), _SCHEME.sub("", value), *map(str.strip, value.splitlines())]
            self.values.update(
                part for part in inner if not (is_placeholder(part) or part.startswith("-----"))
            )


def _is_lone_token(value: str) -> bool:
    """Whether a line that has no key is all one secret, as in Rails's `master.key`."""
    if re.search(r"\s|^-----", value) or len(value) < 8:
        return False
    return not (is_placeholder(value) or is_words(value) or is_path(value) or is_unset(value))


def _readings(value: str) -> Iterator[str]:
    """Yield each way to read a value, since dialects disagree on `#`, quotes and escapes."""
    yield value
    other = {
        _unescaped(value),
        re.sub(r"\\([\\'])", r"\1", value),
        value.replace("'\\''", "'").replace("''", "'"),
        value.replace("$$", "$"),
        value.replace("\r\n", "\n"),
        value.partition("#")[0].rstrip(),
        value.strip("\"'"),
    }
    yield from (reading for reading in other - {value} if not is_placeholder(reading))


def _unescaped(value: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1]:
            return chr(int(match[1][1:], 16))
        return _ESCAPED.get(match[2], match[2] or "")

    if "\\" not in value:
        return value
    # JSON writes a character beyond U+FFFF as two escapes.
    text = _ESCAPE.sub(character, value)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
