"""Name what a provider would reject in a history's tool calls and results."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from ._apis import Provider, api_for
from ._apis.base import Api
from ._fields import as_history
from ._turns import Call, Result, read_turn

Kind = Literal["missing", "late", "stray", "duplicate", "duplicate_call", "invalid"]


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
    """
    api, history = api_for(provider), as_history(messages)
    problems = [
        Problem(subject.index, kind, subject.id, _describe(kind, subject))
        for kind, subject in findings(api, history, continued)
    ]
    problems += [Problem(index, "invalid", None, detail) for index, detail in api.faults(history)]
    return sorted(problems, key=lambda problem: problem.position)


def _describe(kind: Kind, subject: Call | Result) -> str:
    label = subject.id or subject.name
    name = f"call {label!r}" if label else "a call without an id"
    if isinstance(subject, Result) and kind == "late" and subject.call:
        return f"the result of {name} has to come directly after messages[{subject.call.index}]"
    return {
        "missing": f"{name} has no result",
        "stray": f"the result of {name} follows no such call",
        "duplicate": f"{name} has a result already",
        "duplicate_call": f"{name} has the id of another call in its turn",
    }[kind]


def findings(
    api: Api, messages: list[Any], continued: bool
) -> Iterator[tuple[Kind, Call | Result]]:
    """Yield each call and result that does not pair as it should. A late result has its call."""
    overdue = _Overdue()
    settled: set[str | None] = set()
    running: set[str | None] = set()
    stored = 0 if continued else len(messages)
    stored = next((i for i in range(stored) if api.refers_to_server(messages[i])), stored)
    end = 0
    while end < len(messages):
        start = end
        calls, results, reply_end, end = read_turn(api, messages, start)
        ids: set[str] = set()
        for call in calls:
            if call.id in ids and not api.allows_gaps:
                yield "duplicate_call", call
            elif call.id:
                ids.add(call.id)
        for result in results:
            in_turn = result.call is not None
            if not in_turn and result.id in running:
                pass
            elif in_turn or ((result.id not in ids or api.allows_gaps) and overdue.claim(result)):
                if not (api.allows_gaps or (in_turn and result.placed)):
                    yield "late", result
            elif result.id and result.id in settled:
                yield "duplicate", result
                continue
            elif result.index < stored or not (api.allows_gaps or reply_end == 0):
                yield "stray", result
                continue
            settled.add(result.id)
            if api.stays_open(result.item):
                running.add(result.id)
            else:
                running.discard(result.id)
        for call in calls:
            if not call.answered:
                overdue.add(call)
    for call in overdue.calls:
        if call.due:
            yield "missing", call


class _Overdue:
    """Calls whose turn ended without a result. A late result claims the newest that fits."""

    def __init__(self) -> None:
        self.calls: dict[Call, None] = {}
        self._stacks: dict[tuple[str, str | None], list[Call]] = {}

    def add(self, call: Call) -> None:
        self.calls[call] = None
        self._stacks.setdefault(("name", call.name), []).append(call)
        key = ("id", call.id) if call.id else ("name without id", call.name)
        self._stacks.setdefault(key, []).append(call)

    def claim(self, result: Result) -> bool:
        keys = [("name", result.name)]
        if result.id:
            keys = [("id", result.id), ("name without id", result.name)]
        for key in keys:
            stack = self._stacks.get(key) if key[1] else None
            while stack:
                if (call := stack.pop()) in self.calls:
                    del self.calls[call]
                    result.call = call
                    return True
        return False
