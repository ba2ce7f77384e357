"""Find the calls whose id, name or arguments an API would refuse, and correct them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NoReturn

from ._apis.base import Api, Part
from ._fields import as_text, field_at, is_record, replaced
from ._turns import Call, Result

# Arguments that are not a JSON object are kept as text under this key, so nothing is lost.
_INVALID_KEY = "invalid_json"


class Correction:
    """What has to change in one call.

    `values` has the new value of each part that is refused. `repeats_id` says that an earlier call
    of the turn has the same id, and `is_copy` that it is that very call again, which is removed.
    """

    def __init__(self, call: Call) -> None:
        self.call = call
        self.values: dict[Part, Any] = {}
        self.repeats_id = self.is_copy = False


def corrections(api: Api, turn: list[Call], *, is_reply: bool = False) -> Iterator[Correction]:
    """Yield a correction for each call of a turn that needs one.

    `is_reply` says that the turn has just come from the provider. The form of its ids is then left
    alone, since a compatible host may issue ids of its own kind and need them back.
    """
    seen_ids: set[str] = set()
    seen_calls: set[tuple[int, str]] = set()
    for position, call in enumerate(turn):
        if not (api.is_runnable(call) and _is_editable(api, call)):
            continue
        correction = Correction(call)
        needs_id = api.lacks_id(call)
        if call.id and not needs_id:
            # Within one message, the same id, name and arguments are a stream's doubling. In a
            # later message they are the model calling again.
            identity = (0 if is_reply else call.index, _fingerprint(api, call))
            correction.repeats_id = call.id in seen_ids and not api.allows_gaps
            correction.is_copy = identity in seen_calls
            needs_id = correction.repeats_id or not (is_reply or api.id_pattern.fullmatch(call.id))
            seen_ids.add(call.id)
            seen_calls.add(identity)
        if not correction.is_copy:
            if needs_id and api.path(call.item, "id"):
                correction.values["id"] = _new_id(api, call, position)
            correction.values |= _corrected_request(api, call)
        if correction.is_copy or correction.values:
            yield correction


def corrected(
    api: Api, messages: list[Any], found: Iterable[Correction], results: Iterable[Result] = ()
) -> list[Any]:
    """Return the history with the corrections made. `results` follow their calls to a new id."""
    by_call = {correction.call: correction for correction in found}
    if not by_call:
        return messages
    by_message: dict[int, list[Correction]] = {}
    for call, correction in by_call.items():
        by_message.setdefault(call.index, []).append(correction)
    new_ids: dict[int, dict[int, str]] = {}
    for result in results:
        # A result without an id, which Gemini allows, pairs by name and stays so.
        if result.id and result.call in by_call and "id" in by_call[result.call].values:
            new_ids.setdefault(result.index, {})[result.block] = by_call[result.call].values["id"]

    history: list[Any] = []
    for index, message in enumerate(messages):
        if index in by_message:
            history += _with_corrected_calls(api, message, by_message[index])
        elif index in new_ids:
            blocks = list(api.blocks(message))
            for position, id in new_ids[index].items():
                blocks[position] = _with_parts(api, blocks[position], {"result_id": id})
            history += api.with_blocks(message, blocks)
        else:
            history.append(message)
    return history


def without_repeated_items(api: Api, messages: list[Any]) -> list[Any]:
    """Return the history with no message id twice, if the API has such ids."""
    replacements = api.repeated_items(messages)
    if not replacements:
        return messages
    return [kept for i, message in enumerate(messages) for kept in replacements.get(i, [message])]


def _fingerprint(api: Api, call: Call) -> str:
    """Return a text that two calls share if only the spacing of their arguments' JSON differs."""
    name, arguments = api.request(call)
    parsed = _parsed(arguments) if isinstance(arguments, str) else None
    return repr((call.id, name, arguments if parsed is None else parsed))


def _is_editable(api: Api, call: Call) -> bool:
    """Whether the call has its API's shape. Any other is left for the provider to judge."""
    holder = (api.path(call.item, "name") or "").rpartition(".")[0]
    return is_record(field_at(call.item, holder) if holder else call.item)


def _with_corrected_calls(api: Api, message: Any, found: list[Correction]) -> list[Any]:
    items: list[Any] = list(api.call_list(message))
    for correction in reversed(found):
        position = correction.call.position
        if correction.is_copy:
            del items[position]
        else:
            items[position] = _with_parts(api, items[position], correction.values)
    return api.with_call_list(message, items)


def _with_parts(api: Api, item: Any, values: Mapping[Part, Any]) -> Any:
    for part, value in values.items():
        item = replaced(item, api.path(item, part) or "", value)
    return item


def _new_id(api: Api, call: Call, position: int) -> str:
    """Return nine letters and digits, which every API accepts, and the same on every request."""
    seed = ascii((call.id, position, api.request(call)[0]))
    return hashlib.sha256(seed.encode()).hexdigest()[:9]


def _corrected_request(api: Api, call: Call) -> dict[Part, Any]:
    """Return a new name or new arguments for a function's call, if it needs them."""
    name_path, arguments_path = api.path(call.item, "name"), api.path(call.item, "arguments")
    if name_path is None or arguments_path is None:
        return {}
    values: dict[Part, Any] = {}
    name = field_at(call.item, name_path)
    if not (isinstance(name, str) and api.name_pattern.fullmatch(name)):
        values["name"] = re.sub(r"[^A-Za-z0-9_-]", "_", as_text(name or "unnamed"))[:64]

    arguments = field_at(call.item, arguments_path)
    parsed = _parsed(arguments) if isinstance(arguments, str) else arguments
    is_object = isinstance(parsed, Mapping)
    if not (isinstance(arguments, api.argument_types) and (is_object or arguments is None)):
        if not is_object:
            said = "" if arguments is None else as_text(arguments)
            parsed = {_INVALID_KEY: said} if said.strip() else {}
        values["arguments"] = as_text(parsed) if api.argument_types[0] is str else parsed
    return values


def _parsed(arguments: str) -> Any:
    """Return what JSON text stands for, or None if it is not JSON."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        return json.loads(arguments, parse_constant=refuse)
    except ValueError, RecursionError:
        return None
