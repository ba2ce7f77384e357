"""What a value looks like: unset, a placeholder, words, random, or plainly harmless."""

import re
from collections.abc import Iterator

from ._keys import is_descriptive_key, is_secret_key

MASK = "***MASKED***"

Span = tuple[int, int]

# How shells, Compose, Symfony, ERB and other templates point to a value that is kept elsewhere.
_REFERENCE = (
    r"\$?\$\{[^{}]*+(?:\{[^{}]*+\})?\}|\$?\$(?:[A-Z]+|[A-Z0-9]*+_[A-Z0-9_]*+)|\$?\{\{[^{}]*+\}\}"
    r"|%env\([\w:]++\)%|<%=[^>]*+>|\{env:\w++\}"
)
_UNSET = re.compile(
    rf"(?>(?:Bearer |Basic )?(?:{_REFERENCE}))*+|{re.escape(MASK)}"
    r"|(?i:true|false|null|none|nil|yes|no|on|off|\(null\)|\(empty\))|[01~]"
)
_DEFAULT = re.compile(r"\$\{(\w++):?[-=]([^{}]++)\}")
_PLACEHOLDER = re.compile(
    r"(?:my|your|the|dev|test|root)?[-_]?(?:password|secret|token|key|api[-_]?key)(?:[-_]?here)?"
    r"|!?change[-_]?(?:me|this|it)!?|example|default|undefined|required|optional|enabled|disabled"
    r"|production|development|staging|testing|localhost|database|postgres|postgresql|mariadb"
    r"|mongodb|rabbitmq|laravel|symfony|wordpress|homestead|docker|session|placeholder|redacted"
    r"|your[-_ ](?>[a-z_ -]|(?<=s)3)++|<[a-z_ -]++>|[x*.]++|\d{1,7}|0?123456789?0?|.{0,5}",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
_BETWEEN_WORDS = re.compile(r"[-_. :/]*")
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{5}|q[^ul]|^[^aeiouy]{4,}$", re.IGNORECASE)
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{16,}+=*+")
_CHANGE_OF_CLASS = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")
_PATH = re.compile(
    r"(?:\.{0,2}|~)/[\w.-]++(?>/[\w.-]*+)++|[\w./~-]+\.(?:pem|key|crt|json|p12|p8|txt|ya?ml|sock)"
)
_HARMLESS_UNDER_ANY_KEY = re.compile(
    r"-?\d{1,5}(?:\.\d{1,3}){0,3}(?::\d{1,5})?(?:ms|[smhdkg%]|[kmg]i?b)?|[*^~.]|\.{0,2}/[a-z_./-]*+"
    r"|(?:file|sqlite):[\w./-]++"
    r"|(?:[a-z0-9._+-]++@)?(?:[a-z0-9-]++\.)+(?:com|org|net|io|dev|test|local|internal)(?::\d++)?"
    r"|localhost(?::\d++)?|local|dev|development|test|testing|staging|prod|production|debug|info"
    r"|warn|warning|error|auto|always|never|default|all|strict|lax|enabled|disabled|file|sync"
    r"|redis|mysql|pgsql|postgres|sqlite|smtp|https?|json|utf-?8|utc|highest|lowest|public",
    re.IGNORECASE,
)
_NAME_OR_ADDRESS = re.compile(
    r"[\w.+-]++@[\w-]++(?>\.[\w-]++)*+|(?:--[\w-]++=)?[@^]?[\w./\\*+()~'&-]*+(?>:[\d.]++|:\*)*+"
    rf"|\[?[0-9a-f:]*+\]?(?::\d++)?|{_REFERENCE}"
)
_URL = re.compile(r"""(?<![\w+.:-])[A-Za-z][\w+.:-]{0,40}?://([^\s"'<>]*+)""")
# The password reaches to the last `@`, since people leave `@`, `/` and `#` in it unescaped.
_LOGIN = re.compile(r"(?:[^\s:/]*+:(?!\d{1,5}/)(?P<password>\S+)|(?P<user>[^\s:/@]++))@")
_GO_DSN = re.compile(r"[\w.-]++:(\S+)@(?:tcp|unix)\(")
_URL_PIECE = re.compile(r"(?<=[/=:#])[\w+%~-]{8,}+")
_INNER_SETTING = re.compile(
    r"""(?<![\w.-])(?:([\w.-]++)=|(--[\w-]++)[ \t]++(?!-)|((?i:authorization)):[ ]*+\w++[ ])
    (?:"([^"]*+)"|'([^']*+)'|([^\s;&"']++))""",
    re.VERBOSE,
)
_CLIENT_PASSWORD = re.compile(
    r"""\b(?:(?:mysql|mariadb)[\w-]*+[ ][^\n]{0,200}?(?<!\S)-p
    |(?:redis|valkey)-cli[^\n]{0,200}?[ ]-a[ ])["']?([^\s"']++)""",
    re.VERBOSE,
)


def is_unset(value: str) -> bool:
    """Whether the value holds nothing to hide: it is empty, a switch, or a reference."""
    return _UNSET.fullmatch(value) is not None


def is_placeholder(value: str) -> bool:
    """Whether the value is so short or so common that it stands in much ordinary text."""
    return _PLACEHOLDER.fullmatch(value) is not None


def is_path(value: str) -> bool:
    """Whether the value names a file, as `SSL_KEY=./certs/dev.key` does."""
    return _PATH.fullmatch(value) is not None and not any(random_runs(value))


def is_words(value: str) -> bool:
    """Whether the value is made of pronounceable words, such as `grafana` or `user-settings`."""
    words = _WORD.findall(value)
    return (
        bool(words)
        and _BETWEEN_WORDS.fullmatch(_WORD.sub("", value)) is not None
        and not any(map(_UNPRONOUNCEABLE.search, words))
        and len(value) >= 3.5 * len(words)
    )


def random_runs(text: str) -> Iterator[Span]:
    """Yield each run of 16 or more characters that a generator seems to have made."""
    for match in _LONG_RUN.finditer(text):
        changes = len(_CHANGE_OF_CLASS.findall(match[0]))
        if changes >= max(3, len(match[0]) // 6) and not is_words(match[0]):
            yield match.span()


def is_random(value: str) -> bool:
    """Whether the whole value is one random run."""
    return next(random_runs(value), None) == (0, len(value))


def is_password(value: str) -> bool:
    """Whether the value looks like a password whatever its key is, as `Summer2024!` does."""
    if len(value) < 8 or re.search(r"\s|://", value) or not re.search("[A-Za-z]", value):
        return False
    changes = len(_CHANGE_OF_CLASS.findall(value))
    return changes >= (1 if re.search(r"[!#$%&*+<>?^~]", value) else max(4, len(value) // 4))


def is_url(value: str) -> bool:
    """Whether the value is a URL, or a list of them."""
    return "://" in value and not _URL.sub("", value).strip(", ")


def is_harmless(key: str, value: str) -> bool:
    """Whether a settings file's value can be shown, apart from its `secret_parts`."""
    if is_unset(value) or is_path(value):
        return True
    if is_secret_key(key) or "\n" in value:
        return False
    if is_url(value):
        return True
    if any(random_runs(value)):
        return False
    if _HARMLESS_UNDER_ANY_KEY.fullmatch(value):
        return True
    # Names come in any script, with accents and emoji.
    pieces = re.split(r"[\s,]+", re.sub(rf"{_REFERENCE}|[^\0-\x7f]", "", value))
    return is_descriptive_key(key) and all(map(_NAME_OR_ADDRESS.fullmatch, pieces))


def secret_parts(key: str, value: str, *, tokens_in_urls: bool) -> Iterator[tuple[str, Span]]:
    """Yield the secrets inside a longer value, each with the name that it goes by there.

    They are a URL's password, a secret setting in a query, a connection string or a command
    line, and the default in `${DB_PASS:-default}`. With `tokens_in_urls`, so is each part of a
    URL that is no word, as a webhook's token is.
    """
    for name, (start, end) in _candidates(key, value, tokens_in_urls):
        part = value[start:end]
        if not (is_unset(part) or is_path(part)):
            yield name, (start, end)


def _candidates(key: str, value: str, tokens_in_urls: bool) -> Iterator[tuple[str, Span]]:
    for url in _URL.finditer(value) if "://" in value else ():
        start, end = url.span(1)
        login = _LOGIN.match(value, start, end)
        if login and login["password"]:
            yield "password", login.span("password")
        elif login and len(login["user"]) >= 8 and not is_words(login["user"]):
            yield "token", login.span("user")
        path = value.find("/", login.end() if login else start, end)
        if tokens_in_urls and path >= 0:
            for piece in _URL_PIECE.finditer(value, path, end):
                if _is_token(piece[0]):
                    yield "token", piece.span()
    if login := _GO_DSN.match(value):
        yield "password", login.span(1)
    for match in _INNER_SETTING.finditer(_queries_apart(value)):
        name = match[1] or match[2] or match[3]
        if is_secret_key(name):
            yield name, match.span(match.lastindex or 0)
    for match in _CLIENT_PASSWORD.finditer(value):
        yield "password", match.span(1)
    for match in _DEFAULT.finditer(value):
        if is_secret_key(match[1]) or is_secret_key(key):
            yield match[1], match.span(2)


def _queries_apart(value: str) -> str:
    """Blank each `?`, so that the query in `--url=https://host?key=1` is a setting of its own."""
    return value.replace("?", " ") if "://" in value else value


def _is_token(piece: str) -> bool:
    changes = len(_CHANGE_OF_CLASS.findall(piece))
    if changes >= 3 or len(piece) >= 20:
        return not is_words(piece) and (changes > 0 or piece.isalnum())
    return False
