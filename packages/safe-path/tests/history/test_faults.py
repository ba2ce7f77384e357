"""Kills, a full disk and a user without privileges."""

import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile

import pytest

from testing.history import tree_of
from testing.plugin import fault_rounds, missing
from toolcall_safe_path.history._disk import Writer

# A round runs a script as a call and undoes it, and kills itself just before its nth call into the
# system or SQLite. Rounds fork from one process that has its imports, so that they are quick.
WORKER = """
import os, pathlib, random, shutil, signal, sqlite3, sys
from toolcall_safe_path import Workspace
import ctypes, hashlib
top = pathlib.Path(sys.argv[1])
ACTS = {"open", "rename", "unlink", "rmdir", "mkdir", "symlink", "fchmod", "fsync", "flush"}

def script():
    (top / "a").write_bytes(os.urandom(300_000))
    (top / "link").unlink(), (top / "link").mkdir()
    shutil.rmtree(top / "src")
    (top / "src").write_text("a file now")
    (top / ".env").chmod(0o644)

def run_round(phase, fatal):
    calls = {"before": 0, "script": 0, "after": 0, "undo": 0}
    def count(frame, event, function):
        if event == "c_call" and (function.__name__ in ACTS or "execute" in function.__name__):
            calls[now] += 1
            if (now, calls[now]) == (phase, fatal):
                os.kill(os.getpid(), signal.SIGKILL)
    workspace, now = Workspace(top), "before"
    sys.setprofile(count)
    with workspace.changing("shell", "a script") as report:
        now = "script"
        script()
        now = "after"
    now = "undo"
    workspace.history.undo(report.changes["id"])
    sys.setprofile(None)
    return calls

for line in sys.stdin:
    child = os.fork()
    if not child:
        phase, fatal = line.split()
        calls = run_round(phase, int(fatal))
        if phase == "none":
            print(*(f"{name}={number}" for name, number in calls.items()), flush=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.mark.faults
def test_kills_during_keeping_and_undoing_lose_nothing(start, project, put, tmp_path):
    put("a"), put(".env").chmod(0o600), (project / "link").symlink_to("a")
    for number in range(6):
        put(f"src/{number % 2}/{number}", f"{number}" * 30_000)
    before, dice, kills = tree_of(project), random.Random(1), 0
    phases = itertools.cycle(["before", "after", "undo", "script", "undo", "after", "undo"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WORKER, project], **pipes) as worker:
        print("none 0", file=worker.stdin, flush=True)
        calls = dict(pair.split("=") for pair in worker.stdout.readline().split())
        assert worker.stdout.readline() == "0\n"
        while kills < fault_rounds(28):
            if dice.random() < 0.5:  # The round then begins with the first copy of the tree.
                shutil.rmtree(tmp_path / "state/toolcall/history")
            phase = next(phases)
            moment = f"{phase} {dice.randint(1, int(calls[phase]))}"
            print(moment, file=worker.stdin, flush=True)
            status = worker.stdout.readline()
            assert status in ("-9\n", "0\n")  # With a copy at hand, a round makes fewer calls.
            kills += status == "-9\n"
            shop = start()
            latest = next((change for change in shop.history.changes() if not change.undoes), None)
            if latest and not all(step.undone for step in shop.history.steps(latest.id)):
                shop.undo(latest.id)
            assert tree_of(project) == before, moment
            shop.workspace.close()


def test_an_undo_that_was_killed_before_it_closed_a_folder_can_be_run_again(shop, monkeypatch):
    shop.sh("mkdir -m 550 closed")
    before, change = shop.tree(), shop.change("rmdir closed")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(Writer, "set_permissions", lambda *_: sys.exit())
        shop.undo(change)
    shop.undo(change)
    assert shop.tree() == before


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
