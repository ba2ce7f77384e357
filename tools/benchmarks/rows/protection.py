"""What guarding the protected paths costs: beside a running job, and with many repositories."""

import itertools
import shutil
import subprocess
import time

import trees
from harness import OURS, Row

from toolcall_spi import Toolbox

REPOSITORIES = 1100
IDLE_SECONDS = 20
# As a development server does, it writes to a build folder and to a log ten times a second.
SERVER = "while :; do date > .next/trace; date >> server.log; sleep 0.1; done"


def rows(work):
    yield from many_repositories(work)
    yield from beside_a_job(trees.copy("big", work / "big"))
    shutil.rmtree(work / "big")


def many_repositories(work):
    for name in ("one", "many"):
        subprocess.run(["git", "init", "-q", work / name], check=True)
    for number in range(REPOSITORIES):
        shutil.copytree(work / "one", work / f"many/repositories/{number}")
    names = itertools.count()

    def run(box):
        return box.call("shell", {"command": "true"})["exit_code"]

    def write(box):
        files = [{"path": f"{next(names)}.txt", "content": "a"}]
        return box.call("file_write", {"files": files})["files"][0]["ok"]

    with Toolbox.for_project(work / "one") as one, Toolbox.for_project(work / "many") as many:
        for name, call in (("`shell` of `true`", run), ("`file_write`", write)):
            yield Row(
                f"{name}, with {REPOSITORIES:,} nested repositories",
                {OURS: lambda call=call: call(many), "with none": lambda call=call: call(one)},
                targets={"with none": 1 / 1.5},
                pause=0.3,
            )


def beside_a_job(project):
    def processor_time(command):
        job = box.call("shell_job", {"action": "start", "command": command})
        before = time.process_time()
        time.sleep(IDLE_SECONDS)
        spent = time.process_time() - before
        box.call("shell_job", {"action": "stop", "job_id": job["job_id"]})
        return 1000 * spent / IDLE_SECONDS

    with Toolbox.for_project(project) as box:
        for name, command in (("silent", "sleep 600"), ("writing", SERVER)):
            yield Row(
                f"An idle toolbox beside a {name} job, big",
                {OURS: lambda command=command: processor_time(command), "2% of a core": lambda: 20},
                targets={"2% of a core": 1},
                answer=lambda name, result: None,
                cost=float,
                unit="ms of processor time a second",
            )
