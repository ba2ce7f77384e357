"""The slow pass: say what is wrong with refused data, where, and what to send instead."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import attrs

from ._values import kinds

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_PROBLEMS = 20

_WANTED = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "a boolean",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_GOT = {str: "string", list: "array", dict: "object", type(None): "null"}
_BOUNDS = {
    "minimum": "be at least {}",
    "exclusiveMinimum": "be greater than {}",
    "maximum": "be at most {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} items",
    "maxItems": "have at most {} items",
    "minProperties": "have at least {} entries",
    "maxProperties": "have at most {} entries",
}


def quote(value: Any) -> str:
    """Return a value as JSON, short enough for a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 100 else text[:100] + "…"


def type_name(value: Any) -> str:
    """Return what a message calls the value's type."""
    return _GOT.get(type(value), type(value).__name__)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?", or nothing when no name is close."""
    import difflib  # Only a wrong call needs it.

    folded = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:100].lower(), folded, n=1)
    return f' Did you mean "{folded[close[0]]}"?' if close else ""


@attrs.frozen
class Explainer:
    """Words the problems of one tool's parameters or settings.

    `whole` and `part` are the nouns for the data and for one of its keys: "call" and "parameter",
    or "configuration" and "setting".
    """

    title: str
    whole: str
    part: str

    def problems(self, schema: dict[str, Any], data: Any) -> list[str]:
        """Return one sentence for each way in which the data breaks the schema."""
        # Imported here: it costs more than the rest of start-up, and a good call never needs it.
        from jsonschema import Draft202012Validator

        errors = Draft202012Validator(schema).iter_errors(data)
        found: dict[str, None] = {}
        for sentence in (sentence for error in errors for sentence in self._word(error)):
            found[sentence] = None
            if len(found) > MAX_PROBLEMS:
                return [*islice(found, MAX_PROBLEMS), "There are more problems than these."]
        return [*found]

    def _word(self, error: ValidationError) -> Iterator[str]:
        keyword = error.validator
        value: Any = error.instance
        rule: Any = error.validator_value
        schema: Any = error.schema
        where = _location(error.absolute_path)
        subject = f"{self.title} tool " + (f"{self.part} {quote(where)}" if where else self.whole)
        if keyword == "required":
            for key in rule:
                if key not in value:
                    name = quote(_location([*error.absolute_path, key]))
                    yield f"{self.title} tool {self.whole} is missing required {self.part} {name}."
        elif keyword == "additionalProperties" and "patternProperties" not in schema:
            known = schema.get("properties", {})
            for key in value:
                if key not in known:
                    name = quote(_location([*error.absolute_path, key]))
                    listed = f" Allowed: {', '.join(known)}." if known else " It takes none."
                    hint = suggest(key, known) or listed
                    yield f"{self.title} tool has no {self.part} {name}.{hint}"
        elif keyword == "enum":
            # A value of the wrong type is reported as that alone.
            if not any(type(value) is type(option) for option in rule) and "type" in schema:
                return
            noun = next((key for key in reversed(error.absolute_path) if isinstance(key, str)), "")
            plural = noun if noun.endswith("s") else noun + "s"
            allowed = ", ".join(map(str, rule))
            yield f"Unsupported {self.title} {where} {quote(value)}. Allowed {plural}: {allowed}."
        elif keyword in ("anyOf", "oneOf") and (inner := _closest_branch(error)):
            for cause in inner:
                yield from self._word(cause)
        elif keyword == "type" or (keyword in ("anyOf", "oneOf") and error.context):
            wanted = " or ".join(_WANTED[kind] for kind in kinds(schema))
            yield f"{subject} must be {wanted}, got {type_name(value)}."
        elif keyword in _BOUNDS:
            if keyword in ("minLength", "minItems", "minProperties") and rule == 1:
                yield f"{subject} must not be empty."
            else:
                got = len(value) if isinstance(value, str | list | dict) else quote(value)
                yield f"{subject} must {_BOUNDS[keyword].format(rule)}, got {got}."
        else:
            yield f"{subject} breaks the rule {quote({keyword: rule})}."


def _closest_branch(error: ValidationError) -> list[ValidationError]:
    """Return the errors of the first alternative that has the value's type."""
    causes = error.context or []
    wrong = {e.relative_schema_path[0] for e in causes if e.validator == "type" and not e.path}
    fitting = [e for e in causes if e.relative_schema_path[0] not in wrong]
    return [e for e in fitting if e.relative_schema_path[0] == fitting[0].relative_schema_path[0]]


def _location(path: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")
