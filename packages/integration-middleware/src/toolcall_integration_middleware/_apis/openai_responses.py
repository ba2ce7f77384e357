"""OpenAI Responses: calls and outputs are items, and an output may be anywhere after its call."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from toolcall_spi import Definition

from .._fields import as_text, field, listed, text, without
from .._outcome import Outcome, data_url
from .._turns import Call
from .base import Api, Part

# Each kind of call and the kind of item that answers it. Other kinds pass through.
_OUTPUTS = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "shell_call": "shell_call_output",
    "local_shell_call": "local_shell_call_output",
    "apply_patch_call": "apply_patch_call_output",
    "computer_call": "computer_call_output",
    "tool_search_call": "tool_search_output",
    "video_read_call": "video_read_call_output",
    "mcp_approval_request": "mcp_approval_response",
}
_OUTPUT_KINDS = frozenset(_OUTPUTS.values())
_USER_BLOCKS = ("input_text", "input_image", "input_file")


class OpenAIResponses(Api):
    methods: ClassVar[Mapping[str, str]] = {
        f"responses.{method}": "input"
        for method in (
            *("create", "parse", "stream", "compact", "input_tokens.count"),
            # Mistral's client speaks this API too.
            *("create_async", "count_input_tokens", "count_input_tokens_async"),
        )
    }
    continuations = ("previous_response_id", "conversation")
    cut_off = ("incomplete", "failed", "cancelled")
    merges_replies = True
    allows_gaps = True
    paths: ClassVar[Mapping[Part, str]] = {
        "id": "call_id",
        "name": "name",
        "arguments": "arguments",
        "result_id": "call_id",
    }
    id_pattern = re.compile(r".{1,64}", re.DOTALL)
    argument_types = (str,)

    def fill(self, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
        # An output goes directly after its call: the one place that later items cannot move.
        filled: list[Any] = []
        copied = 0
        for index in self._unanswered(messages):
            [call] = self.calls(messages[index], index)
            output = answer(call) if call.due else None
            if output is not None:
                filled += [*messages[copied : index + 1], output]
                copied = index + 1
        return filled + messages[copied:] if filled else messages

    def _unanswered(self, messages: list[Any]) -> list[int]:
        """Return the positions of the calls without an output. One answers the newest of its id."""
        waiting: dict[str | None, list[int]] = {}
        for index, item in enumerate(messages):
            kind = text(item, "type")
            if kind in _OUTPUTS:
                waiting.setdefault(_id(item), []).append(index)
            elif kind in _OUTPUT_KINDS and waiting.get(_id(item)):
                waiting[_id(item)].pop()
        return sorted(index for indexes in waiting.values() for index in indexes)

    def path(self, item: Any, part: Part) -> str | None:
        kind = field(item, "type")
        if part in ("name", "arguments"):
            return self.paths[part] if kind == "function_call" else None
        # Built-in tools get their ids from the server, and some keep them under other keys.
        ours = part == "result_id" or kind in ("function_call", "custom_tool_call")
        return self.paths[part] if ours else None

    def repeated_items(self, messages: list[Any]) -> dict[int, list[Any]]:
        first: dict[str, Any] = {}
        replacements: dict[int, list[Any]] = {}
        for index, item in enumerate(messages):
            kind = field(item, "type")
            # The `id` of a local shell's output is that of its call.
            id = None if kind == "local_shell_call_output" else text(item, "id")
            if id in first:
                # A copy says nothing new. Any other item stays, as one that the server never saw.
                is_copy = item == first[id] or kind in ("reasoning", "item_reference")
                replacements[index] = [] if is_copy else [without(item, "id")]
            elif id:
                first[id] = item
        return replacements

    def is_model(self, message: Any) -> bool:
        return text(message, "type") in _OUTPUTS

    def calls(self, message: Any, index: int) -> list[Call]:
        kind = text(message, "type")
        if kind not in _OUTPUTS:
            return []
        if kind == "shell_call":
            due = field(field(message, "environment"), "type") in (None, "local")
        elif kind in ("tool_search_call", "video_read_call"):
            due = field(message, "execution") == "client"
        else:
            due = not (field(message, "async") or field(message, "async_"))
        return [Call(index, 0, message, _id(message), due=due)]

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        kind = text(block, "type")
        if kind not in _OUTPUT_KINDS:
            return None
        if kind == "tool_search_output" and not field(block, "call_id"):
            return None  # The server's own search.
        return _id(block), None

    def interrupts(self, block: Any) -> bool:
        return False

    def refers_to_server(self, message: Any) -> bool:
        kind = field(message, "type")
        return bool(
            kind == "item_reference"
            or (kind is None and field(message, "id") and not field(message, "role"))
        )

    def is_runnable(self, call: Call) -> bool:
        return call.due or field(call.item, "type") == "function_call"

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, item in enumerate(messages):
            if field(item, "type") == "reasoning":
                after = messages[index + 1] if index + 1 < len(messages) else {"role": "user"}
                if self.answers(after) or field(after, "role") in ("user", "system", "developer"):
                    yield index, "a reasoning item needs the item that the model wrote after it"

    def result(self, call: Call, outcome: Outcome) -> Any:
        kind = field(call.item, "type")
        # A computer call needs a screenshot, and an approval request a person's decision.
        if not call.id or kind in ("computer_call", "mcp_approval_request"):
            return None
        item = {"type": _OUTPUTS[kind], "call_id": call.id}
        output: dict[str, Any] = {"output": outcome.text}
        if outcome.images:
            images = [{"type": "input_image", "image_url": data_url(i)} for i in outcome.images]
            output = {"output": [self.text_block(outcome.text), *images]}
        elif kind == "shell_call":
            ending = {"type": "exit", "exit_code": 1}
            output = {"output": [{"stdout": "", "stderr": outcome.text, "outcome": ending}]}
        elif kind == "apply_patch_call":
            output["status"] = "failed"
        elif kind == "tool_search_call":
            output = {"execution": "client", "tools": []}
        elif kind == "video_read_call":
            output |= {"execution": "client", "status": "completed"}
        program = text(field(call.item, "caller"), "caller_id")
        if program:
            output["caller"] = {"type": "program", "caller_id": program}
        return item | output

    def text_block(self, content: str) -> Any:
        return {"type": "input_text", "text": content}

    def quote(self, result: Any) -> list[Any]:
        output = field(result, "output")
        if field(output, "type") == "computer_screenshot":
            image = {
                key: text(output, key) for key in ("image_url", "file_id") if text(output, key)
            }
            return [{"type": "input_image", "detail": "auto", **image}]
        return [
            block if field(block, "type") in _USER_BLOCKS else self.text_block(as_text(block))
            for block in listed(output) or [result if output is None else output]
        ]

    def tools(self, definitions: Iterable[Definition]) -> list[Any]:
        # Without the flag, the API tries strict mode, which makes optional parameters required.
        return [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,
            }
            for tool in definitions
        ]

    def read_reply(self, reply: Any) -> tuple[list[Any], Any] | None:
        output = reply if isinstance(reply, list) else field(reply, "output")
        if not isinstance(output, list):
            return None
        items = list(output)
        # A reply that was cut off while the model reasoned ends in an item that cannot be sent.
        while items and field(items[-1], "type") == "reasoning":
            items.pop()
        return items, field(reply, "status")

    def request(self, call: Call) -> tuple[str | None, Any]:
        name = text(call.item, "name") or text(call.item, "type")
        namespace = text(call.item, "namespace")
        if namespace:
            name = f"{namespace}.{name}"
        return name, field(call.item, "arguments") or field(call.item, "input")


def _id(item: Any) -> str | None:
    # Approvals have their own key, and the SDK's type for a local shell's output has only `id`.
    return text(item, "call_id") or text(item, "approval_request_id") or text(item, "id")
