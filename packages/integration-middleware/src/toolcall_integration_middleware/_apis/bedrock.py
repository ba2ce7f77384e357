"""Bedrock Converse: result blocks open the one user message that follows the calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .._fields import as_text, field, listed, text
from .._turns import Call
from .base import IRREGULAR, BlockApi

if TYPE_CHECKING:
    from toolcall_spi import Definition


class Bedrock(BlockApi):
    methods: ClassVar[Mapping[str, str]] = {
        "converse": "messages",
        "converse_stream": "messages",
        "count_tokens": "input.converse.messages",
    }
    cut_off = ("max_tokens", "model_context_window_exceeded", "content_filtered")
    rejected = ("guardrail_intervened", "malformed_model_output", "malformed_tool_use")

    def suspects(self, messages: list[Any]) -> Iterator[int]:
        for index, message in enumerate(messages):
            try:
                if message["role"] != "assistant":
                    continue
                content = message["content"]
                if type(content) is list:
                    position = 0
                    for block in content:
                        if "toolUse" in block:
                            result = messages[index + 1]["content"][position]["toolResult"]
                            if result["toolUseId"] != block["toolUse"]["toolUseId"]:
                                break
                            position += 1
                    else:
                        continue
            except IRREGULAR:
                pass
            yield index

    def calls(self, message: Any, index: int) -> list[Call]:
        return [
            Call(index, use, text(use, "toolUseId"), due=field(use, "type") != "server_tool_use")
            for block in self.blocks(message)
            if (use := field(block, "toolUse"))
        ]

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        result = field(block, "toolResult")
        return (text(result, "toolUseId"), None) if result else None

    def joins(self, previous: Any, message: Any) -> bool:
        return False

    def interrupts(self, block: Any) -> bool:
        return not field(block, "cachePoint")

    def shares(self, message: Any) -> bool:
        # Roles have to alternate, so results cannot have a message of their own before this one.
        return field(message, "role") == "user" and bool(listed(field(message, "content")))

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        yield from super().faults(messages)
        for index, message in enumerate(messages):
            for block in self.blocks(message):
                result = field(block, "toolResult")
                if field(result, "status") == "error" and not field(result, "content"):
                    yield index, "a toolResult with status error needs content"

    def result(self, call: Call, content: str, failed: bool) -> Any:
        if not call.id:
            return None
        result: dict[str, Any] = {"toolUseId": call.id, "content": [{"text": content}]}
        if failed:
            result["status"] = "error"
        return {"toolResult": result}

    def text_block(self, content: str) -> Any:
        return {"text": content}

    def quote(self, result: Any) -> list[Any]:
        result = field(result, "toolResult")
        blocks = [self.text_block("The call failed.")] if field(result, "status") == "error" else []
        for block in self.blocks(result):
            if not isinstance(block, Mapping):
                block = self.text_block(as_text(block))
            elif "json" in block:
                block = self.text_block(as_text(block["json"]))
            # A blank text block is refused.
            if "text" not in block or as_text(block["text"]).strip():
                blocks.append(block)
        return blocks

    def say(self, before: list[Any], blocks: list[Any]) -> list[Any]:
        if before and self.shares(last := before[-1]):
            return [*before[:-1], *self.with_blocks(last, [*self.blocks(last), *blocks])]
        return super().say(before, blocks)

    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        return [
            {
                "toolSpec": {
                    "name": tool.name,
                    "description": tool.description,
                    "inputSchema": {"json": tool.parameters},
                }
            }
            for tool in definitions
        ]

    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        message = field(field(reply, "output"), "message") or reply
        if not self.is_model(message):
            return None
        return [message] if self.blocks(message) else [], field(reply, "stopReason")

    def request(self, call: Call) -> tuple[str | None, Any]:
        return text(call.item, "name"), field(call.item, "input")
