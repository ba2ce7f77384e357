"""Long and hard use over MCP: many calls beside jobs, and two servers on one project."""

import asyncio
import contextlib
import itertools
import json
import os
import random
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from testing.cli import serve, wait_until
from testing.history import tree_of
from testing.plugin import fault_rounds, missing
from toolcall_command_executor import check_sandboxes

pytestmark = pytest.mark.faults

HISTORY_BYTES = 500_000
JOBS = [
    "echo ready; while :; do date | tee -a server.log; sleep 0.2; done",
    "echo ready; while :; do head -c 20000 /dev/urandom > routes.bin; sleep 0.5; done",
]
ENDLESS = "sleep 3000 & wait"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project. All that a server stores elsewhere goes to the folder `own` beside it."""
    if not any(status.works for status in check_sandboxes()):
        missing("no sandbox works here")
    for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME", "TMPDIR"):
        (tmp_path / "own" / name).mkdir(parents=True)
        monkeypatch.setenv(name, str(tmp_path / "own" / name))
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


async def call(client, name, **arguments):
    """Make a call that must succeed, and return its result."""
    result = await asyncio.wait_for(client.call_tool(name, arguments), 120)
    assert not result.is_error, result
    return result.structured_content


class Usage(NamedTuple):
    """What a server holds, with its jobs and the process that holds their network."""

    processes: int
    descriptors: int
    threads: int
    memory: int
    files: int
    disk: int

    @classmethod
    def of(cls, server, folder):
        # The jobs' own `sleep` and `date` come and go, and so may a file while it is counted.
        rows, sizes = [], []
        for process in (server, *server.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                rows.append((1, process.num_fds(), process.num_threads(), process.memory_info()[0]))
        for top, folders, files in os.walk(folder):
            for name in folders + files:
                with contextlib.suppress(OSError):
                    # SQLite's log swings between nothing and 8 MiB.
                    swing = 9 << 20 if name.endswith("-wal") else 0
                    sizes.append(max(0, Path(top, name).lstat().st_size - swing))
        return cls(*map(sum, zip(*rows, strict=True)), len(sizes), sum(sizes))


def next_call(dice, number):
    path = f"notes/{number % 20}.txt"
    if dice.random() < 0.02:
        return "npm_tool", {"command": dice.choice(["run quick", "run endless"])}
    if dice.random() < 0.15:
        commands = [f"head -c 50000 /dev/urandom > data{number % 3}", "seq 9000", "false", ENDLESS]
        return "shell", {"command": dice.choices(commands, [6, 2, 1, 1])[0]}
    return dice.choice(
        [
            ("file_read", {"paths": ["package.json", path]}),
            ("file_read", {"paths": 5}),
            ("file_write", {"files": [{"path": path, "content": f"one two {number}"}]}),
            ("file_edit", {"path": path, "edits": [{"old": "one", "new": "three"}]}),
            ("file_move", {"source": path, "destination": f"notes/{number % 7}.txt"}),
            ("file_delete", {"paths": [path]}),
            ("file_undo", {"path": path}),
            ("file_list", {}),
            ("file_search", {"pattern": f"t.o|{number}", "regex": True}),
            ("composer_json_read", {}),
            ("shell_job", {"action": "read", "job_id": 1 + number % 2}),
        ]
    )


async def make_calls(client, dice, numbers):
    """Make a call for each number, and cancel the endless ones and a tenth of the others."""
    for number in numbers:
        name, arguments = next_call(dice, number)
        task = asyncio.create_task(client.call_tool(name, arguments))
        if arguments.get("command") in ("run endless", ENDLESS) or dice.random() < 0.1:
            await asyncio.sleep(dice.random() * {"npm_tool": 0.6, "shell": 0.1}.get(name, 0.005))
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        else:
            result = await asyncio.wait_for(task, 120)
            assert result.is_error == (arguments == {"paths": 5}), result


async def start_and_stop_jobs(client, count):
    for _ in range(count):
        started = await call(client, "shell_job", action="start", command=ENDLESS)
        await call(client, "shell_job", action="stop", job_id=started["job_id"])


@pytest.mark.needs("npm")
def test_every_call_is_answered_beside_jobs_and_nothing_piles_up(project, tmp_path):
    scripts = {"quick": "echo done", "endless": ENDLESS}
    (project / "package.json").write_text(json.dumps({"scripts": scripts}))
    (project / "composer.json").write_text("{}")
    (project / ".gitignore").write_text("*.log\n")
    (tmp_path / "toolcall.toml").write_text(f"project.undo_max_total_bytes = {HISTORY_BYTES}\n")
    dice, total = random.Random(1), fault_rounds(6) * 50

    async def use(client, numbers):
        shared = iter(numbers)
        workers = (make_calls(client, dice, shared) for _ in range(8))
        await asyncio.gather(start_and_stop_jobs(client, len(numbers) // 50), *workers)

    async def main():
        async with serve(project, "--config", tmp_path / "toolcall.toml") as client:
            [server] = [p for p in psutil.Process().children() if str(project) in p.cmdline()]
            await call(client, "npm_tool", command="run quick")
            for job in JOBS:
                await call(client, "shell_job", action="start", command=job, wait_for="ready")
            await use(client, range(total // 4))
            warm = Usage.of(server, tmp_path / "own")
            await use(client, range(total // 4, total))
            # The pool grows to the most calls that ever overlapped, cancelled ones included.
            slack = Usage(4, 16, 16, memory=30 << 20, files=30, disk=4 * HISTORY_BYTES)

            def is_flat():
                now = Usage.of(server, tmp_path / "own")
                print(f"After {total // 4} calls: {warm}. After {total}: {now}.")
                return all(n <= w + s for n, w, s in zip(now, warm, slack, strict=True))

            await asyncio.to_thread(wait_until, is_flat)
            jobs = await call(client, "shell_job", action="list")
            assert sum(job["running"] for job in jobs["jobs"]) == len(JOBS)
            return server.children(recursive=True)

    children = asyncio.run(main())
    wait_until(lambda: not any(map(is_alive, children)))


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_servers_on_one_project_lose_no_write_and_either_undoes_all(project):
    (project / "shared.txt").write_text("")
    before, rounds = tree_of(project), fault_rounds(6)

    async def append(client, name):
        for number in range(rounds):
            line = {"path": "shared.txt", "content": f"{name}{number}\n", "mode": "append"}
            await call(client, "file_write", files=[line])

    async def run_scripts(client, name):
        for number in range(rounds):
            await call(client, "shell", command=f"echo {number} > {name}{number % 4}")

    async def main():
        async with serve(project) as one, serve(project) as other:
            await call(one, "shell_job", action="start", command=ENDLESS)
            pairs = [(one, "a"), (other, "b")]
            await asyncio.gather(*(work(*pair) for work in (append, run_scripts) for pair in pairs))
            lines = (project / "shared.txt").read_text().split()
            assert sorted(lines) == sorted(f"{name}{n}" for name in "ab" for n in range(rounds))
            clients = itertools.cycle([one, other])
            for name in os.listdir(project):
                while (await call(next(clients), "file_undo", path=name))["ok"]:
                    pass

    asyncio.run(main())
    assert tree_of(project) == before
