"""How any result reads and is shortened, where its tool has no `View` for it.

Data is shown as compact JSON. Text that JSON would escape is taken out of it and follows as it
is, between tags that give its key.
"""

import json
from collections.abc import Mapping
from typing import Any

from ._outputs import Outputs

to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def lay_out(data: Mapping[str, Any]) -> str:
    """Return data as text. Raises `TypeError` or `ValueError` if it is not JSON data."""
    whole = to_json(data)
    if "\\" not in whole:
        return whole
    blocks: list[str] = []
    rest = _lift(data, "", blocks)
    return "\n".join([to_json(rest), *blocks] if rest else blocks)


def _lift(value: Any, place: str, blocks: list[str]) -> Any:
    """Return `value` without the texts that read better alone, and add those to `blocks`."""
    if isinstance(value, list | tuple):
        return [_lift(item, f"{place}[{index}]", blocks) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    rest = {}
    for key, member in value.items():
        name = f"{place}.{key}" if place else str(key)
        text = _as_text(member)
        # Deeper down, one line is better left beside the other fields of its row.
        if text is not None and _is_escaped(member, only_line_ends=bool(place)):
            blocks.append(f"<{name}>\n{text.removesuffix(chr(10))}\n</{name}>")
        else:
            rest[key] = _lift(member, name, blocks)
    return rest


def _as_text(value: Any) -> str | None:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value if isinstance(value, str) else None


def _is_escaped(value: str | list[str], *, only_line_ends: bool) -> bool:
    if only_line_ends:
        return "\n" in (value if isinstance(value, str) else "".join(value))
    return "\\" in to_json(value)


class Cutter:
    """Shortens the long texts and lists of one result, and keeps each of them whole."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        # By `id`, because a result is cut many times while its size is sought.
        self._names: dict[int, tuple[object, str | None]] = {}

    def cut(self, value: Any, room: int) -> Any:
        """Return a copy in which no text or list takes much more than `room` characters."""
        if isinstance(value, str):
            return self.cut_text(value, room)
        if isinstance(value, Mapping):
            return {key: self.cut(member, room) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return self._cut_list(value, room)
        return value

    def cut_text(self, text: str, room: int) -> str:
        """Keep the start and the end, where programs put what matters, in whole lines."""
        # Cutting less than this would add more than it takes away.
        if len(text) <= room + 100:
            return text
        head, tail = text[: room // 3], text[len(text) - room * 2 // 3 :]
        if "\n" in head[len(head) // 2 :]:
            head = head[: head.rindex("\n") + 1]
        if "\n" in tail[: len(tail) // 2]:
            tail = tail[tail.index("\n") + 1 :]
        first, last = head.count("\n") + 1, text.count("\n", 0, len(text) - len(tail) - 1) + 1
        notice = self._outputs.notice(self._keep(text), first, last)
        return "\n".join(filter(None, [head.removesuffix("\n"), notice, tail]))

    def _cut_list(self, items: list[Any] | tuple[Any, ...], room: int) -> list[Any]:
        kept: list[Any] = []
        left = room
        for item in items:
            if left < 0:
                name = self._keep(items)
                advice = f" {self._outputs.advice(name)}" if name else ""
                return [*kept, f"[{len(items) - len(kept)} more are left out.{advice}]"]
            kept.append(self.cut(item, room))
            left -= len(to_json(kept[-1])) + 1
        return kept

    def _keep(self, value: str | list[Any] | tuple[Any, ...]) -> str | None:
        if id(value) not in self._names:
            text = _as_text(value)
            whole = "\n".join(map(to_json, value)) if text is None else text
            self._names[id(value)] = (value, self._outputs.keep(whole))
        return self._names[id(value)][1]
