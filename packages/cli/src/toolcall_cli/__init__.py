"""The `toolcall` command and its MCP server."""

from ._commands import main

__all__ = ["main"]
