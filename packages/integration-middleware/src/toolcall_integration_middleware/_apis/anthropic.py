"""Anthropic Messages: result blocks open the user turn that follows the calls."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from toolcall_spi import Definition, Image

from .._fields import as_text, field, field_at, text
from .._outcome import Outcome
from .._turns import Call
from .base import BlockApi, Part

# What a result may hold that a user's message may hold too.
_USER_BLOCKS = ("text", "image", "document", "search_result")
_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Anthropic(BlockApi):
    methods: ClassVar[Mapping[str, str]] = {
        **{
            f"messages.{method}": "messages"
            for method in ("create", "stream", "parse", "count_tokens")
        },
        "messages.batches.create": "requests.*.params.messages",
    }
    continuations = ("thread.previous_message_id",)
    resumptions = ("resumption.token",)
    cut_off = ("max_tokens", "model_context_window_exceeded", "server_timeout")
    rejected = ("refusal", "schema_enforcement_failed")
    paths: ClassVar[Mapping[Part, str]] = {
        "id": "id",
        "name": "name",
        "arguments": "input",
        "result_id": "tool_use_id",
    }
    id_pattern = re.compile(r"[A-Za-z0-9_-]+")
    name_pattern = re.compile(r"[A-Za-z0-9_-]{1,128}")

    def calls(self, message: Any, index: int) -> list[Call]:
        return [
            Call(index, position, block, text(block, "id"))
            for position, block in enumerate(self.blocks(message))
            if field(block, "type") == "tool_use"
        ]

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        return (text(block, "tool_use_id"), None) if field(block, "type") == "tool_result" else None

    def stays_open(self, result: Any) -> bool:
        return bool(field(result, "status") == "running")

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        yield from super().faults(messages)
        postponed: set[str | None] = set()
        for index, message in enumerate(messages):
            if self._ends_in_thinking(message) and self._is_followed(messages, index):
                yield index, "a reply may not end in a thinking block"
            for block in self.blocks(message):
                if field(block, "type") in _SERVER_CALLS:
                    postponed.add(text(block, "id"))
                elif self.is_model(message):
                    postponed.discard(text(block, "tool_use_id"))
                elif self.answers(block):
                    if field(block, "status") and field(block, "is_error") is not None:
                        yield index, "a tool_result may have status or is_error, but not both"
                elif postponed and field(message, "role") == "user":
                    yield index, "only tool results may follow a server tool that has yet to run"
                    postponed.clear()

    def _ends_in_thinking(self, message: Any) -> bool:
        return any(field(block, "type") in _THINKING for block in self.blocks(message)[-1:])

    def _is_followed(self, messages: list[Any], index: int) -> bool:
        return index + 1 < len(messages) and not self.is_model(messages[index + 1])

    def result(self, call: Call, outcome: Outcome) -> Any:
        if not call.id:
            return None
        content: str | list[Any] = outcome.text
        if outcome.images:
            content = [self.text_block(outcome.text), *map(_image_block, outcome.images)]
        block: dict[str, Any] = {"type": "tool_result", "tool_use_id": call.id, "content": content}
        if outcome.failed:
            block["is_error"] = True
        toolset = field(call.item, "toolset_name")
        if toolset:
            block["toolset_name"] = toolset
        return block

    def text_block(self, content: str) -> Any:
        return {"type": "text", "text": content}

    def quote(self, result: Any) -> list[Any]:
        blocks = [
            block if field(block, "type") in _USER_BLOCKS else self.text_block(as_text(block))
            for block in self.blocks(result)
        ]
        if field(result, "is_error") or field(result, "status") == "failed":
            blocks.insert(0, self.text_block("The call failed."))
        return self.without_blank_text(blocks)

    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        return [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in definitions
        ]

    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        if not self.is_model(reply):
            return None
        # A reply has fields that a request refuses, so only its content is kept.
        content, reason = field(reply, "content"), field(reply, "stop_reason")
        if not isinstance(content, str):
            content = self.without_blank_text(self.blocks(reply))
            # A reply that the model is to go on with is sent back whole.
            goes_on = reason == "pause_turn" or field_at(reply, "stop_details.resumption.token")
            # After a cut, the server will never give the result of a call that it was to run.
            unfinished = _THINKING + _SERVER_CALLS if reason in self.cut_off else _THINKING
            while not goes_on and content and field(content[-1], "type") in unfinished:
                content.pop()
        return [{"role": "assistant", "content": content}] if content else [], reason

    def request(self, call: Call) -> tuple[str | None, Any]:
        name, toolset = text(call.item, "name"), text(call.item, "toolset_name")
        return f"{toolset}.{name}" if toolset else name, field(call.item, "input")


def _image_block(image: Image) -> Any:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}
