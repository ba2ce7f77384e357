"""shell_job: what it adds to the job mechanism that npm_job's tests also cover."""

import re
import shlex
import sys

import pytest

from toolcall_spi import Context, InvalidToolCallError

SERVER = f"{shlex.quote(sys.executable)} -m http.server 0 --bind 127.0.0.1"
FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def job(box):
    return lambda action, **more: box.call("shell_job", {"action": action, **more})


def test_a_later_call_fetches_a_page_from_a_job(make_box, root):
    box = make_box(project={"read_paths": [sys.prefix, sys.base_prefix]})
    (root / "index.html").write_text("hello")
    started = box.call("shell_job", {"action": "start", "command": SERVER, "wait_for": "/) ..."})
    url = re.search(r"http://127\.0\.0\.1:\d+/", started["stdout"])[0]
    fetched = box.call("shell", {"command": shlex.join([sys.executable, "-c", FETCH, url])})
    assert fetched["stdout"] == "hello\n"


def test_a_job_is_awaited_to_its_end(job, root):
    command = "echo begun; until [ -e go ]; do sleep 0.05; done; echo done | tee result; exit 3"
    job_id = job("start", command=command, wait_for="begun")["job_id"]
    assert job("wait", job_id=job_id, wait_seconds=0)["running"]
    (root / "go").touch()
    ended = job("wait", job_id=job_id)
    assert (ended["running"], ended["exit_code"], ended["stdout"]) == (False, 3, "done\n")
    assert job("list")["jobs"] == [
        {"job_id": job_id, "command": command, "cwd": ".", "running": False, "exit_code": 3}
    ]


def test_a_wait_reports_progress_and_what_changed(box, job, root):
    command = "echo step 1; until [ -e go ]; do sleep 0.05; done; touch result"
    job_id = job("start", command=command)["job_id"]
    lines = []

    def progress(line):
        lines.append(line)
        (root / "go").touch()

    ended = box.call("shell_job", {"action": "wait", "job_id": job_id}, context=Context(progress))
    assert lines[:1] == ["step 1"]
    assert "result" in ended["changes"]["added"]


def test_a_watcher_keeps_its_input_and_is_not_told_that_this_is_ci(job):
    started = job("start", command='echo "ci=$CI."; cat; echo over', wait_for="ci=")
    assert started["stdout"] == "ci=.\n"
    assert job("wait", job_id=started["job_id"], wait_seconds=1)["running"]


def test_a_job_and_a_call_share_the_temporary_folder(job, sh):
    job("start", command="echo 42 > $TMPDIR/report; echo ready; cat", wait_for="ready")
    assert sh("cat $TMPDIR/report")["stdout"] == "42\n"


def test_a_running_job_is_told_why_a_write_failed(job, root):
    (root / ".vscode").mkdir()
    (root / ".vscode/settings.json").write_text("{}")
    command = "echo x > .vscode/settings.json; echo ready >&2; cat"
    assert "allow_protected_paths" in job("start", command=command, wait_for="ready")["notes"][0]


def test_the_number_of_jobs_is_bounded(make_box):
    box = make_box(shell_job={"max_jobs": 1})
    box.call("shell_job", {"action": "start", "command": "cat"})
    with pytest.raises(InvalidToolCallError, match="max_jobs"):
        box.call("shell_job", {"action": "start", "command": "cat"})
