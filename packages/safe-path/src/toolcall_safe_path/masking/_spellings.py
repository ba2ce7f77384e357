"""The ways in which programs and libraries print a value."""

import base64
import html
import json
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

_PLAIN = re.compile(r"[A-Za-z0-9_.-]*")
_SHORTEST_IN_BASE64 = 9
# A longer value is a key or a document. Its lines are known one by one.
_LONGEST_TO_RESPELL = 8192


def spellings(value: str) -> set[str]:
    """Return the value as it is, escaped for each common notation, and in Base64."""
    found = {value}
    if len(value) <= _LONGEST_TO_RESPELL:
        found.update(_in_base64(value))
        if len(value) >= 20:
            found.add(f"{value[:15]}...")  # PHP's stack traces cut arguments here.
        if not _PLAIN.fullmatch(value):
            found.update(_escaped(value))
    return found - {""}


def _escaped(value: str) -> Iterator[str]:
    yield unicodedata.normalize("NFC", value)
    yield unicodedata.normalize("NFD", value)
    yield value.replace("$", "$$")  # Compose
    yield value.replace("'", "''")  # YAML and SQL
    yield value.replace("'", "'\\''")  # shells
    yield value.replace("'", "'\"'\"'")  # Python's shlex
    yield re.sub(r'([\\"$`])', r"\\\1", value)  # bash's `export -p`
    yield re.sub(r"([\\'])", r"\\\1", value)  # PHP's var_export, and so Laravel's config cache
    yield re.sub(r"""([\\'"])""", r"\\\1", value)  # PHP's addslashes
    yield re.sub(r"([^\w/.:=@%+~#-])", r"\\\1", value)  # bash's `printf %q`
    yield value.replace("\\", "\\\\").replace("\n", "\\n")  # Node's inspect
    yield repr(value)[1:-1]
    yield repr(value.encode("utf-8", "replace"))[2:-1]
    for in_json in (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]):
        for form in (in_json, in_json.replace("/", r"\/")):  # PHP escapes the slash.
            yield form
            yield json.dumps(form, ensure_ascii=False)[1:-1]  # JSON inside a JSON log line
        yield json.dumps(in_json.replace("/", r"\/"))[1:-1].replace("/", r"\/")
        yield re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", in_json)  # Go
    # What Python, encodeURIComponent, JavaScript's URL class and encodeURI leave unescaped.
    for safe in ("", "/", "!*'()", "!$%&'()*+,", "!#$&'()*+,/:;=?@"):
        yield quote(value, safe=safe, errors="replace")
    for safe in ("", "*"):
        in_form = quote_plus(value, safe=safe, errors="replace")
        yield in_form
        yield in_form.replace("~", "%7E")
    yield html.escape(value, quote=False)
    for apostrophe in ("&#x27;", "&#039;", "&#39;", "&apos;", "'"):
        yield html.escape(value).replace("&#x27;", apostrophe)


def _in_base64(value: str) -> Iterator[str]:
    """Yield the characters that the value decides in a longer text, as in a Basic header."""
    data = value.encode("utf-8", "replace")
    if len(data) < _SHORTEST_IN_BASE64:
        return
    yield base64.b64encode(data).decode()
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + data).decode()
        yield encoded[(0, 2, 3)[before] : (before + len(data)) * 4 // 3]
