"""Pair every call of a history with its result, wherever that stands."""

from typing import Any, Literal, NamedTuple

from ._apis.base import Api
from ._turns import Call, Result, read_turn

Misplacement = Literal["late", "stray", "duplicate"]


class Pairing(NamedTuple):
    """What `pair` found. Each result that belongs to a call has it in `call`."""

    turns: list[list[Call]]
    results: list[Result]
    misplaced: list[tuple[Misplacement, Result]]
    missing: list[Call]


def pair(api: Api, messages: list[Any], continued: bool) -> Pairing:
    """Read a history. `continued` says that the server holds its start."""
    pairing, overdue = Pairing([], [], [], []), _Overdue()
    # The ids that have a result, and those of them whose result says that more will follow.
    settled: set[str | None] = set()
    running: set[str | None] = set()
    # From this position on, a result may answer a call that only the server holds.
    stored = 0 if continued else len(messages)
    stored = next((i for i in range(stored) if api.refers_to_server(messages[i])), stored)
    end = 0
    while end < len(messages):
        calls, results, reply_end, end = read_turn(api, messages, end)
        pairing.turns.append(calls)
        pairing.results.extend(results)
        ids = {call.id for call in calls if call.id}
        for result in results:
            in_turn = result.call is not None
            if not in_turn and result.id in running:
                pass
            elif in_turn or ((result.id not in ids or api.allows_gaps) and overdue.claim(result)):
                if not (api.allows_gaps or (in_turn and result.placed)):
                    pairing.misplaced.append(("late", result))
            elif result.id and result.id in settled:
                pairing.misplaced.append(("duplicate", result))
                continue
            elif result.index < stored or not (api.allows_gaps or reply_end == 0):
                pairing.misplaced.append(("stray", result))
                continue
            settled.add(result.id)
            if api.stays_open(result.item):
                running.add(result.id)
            else:
                running.discard(result.id)
        for call in calls:
            if not call.answered:
                overdue.add(call)
    pairing.missing.extend(call for call in overdue.calls if call.due)
    return pairing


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
