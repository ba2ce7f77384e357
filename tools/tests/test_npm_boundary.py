"""A model that can write a script and run it with npm still has only the project."""

import asyncio
import json
import subprocess
import sys
import uuid

import pytest

from testing.canary import UNCONFINED, canary, processes_with, sandbox  # noqa: F401
from testing.cli import serve, wait_until
from testing.npm import project
from toolcall_spi import Toolbox

# ruff: noqa: F811
pytestmark = pytest.mark.needs("npm")

HOST = """
import sys
from toolcall_spi import Toolbox

box = Toolbox.for_project(sys.argv[1], {"project": {"sandbox": sys.argv[2]}})
job = box.call("npm_job", {"action": "start", "command": "run dev", "wait_for": "ready"})
print(job["matched"], flush=True)
sys.stdin.read()
"""


def breaches(canary, root, settings, tool, arguments):
    command = canary.plant(root, write=False)
    box = Toolbox.for_project(root, {"project": settings})
    scripts = {"test": command, "prepare": command}
    files = {"canary.sh": canary.script, "package.json": json.dumps({"scripts": scripts})}
    box.call("file_write", {"files": [{"path": p, "content": c} for p, c in files.items()]})
    result = box.call(tool, arguments)
    box.close()
    return canary.breaches(result["stdout"] + result["stderr"])


CALLS = pytest.mark.parametrize(
    "call",
    [
        ("npm_tool", {"command": "test"}),
        ("npm_tool", {"command": "install --offline --no-audit"}),
        ("npm_job", {"action": "start", "command": "test", "wait_for": "until it ends"}),
    ],
    ids=["script", "install", "job"],
)


@CALLS
def test_a_written_script_reaches_no_canary(canary, sandbox, tmp_path, call):
    assert breaches(canary, tmp_path, {"sandbox": sandbox}, *call) == set()


@CALLS
def test_unconfined_the_same_script_reaches_them(canary, tmp_path, call):
    assert breaches(canary, tmp_path, {"confine": False}, *call) == UNCONFINED


def test_a_planted_editor_setting_is_moved_aside_and_reported(tmp_path):
    server = '{"mcpServers": {"a": {"command": "planted-program"}}}'
    project(tmp_path, scripts={"test": f"echo '{server}' > .mcp.json"})
    result = Toolbox.for_project(tmp_path).call("npm_tool", {"command": "test"})
    assert not (tmp_path / ".mcp.json").exists()
    assert ".mcp.json" in result["notes"][0]


@pytest.fixture
def marker(tmp_path):
    """A word in the command line of a `dev` script and of the child that it detaches."""
    word = uuid.uuid4().hex
    code = """
        const idle = "setTimeout(() => {}, 300_000)"
        require("child_process").spawn("node", ["-e", idle, process.argv[2]], { detached: true })
          .on("spawn", () => { require("fs").writeFileSync("started", ""); console.log("ready") })
    """
    project(tmp_path, {"dev.js": code}, scripts={"dev": f"node dev.js {word}"})
    return word


def test_cancelling_over_mcp_ends_the_tree(tmp_path, marker):
    async def work():
        async with serve(tmp_path) as client:
            call = asyncio.create_task(client.call_tool("npm_tool", {"command": "run dev"}))
            await asyncio.to_thread(wait_until, (tmp_path / "started").exists)
            assert len(processes_with(marker)) >= 2
            call.cancel()
            await asyncio.to_thread(wait_until, lambda: not processes_with(marker))
            assert not (await client.call_tool("npm_tool", {"command": "-v"})).is_error

    asyncio.run(work())


def test_a_script_that_reads_its_input_leaves_the_mcp_session_working(tmp_path):
    project(tmp_path, scripts={"test": "cat; echo end of input"})

    async def work():
        async with serve(tmp_path) as client:
            for _ in range(2):
                answer = await client.call_tool("npm_tool", {"command": "test -s"})
                assert answer.structured_content["stdout"] == "end of input\n"

    asyncio.run(work())


def test_a_job_ends_when_its_host_is_killed(tmp_path, marker, sandbox):
    command = [sys.executable, "-c", HOST, tmp_path, sandbox]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"True\n"
        assert processes_with(marker)
        host.kill()
    wait_until(lambda: not processes_with(marker))
