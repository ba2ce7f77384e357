"""A toolbox for Pydantic AI, which repairs histories itself."""

import sys
from typing import Any

from pydantic_ai import Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_core import SchemaValidator, core_schema

from toolcall_spi import Context, Definition, Toolbox

from ._dispatch import adispatch

__all__ = ["tools"]


def tools(box: Toolbox, *, context: Context | None = None) -> list[Tool[Any]]:
    """Return the toolbox's tools, for `Agent(tools=...)`.

    Cancelling a run cancels its tools. So does `context`, which also receives their progress.
    """

    def build(definition: Definition) -> Tool[Any]:
        async def run(**arguments: Any) -> str:
            text, failed = await adispatch(box, definition.name, arguments, context)
            if failed:
                # Unlike ModelRetry, this has no budget whose end would end the run.
                raise ToolFailed(text)
            return text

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
