"""What the guard costs: in each call, with many repositories, and beside a running job."""

import itertools
import json
import shutil
import subprocess
import sys

import trees
from harness import OURS, Row

from toolcall_spi import Toolbox

REPOSITORIES = 1100
# As a development server does, it writes to a build folder and to a log ten times a second.
SERVER = "while :; do date > .next/trace; date >> server.log; sleep 0.1; done"
# A fresh process, so that the figures hold nothing of other rows. They include the toolbox's own
# helper process, and leave out the job.
IDLE = """
import json, sys, time, psutil
from toolcall_spi import Toolbox

def seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)

figures = []
with Toolbox.for_project(".") as box:
    for command in sys.argv[1:]:
        job = box.call("shell_job", {"action": "start", "command": command})
        time.sleep(2)
        processes = [psutil.Process(), *psutil.Process().children()]
        before = seconds(processes)
        time.sleep(10)
        spent = seconds(processes) - before
        memory = sum(process.memory_info().rss for process in processes)
        figures.append((1000 * spent / 10, memory / 2**20))
        box.call("shell_job", {"action": "stop", "job_id": job["job_id"]})
print(json.dumps(figures))
"""
_names = itertools.count()


def rows(work):
    yield from share_of_a_call(trees.copy("5k", work / "5k"))
    yield from many_repositories(work)
    yield from beside_a_job(trees.copy("big", work / "big"))
    shutil.rmtree(work / "big")


def run(box):
    return box.call("shell", {"command": "true"})["exit_code"]


def write(box):
    files = [{"path": f"{next(_names)}.txt", "content": "a"}]
    return box.call("file_write", {"files": files})["files"][0]["ok"]


def calls(case, ours, name, other):
    """Yield a row for a command and one for a write, in two toolboxes."""
    for work, call in (("`shell` of `true`", run), ("`file_write`", write)):
        yield Row(
            f"{work}, {case}",
            {OURS: lambda call=call: call(ours), name: lambda call=call: call(other)},
            targets={name: 1 / 1.5},
            rounds=11,
            pause=0.2,
        )


def share_of_a_call(project):
    lifted = {"project": {"allow_protected_paths": ["."]}}
    with Toolbox.for_project(project) as guarded, Toolbox.for_project(project, lifted) as free:
        yield from calls("5k", guarded, "with no protected paths", free)


def many_repositories(work):
    for name in ("one", "many"):
        subprocess.run(["git", "init", "-q", work / name], check=True)
    for number in range(REPOSITORIES):
        shutil.copytree(work / "one", work / f"many/repositories/{number}")
    with Toolbox.for_project(work / "one") as one, Toolbox.for_project(work / "many") as many:
        yield from calls(f"with {REPOSITORIES:,} nested repositories", many, "with none", one)


def beside_a_job(project):
    command = [sys.executable, "-P", "-c", IDLE, "sleep 600", SERVER]
    silent, writing = json.loads(subprocess.check_output(command, cwd=project))
    time, core = "ms of processor time a second", "2% of a core"
    for name, figure, unit, limit, most in (
        ("beside a silent job", silent[0], time, core, 20),
        ("beside a writing job", writing[0], time, core, 20),
        ("beside a job: memory", max(silent[1], writing[1]), "MiB", "the limit", 150),
    ):
        yield Row(
            f"An idle toolbox {name}, big",
            {OURS: lambda figure=figure: figure, limit: lambda most=most: most},
            targets={limit: 1},
            answer=lambda name, result: None,
            cost=float,
            unit=unit,
        )
