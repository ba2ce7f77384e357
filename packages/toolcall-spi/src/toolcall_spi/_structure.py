"""The fast pass: strict cattrs hooks that accept or refuse, and never explain.

By default cattrs coerces (`"false"` to True, `3.9` to 3), so each hook here replaces one of
its own. They accept exactly what the schema of the same hint accepts.
"""

import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import cattrs

from . import _hints
from ._schema import schema_of
from ._values import MAX_CHARACTERS, MAX_ITEMS, branches, plain, plain_text

Hook = Callable[[Any, Any], Any]


class MismatchError(ValueError):
    """The value does not fit the hint."""


def _text(value: Any, _: Any) -> str:
    if type(value) is not str:
        raise MismatchError
    return plain_text(value)


def _path(value: Any, _: Any) -> Path:
    # Path("") is the current folder, which nobody means by an empty setting.
    if not _text(value, str):
        raise MismatchError
    return Path(value)


def _integer(value: Any, _: Any) -> int:
    # JSON has one kind of number, and Gemini sends 3 as 3.0.
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise MismatchError


def _number(value: Any, _: Any) -> float:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    raise MismatchError


def _exact(value: Any, hint: Any) -> Any:
    if type(value) is not hint:
        raise MismatchError
    return value


def _choice(hint: Any) -> Hook:
    choices = _hints.choices(hint)
    kind = type(next(iter(choices)))
    hook = hook_for(kind)
    return lambda value, _: choices[hook(value, kind)]


def _union(hint: Any) -> Hook:
    options = [(hook_for(member), member) for member in _hints.members(hint)]

    def structure(value: Any, _: Any) -> Any:
        failure: Exception = MismatchError()
        for hook, member in options:
            try:
                return hook(value, member)
            except (MismatchError, KeyError):
                continue
            except ValueError as error:
                failure = error
        raise failure

    return structure


def _container(hint: Any) -> Hook:
    found = _hints.container(hint)
    assert found
    kind, item = found
    hook = hook_for(item)
    source: Any = dict if kind is dict else list

    def structure(value: Any, _: Any) -> Any:
        if type(value) is not source or len(value) > MAX_ITEMS:
            raise MismatchError
        if kind is dict:
            return {_text(key, str): hook(member, item) for key, member in value.items()}
        items = [hook(member, item) for member in value]
        return items if kind is list else tuple(items)

    return structure


_LIMITS: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], bool]]] = {
    "minimum": ((int, float), operator.ge),
    "exclusiveMinimum": ((int, float), operator.gt),
    "maximum": ((int, float), operator.le),
    "exclusiveMaximum": ((int, float), operator.lt),
    "minLength": ((str,), lambda value, size: len(value) >= size),
    "maxLength": ((str,), lambda value, size: len(value) <= size),
    "minItems": ((list,), lambda value, size: len(value) >= size),
    "maxItems": ((list,), lambda value, size: len(value) <= size),
    "minProperties": ((dict,), lambda value, size: len(value) >= size),
    "maxProperties": ((dict,), lambda value, size: len(value) <= size),
}


def _annotated(hint: Any) -> Hook:
    bare, _ = _hints.unwrap(hint)
    hook = hook_for(bare)
    # Read back from the schema, so that the two cannot differ.
    limits = [
        (*_LIMITS[keyword], bound)
        for branch in branches(schema_of(hint))
        for keyword, bound in branch.items()
        if keyword in _LIMITS
    ]

    def structure(value: Any, _: Any) -> Any:
        for kinds, holds, bound in limits:
            if type(value) in kinds and not holds(value, bound):
                raise MismatchError
        return hook(value, bare)

    return structure


# Values that their hook would return unchanged. Skipping the call halves the time of a parse.
_SHORTCUTS = {
    str: f"type(@) is str and @.isascii() and len(@) <= {MAX_CHARACTERS}",
    int: "type(@) is int",
    bool: "type(@) is bool",
}


def _instance(cls: type) -> Hook:
    scope: dict[str, Any] = {"cls": cls, "MismatchError": MismatchError, "NOTHING": attrs.NOTHING}
    lines, passed, required = [], [], 0
    for index, (field, hint) in enumerate(_hints.fields(cls)):
        bare, notes = _hints.unwrap(hint)
        if all(isinstance(note, str) for note in notes):
            hint = bare
        name = f"value{index}"
        # An attrs `__init__` calls a field's factory when it is given NOTHING.
        default = attrs.NOTHING if hasattr(field.default, "factory") else field.default
        scope |= {f"hook{index}": hook_for(hint), f"hint{index}": hint, f"default{index}": default}
        steps = [
            f"{name} = data[{field.alias!r}]",
            f"if not ({_SHORTCUTS.get(hint, 'False').replace('@', name)}):",
            f"  {name} = hook{index}({name}, hint{index})",
        ]
        if field.default is attrs.NOTHING:
            required += 1
            lines += steps
        else:
            lines += [f"if {field.alias!r} in data:", "  known += 1", *(f"  {s}" for s in steps)]
            lines += [f"else: {name} = default{index}"]
        passed.append(f"{field.alias}={name}" if field.kw_only else name)
    body = [
        "if type(data) is not dict: raise MismatchError",
        f"known = {required}",
        *lines,
        "if known != len(data): raise MismatchError",
        f"return cls({', '.join(sorted(passed, key=lambda argument: '=' in argument))})",
    ]
    exec("def structure(data, _):\n  " + "\n  ".join(body), scope)
    return scope["structure"]  # type: ignore[no-any-return]


_converter = cattrs.BaseConverter()
_converter.register_structure_hook(str, _text)
_converter.register_structure_hook(int, _integer)
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(bool, _exact)
_converter.register_structure_hook(type(None), _exact)
_converter.register_structure_hook(Path, _path)
_converter.register_structure_hook_func(lambda hint: hint in (Any, object), lambda v, _: plain(v))
_converter.register_structure_hook_factory(attrs.has, _instance)
_converter.register_structure_hook_factory(lambda hint: bool(_hints.container(hint)), _container)
_converter.register_structure_hook_factory(lambda hint: bool(_hints.members(hint)), _union)
_converter.register_structure_hook_factory(lambda hint: bool(_hints.unwrap(hint)[1]), _annotated)


def hook_for(hint: Any) -> Hook:
    """Return the strict hook of a hint that `schema_of` accepts."""
    # cattrs would take a StrEnum for a str before asking any factory.
    return _choice(hint) if _hints.choices(hint) else _converter.get_structure_hook(hint)
