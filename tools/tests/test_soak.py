"""Many mixed calls over MCP, some cancelled at random moments."""

import asyncio
import json
import random
import sys

import psutil
import pytest

from testing.cli import serve, wait_until
from testing.plugin import fault_rounds, missing
from toolcall_command_executor import check_sandboxes


def next_call(dice, number):
    path = f"notes/{number % 20}.txt"
    calls = [
        ("file_read", {"paths": ["package.json", path]}),
        ("file_read", {"paths": 5}),
        ("file_write", {"files": [{"path": path, "content": "one two"}]}),
        ("file_edit", {"path": path, "edits": [{"old": "one", "new": "three"}]}),
        ("file_move", {"source": path, "destination": f"notes/{number % 7}.txt"}),
        ("file_delete", {"paths": [path]}),
        ("file_undo", {"path": path}),
        ("file_list", {}),
        ("file_search", {"pattern": f"t.o|{number}", "regex": True}),
        ("composer_json_read", {}),
    ]
    if dice.random() < 0.03:
        return "npm_tool", {"command": dice.choice(["run quick", "run endless"])}
    return dice.choice(calls)


@pytest.mark.faults
@pytest.mark.needs("npm")
def test_every_call_is_answered_and_nothing_piles_up(tmp_path):
    if not any(status.works for status in check_sandboxes()):
        missing("no sandbox works here")
    scripts = {"quick": "echo done", "endless": "sleep 300 & wait"}
    (tmp_path / "package.json").write_text(json.dumps({"scripts": scripts}))
    (tmp_path / "composer.json").write_text("{}")
    dice, total = random.Random(1), fault_rounds(8) * 50
    answered = []

    async def worker(client, numbers):
        for number in numbers:
            name, arguments = next_call(dice, number)
            call = asyncio.create_task(client.call_tool(name, arguments))
            if arguments.get("command") == "run endless" or dice.random() < 0.1:
                await asyncio.sleep(dice.random() * (0.6 if name == "npm_tool" else 0.005))
                call.cancel()
                await asyncio.gather(call, return_exceptions=True)
            else:
                result = await asyncio.wait_for(call, 120)
                assert result.is_error == (arguments == {"paths": 5}), result
                answered.append(number)

    async def use(client, server, numbers):
        await asyncio.gather(*(worker(client, numbers) for _ in range(8)))
        await asyncio.to_thread(wait_until, lambda: not server.children(recursive=True))
        await asyncio.sleep(0.5)
        return server.num_fds(), server.num_threads(), server.memory_info().rss / 2**20

    async def main():
        async with serve(tmp_path) as client:
            [server] = [p for p in psutil.Process().children() if str(tmp_path) in p.cmdline()]
            warm = await use(client, server, iter(range(total // 4)))
            return warm, await use(client, server, iter(range(total // 4, total)))

    (fds, threads, mebibytes), after = asyncio.run(main())
    print(f"{len(answered)} of {total} answered; {fds, threads, mebibytes} became {after}")
    assert len(answered) > total * 0.8
    assert after[0] <= fds + 2
    # The pool grows to the most calls that ever overlapped, cancelled ones included.
    # Python 3.12's loses count of its idle threads, and fills up to its cap.
    assert after[1] <= threads + (64 if sys.version_info[:2] == (3, 12) else 8)
    assert after[2] <= mebibytes + 20
