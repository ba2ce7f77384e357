"""A toolbox and history repair for LangChain and LangGraph."""

from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from toolcall_spi import Context, Definition, Toolbox

from ._dispatch import Dispatcher
from ._fields import as_history, field, listed
from ._filling import fill
from ._order import Order
from ._outcome import Outcome, image_label
from ._repair import OrphanRepair
from ._turns import Call, Shapes

__all__ = ["RepairMiddleware", "tools"]

# The runtime of a tool that is invoked outside a graph.
_NONE: Any = None


def tools(box: Toolbox, *, context: Context | None = None, images: bool = True) -> list[BaseTool]:
    """Return the toolbox's tools, for `create_agent`, a `ToolNode` or `bind_tools`.

    Cancelling an async run cancels its tools. `context` does that for a sync run too, and
    receives their progress. Pass `images=False` for a model that takes none in a tool's result.
    """
    definitions, order = box.definitions(), Order()
    dispatcher = Dispatcher(box, context, images)
    names = {definition.name for definition in definitions}

    def place(
        name: str, arguments: dict[str, Any], runtime: Any
    ) -> tuple[Hashable, str | None, bool, Iterable[tuple[str | None, bool]]]:
        """Return the arguments by which `Order` tells where a call stands in its reply."""
        id = getattr(runtime, "tool_call_id", None)
        reply, answered = _latest_reply(getattr(runtime, "state", None))
        calls = reply.tool_calls if reply else []
        if len(calls) < 2 or not any(call["id"] == id for call in calls):
            return object(), id, False, ()
        expected = (
            (call["id"], box.is_read_only(call["name"], call["args"]))
            for call in calls
            if call["name"] in names and call["id"] not in answered
        )
        turn = field(reply, "id"), *(call["id"] for call in calls)
        return turn, id, box.is_read_only(name, arguments), expected

    def build(definition: Definition) -> BaseTool:
        name = definition.name

        # LangGraph fills in the parameter that has this annotation, and hides it from the model.
        def run(toolcall_runtime: ToolRuntime[Any, Any] = _NONE, **arguments: Any) -> Any:
            with order.wait(*place(name, arguments, toolcall_runtime)):
                return _content(dispatcher.run(name, arguments))

        async def arun(toolcall_runtime: ToolRuntime[Any, Any] = _NONE, **arguments: Any) -> Any:
            async with order.await_(*place(name, arguments, toolcall_runtime)):
                return _content(await dispatcher.arun(name, arguments))

        return _Tool(
            name=name,
            description=definition.description,
            args_schema=definition.parameters,
            tags=list(definition.tags),
            func=run,
            coroutine=arun,
            handle_tool_error=True,
        )

    return [build(definition) for definition in definitions]


class _Tool(StructuredTool):
    """The base class keeps arguments named `config` and `run_manager` from the tool."""

    func: Callable[..., Any]
    coroutine: Callable[..., Awaitable[Any]]

    def _run(self, /, *args: Any, **arguments: Any) -> Any:
        return self.func(**arguments)

    async def _arun(self, /, *args: Any, **arguments: Any) -> Any:
        return await self.coroutine(**arguments)


def _content(outcome: Outcome) -> str | list[dict[str, str]]:
    if outcome.failed:
        raise ToolException(outcome.text)
    pictures = [
        {"type": "image", "base64": image.base64, "mime_type": image.media_type}
        for image in outcome.images
    ]
    return [{"type": "text", "text": outcome.text}, *pictures] if pictures else outcome.text


def _latest_reply(state: Any) -> tuple[AIMessage | None, set[str]]:
    """Return the model's last message in a graph's state, and the calls answered since."""
    answered: set[str] = set()
    for message in reversed(listed(state) or listed(field(state, "messages"))):
        if isinstance(message, AIMessage):
            return message, answered
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    return None, answered


class RepairMiddleware(AgentMiddleware[Any, Any]):
    """Repairs the history for each model call, and leaves the agent's state as it is."""

    def __init__(self, repair: OrphanRepair | None = None) -> None:
        super().__init__()
        self._message = (repair or OrphanRepair()).message

    def repair(self, messages: Iterable[AnyMessage]) -> list[AnyMessage]:
        """As `OrphanRepair.repair`, for a graph that calls the model itself."""
        return fill(_SHAPES, as_history(messages), self._placeholder)

    def _placeholder(self, call: Call) -> ToolMessage | None:
        if not call.id:
            return None
        name = call.item["name"]
        return ToolMessage(self._message, tool_call_id=call.id, name=name, status="error")

    def _outgoing(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        messages = self.repair(request.messages)
        # Only LangChain's OpenAI models have this attribute. Unless it is true they may speak Chat
        # Completions, which refuses an image in a tool message.
        if not getattr(request.model, "use_responses_api", True):
            messages = _with_images_after_results(messages)
        return request.override(messages=messages)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._outgoing(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(self._outgoing(request))


def _with_images_after_results(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Move the images of each run of tool messages into a user's message that follows it."""
    moved: list[AnyMessage] = []
    waiting: list[Any] = []
    for index, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            moved.append(message)
            continue
        blocks = listed(message.content)
        images = [block for block in blocks if field(block, "type") == "image"]
        for number, image in enumerate(images, 1):
            waiting += [{"type": "text", "text": image_label(number, message.tool_call_id)}, image]
        rest = [block for block in blocks if block not in images] or "The image follows."
        moved.append(message.model_copy(update={"content": rest}) if images else message)
        is_last = index + 1 == len(messages) or not isinstance(messages[index + 1], ToolMessage)
        if waiting and is_last:
            moved.append(HumanMessage(waiting))
            waiting = []
    return moved


class _Messages(Shapes):
    """The shapes of LangChain's own message classes."""

    def is_model(self, message: Any) -> bool:
        return isinstance(message, AIMessage)

    def calls(self, message: Any, index: int) -> list[Call]:
        # A call whose arguments did not parse is still sent to the provider.
        calls = (*message.tool_calls, *message.invalid_tool_calls)
        return [Call(index, position, call, call["id"]) for position, call in enumerate(calls)]

    def answers(self, block: Any) -> tuple[str, None] | None:
        return (block.tool_call_id, None) if isinstance(block, ToolMessage) else None


_SHAPES = _Messages()
