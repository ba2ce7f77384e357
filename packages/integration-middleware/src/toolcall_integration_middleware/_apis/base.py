"""What each API's module has to say about its wire shapes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

from toolcall_spi import Definition

from .._fields import field, listed, text
from .._filling import fill
from .._outcome import Outcome
from .._turns import Call, Shapes

# The fields that mending may correct: three of a call, and the call's id in a result.
Part = Literal["id", "name", "arguments", "result_id"]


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
    # Reasons to stop that mark a reply as refused or malformed, so none of its calls may run.
    rejected: ClassVar[tuple[str, ...]] = ()
    # Whether a result may stand anywhere after its call. Calls may then share an id, too.
    allows_gaps: ClassVar[bool] = False
    # The dotted path of each part, within a call or a result.
    paths: ClassVar[Mapping[Part, str]]
    # The ids and the tool names that the API accepts in a call.
    id_pattern: ClassVar[re.Pattern[str]]
    name_pattern: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    # The types that a call's arguments may have. The first is the usual one, and `str` is JSON.
    argument_types: ClassVar[tuple[type, ...]] = (Mapping,)

    def fill(self, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
        """Insert `answer(call)`, unless that is None, for each call that has no result."""
        return fill(self, messages, answer)

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        """Yield the position and text of each breach of a rule that only this API has."""
        return iter(())

    def path(self, item: Any, part: Part) -> str | None:
        """Return where a call or a result holds a part, or None if its kind has no such part."""
        return self.paths[part]

    def lacks_id(self, call: Call) -> bool:
        """Whether the call needs an id and has none."""
        return not call.id

    def repeated_items(self, messages: list[Any]) -> dict[int, list[Any]]:
        """For each message that may not have the id of an earlier one, return what replaces it."""
        return {}

    def call_list(self, message: Any) -> Sequence[Any]:
        """Return the list in a message of the model among whose items its calls are."""
        return self.blocks(message)

    def with_call_list(self, message: Any, items: list[Any]) -> list[Any]:
        """Return what stands for a message once its `call_list` is `items`."""
        return self.with_blocks(message, items)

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
    def result(self, call: Call, outcome: Outcome) -> Any:
        """Build a call's result, or return None if text cannot answer it."""

    def answer(self, outcomes: Mapping[Call, Outcome]) -> list[Any]:
        """Return the messages that follow a reply, with the results of all its calls."""
        return self.result_messages([self.result(*pair) for pair in outcomes.items()])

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
        """Return a reply's messages and why it stopped, or None if it is no reply.

        Empty messages and blocks, which a request may not hold, are left out.
        """

    @abstractmethod
    def request(self, call: Call) -> tuple[str | None, Any]:
        """Return the name of a call's tool, and its arguments as an object or as JSON text."""


class BlockApi(Api):
    """An API whose calls and results are blocks in a message's content."""

    content = "content"
    merges_replies = True

    def is_model(self, message: Any) -> bool:
        return text(message, "role") == "assistant"

    def blocks(self, message: Any) -> Sequence[Any]:
        content = field(message, self.content)
        return (content,) if isinstance(content, str) else listed(content)

    def with_blocks(self, message: Any, blocks: list[Any]) -> list[Any]:
        if not blocks:
            return []
        if not isinstance(message, Mapping):
            message = {"role": field(message, "role")}
        return [{**message, self.content: blocks}]

    def without_blank_text(self, blocks: Iterable[Any]) -> list[Any]:
        """Leave out the text blocks that say nothing, which Anthropic and Bedrock refuse."""
        texts = ((block, field(block, "text")) for block in blocks)
        return [block for block, said in texts if not isinstance(said, str) or said.strip()]

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, message in enumerate(messages):
            if field(message, "role") == "user" and not field(message, self.content):
                yield index, "a user message may not be empty"

    def result_messages(self, results: list[Any]) -> list[Any]:
        return [{"role": "user", self.content: results}]
