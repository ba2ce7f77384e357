"""Name what a provider would reject in a history's tool calls and results."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from ._apis import Provider, api_for
from ._apis.base import Api
from ._corrections import Correction, corrections
from ._fields import as_history
from ._pairing import Misplacement, pair
from ._turns import Call, Result

Kind = Literal[
    "missing",
    "late",
    "stray",
    "duplicate",
    "duplicate_call",
    "duplicate_item",
    "invalid_id",
    "invalid_name",
    "invalid_arguments",
    "invalid",
]


class Problem(NamedTuple):
    """One reason to reject a history. `position` is the index of the message."""

    position: int
    kind: Kind
    call_id: str | None
    detail: str

    def __str__(self) -> str:
        return f"messages[{self.position}]: {self.detail}"


def diagnose(
    messages: Iterable[Any], provider: Provider, *, continued: bool = False
) -> list[Problem]:
    """Return the problems in a history's tool calls and results, in order of position.

    `continued` says that the server holds the start of the conversation, as it does under
    `previous_response_id`, so that results may answer calls that are not in `messages`.
    Raises `ValueError` for an unknown provider, and `TypeError` if `messages` is not a history.
    """
    api, history = api_for(provider), as_history(messages)
    pairing = pair(api, history, continued)
    problems = [
        Problem(correction.call.index, kind, correction.call.id, detail)
        for turn in pairing.turns
        for correction in corrections(api, turn)
        for kind, detail in _call_faults(api, correction)
    ]
    problems += [
        Problem(result.index, kind, result.id, _misplacement(kind, result))
        for kind, result in pairing.misplaced
    ]
    problems += [
        Problem(call.index, "missing", call.id, f"{_label(call)} has no result")
        for call in pairing.missing
    ]
    problems += [
        Problem(index, "duplicate_item", None, "an earlier item has the same id")
        for index in api.repeated_items(history)
    ]
    problems += [Problem(index, "invalid", None, detail) for index, detail in api.faults(history)]
    return sorted(problems, key=lambda problem: problem.position)


def _call_faults(api: Api, correction: Correction) -> Iterator[tuple[Kind, str]]:
    label = _label(correction.call)
    if correction.repeats_id:
        yield "duplicate_call", f"{label} has the id of another call in its turn"
    elif "id" in correction.values:
        yield "invalid_id", f"{label} needs an id that matches {api.id_pattern.pattern}"
    if "name" in correction.values:
        yield "invalid_name", f"{label} needs a tool name that matches {api.name_pattern.pattern}"
    if "arguments" in correction.values:
        form = "the JSON text of an object" if api.argument_types[0] is str else "an object"
        yield "invalid_arguments", f"the arguments of {label} are not {form}"


def _misplacement(kind: Misplacement, result: Result) -> str:
    label = _label(result)
    if result.call is not None:
        return f"the result of {label} has to come directly after messages[{result.call.index}]"
    if kind == "stray":
        return f"the result of {label} follows no such call"
    return f"{label} has a result already"


def _label(subject: Call | Result) -> str:
    name = subject.id or subject.name
    return f"call {name!r}" if name else "a call without an id"
