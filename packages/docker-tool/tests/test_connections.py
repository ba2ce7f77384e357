"""Connections to the engine are used again, but never one that is dead or leads elsewhere."""

import os
import shutil
import signal
import subprocess

import pytest

from toolcall_spi import ToolExecutionError


@pytest.fixture
def dialers(project, tmp_path):
    """Return a function that lists the process IDs of all connections that the tool has opened."""
    log, docker = tmp_path / "dialers", tmp_path / "docker"
    record = f'[ "$2" != dial-stdio ] || echo $$ >> {log}'
    docker.write_text(f'#!/bin/sh\n{record}\nexec {shutil.which("docker")} "$@"\n')
    docker.chmod(0o755)
    project.configure(docker_path=str(docker))
    return lambda: [int(line) for line in log.read_text().split()]


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")


def test_later_calls_open_no_connection_and_closing_ends_them_all(project, dialers):
    project.ok("list")
    opened = dialers()
    for _ in range(3):
        project.ok("list")
    assert dialers() == opened
    project.box.close()
    assert not any(map(is_alive, opened))


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_connection_that_died_or_fell_silent_is_replaced(project, dialers, fate):
    project.service()
    project.ok("list")
    for pid in filter(is_alive, dialers()):
        os.kill(pid, fate)
    project.ok("compose_up")
    assert project.sh("echo hi")["stdout"] == "hi\n"


def test_a_switch_of_the_docker_context_is_followed(project, engine_host, tmp_path, monkeypatch):
    def context(*args):
        subprocess.run(["docker", "context", *args], check=True, capture_output=True)

    # DOCKER_HOST outranks a context, and without it docker could turn to the machine's own engine.
    # So this docker sets the variable from the current context.
    (docker := tmp_path / "docker").write_text(f"""#!/bin/sh -e
        name=$(sed -n 's/.*"currentContext": "\\(.*\\)".*/\\1/p' "$DOCKER_CONFIG/config.json")
        host=$(docker context inspect --format='{{{{.Endpoints.docker.Host}}}}' "${{name:?}}")
        DOCKER_HOST=${{host:?}} exec {shutil.which("docker")} "$@"
    """)
    docker.chmod(0o755)
    project.configure(docker_path=str(docker))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "config"))
    context("create", "tests", f"--docker=host={engine_host}")
    context("create", "dead", f"--docker=host=unix://{tmp_path}/none.sock")
    context("use", "tests")
    project.ok("list")
    context("use", "dead")
    with pytest.raises(ToolExecutionError, match="does not answer"):
        project.call("list")
    context("update", "dead", f"--docker=host={engine_host}")
    project.ok("list")
