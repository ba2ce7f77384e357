"""A toolbox as tools or as a workspace for Pydantic AI, which repairs histories itself."""

import base64
import sys
from typing import Any

from pydantic_ai import BinaryContent, Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.workspaces import WorkspaceBackend
from pydantic_core import SchemaValidator, core_schema

from toolcall_spi import Context, Definition, Toolbox

from ._backends.workspace import ProjectWorkspace
from ._dispatch import Dispatcher

__all__ = ["backend", "tools"]


def backend(box: Toolbox, *, context: Context | None = None) -> WorkspaceBackend:
    """Return a workspace with files and commands, for `agent.run(workspace=...)`.

    The agent's own tools then work through the toolbox's file tools and `shell`, with its rules
    and middleware. `context` receives their progress, and can cancel them. The caller still owns
    the toolbox. Raises `ToolConfigurationError` unless it came from `for_project` and has `shell`.
    """
    return ProjectWorkspace(box, context)


def tools(box: Toolbox, *, context: Context | None = None, images: bool = True) -> list[Tool[Any]]:
    """Return the toolbox's tools, for `Agent(tools=...)`.

    Cancelling a run cancels its tools. So does `context`, which also receives their progress.
    Pass `images=False` for a model that takes none.
    """
    dispatcher = Dispatcher(box, context, images)

    def build(definition: Definition) -> Tool[Any]:
        async def run(**arguments: Any) -> Any:
            outcome = await dispatcher.arun(definition.name, arguments)
            if outcome.failed:
                # Unlike ModelRetry, this has no budget whose end would end the run.
                raise ToolFailed(outcome.text)
            pictures = [
                BinaryContent(base64.b64decode(image.base64), media_type=image.media_type)
                for image in outcome.images
            ]
            return [outcome.text, *pictures] if pictures else outcome.text

        tool = Tool.from_schema(
            run,
            definition.name,
            definition.description,
            definition.parameters,
            sequential=not definition.read_only,
            strict=False,
            # Arguments that do not parse never reach `run`. The run's usage limits bound these.
            max_retries=sys.maxsize,
        )
        # The default takes any JSON, and ends the run on what is not an object.
        tool.function_schema.validator = SchemaValidator(core_schema.dict_schema())
        return tool

    return [build(definition) for definition in box.definitions()]
