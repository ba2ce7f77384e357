"""The types of composer.json's well-known keys. Unknown keys pass, since Composer keeps growing."""

from collections.abc import Iterator
from typing import Any

Place = tuple[str | int, ...]
Schema = dict[str, Any]

# No two parts can match the same text, so a long name cannot make it backtrack.
_PACKAGE_NAME = r"^[a-z0-9]+([_.-][a-z0-9]+)*/[a-z0-9]+(([_.]|--?)[a-z0-9]+)*\Z"
_WORDS = {
    "string": "a string",
    "boolean": "a boolean",
    "integer": "an integer",
    "array": "an array",
    "object": "an object",
}


def _type(*names: str, **rules: Any) -> Schema:
    return {"type": [*names], **rules}


def _each(names: str, schema: Schema) -> dict[str, Schema]:
    return dict.fromkeys(names.split(), schema)


_TEXT = _type("string")
_TEXTS = _type("array", items=_TEXT)
_ONE_OR_MORE = _type("string", "array", items=_TEXT)
_BOOLEAN = _type("boolean")
_TEXT_MAP = _type("object", additionalProperties=_TEXT)
_AUTOLOAD = _type(
    "object",
    properties=_each("psr-0 psr-4", _type("object", additionalProperties=_ONE_OR_MORE))
    | _each("classmap files exclude-from-classmap", _type("array")),
)
_REPOSITORY = _type("object", "boolean", properties=_each("type url", _TEXT))
_AUTHOR = _type("object", required=["name"], properties=_each("name email homepage role", _TEXT))
_CONFIG = {
    **_each("vendor-dir bin-dir cache-dir data-dir cafile capath", _TEXT),
    **_each("optimize-autoloader classmap-authoritative sort-packages secure-http lock", _BOOLEAN),
    "allow-plugins": _type("object", "boolean", additionalProperties=_BOOLEAN),
    "platform": _type("object", additionalProperties=_type("string", "boolean")),
    "preferred-install": _type("string", "object", additionalProperties=_TEXT),
    "process-timeout": _type("integer"),
}
_SCHEMA = {
    "properties": {
        "name": _type("string", pattern=_PACKAGE_NAME),
        **_each("description type version homepage readme time target-dir", _TEXT),
        **_each("keywords include-path non-feature-branches", _TEXTS),
        **_each("license bin", _ONE_OR_MORE),
        **_each("require require-dev conflict replace provide suggest", _TEXT_MAP),
        **_each("autoload autoload-dev", _AUTOLOAD),
        **_each("support archive", _type("object")),
        "abandoned": _type("boolean", "string"),
        "authors": _type("array", items=_AUTHOR),
        "funding": _type("array", items=_type("object")),
        "minimum-stability": {"enum": ["dev", "alpha", "beta", "RC", "rc", "stable"]},
        "prefer-stable": _BOOLEAN,
        "repositories": _type(
            "array", "object", items=_REPOSITORY, additionalProperties=_REPOSITORY
        ),
        "config": _type("object", properties=_CONFIG),
        "extra": _type("object", "array"),
        # Symfony Flex keeps an object under "auto-scripts".
        "scripts": _type("object", additionalProperties=_type("string", "array", "object")),
        "scripts-descriptions": _TEXT_MAP,
        "scripts-aliases": _type("object", additionalProperties=_TEXTS),
    }
}


def violations(data: dict[str, Any]) -> Iterator[tuple[Place, str]]:
    """Yield the place of each wrong value, and the rule that it breaks."""
    # Imported here: it takes longer than the rest of start-up. Draft 4 is Composer's.
    from jsonschema import Draft4Validator

    for error in Draft4Validator(_SCHEMA).iter_errors(data):
        rule: Any = error.validator_value
        if error.validator == "type":
            text = "must be " + " or ".join(_WORDS[name] for name in rule)
        elif error.validator == "enum":
            text = f"must be one of {', '.join(rule)}"
        elif error.validator == "required":
            text = f'needs a "{rule[0]}"'
        else:
            text = 'must be "vendor/name", in lower case'
        yield tuple(error.absolute_path), text
