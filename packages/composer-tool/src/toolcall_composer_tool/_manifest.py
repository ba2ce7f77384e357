"""Parse and lay out composer.json, and point at what is wrong with it."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ._manifest_schema import Place, violations

MANIFEST = "composer.json"
LOCK = "composer.lock"
MAX_BYTES = 2 << 20
MAX_DEPTH = 64
TOO_LARGE = f"{MANIFEST} is larger than the limit of {MAX_BYTES >> 20} MiB."

_MAX_PROBLEMS = 20
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_TOKEN = re.compile(r'"(?>[^"\\]++|\\.)*+"|[{}\[\]]|[^\s,:{}\[\]"]+')


class ManifestError(ValueError):
    """The text is not a JSON object that PHP would read."""


def decode(content: bytes) -> tuple[str, str | None]:
    """Return the text, and why Composer refuses its encoding if it does."""
    encoding = json.detect_encoding(content)
    remedy = "Write it again with composer_json_write."
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        # As `\xe9` the byte is invalid JSON, so it cannot be written back unnoticed.
        text = content.decode(encoding, "backslashreplace")
        offset = len(error.object[: error.start].decode(error.encoding, "replace"))
        return text, _at(text, offset, f"this is not {error.encoding.upper()} text") + f" {remedy}"
    if encoding == "utf-8":
        return text, None
    cause = "a byte-order mark" if encoding == "utf-8-sig" else encoding.upper()
    return text, _at(text, 0, f"Composer reads only plain UTF-8, not {cause}") + f" {remedy}"


class Manifest:
    """A JSON object, and where in the text each of its values stands."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            # An integer too long for Python is reported, with its place, by the scan.
            data = json.loads(text, parse_int=lambda digits: int(digits[:400]))
        except json.JSONDecodeError as error:
            raise ManifestError(_at(text, error.pos, _syntax(error))) from None
        except RecursionError:
            raise ManifestError(_at(text, 0, _TOO_DEEP)) from None
        if not isinstance(data, dict):
            raise ManifestError(_at(text, 0, "the top level must be an object, {...}"))
        self.data: dict[str, Any] = data
        self._offsets: dict[Place, int] = {}
        self._repeated: list[tuple[Place, int]] = []
        self._scan()

    def problems(self) -> list[str]:
        """Return the duplicate keys, and the well-known keys that hold a wrong value."""
        return [*islice(self._problems(), _MAX_PROBLEMS)]

    def _problems(self) -> Iterator[str]:
        for place, offset in self._repeated:
            yield _at(self.text, offset, f"the key {_name(place)} appears twice")
        for place, rule in violations(self.data):
            yield _at(self.text, self._offsets[place], f"{_name(place)} {rule}")

    def _scan(self) -> None:
        """Walk the tokens of valid JSON. `json` keeps no positions, and accepts more than PHP."""
        # For each open container: the next index, the key just read, or None before a key.
        steps: list[Any] = []
        for match in _TOKEN.finditer(self.text):
            token, offset = match[0], match.start()
            problem = _refused(token)
            if problem:
                raise ManifestError(_at(self.text, offset, problem))
            if token in "]}":
                steps.pop()
            elif steps and steps[-1] is None:
                steps[-1] = json.loads(token)
                if tuple(steps) in self._offsets and not self._inside_repeated(steps):
                    self._repeated.append((tuple(steps), offset))
                self._offsets[tuple(steps)] = offset
                continue
            else:
                if not steps or isinstance(steps[-1], int):
                    self._offsets[tuple(steps)] = offset
                if token in "[{":
                    steps.append(0 if token == "[" else None)
                    if len(steps) > MAX_DEPTH:
                        raise ManifestError(_at(self.text, offset, _TOO_DEEP))
                    continue
            if steps:
                steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None

    def _inside_repeated(self, steps: list[Any]) -> bool:
        """Whether the earlier key stood in another copy of a repeated parent."""
        return self._offsets[tuple(steps)] < self._offsets[tuple(steps[:-1])]


def section(data: Any, *keys: str) -> dict[str, Any]:
    """Return the object under some keys, or an empty one for anything else."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def pretty(data: dict[str, Any], like: str = "") -> str:
    """Lay data out as Composer does, with the indentation and line ends of an earlier text."""
    indent = re.search(r'^[ \t]{1,8}(?=")', like, re.MULTILINE)
    text = json.dumps(data, ensure_ascii=False, indent=indent[0] if indent else 4) + "\n"
    return text.replace("\n", "\r\n") if "\r\n" in like else text


def compact(data: dict[str, Any]) -> str:
    """Lay data out on one line."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")) + "\n"


def _refused(token: str) -> str | None:
    """Return why PHP would refuse a token that Python accepts."""
    if token[0] == '"':
        if "\\u" in token and re.search("[\ud800-\udfff]", json.loads(token)):
            return "the string holds half of a surrogate pair"
    elif token[0] in "-0123456789NI" and not math.isfinite(float(token)):
        return f"{token[:20]} is not a number that JSON can hold"
    return None


def _syntax(error: json.JSONDecodeError) -> str:
    before, found = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 1]
    if not before and not found:
        return "the file is empty, and needs at least {}"
    if found in ("/", "#"):
        return "JSON allows no comments"
    if found in ("}", "]") and before.endswith(","):
        return "JSON allows no trailing comma"
    message = re.sub(r"( starting)? at$| \(decode.*", "", error.msg)
    return f"invalid JSON ({message}), found {json.dumps(found) if found else 'the end'}"


def _name(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in place)
    return json.dumps("".join(steps)[1:], ensure_ascii=False)


def _at(text: str, offset: int, problem: str) -> str:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"{MANIFEST}, line {line}, column {column}: {problem}."
