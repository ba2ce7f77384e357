"""npm_job: start, read, list and stop."""

import re
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from testing.npm import project
from toolcall_npm_tool import npm_job, npm_tool
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolExecutionError,
)

pytestmark = pytest.mark.needs("npm")
SERVER = """
const server = require("http").createServer((request, response) => {
  console.log("GET", request.url, process.cwd())
  response.end("hello")
}).listen(0, "127.0.0.1", () => console.log(`port ${server.address().port} is Ready`))
"""
SCRIPTS = {"dev": "node server.js", "fail": "echo broken >&2; exit 4", "idle": "sleep 300"}


@pytest.fixture(autouse=True)
def scripts(root):
    project(root, {"server.js": SERVER, ".env": "API_KEY=k7Hq2mZp9xW4"}, scripts=SCRIPTS)


def job(box, action, **arguments):
    return box.call("npm_job", {"action": action, **arguments})


def serve(box):
    started = job(box, "start", command="run dev", wait_for="ready")
    assert (started["running"], started["matched"]) == (True, True)
    return started["job_id"], int(re.search(r"port (\d+)", started["stdout"])[1])


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_dev_server_is_started_read_and_stopped(make_box):
    box = make_box(job={})
    job_id, port = serve(box)
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/k7Hq2mZp9xW4") as response:
        assert response.read() == b"hello"
    assert job(box, "read", job_id=job_id, wait_for="GET")["stdout"] == "GET /***MASKED*** .\n"
    assert job(box, "read", job_id=job_id)["stdout"] == ""
    (listed,) = job(box, "list")["jobs"]
    assert [each["port"] for each in listed.pop("ports")] == [port]
    assert listed == {
        "job_id": 1,
        "command": "npm run dev",
        "workingDirectory": ".",
        "running": True,
    }

    assert not job(box, "stop", job_id=job_id)["running"]
    assert not listening(port)
    assert not job(box, "stop", job_id=job_id)["running"]


def test_a_long_install_is_started_and_awaited(make_box, root, registry):
    registry.publish("a")
    box = make_box(job={})
    started = job(box, "start", command="install a --no-audit")
    assert job(box, "wait", job_id=started["job_id"], wait_seconds=120)["exitCode"] == 0
    assert (root / "node_modules/a/index.js").exists()


def test_jobs_end_with_the_toolbox(make_box):
    box = make_box(job={})
    _, port = serve(box)
    box.close()
    assert not listening(port)


def test_a_job_that_fails_ends_the_wait(make_box):
    result = job(make_box(job={}), "start", command="run -s fail", wait_for="ready")
    assert (result["running"], result["matched"], result["exitCode"]) == (False, False, 4)
    assert result["stderr"] == "broken\n"


def test_npms_echo_of_the_script_is_not_what_is_waited_for(make_box, root):
    project(root, scripts={"dev": "sleep 2; touch up; echo ready; sleep 300"})
    assert job(make_box(job={}), "start", command="run dev", wait_for="ready")["matched"]
    assert (root / "up").exists()


def test_what_a_running_job_plants_is_set_aside_at_each_call(make_box, root):
    project(root, scripts={"dev": "echo a > .envrc; echo ready; sleep 300"})
    box = make_box(job={})
    started = job(box, "start", command="run dev", wait_for="ready")
    assert started["running"]
    assert [note.split()[0] for note in started["notes"]] == [".envrc"]
    for call in ({"action": "list"}, {"action": "read", "job_id": 1}):
        (root / ".envrc").write_text("a")
        assert [note.split()[0] for note in box.call("npm_job", call)["notes"]] == [".envrc"]
        assert "notes" not in box.call("npm_job", call)

    (root / ".envrc").write_text("a")
    with pytest.raises(InvalidToolCallError, match="envrc"):
        job(box, "read", job_id=7)
    assert not (root / ".envrc").exists()


def test_protected_paths_from_before_and_after_a_job_stay(make_box, root):
    (root / ".vscode").mkdir()
    box = make_box(job={})
    job(box, "start", command="run idle")
    assert "notes" not in job(box, "stop", job_id=1)
    (root / ".envrc").touch()
    assert "notes" not in job(box, "read", job_id=1)
    assert {".vscode", ".envrc"} <= {path.name for path in root.iterdir()}


def test_a_job_outlasts_the_wait_and_the_timeout(make_box):
    box = make_box(job={}, default_timeout=1)
    result = job(box, "start", command="run idle", wait_for="never", wait_seconds=2)
    assert (result["running"], result["matched"]) == (True, False)


def test_a_cancelled_start_leaves_nothing_running(make_box):
    box, context = make_box(job={}), Context()
    with ThreadPoolExecutor() as pool:
        start = {"action": "start", "command": "run idle", "wait_for": "never"}
        call = pool.submit(box.call, "npm_job", start, context=context)
        while not job(box, "list")["jobs"] and not call.done():
            pass
        context.cancel()
        with pytest.raises(ToolExecutionError, match="cancelled"):
            call.result()
    assert not job(box, "list")["jobs"][0]["running"]


def test_jobs_are_bounded_in_number_also_when_started_at_once(make_box):
    box = make_box(job={"max_jobs": 2})
    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(job, box, "start", command="run idle") for _ in range(5)]
    assert sum("max_jobs" in str(call.exception()) for call in calls) == 3

    job(box, "stop", job_id=1)
    for _ in range(12):
        job(box, "stop", job_id=job(box, "start", command="run idle")["job_id"])
    assert [entry["job_id"] for entry in job(box, "list")["jobs"]] == [2, *range(6, 15)]


def test_unread_output_is_bounded(make_box, root):
    project(root, scripts={"dev": "seq 3000000; echo ready; sleep 300"})
    box = make_box(job={}, max_output_length=400)
    output = job(box, "start", command="run -s dev", wait_for="ready")["stdout"]
    assert len(output) <= 400
    assert output.endswith("3000000\nready\n")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"action": "start"}, "needs a command"),
        ({"action": "read"}, "needs the job_id"),
        ({"action": "stop", "job_id": 7}, "no job 7"),
        ({"action": "start", "command": "publish"}, "safe_mode"),
        ({"action": "start", "command": "run dev --prefix=.."}, "safe_mode"),
        ({"action": "start", "command": "run dev &"}, "shell"),
        ({"action": "start", "command": "run dev", "cwd": ".."}, "cwd"),
    ],
)
def test_bad_calls(make_box, arguments, reason):
    with pytest.raises(InvalidToolCallError, match=reason):
        make_box(job={}).call("npm_job", arguments)


def test_a_job_needs_a_sandbox(make_box, no_sandbox):
    with pytest.raises(ToolConfigurationError, match="confine"):
        job(make_box(job={}, shared=no_sandbox), "start", command="run dev")


def test_settings_come_from_npm_tool_unless_given(root, home):
    inner = project(root / "inner", scripts=SCRIPTS)

    def folder(config, **options):
        box = Toolbox.for_project(root, config, factories=[npm_tool, npm_job], **options)
        try:
            return job(box, "start", command="run fail")["workingDirectory"]
        finally:
            box.close()

    shared = {"npm_tool": {"base_path": str(inner), "sanitize_base_path": False}}
    assert folder(shared) == str(inner)
    assert folder(shared | {"npm_job": {"base_path": str(root)}}) == str(root)
    assert folder(shared | {"npm_job": {"sanitize_base_path": True}}) == "."
    assert folder({"npm_job": {"sanitize_base_path": False}}, only=["npm_job"]) == str(root)
    with pytest.raises(ToolConfigurationError, match="base_path"):
        Toolbox.from_config({"npm_job": {}}, factories=[npm_job])
