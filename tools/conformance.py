"""Run the official MCP conformance scenarios over HTTP, and the Inspector's CLI over stdio.

Usage: python tools/conformance.py FOLDER, where FOLDER may be filled with the checkers.
"""

import json
import os
import re
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from pathlib import Path

import uvicorn

from toolcall_cli._http import build_app
from toolcall_cli._server import build_server
from toolcall_spi import Toolbox, ToolExecutionError, tool

CHECKERS = [
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/inspector@2.19.0",
]
BOTH = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-error",
    "tools-call-with-progress",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
SCENARIOS = {
    "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", *BOTH],
    "2026-07-28": ["server-stateless", "caching", "http-header-validation", *BOTH],
}
# These checks need prompts, resources, or a tool that samples, elicits or logs. We have none.
NOT_APPLICABLE = {
    "ServerRejectsUndeclaredCapability",
    "MissingCapabilityHttp400",
    "HttpServerNoIndependentRequestsOnStream",
    "ServerNoLogWithoutLogLevel",
    "PromptsListCachingHints",
    "ResourcesListCachingHints",
    "ResourcesTemplatesListCachingHints",
}


@tool
def test_simple_text():
    """Return some text."""
    return "This is a simple text response for testing."


@tool
def test_image_content():
    """Return a picture of one pixel."""
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNg"
    pixel += "AAAAAgABSK+kcQAAAABJRU5ErkJggg=="
    return {"media_type": "image/png", "content": pixel}


@tool
def test_error_handling():
    """Fail."""
    raise ToolExecutionError("This tool intentionally returns an error for testing")


@tool(parameters={"type": "object"})
def test_tool_with_progress(args, context):
    """Report three steps."""
    for step in ("start", "middle", "end"):
        context.progress(step)
        time.sleep(0.05)
    return "Done."


def serve(box):
    """Serve in a thread, and return the URL. The checker cannot send a token, so we add it."""
    app = build_app(build_server(box), "token", "127.0.0.1")

    async def with_token(scope, receive, send):
        if scope["type"] == "http":
            scope["headers"].append((b"authorization", b"Bearer token"))
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(with_token, log_level="error"))
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


def main(folder):
    project = folder / "project"
    project.mkdir(parents=True, exist_ok=True)
    (project / "a.txt").write_text("hello")
    subprocess.run(["npm", "install", "--silent", "--prefix", folder, *CHECKERS], check=True)
    env = os.environ | {"PATH": f"{folder}/node_modules/.bin:{os.environ['PATH']}"}
    # Keeps the Inspector away from the contributor's settings and keychain.
    env |= {"HOME": str(folder / "home"), "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus"}
    failed = []

    def check(name, command, holds=lambda output: True):
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        refused = {*re.findall(r"(?m)^  - (\w+): ", done.stdout.partition("Failed Checks")[2])}
        excused = bool(refused) and refused <= NOT_APPLICABLE
        if (done.returncode and not excused) or not holds(done.stdout):
            failed.append(name)
            print(done.stdout, done.stderr)
        print("FAILED" if name in failed else "passed", name, *(f"(not {n})" for n in refused))

    fixtures = [test_simple_text, test_image_content, test_error_handling, test_tool_with_progress]
    with Toolbox.for_project(project, tools=fixtures) as box:
        url = serve(box)
        for revision, scenarios in SCENARIOS.items():
            for scenario in scenarios:
                options = ["--url", url, "--scenario", scenario, "--spec-version", revision]
                check(f"{revision} {scenario}", ["conformance", "server", *options])

    host = {
        "command": str(Path(sysconfig.get_path("scripts"), "toolcall")),
        "args": ["serve", "--root", str(project)],
    }
    (folder / "host.json").write_text(json.dumps({"mcpServers": {"toolcall": host}}))
    inspector = ["mcp-inspector", "--cli", "--config", "host.json", "--server", "toolcall"]
    check(
        "inspector tools/list", [*inspector, "--method", "tools/list"], lambda o: "file_read" in o
    )
    read = ["--method", "tools/call", "--tool-name", "file_read", "--tool-arg", 'paths=["a.txt"]']
    check("inspector tools/call", [*inspector, *read], lambda output: "hello" in output)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()))
