"""An agent that has only `toolcall serve`, and a person who has a terminal."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal

from testing.cli import serve


class Agent:
    """Calls tools through the official MCP client."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def call(self, tool, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    def shell(self, command, *, fails=False):
        result = self.call("shell", command=command, timeout=900)
        assert (result["exit_code"] != 0) == fails, result
        return result

    def git(self, command):
        result = self.call("git", command=command)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def replace(self, path, old, new):
        self.call("file_edit", path=path, edits=[{"old": old, "new": new}])


@pytest.fixture
def agent_in():
    """Return a function that starts a server, with no settings, in a folder."""
    with start_blocking_portal() as portal, ExitStack() as servers:
        yield lambda root: Agent(
            portal, servers.enter_context(portal.wrap_async_context_manager(serve(root)))
        )


@pytest.fixture
def terminal():
    """Return a function that runs a person's command line in a folder, outside any sandbox."""

    def run(root, command):
        path = [f"{root}/.venv/bin", f"{root}/node_modules/.bin", os.environ["PATH"]]
        env = os.environ | {"PATH": os.pathsep.join(path)}
        done = subprocess.run(
            ["bash", "-c", command], cwd=root, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """A new home folder with a git name, pnpm and Yarn, so that the real one is left alone."""
    folder = tmp_path_factory.mktemp("home")
    (folder / ".gitconfig").write_text("[user]\nname = Person\nemail = person@example.invalid\n")
    managers = ["pnpm@10.28.0", "yarn@1.22.22"]
    subprocess.run(["npm", "install", "-g", "--prefix", folder / ".local", *managers], check=True)
    # The session's own environment must not pass for the project's Python.
    path = [entry for entry in os.get_exec_path() if Path(entry).parent != Path(sys.prefix)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        patch.setenv("PATH", os.pathsep.join([f"{folder}/.local/bin", *path]))
        patch.delenv("VIRTUAL_ENV", raising=False)
        yield folder
