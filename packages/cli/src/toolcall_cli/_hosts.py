"""How each MCP host is told to start a server."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_NAME = "toolcall"
# The tools end their own calls, so a host's limit only has to stay out of their way.
_CALL_SECONDS = 3600
_START_SECONDS = 60


@dataclass(frozen=True)
class ServerCommand:
    """What a host has to run, with nothing that depends on the host's own folder or variables."""

    root: Path
    argv: list[str]
    env: dict[str, str]

    def entry(self) -> dict[str, Any]:
        """Return the keys that the hosts' formats have in common."""
        return {"command": self.argv[0], "args": self.argv[1:], "env": self.env}


@dataclass(frozen=True)
class Host:
    """`advice` tells the user what to do with the text that `write` returns."""

    advice: str
    write: Callable[[ServerCommand], str]


def _json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _claude_code(server: ServerCommand) -> str:
    entry = {"type": "stdio", **server.entry(), "timeout": _CALL_SECONDS * 1000}
    add = ["claude", "mcp", "add-json", "--scope", "local", _NAME, _json(entry, None)]
    # The local scope is private to the user, and belongs to the folder that the command runs in.
    return f"cd {shlex.quote(str(server.root))} && {shlex.join(add)}"


def _claude_desktop(server: ServerCommand) -> str:
    return _json({"mcpServers": {_NAME: server.entry()}})


def _cursor(server: ServerCommand) -> str:
    return _json({"mcpServers": {_NAME: {"type": "stdio", **server.entry()}}})


def _vscode(server: ServerCommand) -> str:
    return _json({"servers": {_NAME: {"type": "stdio", **server.entry()}}})


def _codex(server: ServerCommand) -> str:
    # TOML reads JSON's strings, and arrays of them, in the same way.
    return "\n".join(
        [
            f"[mcp_servers.{_NAME}]",
            f"command = {_json(server.argv[0])}",
            f"args = {_json(server.argv[1:], None)}",
            f"startup_timeout_sec = {_START_SECONDS}",
            f"tool_timeout_sec = {_CALL_SECONDS}",
            "",
            f"[mcp_servers.{_NAME}.env]",
            *(f"{name} = {_json(value)}" for name, value in server.env.items()),
        ]
    )


HOSTS = {
    "claude-code": Host("Run this command:", _claude_code),
    "claude-desktop": Host(
        "Add this to claude_desktop_config.json (Settings, Developer, Edit Config), and restart "
        "Claude Desktop:",
        _claude_desktop,
    ),
    "codex": Host(
        "Add this to ~/.codex/config.toml, or to .codex/config.toml in a trusted project:", _codex
    ),
    "cursor": Host("Add this to .cursor/mcp.json in the project:", _cursor),
    "vscode": Host("Add this to .vscode/mcp.json in the project:", _vscode),
}
