"""Plain JSON data within the size limits, and the near misses that are forgiven in it."""

import json
import math
import os
from collections import Counter
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_CHARACTERS = 16 * 1024 * 1024
MAX_ITEMS = 100_000
MAX_DEPTH = 64

BLANKS: tuple[Any, ...] = ("", [], {})
"""The values that say nothing. Some models fill every optional parameter with one."""

_TOO_DEEP = f"they are nested more than {MAX_DEPTH} levels deep"


class BadDataError(ValueError):
    """No schema could accept this. The message completes "The arguments are refused: …"."""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadDataError(f"the key {json.dumps(key[:80])} appears twice in one object")
    return result


_decode = json.JSONDecoder(object_pairs_hook=_unique).decode


def load(text: str) -> Any:
    """Decode JSON text."""
    if len(text) > MAX_CHARACTERS:
        raise BadDataError(f"they are longer than {MAX_CHARACTERS:,} characters")
    try:
        return _decode(text)
    except BadDataError:
        raise
    except RecursionError:
        raise BadDataError(_TOO_DEEP) from None
    except ValueError as error:
        raise BadDataError(f"they are not valid JSON ({error})") from None


def plain_text(text: str) -> str:
    """Return text that is within the limit and encodes as UTF-8."""
    if len(text) > MAX_CHARACTERS:
        raise BadDataError(f"a string is longer than {MAX_CHARACTERS:,} characters")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadDataError("a string holds half of a surrogate pair") from None
    return text


def plain(value: Any, depth: int = 0) -> Any:
    """Return a copy made of JSON's own types. Paths, tuples, sets and enums are converted."""
    if isinstance(value, Enum):
        return plain(value.value, depth)
    if isinstance(value, str):
        return plain_text(str(value))
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise BadDataError(f"{value} is not a JSON number")
        return value
    if isinstance(value, os.PathLike):
        return plain_text(os.fsdecode(value))
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        raise BadDataError(f"a value of type {type(value).__name__} is not JSON data")
    if depth >= MAX_DEPTH:
        raise BadDataError(_TOO_DEEP)
    if len(value) > MAX_ITEMS:
        raise BadDataError(f"an array or object has more than {MAX_ITEMS:,} items")
    if not isinstance(value, Mapping):
        return [plain(item, depth + 1) for item in value]
    if not all(isinstance(key, str) for key in value):
        raise BadDataError("an object has a key that is not a string")
    return {plain(key): plain(item, depth + 1) for key, item in value.items()}


def branches(schema: Any) -> list[dict[str, Any]]:
    """Return a schema's alternatives, or just the schema."""
    if not isinstance(schema, dict):
        return []
    options = schema.get("anyOf") or schema.get("oneOf")
    return [branch for option in options for branch in branches(option)] if options else [schema]


def kinds(schema: Any) -> list[str]:
    """Return the JSON types that a schema names. Empty means any."""
    found: list[str] = []
    for branch in branches(schema):
        named = branch.get("type")
        if named is None:
            return []
        found += [named] if isinstance(named, str) else named
    return list(dict.fromkeys(found))


def forgive(value: Any, schema: Any, *, drop_blanks: bool = False) -> Any:
    """Return a copy of `value` without the near misses that have only one reading.

    An array or object that was sent as JSON text is decoded, and an optional member that is
    null is left out. With `drop_blanks`, so is one that is "", [] or {}.
    """
    wanted = kinds(schema)
    if isinstance(value, str) and "string" not in wanted and {"array", "object"} & {*wanted}:
        try:
            decoded = plain(load(value))
        except BadDataError:
            return value
        if isinstance(decoded, list | dict):
            value = decoded
    for branch in branches(schema):
        if isinstance(value, list) and "items" in branch:
            return [forgive(item, branch["items"], drop_blanks=drop_blanks) for item in value]
        if isinstance(value, dict) and branch.keys() & {"properties", "additionalProperties"}:
            return _forgive_members(value, branch, drop_blanks)
    return value


def _forgive_members(value: dict[str, Any], schema: Any, drop_blanks: bool) -> dict[str, Any]:
    known, required = schema.get("properties", {}), schema.get("required", ())
    kept = {}
    for key, given in value.items():
        member = known.get(key, schema.get("additionalProperties"))
        item = forgive(given, member, drop_blanks=drop_blanks)
        if key in known and key not in required:
            if item is None and not _takes_null(member):
                continue
            if drop_blanks and item in BLANKS and not takes_blank(member):
                continue
        kept[key] = item
    return kept


def _takes_null(schema: Any) -> bool:
    if isinstance(schema, dict) and "enum" in schema:
        return None in schema["enum"]
    wanted = kinds(schema)
    return not wanted or "null" in wanted


def takes_blank(schema: Any) -> bool:
    """Whether a schema gives an empty value a meaning: by a least size of 0, or as a choice."""
    return not kinds(schema) or any(
        0 in (branch.get("minLength"), branch.get("minItems"), branch.get("minProperties"))
        or "" in branch.get("enum", ())
        for branch in branches(schema)
    )
