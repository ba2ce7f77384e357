"""Secrets that can be told by their form alone: issued tokens, private keys and passwords.

Each rule has a fixed text that announces it. One pass over a file finds those texts, and only
then is a rule asked whether a secret really stands there.
"""

import functools
import re
from collections.abc import Callable, Iterator

from ._values import Span, is_path, is_placeholder, is_random, is_unset, is_words

Rule = Callable[[str, int, int], Iterator[Span]]
"""Given a text and where the announcing text starts and ends in it, yields the secrets."""

# The prefixes that issuers put on their tokens, and what follows them.
_ISSUED = {
    "ghp_ gho_ ghu_ ghs_ ghr_": r"[A-Za-z0-9]{30,255}",  # GitHub
    "github_pat_": r"\w{36,255}",
    "glpat- gldt- glrt- glptt-": r"[\w-]{20,255}(?:\.\w{2}\.\w{9})?",  # GitLab
    "npm_": r"[A-Za-z0-9]{30,255}",
    "pypi-AgE": r"[\w-]{50,1000}",
    "rubygems_ packagist_ack_ packagist_ort_ packagist_out_ packagist_uut_": r"[0-9a-f]{48,80}",
    "dckr_pat_ dckr_oat_": r"[\w-]{24,64}",  # Docker Hub
    "sk_live_ sk_test_ rk_live_ rk_test_": r"[A-Za-z0-9]{16,255}",  # Stripe
    "whsec_": r"[A-Za-z0-9+/]{24,255}={0,2}",
    "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1-": r"[\w-]{24,255}",  # model providers
    "sk- gsk_ xai- pplx- hf_ r8_": r"[A-Za-z0-9]{30,255}",
    "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-": r"\d[A-Za-z0-9-]{18,255}",  # Slack
    "AKIA ASIA": r"[A-Z0-9]{16}",  # AWS
    "AIza": r"[\w-]{35}",  # Google
    "GOCSPX-": r"[\w-]{28}",
    "ya29.": r"[\w.-]{50,1000}",
    "SG.": r"[\w-]{22}\.[\w-]{43}",  # SendGrid
    "xkeysib-": r"[0-9a-f]{64}-\w{16}",  # Brevo
    "shpat_ shpca_ shppa_ shpss_": r"[0-9a-fA-F]{32}",  # Shopify
    "dop_v1_ doo_v1_ dor_v1_": r"[0-9a-f]{64}",  # DigitalOcean
    "sbp_": r"[0-9a-f]{40}",  # Supabase
    "sb_secret_": r"[\w-]{24,64}",
    "sntrys_ sntryu_": r"[\w+/=]{60,400}",  # Sentry
    "glsa_ lin_api_ ntn_ nfp_": r"\w{36,64}",  # Grafana, Linear, Notion, Netlify
    "hvs. hvb.": r"[\w-]{24,400}",  # Vault
    "dp.pt. dp.st.": r"[\w.-]{40,100}",  # Doppler
    "pscale_pw_ pscale_tkn_": r"[\w.-]{32,64}",  # PlanetScale
    "ATATT3": r"[\w=-]{100,400}",  # Atlassian
    "PMAK-": r"[0-9a-f]{24}-[0-9a-f]{34}",  # Postman
    "AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
}
# Here the announcing text stays readable, and the first group is the secret.
_ANNOUNCED = {
    ".eyJ": r"[\w-]{10,8000}+\.([\w-]{20,1400}+)",  # the signature of a JSON Web Token
    "hooks.slack.com/services/": r"\w++/\w++/(\w{20,})",
    "/api/webhooks/": r"\d{17,20}/([\w-]{60,})",  # Discord
    "AccountKey= SharedAccessKey=": r"([A-Za-z0-9+/]{40,}+={0,2})",  # Azure
    "_authToken= npmAuthToken:": r"""[ ]?["']?([\w+/.=-]{16,}+)""",
    "aws_secret_access_key AWS_SECRET_ACCESS_KEY SecretAccessKey secretAccessKey": (
        r"""["']?[ ]*+[:=][ ]*+["']?([A-Za-z0-9+/]{40})(?![\w+/])"""
    ),
    "Authorization authorization AUTHORIZATION": (
        r"""["']?[ ]?(?::|=>|,)[ ]*+["']?(?i:bearer|basic|token)[ ]([\w+/.~|=-]{20,}+)"""
    ),
}
_FLAGS = (
    "requirepass masterauth password token api-key secret client-secret auth-token access-token"
)
# The value follows on the same line, as the next string of a list, or as the next item in YAML.
_FLAG_VALUE = (
    r"""(?:=|[ ]++|["'],\s{0,40}+|["']?\r?\n[ ]{0,40}+-[ ])["']?"""
    r"""((?![-=])[^\s"'`$<>{}()\[\],;\\]{8,200}+)(?![$<{(\[])"""
)
_SAMPLE = re.compile(r"example|your|x{8}|0{12}|\.\.\.", re.IGNORECASE)
# A token may follow an escape such as `\n` or `%3D`, but not a letter of some other word.
_AFTER_ESCAPE = re.compile(r"(?:\\[nrt]|%[0-9A-F]{2}|\[[\d;]*m)\Z")
_URL_PASSWORD = re.compile(r"""[^\s/:"'<>]{0,256}+:([^\s/"<>]{1,512})(?=@)""")
_TEMPLATE = re.compile(r"""[$#]?\{.*\}|\$\(.*\)|\$[\w>-]+|%(?:\(\w+\))?[sv]|%\w+%|\[.*\]|'.*'""")
_SAMPLE_PASSWORD = re.compile(r"(?i)(?:my|your)?_?(?:pass|pwd|key|secret)[a-z_]{0,8}[1-4]{0,4}")
_KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}\Z")
_KEY_BODY = re.compile(r"(?>[A-Za-z0-9+/]|\\/){40,}+={0,2}")
_KEY_REST = re.compile(
    r"""(?:(?>\\{1,2}[rn]|[\s"'+,.#*]){1,80}+(=?(?>[A-Za-z0-9+/]|\\/){2,39}+={0,2}))
    (?=["',+. ]*+(?:\\|[\r\n]|-----|\Z))""",
    re.VERBOSE,
)
_KEY_REST_IN_LOG = re.compile(
    r"\r?\n[^\n]{0,120}?[ ]([A-Za-z0-9+/]{2,39}+={0,2})(?=\r?\n[^\n]{0,120}?-----END)"
)
_KEY_HEADERS_LENGTH = 200
_KEY_GAP = 120
LONGEST_KEY = 16_384

TOKEN_PREFIXES = tuple(prefix for prefixes in _ISSUED for prefix in prefixes.split())


def rules() -> Iterator[tuple[str, Rule]]:
    """Yield each announcing text with its rule. Passwords in URLs are left to the caller."""
    for table, rule in ((_ISSUED, _issued_token), (_ANNOUNCED, _announced)):
        for prefixes, pattern in table.items():
            for prefix in prefixes.split():
                yield prefix, functools.partial(rule, pattern)
    for flag in _FLAGS.split():
        yield f"--{flag}", _flag_value
    yield "PRIVATE KEY-----", _private_key
    yield "PRIVATE KEY BLOCK-----", _private_key


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use, since most projects meet few of the patterns."""
    return re.compile(pattern, re.ASCII)


def _issued_token(pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    body = _compiled(f"(?:{pattern})(?![A-Za-z0-9])").match(text, end)
    if not body or _SAMPLE.search(body[0]) or is_words(body[0]):
        return
    before = text[max(0, start - 12) : start]
    # A prefix of letters alone also turns up by chance inside Base64 data.
    joined = before[-1:].isalnum() or (before.endswith(("+", "/")) and text[start:end].isalpha())
    if not joined or _AFTER_ESCAPE.search(before):
        yield start, body.end()


def _announced(pattern: str, text: str, start: int, end: int) -> Iterator[Span]:
    match = _compiled(pattern).match(text, end)
    if match and not _SAMPLE.search(match[1]) and not is_words(match[1]):
        yield match.span(1)


def _flag_value(text: str, start: int, end: int) -> Iterator[Span]:
    match = _compiled(_FLAG_VALUE).match(text, end)
    if not match or is_placeholder(match[1]) or is_path(match[1]) or _SAMPLE.search(match[1]):
        return
    value = match[1]
    # Manuals have prose after these flags, so a value has to look like a password.
    mixed = re.search(r"\d", value) and re.search("[a-zA-Z]", value)
    for_redis = text[start:end] in ("--requirepass", "--masterauth") and len(value) >= 12
    if (mixed or is_random(value) or for_redis) and not is_unset(value):
        yield match.span(1)


def _private_key(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield each line of the key, be it in a file of its own, in a string, or in a log."""
    if not _KEY_HEADER.search(text, max(0, start - 45), start):
        return
    stop = text.find("-----", end, end + LONGEST_KEY)
    stop = min(len(text), end + LONGEST_KEY) if stop < 0 else stop
    position, gap = end, _KEY_HEADERS_LENGTH
    for line in _KEY_BODY.finditer(text, end, stop):
        if line.start() - position > gap:
            break
        after_escape = text[line.start() - 1] == "\\"  # The `n` of `\n` is no part of the key.
        yield line.start() + after_escape, line.end()
        position, gap = line.end(), _KEY_GAP
    # The last line is shorter, and PGP adds a checksum.
    for _ in range(2 if position > end else 0):
        rest = _KEY_REST.match(text, position) or _KEY_REST_IN_LOG.match(text, position)
        if not rest or rest.end() > stop:
            return
        yield rest.span(1)
        position = rest.end()


def url_password(text: str, start: int, end: int) -> Iterator[Span]:
    """The rule for `://` that yields any password, unless a template fills it in."""
    match = _URL_PASSWORD.match(text, end)
    if match and not (_TEMPLATE.fullmatch(match[1]) or match[1].startswith(("${", "{"))):
        yield match.span(1)


def real_url_password(text: str, start: int, end: int) -> Iterator[Span]:
    """The rule for `://` that leaves out the passwords that manuals and tests make up."""
    for first, last in url_password(text, start, end):
        password = text[first:last]
        is_sample = (
            is_placeholder(password)
            or _SAMPLE_PASSWORD.fullmatch(password)
            or (is_words(password) and len(password) < 12)
        )
        if not is_sample:
            yield first, last
