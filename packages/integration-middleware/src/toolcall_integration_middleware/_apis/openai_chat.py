"""OpenAI Chat Completions: a run of tool messages follows the message with the calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .._fields import as_text, field, listed, text
from .._turns import Call
from .base import IRREGULAR, Api

if TYPE_CHECKING:
    from toolcall_spi import Definition


class OpenAIChat(Api):
    methods: ClassVar[Mapping[str, str]] = {
        f"chat.completions.{method}": "messages" for method in ("create", "parse", "stream")
    }
    cut_off = ("length", "model_length", "content_filter", "error")

    def suspects(self, messages: list[Any]) -> Iterator[int]:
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
                except IRREGULAR:
                    pass
            elif calls is None:
                continue
            yield start

    def is_model(self, message: Any) -> bool:
        role: object = message.get("role") if type(message) is dict else field(message, "role")
        return role == "assistant"

    def calls(self, message: Any, index: int) -> list[Call]:
        calls = []
        for call in listed(field(message, "tool_calls")):
            # Some compatible servers give every call an empty id, and expect it back.
            id = call.get("id") if type(call) is dict else field(call, "id")
            calls.append(Call(index, call, id if isinstance(id, str) else None))
        return calls

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        if (block.get("role") if type(block) is dict else field(block, "role")) != "tool":
            return None
        id = field(block, "tool_call_id")
        return id if isinstance(id, str) else None, None

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, message in enumerate(messages):
            if field(message, "tool_calls") == []:
                yield index, "tool_calls may be left out, but may not be empty"

    def result(self, call: Call, content: str, failed: bool) -> Any:
        if call.id is None:
            return None
        return {"role": "tool", "tool_call_id": call.id, "content": content}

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
            return [reply], None
        for choice in listed(field(reply, "choices")):
            if self.is_model(message := field(choice, "message")):
                return [message], field(choice, "finish_reason")
        return None

    def request(self, call: Call) -> tuple[str | None, Any]:
        if custom := field(call.item, "custom"):
            return text(custom, "name"), field(custom, "input")
        function = field(call.item, "function")
        return text(function, "name"), field(function, "arguments")
