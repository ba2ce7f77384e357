"""A host that is killed in the middle of a call leaves no secret and nothing running."""

import json
import os
import subprocess
import sys

import pytest

from docker_engine import IMAGE

HOST = """
import json, sys
from toolcall_spi import Toolbox
box = Toolbox.from_config({"docker_tool": {"base_path": sys.argv[1]}})
box.call("docker_tool", json.loads(sys.argv[2]))
"""


@pytest.mark.parametrize("action", ["compose_run", "compose_exec"])
def test_neither_the_copies_nor_the_command_stay(project, engine, tmp_path, action):
    project.write(".env", "DB_PASSWORD=yellow-lemon-7")
    project.service("volumes: ['./out:/out'], environment: {A: '${DB_PASSWORD}'}")
    project.ok("compose_up")
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    call = {
        "action": action,
        "service": "app",
        "command": ["sh", "-c", "touch /out/begun; sleep 120"],
    }
    argv = [sys.executable, "-c", HOST, project.root, json.dumps(call)]
    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(temporary)}) as host:
        try:
            project.until((project.root / "out/begun").exists)
            assert any(temporary.glob("toolcall-compose-*"))
        finally:
            host.kill()
    label = f"--filter=label=com.docker.compose.project={project.root.name}"
    project.until(lambda: not any(temporary.glob("toolcall-compose-*")))
    project.until(lambda: len(engine("ps", "-qa", label).stdout.split()) == 1)
    project.until(lambda: "sleep 120" not in project.sh("ps")["stdout"])


def test_down_removes_a_one_off_container_that_was_left_but_not_the_users(project, engine):
    project.write("compose.yml", f"services: {{app: {{image: {IMAGE}, command: 'true'}}}}")
    names = [f"toolcall-run-{project.root.name}", f"{project.root.name}-mine"]
    for name in names:
        project.by_hand("run", f"--name={name}", "app")
    project.ok("compose_down")
    left = engine("ps", "-a", "--format={{.Names}}", f"--filter=name={project.root.name}").stdout
    assert left.split() == names[1:]
