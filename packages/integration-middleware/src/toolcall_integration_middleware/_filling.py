"""Put the results that a history lacks where its API wants them."""

from collections.abc import Callable, Iterable
from typing import Any

from ._turns import Call, Result, Shapes, read_turn


def fill(api: Shapes, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
    """Insert `answer(call)` for each call without a result. Return `messages` if there is none."""
    filled: list[Any] = []
    # The messages before `copied` are in `filled`, and those before `read` have been looked at.
    copied = read = 0
    for start in api.maybe_unanswered(messages):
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
            elif index < read and api.shares(messages[index]):
                message = messages[index]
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
    """Place new results so that all follow the order of their calls.

    Returns, for each message, the new results that go before each of its blocks.
    """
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
