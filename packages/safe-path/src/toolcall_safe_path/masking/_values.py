"""Find the secret values in a settings file."""

import json
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:secret|token|password|passwd|passphrase|credential|apikey|accesskey|secretkey)s?"
    r"|(?:db|pg)?pass|pwd|pw|(?:private)?keys?|salt|pepper"
)
_SECRET_LAST_WORD = ("auth", "oauth", "authorization", "bearer")
_OTHER_KEY = re.compile(r"\b(?:cache|partition|sort|primary|foreign|routing|public|site) keys?\b")
# A name that ends like this describes a secret and holds none: TOKEN_TTL, AUTH_DRIVER, KEY_PATH.
_ABOUT = re.compile(
    r"url|uri|endpoint|host|domain|port|path|file|dir|name|user|username|email|header|prefix|type"
    r"|driver|provider|method|mode|model|guard|broker|table|algo|algorithm|issuer|audience|region"
    r"|scopes?|ttl|timeout|expiry|expires|expiration|lifetime|in|length|size|rounds|enabled|version"
)
_PLACEHOLDER = re.compile(
    r"(?:my|your|the|dev|test|root)?[-_]?(?:password|secret|token|key|api[-_]?key)(?:[-_]?here)?"
    r"|change[-_]?me|example|default|undefined|required|optional|enabled|disabled|placeholder"
    r"|production|development|staging|testing|localhost|database|postgres|postgresql|mariadb"
    r"|mongodb|rabbitmq|laravel|symfony|wordpress|homestead|docker|session|\(null\)|\(empty\)"
    r"|\d{1,7}|.{0,5}",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"\$\{[^}]*\}|\$[A-Z_]+")
# Keys that their issuers made recognisable, whatever the variable is called.
_ISSUED = re.compile(
    r"(?<![\w-])(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|whsec_|hf_|SG\.|AKIA|AIza)"
    r"[\w.-]{16,}"
)
_KEY_LINE = re.compile(r"^[ \t]*([A-Za-z0-9+/]{20,}={0,2})[ \t]*$", re.MULTILINE)
# `.env`, `.npmrc`, INI, TOML and YAML all come down to a name, `=` or `:`, and a value.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?[^\S\n]*+(?:=|:(?=[\s"']))[^\S\n]*+
    (?:"((?>[^"\\]|\\.)*+)"|'([^']*+)'|`([^`]*+)`|(?![{\[])([^\n]*))""",
    re.VERBOSE | re.DOTALL,
)
_NETRC_OR_PGPASS = re.compile(
    r"^[ \t]*+(?:(?:machine|default|login)\b[^\n]{0,256}?[ \t])?password[ \t]++([^\s=:]\S*)"
    r"|^[^\s:=#]++:[\d*]++:(?:[^\s:]++:){2}(\S+)",
    re.MULTILINE,
)
URL_PASSWORD = re.compile(r"""(://[^\s/:"'<>]{0,256}+:)([^\s/"<>]{1,512})(?=@)""")


def is_secret_key(name: str) -> bool:
    """Whether a variable of this name holds a secret: `DB_PASS` does, `BYPASS_CACHE` does not."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or _ABOUT.fullmatch(words[-1]) or name in ("PWD", "SSH_AUTH_SOCK"):
        return False
    rest = _OTHER_KEY.sub("", " ".join(words)).split()
    return words[-1] in _SECRET_LAST_WORD or any(map(_SECRET_WORD.fullmatch, rest))


def is_placeholder(value: str) -> bool:
    """Whether masking this value wherever it occurs would shred ordinary output."""
    return _PLACEHOLDER.fullmatch(value) is not None


class Secrets:
    """Values to mask everywhere, and placeholders to mask only beside their key."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        self.pairs: set[tuple[str, str]] = set()

    def update(self, other: "Secrets") -> None:
        self.values |= other.values
        self.pairs |= other.pairs

    def add_variables(self, variables: Sequence[tuple[str, str]], *, opaque: bool = False) -> None:
        """Take what is secret among these. With `opaque`, that is also whatever looks random."""
        # A password that is also the database's name cannot be told from it in a log.
        ordinary = {value for key, value in variables if re.search("(?i)user|name|database", key)}
        ordinary -= {value for key, value in variables if _looks_random(value)}
        for key, value in variables:
            for _, password in URL_PASSWORD.findall(value):
                if password not in ordinary and not _REFERENCE.fullmatch(password):
                    self.values |= {
                        p for p in (password, unquote(password)) if not is_placeholder(p)
                    }
            self.values.update(_ISSUED.findall(value))
            if not value or _REFERENCE.fullmatch(value):
                continue
            if is_secret_key(key):
                if is_placeholder(value) or (value in ordinary and value.isalpha()):
                    self.pairs.add((key, value))
                else:
                    self.values.add(value)
            elif opaque and _looks_random(value):
                self.values.add(value)
            elif opaque and "://" in value:  # a webhook's path, a DSN's key, a token in the query
                self.values.update(filter(_looks_random, re.split(r"[^\w+-]+", value)))

    def add_file(self, text: str) -> None:
        """Take what is secret in the text of a `.env`, credentials or key file."""
        text = text.removeprefix("\ufeff")
        try:
            variables = list(_leaves("", json.loads(text)))
        except (ValueError, RecursionError):
            # Also line by line, so that one stray quote does not hide the lines after it.
            lines = text.split("\n")
            variables = [pair for part in (text, *lines) for pair in _assignments(part)]
            variables += (("", line) for line in lines if "://" in line)
            variables += (("password", m[1] or m[2]) for m in _NETRC_OR_PGPASS.finditer(text))
        self.add_variables(variables, opaque=True)
        self.values.update(_KEY_LINE.findall(text))


def _leaves(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(key, item)
    elif isinstance(value, dict):
        for name, item in value.items():
            # Composer files tokens by host: {"github-oauth": {"github.com": "..."}}.
            yield from _leaves(key if is_secret_key(key) and name != "username" else name, item)


def _looks_random(value: str) -> bool:
    return (
        re.fullmatch(r"[\w+=-]{20,}", value, re.ASCII) is not None
        and len(re.findall(r"[A-Za-z]\d", value)) >= 3
    )


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """Yield every reading of each value, since dotenv dialects disagree on `#` and escapes."""
    for match in _ASSIGNMENT.finditer(text):
        key, double, single, backtick, bare = match.groups()
        if bare is None:
            value = double or single or backtick or ""
            unescaped = re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], value)
            readings = {value, unescaped}
        else:
            value = re.split(r"(?:^|\s)#", bare, maxsplit=1)[0].strip()
            readings = {value, value.partition("#")[0], value.strip("\"'")}
        for reading in readings | {value.replace("$$", "$")}:
            yield key, reading
