"""A person works in the project while the agent's Compose stack has it mounted."""

import json
import uuid

import pytest

from docker_engine import IMAGE
from testing.docker import engine, engine_host  # noqa: F401
from testing.person import Person, Program
from testing.persons_work import BesideAProgram, Scene, guard_notes
from toolcall_spi import Toolbox


class TestBesideAStack(BesideAProgram):
    @pytest.fixture
    def scene(self, tmp_path, engine):  # noqa: F811
        root = tmp_path.resolve() / f"shop{uuid.uuid4().hex[:10]}"
        root.mkdir()
        service = {
            "image": IMAGE,
            "command": ["sh", "-c", Program.LOOP],
            "volumes": [".:/app"],
            "working_dir": "/app",
            "network_mode": "none",
            "stop_signal": "SIGKILL",
        }
        compose = json.dumps({"services": {"app": service}})
        person, program = Person(root).start_project({"compose.yml": compose}), Program(root)

        def call(action="list"):
            result = box.call("docker_tool", {"action": action})
            assert result["success"], result
            return guard_notes(result)

        def end():
            last = call("compose_down")
            box.close()
            return last

        try:
            with Toolbox.for_project(root, only=["docker_tool"]) as box:
                call("compose_up")
                program.wait_until_ready()
                yield Scene(person, program, call, end)
        finally:
            if left := engine("ps", "-qa", f"--filter=name={root.name}").stdout.split():
                engine("rm", "--force", *left)
