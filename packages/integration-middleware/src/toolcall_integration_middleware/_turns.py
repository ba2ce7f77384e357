"""Pair the calls of one turn with its results, and put missing results in their place.

A turn is a reply of the model and all that the client sends before the next one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any


class Call:
    """A tool call in message `index`.

    It has a `name` if the API pairs by name. One that is not `due` needs no result from the client.
    """

    __slots__ = ("answered", "due", "id", "index", "item", "name")

    def __init__(
        self, index: int, item: Any, id: str | None, name: str | None = None, due: bool = True
    ) -> None:
        self.index, self.item, self.id = index, item, id
        self.name, self.due, self.answered = name, due, False


class Result:
    """A tool result in message `index`. It is `placed` if it stands where the API wants it."""

    __slots__ = ("block", "call", "id", "index", "item", "name", "placed")

    def __init__(
        self, index: int, block: int, item: Any, id: str | None, name: str | None, placed: bool
    ) -> None:
        self.index, self.block, self.item = index, block, item
        self.id, self.name, self.placed = id, name, placed
        self.call: Call | None = None


class Shapes(ABC):
    """How an API writes turns. The defaults suit one whose results are messages of their own."""

    # Whether adjacent messages of the model count as one reply.
    merges_replies = False
    # Whether results have to keep the order of their calls.
    pairs_by_position = False

    @abstractmethod
    def is_model(self, message: Any) -> bool:
        """Whether the message is the model's."""

    @abstractmethod
    def calls(self, message: Any, index: int) -> list[Call]:
        """Return the calls in a message of the model that expect a result from the client."""

    @abstractmethod
    def answers(self, block: Any) -> tuple[str | None, str | None] | None:
        """For a result, return its call's id, and its name if the API pairs by name."""

    def suspects(self, messages: list[Any]) -> Iterable[int]:
        """Return, in order, the messages that may have an unanswered call.

        This is the only code that sees every message of a sound history, so an API skips here
        the turns that it can tell at a glance are complete.
        """
        return range(len(messages))

    def blocks(self, message: Any) -> Sequence[Any]:
        """Return the pieces of a message, each of which may be a result."""
        return (message,)

    def with_blocks(self, message: Any, blocks: list[Any]) -> list[Any]:
        """Return what stands for a message once its pieces are `blocks`."""
        return blocks

    def result_messages(self, results: list[Any]) -> list[Any]:
        """Return new messages that carry results."""
        return results

    def joins(self, previous: Any, message: Any) -> bool:
        """Whether results may run on from one of the client's messages into the next."""
        return True

    def interrupts(self, block: Any) -> bool:
        """Whether results may not follow this block, which is not one itself."""
        return True

    def shares(self, message: Any) -> bool:
        """Whether results have to go into this message, which has none, and not before it."""
        return False

    def reply_ends(self, calls: list[Call]) -> list[int]:
        """For each call, return the first message after which its result could stand."""
        return [call.index for call in calls]


def read_turn(
    api: Shapes, messages: list[Any], start: int
) -> tuple[list[Call], list[Result], int, int]:
    """Return a turn's calls, its results with their calls set, its reply's end and its own end."""
    calls: list[Call] = []
    results: list[Result] = []
    index = reply_end = start
    count = len(messages)
    placed = True
    while index < count:
        message = messages[index]
        if not api.is_model(message):
            if placed and index > reply_end:
                placed = api.joins(messages[index - 1], message)
            position = 0
            for block in api.blocks(message):
                if key := api.answers(block):
                    results.append(Result(index, position, block, key[0], key[1], placed))
                elif placed:
                    placed = not api.interrupts(block)
                position += 1  # noqa: SIM113 (enumerate costs more than most of these loops)
        elif index == start or (index == reply_end and api.merges_replies):
            calls += api.calls(message, index)
            reply_end += 1
        else:
            break
        index += 1
    if results and calls:
        _pair(calls, results)
    return calls, results, reply_end, index


def _pair(calls: list[Call], results: list[Result]) -> None:
    # Calls are taken from the end of these lists. Among equals that is the first call of the
    # newest message: a model that was shown a placeholder often makes the same call again.
    ranked = calls[::-1]
    if calls[0].index != calls[-1].index:
        ranked.sort(key=lambda call: call.index)
    by_id: dict[str | None, list[Call]] = {}
    for call in ranked:
        if call.id in by_id:
            by_id[call.id].append(call)
        else:
            by_id[call.id] = [call]
    unpaired = []
    for result in results:
        if result.id is not None and (same := by_id.get(result.id)):
            result.call = call = same.pop()
            call.answered = True
        elif result.name:
            unpaired.append(result)
    if unpaired:
        _pair_by_name(ranked, unpaired)


def _pair_by_name(ranked: list[Call], results: list[Result]) -> None:
    by_name: dict[tuple[str | None, bool], list[Call]] = {}
    for call in ranked:
        if not call.answered:
            by_name.setdefault((call.name, bool(call.id)), []).append(call)
    # Two different ids never pair, so a result that has one goes first and takes a call without.
    for result in sorted(results, key=lambda result: not result.id):
        same = by_name.get((result.name, False))
        if not same and not result.id:
            same = by_name.get((result.name, True))
        if same:
            result.call = call = same.pop()
            call.answered = True


def fill(api: Shapes, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
    """Insert `answer(call)` for each call without a result. Return `messages` if there is none."""
    filled: list[Any] = []
    copied = read = 0
    for start in api.suspects(messages):
        if start < read:
            continue
        calls, results, reply_end, read = read_turn(api, messages, start)
        groups = [(reply_end, calls)] if reply_end == start + 1 else _split(api, calls, reply_end)
        for index, group in groups:
            new = {}
            for call in group:
                if call.due and not call.answered and (result := answer(call)) is not None:
                    new[call] = result
            if not new:
                continue
            filled += messages[copied:index]
            copied = index
            if results and index == reply_end and results[0].placed:
                copied = _merge(api, messages, filled, index, calls, results, new)
            elif index < read and api.shares(message := messages[index]):
                filled += api.with_blocks(message, [*new.values(), *api.blocks(message)])
                copied += 1
            else:
                filled += api.result_messages([*new.values()])
    if not filled:
        return messages
    filled += messages[copied:]
    return filled


def _split(api: Shapes, calls: list[Call], reply_end: int) -> Iterable[tuple[int, list[Call]]]:
    """Group the calls of a reply of several messages by the index that their results go before.

    A message before the first answered call may once have ended the history. Its results stay
    directly after it, where an earlier request had them.
    """
    first = reply_end
    for call in calls:
        if call.answered:
            first = call.index
            break
    if calls and calls[0].index == calls[-1].index:
        return [(reply_end if first < reply_end else calls[0].index + 1, calls)]
    groups: dict[int, list[Call]] = {}
    for call, end in zip(calls, api.reply_ends(calls), strict=True):
        groups.setdefault(end + 1 if end < first else reply_end, []).append(call)
    return groups.items()


def _merge(
    api: Shapes,
    messages: list[Any],
    filled: list[Any],
    start: int,
    calls: list[Call],
    results: list[Result],
    new: dict[Call, Any],
) -> int:
    """Copy messages to `filled` with `new` among their results. Return the next one to copy."""
    last = results[-1] if results[-1].placed else [r for r in results if r.placed][-1]
    if not api.pairs_by_position:
        message, after = messages[last.index], last.block + 1
        blocks = [*api.blocks(message)]
        blocks[after:after] = new.values()
        filled += messages[start : last.index]
        filled += api.with_blocks(message, blocks)
        return last.index + 1
    for index, spots in _in_call_order(calls, results, last, new).items():
        blocks = [*api.blocks(messages[index])]
        for position in reversed(spots):
            blocks[position:position] = spots[position]
        filled += messages[start:index]
        filled += api.with_blocks(messages[index], blocks)
        start = index + 1
    return start


def _in_call_order(
    calls: list[Call], results: list[Result], last: Result, new: dict[Call, Any]
) -> dict[int, dict[int, list[Any]]]:
    """Return, for each message, what goes before which of its blocks."""
    inserts: dict[int, dict[int, list[Any]]] = {}
    ranks: dict[Call | None, int] = {call: rank for rank, call in enumerate(calls)}
    waiting = [*reversed(new)]
    for result in results:
        while waiting and result.placed and ranks[waiting[-1]] < ranks.get(result.call, -1):
            spot = inserts.setdefault(result.index, {}).setdefault(result.block, [])
            spot.append(new[waiting.pop()])
    if waiting:
        rest = [new[call] for call in reversed(waiting)]
        inserts.setdefault(last.index, {})[last.block + 1] = rest
    return inserts
