"""JSON Schema from an attrs class, in the subset that every model API accepts."""

import copy
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import annotated_types
import attrs

from . import _hints
from ._errors import ToolConfigurationError
from ._values import BadDataError, branches, plain

PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")

_SCALARS = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
_NUMBER_BOUNDS = {
    annotated_types.Ge: ("ge", "minimum"),
    annotated_types.Gt: ("gt", "exclusiveMinimum"),
    annotated_types.Le: ("le", "maximum"),
    annotated_types.Lt: ("lt", "exclusiveMaximum"),
}
_SIZE_UNITS = {"string": "Length", "array": "Items", "object": "Properties"}


def schema_of(hint: Any, parents: tuple[type, ...] = ()) -> dict[str, Any]:
    """Return the schema of a type hint, with nested classes inlined."""
    hint, notes = _hints.unwrap(hint)
    schema = _bare_schema(hint, parents)
    for note in notes:
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, annotated_types.BaseMetadata):
            _bound(schema, note)
    return schema


def _bare_schema(hint: Any, parents: tuple[type, ...]) -> dict[str, Any]:
    if hint in (Any, object):
        return {}
    if hint is Path:
        return {"type": "string", "minLength": 1}
    if hint in _SCALARS:
        return {"type": _SCALARS[hint]}
    if members := _hints.members(hint):
        return {"anyOf": [schema_of(member, parents) for member in members]}
    if (choices := _hints.choices(hint)) and {*map(type, choices)} in ({str}, {int}):
        return {"type": _SCALARS[type(next(iter(choices)))], "enum": [*choices]}
    if container := _hints.container(hint):
        items = schema_of(container[1], parents)
        if container[0] is not dict:
            return {"type": "array", "items": items}
        return {"type": "object", "additionalProperties": items} if items else {"type": "object"}
    if attrs.has(hint):
        return _class_schema(hint, parents)
    raise ToolConfigurationError(f"{hint!r} has no portable JSON Schema.")


def _class_schema(cls: type, parents: tuple[type, ...]) -> dict[str, Any]:
    if cls in parents:
        raise ToolConfigurationError(f"{cls.__name__} contains itself, which is not portable.")
    properties, required = {}, []
    for field, hint in _hints.fields(cls):
        member = schema_of(hint, (*parents, cls))
        if "description" in field.metadata:
            member["description"] = field.metadata["description"]
        if field.default is attrs.NOTHING:
            required.append(field.alias)
        elif field.default is None and "anyOf" in member:
            # Null is already read as "left out", so the schema need not offer it.
            options = [option for option in member.pop("anyOf") if option != {"type": "null"}]
            member = (options[0] if len(options) == 1 else {"anyOf": options}) | member
        elif not isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
            member |= _default(field.default)
        properties[field.alias] = member
    schema = {"type": "object", "properties": properties, "required": required}
    if not required:
        del schema["required"]
    return schema | {"additionalProperties": False}


def _default(value: Any) -> dict[str, Any]:
    """Return the `default` keyword, unless a model would assume that default anyway."""
    if value is False or value in (None, (), ""):
        return {}
    try:
        return {"default": plain(value)}
    except BadDataError:
        return {}


def _bound(schema: dict[str, Any], note: Any) -> None:
    """Add a bound such as `Ge(1)` to each alternative of the schema that it can apply to."""
    applied = False
    for branch in branches(schema):
        kind = branch.get("type")
        if kind in ("integer", "number") and type(note) in _NUMBER_BOUNDS:
            attribute, keyword = _NUMBER_BOUNDS[type(note)]
            branch[keyword] = getattr(note, attribute)
        elif kind in _SIZE_UNITS and isinstance(note, annotated_types.MinLen):
            branch["min" + _SIZE_UNITS[kind]] = note.min_length
        elif kind in _SIZE_UNITS and isinstance(note, annotated_types.MaxLen):
            branch["max" + _SIZE_UNITS[kind]] = note.max_length
        else:
            continue
        applied = True
    if not applied:
        raise ToolConfigurationError(f"{note!r} cannot be applied to {schema}.")


def portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a tool's schema with local references inlined, or say why an API would refuse it."""
    result: dict[str, Any] = _inline(schema, schema, ())
    if result.get("type") != "object":
        raise ToolConfigurationError('The root of a schema must have "type": "object".')
    if found := sorted(result.keys() & {"oneOf", "anyOf", "allOf", "enum", "const", "not"}):
        raise ToolConfigurationError(
            f'Model APIs refuse "{found[0]}" at the root of a schema. '
            "Make it a flat object, and check the combination in code."
        )
    result.setdefault("properties", {})
    return result


def _inline(node: Any, root: dict[str, Any], trail: tuple[str, ...]) -> Any:
    """Return a copy without references. `trail` holds those being followed, to notice a cycle."""
    if isinstance(node, list):
        return [_inline(item, root, trail) for item in node]
    if not isinstance(node, dict):
        return node
    result = {}
    if (ref := node.get("$ref")) is not None:
        section, _, name = ref.removeprefix("#/").partition("/")
        if ref in trail or name not in root.get(section, ()):
            raise ToolConfigurationError(f'The reference "{ref}" cannot be inlined.')
        result = _inline(root[section][name], root, (*trail, ref))
    for key, value in node.items():
        if key == "properties":
            if bad := [name for name in value if not PORTABLE_NAME.fullmatch(name)]:
                raise ToolConfigurationError(
                    f'The property name "{bad[0]}" must match {PORTABLE_NAME.pattern}.'
                )
            result[key] = {name: _inline(member, root, trail) for name, member in value.items()}
        elif key in ("default", "enum", "const", "examples"):
            result[key] = value
        elif key not in ("$ref", "$defs", "definitions"):
            result[key] = _inline(value, root, trail)
    if result.get("type") == "array":
        result.setdefault("items", {})
    return result


def without(schema: dict[str, Any], hidden: Iterable[str]) -> dict[str, Any]:
    """Return a copy of a schema that does not offer the `hidden` parameters and choices.

    Each is a name such as "encoding", a name inside another such as "files.mode", or one of a
    parameter's choices, such as "files.mode=overwrite".
    """
    result = copy.deepcopy(schema)
    for entry in hidden:
        place, _, choice = entry.partition("=")
        *outer, name = place.split(".")
        try:
            parent = result
            for step in outer:
                parent = parent["properties"][step]
                parent = parent.get("items", parent)
            if choice:
                parent["properties"][name]["enum"].remove(choice)
            else:
                del parent["properties"][name]
        except KeyError, ValueError:
            raise ToolConfigurationError(f'There is no "{entry}" to hide.') from None
        if not choice and name in parent.get("required", ()):
            raise ToolConfigurationError(f'"{entry}" is required, so it cannot be hidden.')
    return result
