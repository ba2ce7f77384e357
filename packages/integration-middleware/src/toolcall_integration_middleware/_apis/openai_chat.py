"""OpenAI Chat Completions: a run of tool messages follows the message with the calls."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from toolcall_spi import Definition

from .._fields import as_text, field, listed, replaced, text, without
from .._outcome import Outcome, data_url, image_label
from .._turns import Call
from .base import Api, Part


class OpenAIChat(Api):
    methods: ClassVar[Mapping[str, str]] = {
        f"chat.completions.{method}": "messages" for method in ("create", "parse", "stream")
    }
    cut_off = ("length", "model_length", "content_filter", "error")
    paths: ClassVar[Mapping[Part, str]] = {
        "id": "id",
        "name": "function.name",
        "arguments": "function.arguments",
        "result_id": "tool_call_id",
    }
    id_pattern = re.compile(r".{1,40}", re.DOTALL)
    argument_types: ClassVar[tuple[type, ...]] = (str,)

    def maybe_unanswered(self, messages: list[Any]) -> Iterator[int]:
        # Nearly every turn has its results directly after its calls, in the same order. Skipping
        # those here, with plain dicts read directly, is what keeps repair quick.
        index, count = -1, len(messages) - 1
        while index < count:
            index += 1
            message = messages[index]
            if type(message) is dict:
                if "tool_calls" not in message:
                    continue
                calls = message["tool_calls"]
            else:
                calls = field(message, "tool_calls")
            start = index
            if type(calls) is list:
                try:
                    for call in calls:
                        result = messages[index + 1]
                        if (call["id"] if type(call) is dict else call.id) != (
                            result["tool_call_id"] if type(result) is dict else result.tool_call_id
                        ):
                            break
                        index += 1
                    else:
                        continue
                except LookupError, TypeError, AttributeError:
                    pass  # The turn has another shape, and is left to the full reading.
            elif calls is None:
                continue
            yield start

    def is_model(self, message: Any) -> bool:
        role: object = message.get("role") if type(message) is dict else field(message, "role")
        return role == "assistant"

    def calls(self, message: Any, index: int) -> list[Call]:
        calls = []
        for position, call in enumerate(listed(field(message, "tool_calls"))):
            # Some compatible servers give every call an empty id, and expect it back.
            id = call.get("id") if type(call) is dict else field(call, "id")
            calls.append(Call(index, position, call, id if isinstance(id, str) else None))
        return calls

    def path(self, item: Any, part: Part) -> str | None:
        # A custom tool's call holds free text in place of a function.
        if part in ("name", "arguments") and field(item, "function") is None:
            return None
        return self.paths[part]

    def lacks_id(self, call: Call) -> bool:
        return call.id is None

    def call_list(self, message: Any) -> Sequence[Any]:
        return listed(field(message, "tool_calls"))

    def with_call_list(self, message: Any, items: list[Any]) -> list[Any]:
        return [replaced(message, "tool_calls", items)]

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        if (block.get("role") if type(block) is dict else field(block, "role")) != "tool":
            return None
        id = field(block, "tool_call_id")
        return id if isinstance(id, str) else None, None

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, message in enumerate(messages):
            if field(message, "tool_calls") == []:
                yield index, "tool_calls may be left out, but may not be empty"

    def result(self, call: Call, outcome: Outcome) -> Any:
        if call.id is None:
            return None
        return {"role": "tool", "tool_call_id": call.id, "content": outcome.text}

    def answer(self, outcomes: Mapping[Call, Outcome]) -> list[Any]:
        # A tool message holds only text, so images follow the results in a user message.
        blocks = []
        for call, outcome in outcomes.items():
            for number, image in enumerate(outcome.images, 1):
                picture = {"type": "image_url", "image_url": {"url": data_url(image)}}
                blocks += [self.text_block(image_label(number, call.id)), picture]
        results = super().answer(outcomes)
        return self.say(results, blocks) if blocks else results

    def text_block(self, content: str) -> Any:
        return {"type": "text", "text": content}

    def quote(self, result: Any) -> list[Any]:
        content = field(result, "content")
        return list(listed(content)) or ([self.text_block(as_text(content))] if content else [])

    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        return [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": False,
                },
            }
            for tool in definitions
        ]

    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        if self.is_model(reply):
            return _sendable(reply), None
        for choice in listed(field(reply, "choices")):
            message = field(choice, "message")
            if self.is_model(message):
                return _sendable(message), field(choice, "finish_reason")
        return None

    def request(self, call: Call) -> tuple[str | None, Any]:
        if custom := field(call.item, "custom"):
            return text(custom, "name"), field(custom, "input")
        function = field(call.item, "function")
        return text(function, "name"), field(function, "arguments")


def _sendable(message: Any) -> list[Any]:
    """Return a reply's message in a form that a request may hold, or nothing if it is empty."""
    if field(message, "tool_calls") == []:
        message = without(message, "tool_calls")
    if any(field(message, key) for key in ("content", "tool_calls", "function_call", "audio")):
        return [message]
    refusal = text(message, "refusal")
    return [{"role": "assistant", "content": refusal}] if refusal else []
