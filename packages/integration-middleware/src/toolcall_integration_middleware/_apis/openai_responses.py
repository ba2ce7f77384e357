"""OpenAI Responses: calls and outputs are items, and an output may be anywhere after its call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .._fields import as_text, field, listed, text
from .._turns import Call
from .base import Api

if TYPE_CHECKING:
    from toolcall_spi import Definition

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
_IS_CALL = {**dict.fromkeys(_OUTPUTS, True), **dict.fromkeys(_OUTPUTS.values(), False)}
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

    def fill(self, messages: list[Any], answer: Callable[[Call], Any]) -> list[Any]:
        # An output goes directly after its call: the one place that later items cannot move.
        filled: list[Any] = []
        copied = 0
        for index in self.suspects(messages):
            for call in self.calls(messages[index], index):
                if call.due and (output := answer(call)) is not None:
                    filled += messages[copied : index + 1]
                    filled.append(output)
                    copied = index + 1
        return filled + messages[copied:] if filled else messages

    def suspects(self, messages: list[Any]) -> list[int]:
        """Return exactly the calls that no output answers. An output takes the newest of its id."""
        waiting: dict[str | None, int] = {}
        shadowed: dict[str | None, list[int]] = {}
        for index, item in enumerate(messages):
            if type(item) is dict:
                if "type" not in item:
                    continue
                kind, id = item["type"], item.get("call_id")
            else:
                kind, id = field(item, "type"), None
            if kind == "function_call_output":
                is_call = False
            elif kind == "function_call":
                is_call = True
            elif type(kind) is str and kind in _IS_CALL:
                is_call = _IS_CALL[kind]
            else:
                continue
            if type(id) is not str:
                id = _id(item)
            if is_call:
                if id in waiting:
                    shadowed.setdefault(id, []).append(waiting[id])
                waiting[id] = index
            elif shadowed and shadowed.get(id):
                waiting[id] = shadowed[id].pop()
            elif id in waiting:
                del waiting[id]
        return sorted([*waiting.values(), *(i for older in shadowed.values() for i in older)])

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
        return [Call(index, message, _id(message), due=due)]

    def answers(self, block: Any) -> tuple[str | None, None] | None:
        kind = text(block, "type")
        if kind is None or _IS_CALL.get(kind, True):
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
        seen = set()
        for index, item in enumerate(messages):
            if id := text(item, "id"):
                if id in seen:
                    yield index, f"an earlier item has the id {id!r}"
                seen.add(id)
            if field(item, "type") == "reasoning":
                after = messages[index + 1] if index + 1 < len(messages) else {"role": "user"}
                if self.answers(after) or field(after, "role") in ("user", "system", "developer"):
                    yield index, "a reasoning item needs the item that the model wrote after it"

    def result(self, call: Call, content: str, failed: bool) -> Any:
        kind = field(call.item, "type")
        # One needs a screenshot and the other a person's decision.
        if not call.id or kind in ("computer_call", "mcp_approval_request"):
            return None
        item = {"type": _OUTPUTS[kind], "call_id": call.id}
        output: dict[str, Any] = {"output": content}
        if kind == "shell_call":
            outcome = {"type": "exit", "exit_code": 1}
            output = {"output": [{"stdout": "", "stderr": content, "outcome": outcome}]}
        elif kind == "apply_patch_call":
            output["status"] = "failed"
        elif kind == "tool_search_call":
            output = {"execution": "client", "tools": []}
        elif kind == "video_read_call":
            output |= {"execution": "client", "status": "completed"}
        if program := text(field(call.item, "caller"), "caller_id"):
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
        return list(output), field(reply, "status")

    def request(self, call: Call) -> tuple[str | None, Any]:
        name = text(call.item, "name") or text(call.item, "type")
        if namespace := text(call.item, "namespace"):
            name = f"{namespace}.{name}"
        return name, field(call.item, "arguments") or field(call.item, "input")


def _id(item: Any) -> str | None:
    # Approvals have their own key, and the SDK's type for a local shell's output has only `id`.
    return text(item, "call_id") or text(item, "approval_request_id") or text(item, "id")
