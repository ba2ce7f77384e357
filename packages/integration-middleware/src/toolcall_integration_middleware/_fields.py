"""Read and edit wire data that may be a plain dict or an SDK's object."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any


def field(item: Any, name: str) -> Any:
    """Return a key or an attribute, or None."""
    if type(item) is dict:
        return item.get(name)
    if type(item) is str:
        return None
    value = getattr(item, name, None)
    return item.get(name) if value is None and isinstance(item, Mapping) else value


def text(item: Any, name: str) -> str | None:
    """Return a field if it is a string that is not empty."""
    value = item.get(name) if type(item) is dict else field(item, name)
    return value if value and isinstance(value, str) else None


def listed(value: Any) -> Sequence[Any]:
    """Return a field's items, or none if it is no list."""
    if type(value) is list:
        return value
    if value is None or isinstance(value, str | bytes):
        return ()
    if isinstance(value, Iterator):
        raise TypeError(
            f"A message holds a {type(value).__name__}, which reading would use up. "
            "Give its content and calls as lists."
        )
    return list(value) if isinstance(value, Sequence) else ()


def field_at(item: Any, path: str) -> Any:
    """Return the field at a dotted path, or None."""
    for name in path.split("."):
        item = field(item, name)
    return item


def replaced(item: Any, path: str, value: Any) -> Any:
    """Return a copy of `item` with `value` at a dotted path. An SDK's object keeps its class."""
    name, _, rest = path.partition(".")
    if rest:
        value = replaced(field(item, name), rest, value)
    if isinstance(item, Mapping):
        return {**item, name: value}
    if hasattr(item, "model_copy"):
        return item.model_copy(update={name: value})
    duplicate = copy.copy(item)
    setattr(duplicate, name, value)
    return duplicate


def without(item: Any, name: str) -> dict[str, Any]:
    """Return an item as a dict that lacks one field."""
    if hasattr(item, "model_dump"):
        item = item.model_dump(mode="json", by_alias=True, exclude_unset=True)
    pairs = item if isinstance(item, Mapping) else vars(item)
    return {key: value for key, value in pairs.items() if key != name}


def is_record(item: Any) -> bool:
    """Whether `item` is a mapping or an SDK's object, and so has fields that can be replaced."""
    return isinstance(item, Mapping) or hasattr(item, "__dict__")


def is_history(value: Any) -> bool:
    """Tell several messages from a prompt or a single message, which are iterable too."""
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
        and not hasattr(value, "model_dump")
    )


def as_history(messages: Iterable[Any]) -> list[Any]:
    """Return a list as it is, and other messages in a new one. Raises `TypeError` otherwise."""
    if type(messages) is list:
        return messages
    if not is_history(messages):
        raise TypeError(f"messages must be a list of messages, not {type(messages).__name__}.")
    return list(messages)


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_none=True)
    return dict(value) if isinstance(value, Mapping) else str(value)
