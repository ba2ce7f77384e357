"""Bedrock Converse: result blocks open the one user message that follows the calls."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from toolcall_spi import Definition, Image

from .._fields import as_text, field, listed, text
from .._outcome import Outcome
from .._turns import Call
from .base import BlockApi, Part


class Bedrock(BlockApi):
    methods: ClassVar[Mapping[str, str]] = {
        "converse": "messages",
        "converse_stream": "messages",
        "count_tokens": "input.converse.messages",
    }
    cut_off = ("max_tokens", "model_context_window_exceeded", "content_filtered")
    rejected = ("guardrail_intervened", "malformed_model_output", "malformed_tool_use")
    paths: ClassVar[Mapping[Part, str]] = {
        "id": "toolUse.toolUseId",
        "name": "toolUse.name",
        "arguments": "toolUse.input",
        "result_id": "toolResult.toolUseId",
    }
    id_pattern = re.compile(r"[A-Za-z0-9_.:-]{1,64}")

    def calls(self, message: Any, index: int) -> list[Call]:
        calls = []
        for position, block in enumerate(self.blocks(message)):
            use = field(block, "toolUse")
            if use:
                due = field(use, "type") != "server_tool_use"
                calls.append(Call(index, position, block, text(use, "toolUseId"), due=due))
        return calls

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

    def result(self, call: Call, outcome: Outcome) -> Any:
        if not call.id:
            return None
        content = [self.text_block(outcome.text), *map(_image_block, outcome.images)]
        result: dict[str, Any] = {"toolUseId": call.id, "content": content}
        if outcome.failed:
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
            blocks.append(block)
        return self.without_blank_text(blocks)

    def say(self, before: list[Any], blocks: list[Any]) -> list[Any]:
        if before and self.shares(before[-1]):
            last = before[-1]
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
        blocks = self.without_blank_text(self.blocks(message))
        # Claude refuses a reply that ends in reasoning, as one does that was cut off there.
        while blocks and field(blocks[-1], "reasoningContent"):
            blocks.pop()
        return self.with_blocks(message, blocks), field(reply, "stopReason")

    def request(self, call: Call) -> tuple[str | None, Any]:
        use = field(call.item, "toolUse")
        return text(use, "name"), field(use, "input")


def _image_block(image: Image) -> Any:
    # boto3 takes the bytes, and encodes them itself.
    source = {"bytes": base64.b64decode(image.base64)}
    return {"image": {"format": image.media_type.removeprefix("image/"), "source": source}}
