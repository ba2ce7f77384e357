"""Gemini: one content with every response follows the calls.

Keys come in two spellings, ids are optional, and the SDK also takes bare parts in place of
contents: it gathers adjacent ones into one content.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from toolcall_spi import Definition

from .._fields import as_text, field, listed, replaced, text
from .._outcome import Outcome
from .._turns import Call
from .base import BlockApi, Part


class Gemini(BlockApi):
    content = "parts"
    pairs_by_position = True
    methods: ClassVar[Mapping[str, str]] = {
        f"models.{method}": "contents"
        for method in (
            "generate_content",
            "generate_content_stream",
            "count_tokens",
            "compute_tokens",
        )
    } | {"batches.create": "src.*.contents src.inlined_requests.*.contents"}
    continuations = ("config.cached_content", "config.cachedContent")
    cut_off = ("MAX_TOKENS", "CONTINUATION")
    rejected = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE")
    paths: ClassVar[Mapping[Part, str]] = {
        "id": "function_call.id",
        "name": "function_call.name",
        "arguments": "function_call.args",
        "result_id": "function_response.id",
    }
    # No rule is known for a history's ids and names, except that a response needs a name.
    id_pattern = name_pattern = re.compile(r".+", re.DOTALL)
    argument_types = (Mapping, type(None))

    def path(self, item: Any, part: Part) -> str | None:
        path = self.paths[part]
        if field(item, "functionCall") or field(item, "functionResponse"):
            return path.replace("_call", "Call").replace("_response", "Response")
        return path

    def lacks_id(self, call: Call) -> bool:
        return False

    def is_model(self, message: Any) -> bool:
        return field(message, "role") == "model" or bool(_call(message))

    def blocks(self, message: Any) -> Sequence[Any]:
        if _is_bare(message):
            return (message,)
        return message if isinstance(message, list) else listed(field(message, "parts"))

    def with_blocks(self, message: Any, blocks: list[Any]) -> list[Any]:
        if _is_bare(message):
            # The SDK misreads contents beside a bare dict, so a part takes its neighbour's class.
            build = getattr(type(message), "model_validate", None)
            return [build(block) for block in blocks] if build else blocks
        return super().with_blocks(
            {"role": "user"} if isinstance(message, list) else message, blocks
        )

    def calls(self, message: Any, index: int) -> list[Call]:
        return [
            Call(index, position, part, text(call, "id"), text(call, "name"))
            for position, part in enumerate(self.blocks(message))
            if (call := _call(part))
        ]

    def answers(self, block: Any) -> tuple[str | None, str | None] | None:
        response = _response(block)
        return (text(response, "id"), text(response, "name")) if response else None

    def joins(self, previous: Any, message: Any) -> bool:
        return _is_bare(previous) and _is_bare(message)

    def interrupts(self, block: Any) -> bool:
        return False

    def reply_ends(self, calls: list[Call]) -> list[int]:
        # A stream gives parallel calls in separate contents and signs only the first. Parted from
        # it, the others would be refused for want of a signature.
        groups: list[list[Call]] = []
        for call in calls:
            if groups and (
                call.index == groups[-1][-1].index
                or (_signed(groups[-1][0].item) and not _signed(call.item))
            ):
                groups[-1].append(call)
            else:
                groups.append([call])
        return [group[-1].index for group in groups for _ in group]

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        yield from super().faults(messages)
        for index, message in enumerate(messages):
            if not self.is_model(message):
                return
            if self.calls(message, index):
                yield index, "a function call has to follow a user turn or a function response"

    def result(self, call: Call, outcome: Outcome) -> Any:
        if not call.name:
            return None
        response: dict[str, Any] = {"id": call.id} if call.id else {}
        response["name"] = call.name
        images = [image for image in outcome.images if image.media_type != "image/gif"]
        said = outcome.text
        if len(images) < len(outcome.images):
            said += "\n[Gemini takes no GIF, so that image is left out. Convert it to PNG.]"
        response["response"] = {"error" if outcome.failed else "output": said}
        if images:
            response["parts"] = [
                {"inlineData": {"mimeType": image.media_type, "data": image.base64}}
                for image in images
            ]
        key = "functionResponse" if field(call.item, "functionCall") else "function_response"
        return {key: response}

    def text_block(self, content: str) -> Any:
        return {"text": content}

    def quote(self, result: Any) -> list[Any]:
        response = _response(result)
        media = [
            part.model_dump(exclude_none=True) if hasattr(part, "model_dump") else part
            for part in listed(field(response, "parts"))
        ]
        return [self.text_block(as_text(field(response, "response"))), *media]

    def say(self, before: list[Any], blocks: list[Any]) -> list[Any]:
        return [*before, {"role": "user", "parts": blocks}]

    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        declarations = []
        for tool in definitions:
            declaration: dict[str, Any] = {"name": tool.name, "description": tool.description}
            # An object without properties is refused.
            if tool.parameters.get("properties"):
                declaration["parametersJsonSchema"] = tool.parameters
            declarations.append(declaration)
        return [{"functionDeclarations": declarations}] if declarations else []

    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        if field(reply, "role") == "model":
            return self._sendable(reply), None
        for candidate in listed(field(reply, "candidates")):
            content = field(candidate, "content")
            reason = field(candidate, "finish_reason") or field(candidate, "finishReason")
            return self._sendable(content), reason
        blocked = field(reply, "prompt_feedback") or field(reply, "promptFeedback")
        return ([], None) if blocked else None

    def _sendable(self, content: Any) -> list[Any]:
        """Return a reply's content without empty text, unless that carries a signature."""
        parts = listed(field(content, "parts"))
        kept = [part for part in parts if field(part, "text") != "" or _signed(part)]
        if len(kept) < len(parts):
            content = replaced(content, "parts", kept)
        return [content] if kept else []

    def request(self, call: Call) -> tuple[str | None, Any]:
        return call.name, field(_call(call.item), "args")


def _call(part: Any) -> Any:
    return field(part, "function_call") or field(part, "functionCall")


def _response(part: Any) -> Any:
    return field(part, "function_response") or field(part, "functionResponse")


def _signed(part: Any) -> bool:
    return bool(field(part, "thought_signature") or field(part, "thoughtSignature"))


def _is_bare(message: Any) -> bool:
    """Whether this is a part that stands in the history by itself, outside any content."""
    return not isinstance(message, list) and field(message, "parts") is None
