"""What each API's module has to say about its wire shapes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from .._fields import field, listed
from .._turns import Call, Shapes, fill

if TYPE_CHECKING:
    from toolcall_spi import Definition

# What a quick scan raises on a turn of another shape, which it then leaves to the full reading.
IRREGULAR = (LookupError, TypeError, AttributeError)


class Api(Shapes, ABC):
    """One provider's language: its histories, its client's methods, its tools and replies."""

    # Client methods that send a history, and where in their keywords it stands: a dotted path in
    # which `*` is each item of a list, or several such paths with spaces between them.
    methods: ClassVar[Mapping[str, str]]
    # Keywords by which a request says that the server holds the start of the conversation.
    continuations: ClassVar[tuple[str, ...]] = ()
    # Keywords by which a request has the model go on with the reply that ends the history.
    resumptions: ClassVar[tuple[str, ...]] = ()
    # Reasons to stop after which a reply's last call may be incomplete.
    cut_off: ClassVar[tuple[str, ...]] = ()
    # Reasons to stop by which the provider disowns a reply, so that none of its calls may run.
    rejected: ClassVar[tuple[str, ...]] = ()
    # Whether any later position will do for a result.
    allows_gaps = False

    def fill(self, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
        """Insert `answer(call)`, unless that is None, for each call that has no result."""
        return fill(self, messages, answer)

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        """Yield the position and text of each breach of a rule that only this API has."""
        return iter(())

    def stays_open(self, result: Any) -> bool:
        """Whether more results may follow this one for the same call."""
        return False

    def refers_to_server(self, message: Any) -> bool:
        """Whether this stands for a stored message, which may hold any call."""
        return False

    def is_runnable(self, call: Call) -> bool:
        """Whether it is for the client to run this call."""
        return call.due

    @abstractmethod
    def result(self, call: Call, content: str, failed: bool) -> Any:
        """Build a call's result, or return None if text cannot answer it."""

    @abstractmethod
    def text_block(self, content: str) -> Any:
        """Build a piece of a user's message."""

    @abstractmethod
    def quote(self, result: Any) -> list[Any]:
        """Return all that a result holds, as pieces of a user's message."""

    def say(self, before: list[Any], blocks: list[Any]) -> list[Any]:
        """Return the client's messages `before`, followed by a user's content."""
        return [*before, {"role": "user", "content": blocks}]

    @abstractmethod
    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        """Return tool definitions in the form that a request takes."""

    @abstractmethod
    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        """Return a reply's messages and why it stopped, or None if it is no reply."""

    @abstractmethod
    def request(self, call: Call) -> tuple[str | None, Any]:
        """Return the name of a call's tool, and its arguments as an object or as JSON text."""


class BlockApi(Api):
    """An API whose calls and results are blocks in a message's content."""

    content = "content"
    merges_replies = True

    def is_model(self, message: Any) -> bool:
        role: object = message.get("role") if type(message) is dict else field(message, "role")
        return role == "assistant"

    def blocks(self, message: Any) -> Sequence[Any]:
        content = (
            message.get(self.content) if type(message) is dict else field(message, self.content)
        )
        if type(content) is list:
            return content
        return (content,) if isinstance(content, str) else listed(content)

    def with_blocks(self, message: Any, blocks: list[Any]) -> list[Any]:
        if not blocks:
            return []
        if type(message) is not dict and not isinstance(message, Mapping):
            message = {"role": field(message, "role")}
        return [{**message, self.content: blocks}]

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, message in enumerate(messages):
            if field(message, "role") == "user" and not field(message, self.content):
                yield index, "a user message may not be empty"

    def result_messages(self, results: list[Any]) -> list[Any]:
        return [{"role": "user", self.content: results}]
