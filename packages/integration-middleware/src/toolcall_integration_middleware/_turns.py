"""Pair the calls of one turn with its results.

A turn is a reply of the model and all that the client sends before the next one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any


class Call:
    """A tool call in message `index`, at `position` in the list that holds that message's calls.

    It has a `name` if the API pairs by name. One that is not `due` needs no result from the client.
    """

    __slots__ = ("answered", "due", "id", "index", "item", "name", "position")

    def __init__(
        self,
        index: int,
        position: int,
        item: Any,
        id: str | None,
        name: str | None = None,
        due: bool = True,
    ) -> None:
        self.index, self.position, self.item, self.id = index, position, item, id
        self.name, self.due, self.answered = name, due, False


class Result:
    """A tool result, which is block number `block` of message `index`.

    It is `placed` if it stands where the API wants it.
    """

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

    def maybe_unanswered(self, messages: list[Any]) -> Iterable[int]:
        """Return, in order, the messages that may have an unanswered call.

        An API may leave out turns that it can quickly tell are complete.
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
            for position, block in enumerate(api.blocks(message)):
                if key := api.answers(block):
                    results.append(Result(index, position, block, key[0], key[1], placed))
                elif placed:
                    placed = not api.interrupts(block)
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
    """Give each result its call, by id or else by name, and mark that call as answered."""
    # Calls are taken from the end of these lists. Among equals that is the first call of the
    # newest message: a model that was shown a placeholder often makes the same call again.
    ranked = calls[::-1]
    if calls[0].index != calls[-1].index:
        ranked.sort(key=lambda call: call.index)
    by_id: dict[str | None, list[Call]] = {}
    for call in ranked:
        by_id.setdefault(call.id, []).append(call)
    unpaired = []
    for result in results:
        same = None if result.id is None else by_id.get(result.id)
        if same:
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
