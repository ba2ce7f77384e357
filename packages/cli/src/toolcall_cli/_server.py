"""A toolbox as an MCP server."""

import asyncio
import os
import signal
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from toolcall_spi import (
    Context,
    Definition,
    Presentation,
    Toolbox,
    ToolError,
    ToolNotFoundError,
    present,
    render,
)

from ._instructions import instructions
from ._questions import Questioner


def build_server(box: Toolbox, *, structured: bool = True) -> Server[Any]:
    """Return a server that offers the toolbox's tools. The caller still owns the toolbox.

    Without `structured`, a result has only its text and images.
    """
    listing = types.ListToolsResult(tools=[_describe(d) for d in box.definitions()])
    questioner = Questioner()

    async def list_tools(ctx: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return listing

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        return await questioner.call(ctx, params, partial(run, params))

    async def run(params: types.CallToolRequestParams, context: Context) -> types.CallToolResult:
        try:
            result = await box.acall(params.name, params.arguments, context=context)
            return _as_result(present(result), structured)
        except ToolNotFoundError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from error
        except ToolError as error:
            text = types.TextContent(text=render(error, box.budget))
            return types.CallToolResult(content=[text], is_error=True)

    return Server(
        "toolcall",
        version=version("toolcall-cli"),
        instructions=instructions(box),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _as_result(shown: Presentation, structured: bool) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=shown.text)]
    content += [
        types.ImageContent(data=image.base64, mime_type=image.media_type) for image in shown.images
    ]
    if not structured:
        return types.CallToolResult(content=content)
    return types.CallToolResult(content=content, structured_content=shown.data)


def _describe(definition: Definition) -> types.Tool:
    return types.Tool(
        name=definition.name,
        description=definition.description,
        input_schema=definition.parameters,
        annotations=types.ToolAnnotations(
            read_only_hint=definition.read_only,
            destructive_hint=definition.destructive,
            idempotent_hint=definition.idempotent,
            open_world_hint=definition.open_world,
        ),
    )


def serve_stdio(server: Server[Any], box: Toolbox) -> None:
    """Serve until standard input ends or a signal arrives, and then close the toolbox."""

    def stop(number: int) -> None:
        # The SDK reads stdin in a thread that cannot be interrupted, so no orderly exit exists.
        try:
            box.close()
        finally:
            os._exit(128 + number)

    async def run() -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
        # Closed here, while a signal from an impatient client still waits for the clean-up.
        box.close()

    with suppress(BrokenPipeError):
        asyncio.run(run())
