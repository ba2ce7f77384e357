"""The fast pass: strict cattrs hooks that accept or refuse, and never explain.

By default cattrs coerces (`"false"` to True, `3.9` to 3), so each hook here replaces one of
its own. They accept exactly what the schema of the same hint accepts, and raise `MismatchError`
for the rest. Any other exception comes from the code of the class that is being built.
"""

import functools
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import cattrs

from . import _hints
from ._schema import schema_of
from ._values import BLANKS, MAX_CHARACTERS, MAX_ITEMS, branches, plain, plain_text, takes_blank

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


def _choice(hooks: Hooks, hint: Any) -> Hook:
    choices = _hints.choices(hint)
    kind = type(next(iter(choices)))
    hook = hooks.get(kind)

    def structure(value: Any, _: Any) -> Any:
        key = hook(value, kind)
        if key not in choices:
            raise MismatchError
        return choices[key]

    return structure


def _union(hooks: Hooks, hint: Any) -> Hook:
    options = [(hooks.get(member), member) for member in _hints.members(hint)]

    def structure(value: Any, _: Any) -> Any:
        failure: Exception = MismatchError()
        for hook, member in options:
            try:
                return hook(value, member)
            except MismatchError:
                continue
            except ValueError as error:
                failure = error
        raise failure

    return structure


def _container(hooks: Hooks, hint: Any) -> Hook:
    found = _hints.container(hint)
    assert found
    kind, item = found
    hook = hooks.get(item)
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


def _annotated(hooks: Hooks, hint: Any) -> Hook:
    bare, _ = _hints.unwrap(hint)
    hook = hooks.get(bare)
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


# Tests, with @ for the value, that pass where the hook would return the value unchanged.
# Skipping those calls halves the time of a parse.
_SHORTCUTS = {
    str: f"type(@) is str and @.isascii() and len(@) <= {MAX_CHARACTERS}",
    int: "type(@) is int",
    bool: "type(@) is bool",
}


def _instance(hooks: Hooks, cls: type) -> Hook:
    """Write and compile the function that builds one attrs class, as cattrs itself does."""
    scope: dict[str, Any] = {"cls": cls, "MismatchError": MismatchError, "BLANKS": BLANKS}
    lines, passed, required = [], [], 0
    for index, (field, declared) in enumerate(_hints.fields(cls)):
        bare, notes = _hints.unwrap(declared)
        hint = bare if all(isinstance(note, str) for note in notes) else declared
        name = f"value{index}"
        # An attrs `__init__` calls a field's factory when it is given NOTHING.
        default = attrs.NOTHING if hasattr(field.default, "factory") else field.default
        scope |= {f"hook{index}": hooks.get(hint), f"hint{index}": hint, f"default{index}": default}
        shortcut = _SHORTCUTS.get(hint, "False").replace("@", name)
        take = f"{name} = data[{field.alias!r}]"
        check = f"if not ({shortcut}): {name} = hook{index}({name}, hint{index})"
        if field.default is attrs.NOTHING:
            required += 1
            lines += [f"try: {take}", "except KeyError: raise MismatchError from None", check]
        else:
            lines += [f"if {field.alias!r} in data:", "  known += 1", f"  {take}"]
            if hooks.refuse_blanks and hint not in (int, bool) and not takes_blank(schema_of(hint)):
                lines += [f"  if not {name} and {name} in BLANKS: raise MismatchError"]
            lines += [f"  {check}", f"else: {name} = default{index}"]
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


class Hooks:
    """The strict hook of each hint that `schema_of` accepts.

    With `refuse_blanks`, an optional field that is "", [] or {} is a mismatch, so that the
    caller takes its slow path and leaves the field out.
    """

    def __init__(self, *, refuse_blanks: bool) -> None:
        self.refuse_blanks = refuse_blanks
        self._converter = converter = cattrs.BaseConverter()
        converter.register_structure_hook(str, _text)
        converter.register_structure_hook(int, _integer)
        converter.register_structure_hook(float, _number)
        converter.register_structure_hook(bool, _exact)
        converter.register_structure_hook(type(None), _exact)
        converter.register_structure_hook(Path, _path)
        converter.register_structure_hook_func(
            lambda hint: hint in (Any, object), lambda value, _: plain(value)
        )
        self._register(attrs.has, _instance)
        self._register(_hints.container, _container)
        self._register(_hints.members, _union)
        self._register(lambda hint: _hints.unwrap(hint)[1], _annotated)

    def get(self, hint: Any) -> Hook:
        # cattrs would take a StrEnum for a str before asking any factory.
        if _hints.choices(hint):
            return _choice(self, hint)
        return self._converter.get_structure_hook(hint)

    def _register(self, applies: Callable[[Any], Any], make: Callable[..., Hook]) -> None:
        self._converter.register_structure_hook_factory(
            lambda hint: bool(applies(hint)), functools.partial(make, self)
        )
