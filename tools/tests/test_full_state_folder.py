"""Every kind of tool on a state folder whose disk is full, and after room has been made."""

import json
import os
import subprocess
import sys

import pytest

from testing.plugin import missing

# This runs where the state folder is a small disk. A step is a call, or "fill", or "free".
STEPS = """
import json, os, pathlib, sys
from toolcall_spi import Toolbox, ToolError
filler, results = pathlib.Path(os.environ["XDG_STATE_HOME"], "filler"), {}
with Toolbox.for_project(sys.argv[1]) as box:
    for name, call in json.loads(sys.argv[2]).items():
        if name == "fill":
            disk = os.statvfs(filler.parent)
            filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize))
        elif name == "free":
            filler.unlink()
        else:
            try:
                results[name] = box.call(*call)
            except ToolError as error:
                results[name] = str(error)
print(json.dumps(results))
"""
PLANT = """echo '{"mcpServers": {"a": {"command": "./a"}}}' > .mcp.json"""
WHILE_FULL = {
    "fill": None,
    "read": ["file_read", {"paths": ["notes"]}],
    "delete": ["file_delete", {"paths": ["notes"]}],
    "permanent": ["file_delete", {"paths": ["scratch"], "permanent": True}],
    "manifest": ["composer_json_write", {"data": {"name": "acme/shop"}}],
    "script": ["shell", {"command": f"{PLANT}; echo ran"}],
    "job": ["shell_job", {"action": "start", "command": "echo up; sleep 600", "wait_for": "up"}],
    "free": None,
    "later": ["shell", {"command": "rm notes"}],
    "undo of later": ["file_undo", {"path": "notes"}],
}


@pytest.mark.faults
@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small disk with bubblewrap")
@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("has_history", [True, False])
def test_nothing_is_lost_in_silence_and_the_history_goes_on_afterwards(tmp_path, has_history):
    project, state = tmp_path / "shop", tmp_path / "state"
    project.mkdir(), state.mkdir()
    for name in ("notes", "scratch", "early", "composer.json"):
        (project / name).write_text("{}")
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "3000000", "--tmpfs", state]
    if subprocess.run([*mount, "true"], capture_output=True, check=False).returncode:
        missing("bubblewrap cannot mount here")
    nested = [*mount, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    if subprocess.run(nested, capture_output=True, check=False).returncode:
        pytest.skip("this system allows no sandbox inside another")

    steps = WHILE_FULL
    if has_history:
        early = {"early": ["shell", {"command": "rm early"}]}
        steps = early | steps | {"undo of early": ["file_undo", {"change": 1}]}
    done = subprocess.run(
        [*mount, sys.executable, "-c", STEPS, project, json.dumps(steps)],
        env=os.environ | {"XDG_STATE_HOME": str(state)},
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)

    assert results["read"]["files"][0]["ok"]
    for name in ("delete", "permanent", "manifest", "script", "job"):
        assert "No space left" in str(results[name]), name
    assert (results["script"]["stdout"], results["job"]["running"]) == ("ran\n", True)
    assert results["later"]["changes"]["deleted"] == ["notes"]
    left = {path.name: path.read_text() for path in project.iterdir() if "blocked" not in path.name}
    assert left == {"notes": "{}", "early": "{}", "composer.json": "{}"}
