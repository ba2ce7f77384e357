"""Read type hints the same way for the schema and for the parser."""

import functools
import types
import typing
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import annotated_types
import attrs

from ._errors import ToolConfigurationError


@functools.lru_cache(512)
def fields(cls: type) -> tuple[tuple[attrs.Attribute[Any], Any], ...]:
    """Return the fields that a caller can set, each with its resolved hint."""
    try:
        hints = typing.get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise ToolConfigurationError(f"A hint of {cls.__name__} is unknown: {error}.") from error
    # No JSON stands for a function. `Settings` takes one from a configuration written in Python.
    hints |= {f.name: type(None) for f in attrs.fields(cls) if f.metadata.get("function")}
    return tuple((f, hints.get(f.name, f.type or Any)) for f in attrs.fields(cls) if f.init)


def unwrap(hint: Any) -> tuple[Any, list[Any]]:
    """Split `Annotated[X, ...]` into X and its notes, with `Len` and `Interval` taken apart."""
    if get_origin(hint) is not Annotated:
        return hint, []
    bare, *notes = get_args(hint)
    grouped = annotated_types.Len | annotated_types.Interval
    return bare, [
        part for note in notes for part in (note if isinstance(note, grouped) else [note])
    ]


def members(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or nothing for another hint."""
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else ()


def choices(hint: Any) -> dict[Any, Any]:
    """Map each JSON value of a `Literal` or an enum to its Python value."""
    if get_origin(hint) is Literal:
        return {value: value for value in get_args(hint)}
    if isinstance(hint, type) and issubclass(hint, Enum):
        return {member.value: member for member in hint}
    return {}


def container(hint: Any) -> tuple[type, Any] | None:
    """Return the container type and item hint of a list, a `tuple[X, ...]` or a map."""
    origin, args = get_origin(hint) or hint, get_args(hint)
    if origin in (list, get_origin(typing.Sequence)):
        return list, args[0] if args else Any
    if origin is tuple and args[1:] == (...,):
        return tuple, args[0]
    if origin in (dict, get_origin(typing.Mapping)) and args[:1] in ((), (str,)):
        return dict, args[1] if args else Any
    return None
