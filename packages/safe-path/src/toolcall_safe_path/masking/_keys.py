"""What the name of a variable or setting says about its value."""

import functools
import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:secret|token|password|passwd|passphrase|credential|apikey|accesskey|secretkey)s?"
    r"|(?:db|pg|require)?pass|pwd|pw|(?:private|master|auth|app)?keys?|salt|pepper|mnemonic"
)
_SECRET_LAST_WORD = re.compile(r"(?:o|master)?auth|authorization|bearer|ident|jwt|pat|pin|psk")
_NOT_A_SECRET = re.compile(
    r"\b(?:cache|partition|sort|primary|foreign|routing|public|site) keys?\b"
    r"|\bmax (?:\w+ )?tokens\b"
)
# A name that ends like this describes a secret and holds none: TOKEN_TTL, AUTH_DRIVER, KEY_PATH.
_ABOUT = (
    "url|uri|endpoint|host|domain|port|path|file|dir|name|user|username|email|header|prefix|type"
    "|driver|provider|method|mode|model|guard|broker|table|algo|algorithm|issuer|audience|region"
    "|scopes?|ttl|timeout|expiry|expires|expiration|lifetime|in|length|size|rounds|enabled|version"
    "|stdin|helper|policy|limit|count"
)
_ABOUT_A_SECRET = re.compile(_ABOUT)
_DESCRIPTIVE = re.compile(
    rf"(?:{_ABOUT}|env|environment|stage|level|channel|stack|connection|database|db|schema|mailer"
    "|disk|store|storage|bucket|queue|client|locale|language|lang|timezone|tz|zone|charset|engine"
    "|collation|encoding|currency|country|format|theme|title|description|label|tag|image|branch"
    "|hostname|server|address|addr|origin|scheme|protocol|encryption|cluster|namespace|project"
    "|registry|repository|directory|folder|root|socket|from|to|sender|adapter|backend|transport"
    "|strategy|profile|platform|target|option|flag|feature|module|plugin|pattern|linker|loglevel"
    "|attribute|claim|ip|dns|view|interval|delay|debug|dbname|service|topic|index|suffix|network"
    "|proxy|proxies|cafile|shell|(?:python|class|go)path|bytes|ms|seconds)s?"
)
# The options of `.npmrc` that take free text, and whose last word does not show that.
_NPM_OPTION = re.compile(r"access|cache|include|omit|init[-.][a-z.-]+|[a-z-]+-packages")
# These keys name a slot in some store, unless the value is random: STORAGE_KEY=settings.
_SLOT = re.compile(
    r"(?:^|\b(?:storage|store|session|cookie|state|query|object|map|lookup|redis|queue|config"
    r"|settings|index|group|project|theme|locale|translation|lock|meta|field|id) )keys?$"
)
_WORDS_OF_NAMES = (
    *("access", "admin", "api", "app", "auth", "client", "database", "db", "jwt", "key", "pass"),
    *("password", "private", "refresh", "root", "secret", "session", "token", "user"),
)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


@functools.lru_cache(maxsize=4096)
def is_secret_key(name: str) -> bool:
    """Whether a variable of this name holds a secret: `DB_PASS` does, `BYPASS_CACHE` does not."""
    words = _words(name)
    if not words or _ABOUT_A_SECRET.fullmatch(words[-1]) or name in ("PWD", "SSH_AUTH_SOCK"):
        return False
    if _SECRET_LAST_WORD.fullmatch(words[-1]):
        return True
    rest = _NOT_A_SECRET.sub("", " ".join(words)).split()
    return any(map(_SECRET_WORD.fullmatch, rest))


def is_descriptive_key(name: str) -> bool:
    """Whether the name announces a host, a name, a mode or the like: `DB_HOST`, `APP_ENV`."""
    words = _words(name)
    return bool(words and (_DESCRIPTIVE.fullmatch(words[-1]) or _NPM_OPTION.fullmatch(name)))


def only_names_a_secret(key: str, value: str) -> bool:
    """Whether the value is a stand-in that reads like its key, as in `JWT_SECRET=jwt_secret`.

    Source code has such names too, so they cannot be masked wherever they stand.
    """
    is_name = re.fullmatch(r"[A-Za-z_.-]+", value) is not None
    return is_name and {*_words(value)} <= {*_words(key), *_WORDS_OF_NAMES}


def may_name_a_slot(name: str) -> bool:
    """Whether "key" in this name can mean the key of a map, as in `STORAGE_KEY`."""
    return _SLOT.search(" ".join(_words(name))) is not None
