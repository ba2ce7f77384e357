"""Compose's up, exec, logs and down: through docker_tool with every guard on, and bare."""

import itertools
import os
import subprocess
from unittest import mock

from harness import OURS, Row

from docker_engine import IMAGE, engine_for_tests
from toolcall_spi import Toolbox

COMPOSE = f"""\
services:
  web:
    image: {IMAGE}
    init: true
    command: sh -c 'echo ready; exec sleep 600'
    volumes: [".:/app"]
    environment: {{DATABASE_URL: "postgres://app:${{DB_PASSWORD}}@db/app"}}
    depends_on: [db]
  db:
    image: {IMAGE}
    init: true
    command: sleep 600
    volumes: ["data:/data"]
volumes: {{data: {{}}}}
"""


def rows(work):
    root = work / "bench-compose"
    subprocess.run(["git", "init", "--quiet", root], check=True)
    (root / ".env").write_text("DB_PASSWORD=correct-horse\n")
    edits = itertools.count()

    def edit():
        # A new file each time, so that no round gains from the last one's resolved model.
        (root / "compose.yml").write_text(f"{COMPOSE}x-edit: {next(edits)}\n")

    def bare():
        edit()
        steps = (["up", "-d"], ["exec", "-T", "web", "echo", "hi"], ["logs"], ["down"])
        options = {"cwd": root, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return [
            subprocess.run(["docker", "compose", *s], check=True, **options).stdout for s in steps
        ]

    def ours():
        edit()
        steps = {
            "up": {},
            "exec": {"service": "web", "command": ["echo", "hi"]},
            "logs": {},
            "down": {},
        }
        results = [
            box.call("docker_tool", {"action": f"compose_{verb}", **args})
            for verb, args in steps.items()
        ]
        assert all(result["success"] for result in results), results
        return [result["stdout"] for result in results]

    with (
        engine_for_tests(lean=False) as host,
        mock.patch.dict(os.environ, DOCKER_HOST=host),
        Toolbox.for_project(root, only=["docker_tool"]) as box,
    ):
        yield Row(
            "Compose: up, exec, logs, down",
            {OURS: ours, "bare": bare},
            targets={"bare": 1 / 1.25},
            rounds=7,
        )
