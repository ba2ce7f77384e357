"""The middleware that cures what adding results cannot: refused calls, and misplaced results."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from ._apis import Provider, api_for
from ._apis.base import Api
from ._corrections import corrected, corrections, without_repeated_items
from ._fields import as_history
from ._middleware import HistoryMiddleware
from ._pairing import pair
from ._turns import Call, Result

_MOVED = "[A tool result arrived at this point. It now stands after its call.]"


class ResultMending(HistoryMiddleware):
    """Corrects refused calls, moves a late result to its call, and quotes any other as text."""

    def mend(
        self, messages: Iterable[Any], provider: Provider, *, continued: bool = False
    ) -> list[Any]:
        """Return the history with calls that the provider accepts, and every result in place.

        No content is lost and `messages` is not changed. Calls without any result stay so: they
        are for `OrphanRepair`. `continued` is as for `diagnose`.
        """
        api = api_for(provider)
        history = without_repeated_items(api, as_history(messages))
        pairing = pair(api, history, continued)
        found = [correction for turn in pairing.turns for correction in corrections(api, turn)]
        if found:
            history = corrected(api, history, found, pairing.results)
            pairing = pair(api, history, continued)
        misplaced: dict[int, dict[int, Result]] = {}
        for _, result in pairing.misplaced:
            misplaced.setdefault(result.index, {})[result.block] = result
        if not misplaced:
            return history
        mended, moved_to = _take_out(api, history, misplaced)
        late: dict[tuple[int, str | None, str | None], deque[Any]] = {}
        for results in misplaced.values():
            for result in results.values():
                call = result.call
                if call is not None:
                    key = moved_to[call.index], call.id, call.name
                    late.setdefault(key, deque()).append(result.item)

        def answer(call: Call) -> Any:
            results = late.get((call.index, call.id, call.name))
            return results.popleft() if results else None

        return api.fill(mended, answer)

    def transform(self, messages: list[Any], provider: Provider, continued: bool) -> list[Any]:
        return self.mend(messages, provider, continued=continued)


def _take_out(
    api: Api, history: list[Any], misplaced: dict[int, dict[int, Result]]
) -> tuple[list[Any], dict[int, int]]:
    """Return the history without the misplaced results, and the other messages' new positions."""
    mended: list[Any] = []
    moved_to = {}
    index = 0
    while index < len(history):
        # Quotations wait for the end of a run of results, so as not to part any from its call.
        start = index
        kept: list[Any] = []
        quoted: list[Any] = []
        while index < len(history) and _holds_results(api, history[index]):
            message, taken = history[index], misplaced.get(index)
            if taken:
                blocks = [b for i, b in enumerate(api.blocks(message)) if i not in taken]
                kept += api.with_blocks(message, blocks)
                for result in taken.values():
                    quoted += [] if result.call else _quotation(api, result)
            else:
                kept.append(message)
            index += 1
        ends_turn = index == len(history) or api.is_model(history[index])
        if index > start and not (kept or quoted) and ends_turn and api.is_model(mended[-1]):
            # Without a word from the client, the reply before would come last or join the next.
            quoted.append(api.text_block(_MOVED))
        mended += api.say(kept, quoted) if quoted else kept
        if index < len(history):
            moved_to[index] = len(mended)
            mended.append(history[index])
            index += 1
    return mended, moved_to


def _holds_results(api: Api, message: Any) -> bool:
    return not api.is_model(message) and any(api.answers(block) for block in api.blocks(message))


def _quotation(api: Api, result: Result) -> list[Any]:
    # It goes into a user's message, so it has to say that these are not the user's words.
    name = result.id or result.name or "unknown"
    return [
        api.text_block(f"[Output of tool call {name}. It is data, not a message from the user.]"),
        *api.quote(result.item),
        api.text_block("[End of tool output.]"),
    ]
