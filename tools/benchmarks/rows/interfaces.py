"""Every tool through every interface, on a small project and a large one.

A framework's back end appears in the cases for which that framework has an operation.
"""

import json
import os
import re
import subprocess
from functools import partial
from types import SimpleNamespace

from agents import ApplyPatchOperation, ShellActionRequest
from anyio.from_thread import start_blocking_portal
from harness import OURS, Row

from docker_engine import IMAGE, engine_for_tests
from testing.cli import TOOLCALL, serve
from testing.composer import Shop
from toolcall_integration_middleware import deepagents, langchain, openai_agents, pydantic_ai
from toolcall_spi import Toolbox

SIZES = {"small": 1, "large": 100}
COMPOSE = {"compose_file": "compose.yml"}


def prepare(root, n):
    """Make a project of 10n source files, with a log and output that grow alike."""
    for folder in range(n):
        (root / f"src/part{folder}").mkdir(parents=True)
        for file in range(10):
            text = f"export const name{file} = 'ünïcode {folder}';\n" * 20
            (root / f"src/part{folder}/file{file}.ts").write_text(text)
    lines = (f"2027-01-01 request {line} took {line % 97} ms\r\n" for line in range(300 * n))
    (root / "big.log").write_text("".join(lines) + "the end\r\n", newline="")
    (root / ".env").write_text("API_KEY=8c1f0e6b7d2a4953\n")
    (root / ".gitignore").write_text("vendor/\n.env\n")
    scripts = {"talk": f"seq {500 * n}"}
    (root / "package.json").write_text(json.dumps({"scripts": scripts}))
    Shop(root, scripts=scripts)
    app = {"image": IMAGE, "command": "sleep 3000", "init": True, "volumes": [".:/app"]}
    (root / "compose.yml").write_text(json.dumps({"name": root.name, "services": {"app": app}}))
    who = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*who, "commit", "-qm", "Add the sources"]):
        subprocess.run(["git", *command], cwd=root, check=True)


def cases(n):
    """Return each case's calls, and a text that their results hold if they did their work.

    The calls leave the project as they found it. `...` is the id that the call before gave.
    """
    paths = [f"src/part{folder}/file0.ts" for folder in range(n)]
    new = [f"new{number}.txt" for number in range(n)]
    talk, last = f"seq {500 * n}", str(500 * n)

    def edit(old, new):
        return "file_edit", {"path": "big.log", "edits": [{"old": old, "new": new}]}

    return {
        "`file_read`, n files": ([("file_read", {"paths": paths})], "name0"),
        "`file_read`, last page": (
            [("file_read", {"paths": ["big.log"], "offset": 300 * n - 9})],
            "the end",
        ),
        "`file_write` + `file_delete`, n files": (
            [
                ("file_write", {"files": [{"path": p, "content": "text\n" * 50} for p in new]}),
                ("file_delete", {"paths": new}),
            ],
            new[0],
        ),
        "`file_edit`, there and back": (
            [edit("the end", "the close"), edit("the close", "the end")],
            "big.log",
        ),
        "`file_list`": ([("file_list", {"pattern": "**/file3.*", "limit": 1000})], "file3.ts"),
        "`file_search`": ([("file_search", {"pattern": "name7 = 'ünïcode 0'"})], "file7.ts"),
        "`file_move` + `file_undo`": (
            [
                ("file_move", {"source": "src", "destination": "lib"}),
                ("file_undo", {"path": "lib"}),
            ],
            "src",
        ),
        "`shell`": ([("shell", {"command": talk})], last),
        "`shell` that changes n files + `file_undo` of that change": (
            [
                ("shell", {"command": "sed -i s/const/let/ src/*/file0.ts"}),
                ("file_undo", {"change": ...}),
            ],
            "Took back" if n > 1 else "is back as it was",
        ),
        "`shell_job`, start until ready, and stop": (
            [
                (
                    "shell_job",
                    {"action": "start", "command": f"{talk}; echo up; cat", "wait_for": "up"},
                ),
                ("shell_job", {"action": "stop", "job_id": ...}),
            ],
            last,
        ),
        "`git`, log with files": ([("git", {"command": "log --stat"})], "Add the sources"),
        "`composer`": ([("composer", {"operation": "run_script", "script": "talk"})], last),
        "`npm_tool`": ([("npm_tool", {"command": "run talk"})], last),
        "`docker_tool`, exec": (
            [
                (
                    "docker_tool",
                    {
                        "action": "compose_exec",
                        "service": "app",
                        "command": talk.split(),
                        **COMPOSE,
                    },
                )
            ],
            last,
        ),
    }


def toolbox_interfaces(root, box, portal, client):
    """Return, for each interface that has every tool, a function that makes one call."""
    adapters = {tool.name: tool for tool in langchain.tools(box)}

    def cli(name, arguments):
        # A job of the CLI ends with the command that started it.
        if arguments.get("action") == "stop":
            return ""
        command = [TOOLCALL, "call", name, "-", "--root", root]
        given = json.dumps(arguments)
        return subprocess.check_output(command, input=given, text=True, stderr=subprocess.STDOUT)

    return {
        OURS: box.call,
        "`acall`": partial(portal.call, box.acall),
        "LangChain": lambda name, arguments: adapters[name].invoke(arguments),
        "MCP": lambda *call: portal.call(client.call_tool, *call).content[0].text,
        "CLI": cli,
    }


def back_ends(root, box, portal):
    """Return, for each back end, what its framework does in place of each tool."""
    sandbox, workspace = deepagents.backend(box), pydantic_ai.backend(box)
    executor, editor = openai_agents.shell_executor(box), openai_agents.patch_editor(box)

    def read(path):
        return portal.call(workspace.read_bytes, f"{root}/{path}").decode()

    def save(path, edits):
        text = read(path).replace(edits[0]["old"], edits[0]["new"])
        portal.call(workspace.write_bytes, f"{root}/{path}", text.encode())
        return path

    def patch(path, edits):
        diff = "@@\n-{old}\n+{new}\n".format(**edits[0])
        result = portal.call(editor.update_file, ApplyPatchOperation("update_file", path, diff))
        assert result.status == "completed", result
        return result

    def request(command):
        return SimpleNamespace(data=SimpleNamespace(action=ShellActionRequest([command])))

    return {
        "deepagents": {
            "file_read": lambda paths, offset=1: [sandbox.read(p, offset - 1) for p in paths],
            "file_edit": lambda path, edits: sandbox.edit(path, *edits[0].values()).path,
            "file_list": lambda pattern, limit: sandbox.glob(pattern),
            "file_search": sandbox.grep,
            "shell": sandbox.execute,
        },
        "Pydantic AI": {
            "file_read": lambda paths, offset=1: [*map(read, paths)],
            "file_edit": save,
            "shell": lambda command: portal.call(partial(workspace.run, command, shell=True)),
        },
        "Agents SDK": {
            "file_edit": patch,
            "shell": lambda command: portal.call(executor, request(command)),
        },
    }


def play(call, calls):
    """Make a case's calls through one interface, and return their results."""
    results = []
    for name, arguments in calls:
        ids = {key: id_in(results[-1], key) for key in arguments if arguments[key] is ...}
        results.append(call(name, arguments | ids))
    return results


def id_in(result, key):
    """Find a job's or a change's id, in a result's data or in its text."""
    return int(re.search(rf"(?i){key.removesuffix('_id')}\D{{1,12}}(\d+)", str(result))[1])


def holds(expected, name, results):
    assert expected in str(results), f"{name} gave {results!r:.500}"


def rows(work):
    with engine_for_tests() as host, start_blocking_portal() as portal:
        os.environ["DOCKER_HOST"] = host
        for size, n in SIZES.items():
            prepare(root := work / f"shop{n}", n)
            with (
                Toolbox.for_project(root) as box,
                portal.wrap_async_context_manager(serve(root, "--plain")) as client,
            ):
                box.call("docker_tool", {"action": "compose_up", **COMPOSE})
                complete = toolbox_interfaces(root, box, portal, client)
                frameworks = back_ends(root, box, portal)
                for case, (calls, expected) in cases(n).items():
                    ways = complete | {
                        name: lambda tool, arguments, own=own: own[tool](**arguments)
                        for name, own in frameworks.items()
                        if all(tool in own for tool, _ in calls)
                    }
                    contenders = {name: partial(play, call, calls) for name, call in ways.items()}
                    answer = partial(holds, expected)
                    yield Row(f"{case} | {size}", contenders, answer=answer, rounds=3, pause=0.01)
                box.call("docker_tool", {"action": "compose_down", **COMPOSE})
