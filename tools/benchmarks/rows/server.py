"""The MCP server, through the official client on stdio."""

import os
import subprocess
import sys
from contextlib import ExitStack

from anyio.from_thread import start_blocking_portal
from harness import OURS, Row
from mcp import Client, StdioServerParameters

from testing.cli import TOOLCALL

NODE_SERVER = "@modelcontextprotocol/server-filesystem"

# The least that a server on the official Python SDK can do. Like the other two, it sends a result
# both as structured content and as text.
BARE_SERVER = """
import asyncio, json
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

async def list_tools(ctx, params):
    return types.ListToolsResult(tools=[types.Tool(name="read", input_schema={"type": "object"})])

async def call_tool(ctx, params):
    result = {"files": [open(path).read() for path in params.arguments["paths"]]}
    text = types.TextContent(text=json.dumps(result))
    return types.CallToolResult(content=[text], structured_content=result)

async def main():
    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

asyncio.run(main())
"""


def rows(work):
    subprocess.run(["npm", "install", "--silent", "--prefix", work, NODE_SERVER], check=True)
    (project := work / "project").mkdir()
    paths = [f"file{number}.py" for number in range(100)]
    for path in paths:
        (project / path).write_text(f"# from {path}\n" + 'value = "some text"\n' * 200)
    # The peers have no budget, and all three must return the same text.
    (settings := work / "settings.toml").write_text("[project]\nmax_result_length = 1_000_000")
    commands = {
        OURS: [TOOLCALL, "serve", "--root", project, "--config", settings],
        "the Node server": ["node", work / "node_modules" / NODE_SERVER / "dist/index.js", project],
        "a bare SDK server": [sys.executable, "-c", BARE_SERVER],
    }

    def client(name):
        command, *args = map(str, commands[name])
        env = dict(os.environ)
        return Client(StdioServerParameters(command=command, args=args, env=env, cwd=project))

    with start_blocking_portal() as portal, ExitStack() as stack:

        def connect(name, stack):
            return stack.enter_context(portal.wrap_async_context_manager(client(name)))

        def reader(name, tool):
            connected = connect(name, stack)
            return lambda: portal.call(connected.call_tool, tool, {"paths": paths})

        yield Row(
            "MCP: read 100 files of 4 kB",
            {
                OURS: reader(OURS, "file_read"),
                "the Node server": reader("the Node server", "read_multiple_files"),
                "a bare SDK server": reader("a bare SDK server", "read"),
            },
            answer=lambda name, result: result.content[0].text.count("some text"),
        )

        # The servers stay up until the row is done, so that stopping them is not timed.
        def starter(name):
            return lambda: bool(portal.call(connect(name, stack).list_tools).tools)

        yield Row(
            "MCP: spawn to tools/list",
            {name: starter(name) for name in commands},
            {"a bare SDK server": 1 / 1.15},
            rounds=7,
        )
