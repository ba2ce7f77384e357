"""Kills, a full disk and a user without privileges."""

import json
import random
import shutil
import subprocess
import sys
import tempfile

import pytest

from testing.history import tree_of
from testing.plugin import fault_rounds, missing

# Each round forks from one process that has its imports, so that 200 rounds are quick.
WORKER = """
import os, pathlib, random, shutil, signal, sys, time
from toolcall_safe_path import Workspace
import ctypes, hashlib
top = pathlib.Path(sys.argv[1])

def script(seed):
    (top / "a").write_bytes(random.Random(seed).randbytes(300_000))
    (top / "link").unlink(), (top / "link").mkdir()
    shutil.rmtree(top / "src")
    (top / "src").write_text("a file now")
    (top / ".env").chmod(0o644)

for line in sys.stdin:
    seed, delay = line.split()
    child = os.fork()
    if not child:
        workspace = Workspace(top)
        while True:
            with workspace.changing("shell", "a script") as report:
                script(seed)
            workspace.history.undo(report.changes["id"])
    time.sleep(float(delay))
    os.kill(child, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.faults
def test_kills_during_keeping_and_undoing_lose_nothing(start, project, put, tmp_path):
    put("a"), put(".env").chmod(0o600), (project / "link").symlink_to("a")
    for number in range(6):
        put(f"src/{number % 2}/{number}", f"{number}" * 30_000)
    before, moments, undone = tree_of(project), random.Random(1), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER, project], **pipes) as worker:
        for number in range(fault_rounds(200)):
            print(number, moments.uniform(0, 0.04), file=worker.stdin, flush=True)
            assert worker.stdout.readline() == "-9\n"
            shop = start()
            latest = next((change for change in shop.history.changes() if not change.undoes), None)
            if latest and not all(step.undone for step in shop.history.steps(latest.id)):
                undone += bool(shop.undo(latest.id))
            assert tree_of(project) == before, number
            shop.workspace.close()
            if number % 5 == 0:  # The next kill may then fall into the first copy.
                shutil.rmtree(tmp_path / "state/toolcall/history")
    assert undone


def run(argv):
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


FULL_DISK = """
import json, os, pathlib, sys
from toolcall_safe_path import Workspace
os.chdir(sys.argv[1])
pathlib.Path("a").write_text("precious")
workspace, filler = Workspace("."), pathlib.Path(sys.argv[2], "filler")
def fill():
    disk = os.statvfs(filler.parent)
    filler.write_bytes(bytes(disk.f_bavail * disk.f_frsize))
with workspace.changing("shell", "first") as during:
    pathlib.Path("a").write_bytes(os.urandom(200_000))
    fill()
with workspace.changing("shell", "second") as after:
    pass
filler.unlink()
workspace.history.undo(1)
print(json.dumps([during.notes, after.notes, pathlib.Path("a").read_text()]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small disk with bubblewrap")
@pytest.mark.needs("bwrap")
def test_a_full_state_disk_is_reported_and_the_change_is_recorded_later(project, tmp_path):
    state = tmp_path / "state"
    state.mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", state]
    if subprocess.run([*mount, "true"], capture_output=True, check=False).returncode:
        missing("bubblewrap cannot mount here")
    [during], [after], text = run([*mount, sys.executable, "-c", FULL_DISK, project, state])
    assert "No space" in during
    assert "No space" in after
    assert text == "precious"


UNPRIVILEGED = """
import json, os, subprocess, sys
from toolcall_safe_path import Workspace
os.chdir(sys.argv[1])
os.environ["XDG_STATE_HOME"] = os.path.abspath("state")
os.mkdir("warm")
with Workspace("warm") as workspace:  # All imports happen while this user can read them.
    with workspace.changing("shell", ""):
        os.mkdir("warm/a")
    workspace.history.undo()
if os.geteuid() == 0:
    subprocess.run(["chown", "-R", "65534:65534", "."], check=True)
    os.setgid(65534), os.setuid(65534)
os.mkdir("shop"), os.chdir("shop")
def sh(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)
def tree():
    return sh("find . -type f -exec cksum {} + | sort; ls -lR | cut -c1-10")
sh("mkdir -p d/e locked; echo a | tee a d/b d/e/c locked/f; chmod 444 d/b; chmod 555 locked")
before, workspace, results = tree(), Workspace("."), []
for script in sys.argv[2:]:
    with workspace.changing("shell", script) as report:
        sh(script)
    workspace.history.undo(report.changes["id"])
    results.append(tree() == before)
sh("chmod -R u+w .")
print(json.dumps(results))
"""


def test_closed_and_read_only_paths_come_back_for_an_ordinary_user():
    scripts = [
        "chmod 000 a",
        "chmod 000 d",
        "chmod u+w locked; rm -rf locked",
        "rm -f d/b; echo new > d/b; chmod 444 d/b",
        "mkdir n; echo new > n/a; rm d/e/c; chmod -R a-w n d",
    ]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # One that any user can reach.
        assert run([sys.executable, "-c", UNPRIVILEGED, folder, *scripts]) == [True] * 5
