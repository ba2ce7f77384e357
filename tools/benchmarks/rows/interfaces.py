"""Every tool through every interface, on a small input, a large one, and ten times that."""

import json
import os
import subprocess

from anyio.from_thread import start_blocking_portal
from harness import OURS, Row

from docker_engine import IMAGE, engine_for_tests
from testing.cli import TOOLCALL, serve
from testing.composer import Shop
from toolcall_integration_middleware.langchain import tools as langchain_tools
from toolcall_spi import Toolbox

SIZES = {"small": 1, "large": 100, "10 × large": 1000}


def prepare(root, n):
    """Make a project of 10n source files, with a log, a manifest and output that grow alike."""
    for folder in range(n):
        (root / f"src/part{folder}").mkdir(parents=True)
        for file in range(10):
            text = f"export const name{file} = 'ünïcode {folder}';\n" * 20
            (root / f"src/part{folder}/file{file}.ts").write_text(text)
    lines = (f"2027-01-01 request {line} took {line % 97} ms\r\n" for line in range(300 * n))
    (root / "big.log").write_text("".join(lines) + "the end\r\n", newline="")
    (root / ".env").write_text("API_KEY=8c1f0e6b7d2a4953\n")
    (root / ".gitignore").write_text("vendor/\n*.tmp\n")
    scripts = {"talk": f"seq {1000 * n}", "dev": f"seq {1000 * n}; echo ready; sleep 600"}
    (root / "package.json").write_text(json.dumps({"scripts": scripts}))
    shop = Shop(root, scripts=scripts, extra={f"key{key}": [key] for key in range(2 * n)})
    services = {
        "app": {"image": IMAGE, "command": "sleep 3000", "init": True, "volumes": [".:/app"]}
    }
    (root / "compose.yml").write_text(json.dumps({"name": root.name, "services": services}))
    return shop.manifest


def cases(n, manifest):
    """Each case is a list of calls that leaves the project as it found it."""
    paths = [f"src/part{folder}/file0.ts" for folder in range(n)]
    new = [f"new{number}.txt" for number in range(n)]
    compose = {"compose_file": "compose.yml", "service": "app"}
    return {
        "`file_read`, n files": [("file_read", {"paths": paths})],
        "`file_read`, last page": [("file_read", {"paths": ["big.log"], "offset": 300 * n - 9})],
        "`file_write` + `file_delete`, n files": [
            ("file_write", {"files": [{"path": path, "content": "text\n" * 50} for path in new]}),
            ("file_delete", {"paths": new}),
        ],
        "`file_edit` + `file_undo`": [
            ("file_edit", {"path": "big.log", "edits": [{"old": "the end", "new": "fin"}]}),
            ("file_undo", {"path": "big.log"}),
        ],
        "`file_list`": [("file_list", {"pattern": "**/file3.*", "limit": 1000})],
        "`file_search`": [
            ("file_search", {"pattern": r"NAME7 .* \d*50'", "regex": True, "ignore_case": True})
        ],
        "`file_move`, there and back": [
            ("file_move", {"source": "src", "destination": "lib"}),
            ("file_move", {"source": "lib", "destination": "src"}),
        ],
        "`directory_delete` + `file_undo`": [
            ("directory_delete", {"paths": ["src"]}),
            ("file_undo", {"path": "src"}),
        ],
        "the three composer.json tools": [
            ("composer_json_read", {}),
            ("composer_json_write", {"data": manifest}),
            ("composer_json_file", {"operation": "read_and_write", "data": manifest}),
        ],
        "`composer`": [("composer", {"operation": "run_script", "script": "talk"})],
        "`npm_tool`": [("npm_tool", {"command": "run talk"})],
        "`npm_job`, start until ready": [
            ("npm_job", {"action": "start", "command": "run dev", "wait_for": "ready"})
        ],
        "`docker_tool`, exec": [
            (
                "docker_tool",
                {"action": "compose_exec", "command": ["seq", str(1000 * n)], **compose},
            )
        ],
    }


def interfaces(root, box, portal, client):
    adapters = {tool.name: tool for tool in langchain_tools(box)}

    def cli(name, arguments):
        command = [TOOLCALL, "call", name, "-", "--root", root]
        return json.loads(subprocess.check_output(command, input=json.dumps(arguments).encode()))

    return {
        OURS: box.call,
        "`acall`": lambda *call: portal.call(box.acall, *call),
        "LangChain": lambda name, arguments: json.loads(adapters[name].invoke(arguments)),
        "MCP": lambda *call: portal.call(client.call_tool, *call).structured_content,
        "CLI": cli,
    }


def succeeded(name, results):
    for result in results:
        for item in result.get("files") or result.get("directories") or [result]:
            assert item.get("ok", item.get("success", item.get("status") != "FAILURE")), item
    return [sorted(result) for result in results]


def rows(work):
    with engine_for_tests() as host, start_blocking_portal() as portal:
        os.environ["DOCKER_HOST"] = host
        for size, n in SIZES.items():
            root = work / f"shop{n}"
            manifest = prepare(root, n)
            with (
                Toolbox.for_project(root) as box,
                portal.wrap_async_context_manager(serve(root)) as client,
            ):
                box.call("docker_tool", {"action": "compose_up", "compose_file": "compose.yml"})
                ways = interfaces(root, box, portal, client)
                for name, calls in cases(n, manifest).items():

                    def run(way, calls=calls, ways=ways):
                        results = [ways[way](*call) for call in calls]
                        # A job of the CLI ends with the command.
                        if "job_id" in results[0] and way != "CLI":
                            ways[way]("npm_job", {"action": "stop", "job_id": results[0]["job_id"]})
                        return results

                    contenders = {way: lambda way=way: run(way) for way in ways}
                    yield Row(f"{name} | {size}", contenders, answer=succeeded, rounds=3)
                box.call("docker_tool", {"action": "compose_down", "compose_file": "compose.yml"})
