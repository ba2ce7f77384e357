"""A toolbox as tools or as a shell and an editor, and history repair, for the OpenAI Agents SDK."""

from collections.abc import Callable
from typing import Any

from agents import (
    ApplyPatchEditor,
    FunctionTool,
    ShellExecutor,
    Tool,
    ToolOutputImage,
    ToolOutputText,
)
from agents.run_config import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from toolcall_spi import Context, Definition, Toolbox

from ._backends.agents_sdk import PatchEditor, ShellRunner
from ._dispatch import Dispatcher
from ._order import Order
from ._outcome import data_url
from ._repair import OrphanRepair

__all__ = ["patch_editor", "repair_filter", "shell_executor", "tools"]


def tools(box: Toolbox, *, context: Context | None = None, images: bool = True) -> list[Tool]:
    """Return the toolbox's tools, for `Agent(tools=...)`.

    Cancelling a run cancels its tools. So does `context`, which also receives their progress.
    Pass `images=False` for a model that takes none.
    """
    order, dispatcher = Order(), Dispatcher(box, context, images)

    def build(definition: Definition) -> Tool:
        name = definition.name

        async def invoke(call: ToolContext[Any], arguments: str) -> Any:
            # The SDK starts a reply's calls in order, and those of one run share its `usage`.
            run, read_only = id(call.usage), box.is_read_only(name, arguments)
            async with order.await_(run, call.tool_call_id, read_only):
                outcome = await dispatcher.arun(name, arguments)
            pictures = [ToolOutputImage(image_url=data_url(image)) for image in outcome.images]
            return [ToolOutputText(text=outcome.text), *pictures] if pictures else outcome.text

        return FunctionTool(
            name, definition.description, definition.parameters, invoke, strict_json_schema=False
        )

    return [build(definition) for definition in box.definitions()]


def shell_executor(box: Toolbox, *, context: Context | None = None) -> ShellExecutor:
    """Return an executor for `ShellTool(executor=...)` that runs commands through `shell`.

    `context` is as for `tools`. Raises `ToolConfigurationError` unless the toolbox came from
    `for_project` and has `shell`.
    """
    return ShellRunner(box, context)


def patch_editor(box: Toolbox, *, context: Context | None = None) -> ApplyPatchEditor:
    """Return an editor for `ApplyPatchTool(editor=...)` that works through the file tools.

    Raises `ToolConfigurationError` unless the toolbox came from `for_project`.
    """
    return PatchEditor(box, context)


def repair_filter(
    repair: OrphanRepair | None = None,
) -> Callable[[CallModelData[Any]], ModelInputData]:
    """Return a `call_model_input_filter` for `RunConfig` that repairs each model call's input."""
    repairer = repair or OrphanRepair()

    def repaired(data: CallModelData[Any]) -> ModelInputData:
        items = repairer.repair(data.model_data.input, "openai-responses")
        return ModelInputData(items, data.model_data.instructions)

    return repaired
