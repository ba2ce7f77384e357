"""A toolbox as an MCP server."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from toolcall_spi import Context, Definition, Toolbox, ToolError, ToolNotFoundError, render

INSTRUCTIONS = "These tools work inside one project folder. Give paths relative to it."


def build_server(box: Toolbox) -> Server[Any]:
    listing = types.ListToolsResult(tools=[_describe(d) for d in box.definitions()])

    async def list_tools(ctx: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return listing

    async def call_tool(
        ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            async with _reporter(ctx) as progress:
                result = await box.acall(params.name, params.arguments, context=Context(progress))
            text = types.TextContent(text=render(result))
            return types.CallToolResult(content=[text], structured_content=result)
        except ToolNotFoundError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from error
        except ToolError as error:
            text = types.TextContent(text=render(error))
            return types.CallToolResult(content=[text], is_error=True)

    return Server(
        "toolcall",
        version=version("toolcall-cli"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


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


@asynccontextmanager
async def _reporter(ctx: ServerRequestContext[Any]) -> AsyncIterator[Callable[[str], None] | None]:
    """Yield a callback for the tool's thread, if the client asked for progress."""
    if (ctx.meta or {}).get("progress_token") is None:
        yield None
        return
    loop = asyncio.get_running_loop()
    waiting: asyncio.Queue[str | None] = asyncio.Queue()

    def offer(message: str) -> None:
        # A slow client loses progress lines. It never holds up the tool.
        if waiting.qsize() < 100:
            waiting.put_nowait(message.encode(errors="replace").decode())

    def report(message: str) -> None:
        with suppress(RuntimeError):  # The loop is closed when the client has left.
            loop.call_soon_threadsafe(offer, message)

    async def forward() -> None:
        for step in count(1):
            if (message := await waiting.get()) is None:
                return
            await ctx.session.report_progress(step, message=message)

    sender = asyncio.create_task(forward())
    try:
        yield report
        waiting.put_nowait(None)
        await sender
    finally:
        sender.cancel()


def serve_stdio(server: Server[Any], box: Toolbox) -> None:
    """Serve until standard input ends or a signal arrives."""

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
