"""The shell beside the other tools: the boundary, undo, git, and output that was cut."""

import re

import pytest

from testing.canary import UNCONFINED, canary, sandbox  # noqa: F401
from testing.npm import project
from toolcall_spi import InvalidToolCallError, Toolbox, render

# ruff: noqa: F811
TOOLS = pytest.mark.parametrize(
    "call",
    [("shell", {}), ("shell_job", {"action": "start", "wait_for": "until it ends"})],
    ids=["shell", "job"],
)


@pytest.fixture
def box(tmp_path):
    box = Toolbox.for_project(tmp_path)
    yield box
    box.close()


def breaches(canary, root, settings, tool, arguments):
    command = canary.plant(root)
    box = Toolbox.for_project(root, {"project": settings})
    result = box.call(tool, {"command": command, **arguments})
    box.close()
    return canary.breaches(result["stdout"] + result["stderr"])


@TOOLS
def test_a_command_reaches_no_canary(canary, sandbox, tmp_path, call):
    assert breaches(canary, tmp_path, {"sandbox": sandbox}, *call) == set()


@TOOLS
def test_unconfined_the_same_command_reaches_them(canary, tmp_path, call):
    assert breaches(canary, tmp_path, {"confine": False}, *call) >= UNCONFINED - {
        "hook",
        "hook link",
        "git config",
    }


def test_a_bad_codemod_is_undone(box, tmp_path):
    project(tmp_path, {"src/a.js": "const a = 1\n", "src/b.js": "const b = 2\n"})
    ran = box.call("shell", {"command": "echo broken > src/a.js; rm src/b.js"})
    box.call("file_undo", {"change": ran["changes"]["id"]})
    assert box.call("shell", {"command": "cat src/*"})["stdout"] == "const a = 1\nconst b = 2\n"


@pytest.mark.parametrize("lines", [3_000, 150_000])
@TOOLS
def test_a_failure_in_the_middle_is_fetched_without_a_rerun(box, tmp_path, call, lines):
    (tmp_path / ".env").write_text("API_KEY=k7Hq2mZp9xW4\n")
    passing = f"seq -f 'test %g passed' {lines // 2}"
    command = f"{{ {passing}; echo FAILED $(cat .env); {passing}; }} > $TMPDIR/log; cat $TMPDIR/log"
    result = box.call(call[0], {"command": command, **call[1]})
    assert "FAILED" not in result["stdout"]
    line, name = re.search(r"from line (\d+)\..* (output:\d+)", render(result)).groups()
    found = render(box.call("file_search", {"path": name, "pattern": "FAILED"}))
    assert "FAILED API_KEY=***MASKED***" in found
    page = render(box.call("file_read", {"paths": [name], "offset": int(line), "limit": 1}))
    assert f"test {line} passed" in page
    assert f"test {int(line) - 1} passed\n[..." in result["stdout"]


@pytest.mark.needs("npm")
def test_npm_and_the_shell_share_folders_and_job_numbers(box, tmp_path):
    project(tmp_path, scripts={"report": "echo $npm_config_cache > $TMPDIR/report", "dev": "cat"})
    box.call("npm_tool", {"command": "run report"})
    same = '[ "$(cat $TMPDIR/report)" = "$(npm config get cache)" ]'
    assert box.call("shell", {"command": same})["exit_code"] == 0
    job = box.call("npm_job", {"action": "start", "command": "run dev"})
    with pytest.raises(InvalidToolCallError, match="belongs to npm_job"):
        box.call("shell_job", {"action": "stop", "job_id": job["job_id"]})
