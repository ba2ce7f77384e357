"""The middleware that gives every unanswered tool call a placeholder result."""

from collections.abc import Iterable
from typing import Any

from ._apis import Provider, api_for
from ._fields import as_history
from ._middleware import HistoryMiddleware
from ._outcome import Outcome

# Do not reword this. Prompt caches and thinking signatures of running conversations cover it.
_DEFAULT_MESSAGE = (
    "Error: no result was recorded for this tool call, so its outcome is unknown. "
    "It may have run fully, in part or not at all. Check before you repeat it."
)


class OrphanRepair(HistoryMiddleware):
    """Adds a placeholder result, which says `message`, for each tool call that has none.

    Raises `TypeError` or `ValueError` unless `message` is text that is not blank.
    """

    def __init__(self, message: str = _DEFAULT_MESSAGE) -> None:
        if not isinstance(message, str):
            raise TypeError(f"message must be a string, not {type(message).__name__}.")
        if not message.strip():
            raise ValueError("message must not be blank: providers refuse an empty error result.")
        self.message = message

    def repair(self, messages: Iterable[Any], provider: Provider) -> list[Any]:
        """Return the history with a result for every call.

        Nothing is removed, replaced or reordered, and `messages` is not changed. A list that
        needs no repair is returned itself, not a copy.
        """
        api, placeholder = api_for(provider), Outcome(self.message, True)
        return api.fill(as_history(messages), lambda call: api.result(call, placeholder))

    def transform(self, messages: list[Any], provider: Provider, continued: bool) -> list[Any]:
        return self.repair(messages, provider)
