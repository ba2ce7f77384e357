"""Drive the installed `toolcall` command as a user or an MCP host does."""

import os
import subprocess
import sysconfig
import time
from pathlib import Path

TOOLCALL = str(Path(sysconfig.get_path("scripts"), "toolcall"))


def toolcall(*arguments, **options):
    command = [TOOLCALL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def serve(root, *arguments, **options):
    """Return the official client, set to start `toolcall serve` on stdio."""
    # Imported here, so that a package's tests can use the rest of this module without the CLI.
    from mcp import Client, StdioServerParameters

    args = ["serve", "--root", str(root), *map(str, arguments)]
    server = StdioServerParameters(command=TOOLCALL, args=args, env=dict(os.environ))
    return Client(server, **options)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
