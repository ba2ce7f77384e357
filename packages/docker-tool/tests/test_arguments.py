"""Calls that are wrong, and machines that lack something. None of this needs an engine."""

import json
import shutil

import pytest

from toolcall_docker_tool import docker_tool
from toolcall_docker_tool._arguments import Settings
from toolcall_spi import Project, Toolbox, ToolConfigurationError, ToolExecutionError


@pytest.mark.parametrize(
    ("action", "args", "reason"),
    [
        ("start", {}, 'needs "container"'),
        ("compose_exec", {}, 'needs "service"'),
        ("compose_exec", {"service": "app"}, 'needs "command"'),
        ("compose_up", {"container": "x"}, 'has no parameter "container"'),
        ("list", {"compose_file": "compose.yml"}, 'has no parameter "compose_file"'),
        ("compose_up", {"build_args": {"A": "b"}}, "which belongs to compose_build"),
        ("restart", {"container": "x", "service": "app"}, "compose_restart"),
        ("compose_up", {"profiles": ["--all"]}, "not a valid name"),
        ("compose_logs", {"since": "yesterday"}, "a time such as"),
        ("compose_logs", {"since": "2d"}, "48h"),
        ("compose_run", {"service": "app", "workdir": "src"}, "absolute path"),
        ("stop", {"container": "--help"}, "not a valid name"),
        ("compose_up", {"service": "-d"}, "not a valid name"),
        ("compose_run", {"service": "app", "user": "--privileged"}, "not a valid name"),
        ("compose_run", {"service": "app", "command": ["a\0"]}, "NUL"),
        ("compose_up", {"environment": {"A\nB": "c"}}, "invalid variable name"),
        ("compose_up", {"compose_file": "absent.yml"}, "does not exist"),
        ("compose_up", {"compose_file": "."}, "is not a file"),
        ("compose_up", {"working_directory": "compose.yml"}, "is not a folder"),
        ("compose_up", {"compose_file": "../outside/compose.yml"}, "base_path"),
        ("compose_up", {"override_files": ["link/compose.yml"]}, "base_path"),
        ("compose_up", {"env_file": ["link/vars"]}, "base_path"),
        ("compose_up", {"working_directory": ".."}, "base_path"),
    ],
)
def test_a_wrong_call_is_explained(offline, action, args, reason):
    offline.service()
    (offline.root / "link").symlink_to(offline.outside)
    assert reason in offline.refusal(action, **args)


@pytest.mark.parametrize("parameter", ["environment", "build_args"])
@pytest.mark.parametrize("key", ["API_KEY", "mySecret", "token", "PASSWORD", "BYPASS"])
def test_a_secret_looking_key_is_refused_without_its_value(offline, parameter, key):
    refusal = offline.refusal("compose_build", service="app", **{parameter: {key: "hunter2"}})
    assert "env_file" in refusal
    assert "hunter2" not in refusal


@pytest.mark.parametrize("key", ["PATH", "HOME", "LD_PRELOAD", "DOCKER_HOST", "COMPOSE_FILE"])
def test_environment_cannot_steer_docker(offline, key):
    assert "steers docker" in offline.refusal(environment={key: "x"})


def test_only_calls_that_change_nothing_are_read_only(offline):
    def read_only(action, **args):
        return offline.box.is_read_only("docker_tool", {"action": action, **args})

    target = {"compose_file": "compose.yml", "service": "app", "environment": {"COMPOSER_X": "1"}}
    assert read_only("list")
    assert all(read_only(f"compose_{verb}", **target) for verb in ("logs", "config", "wait"))
    assert not any(read_only(f"compose_{verb}", **target) for verb in ("up", "run", "build"))
    assert not read_only("stop", container="x")


def test_the_definition_fits_its_budget(offline):
    [tool] = offline.box.definitions()
    assert len(json.dumps([tool.name, tool.description, tool.parameters], separators=",:")) <= 2800


def diagnosis(root, **settings):
    return {c.name: c for c in docker_tool.diagnose(Settings(root, **settings), Project())}


def test_a_missing_docker_says_what_to_do(offline, monkeypatch):
    offline.configure(docker_path="no-such-docker")
    with pytest.raises(ToolConfigurationError, match="install Docker"):
        offline.call("list")
    assert not diagnosis(offline.root, docker_path="no-such-docker")["docker"].ok
    # A mistyped path keeps the tool, so that the mistake is reported and not hidden.
    assert docker_tool.is_available(Settings(offline.root, "no-such-docker"), Project())
    monkeypatch.setenv("PATH", str(offline.outside))
    assert not docker_tool.is_available(Settings(offline.root), Project())


@pytest.mark.needs("docker")
def test_a_missing_plugin_says_what_to_do(offline, tmp_path):
    # The real docker, asked for a plugin that it does not have.
    docker = tmp_path / "docker"
    docker.write_text(f'#!/bin/sh\nshift\nexec {shutil.which("docker")} nocompose "$@"\n')
    docker.chmod(0o755)
    offline.service()
    offline.configure(docker_path=str(docker))
    with pytest.raises(ToolConfigurationError, match="compose/install"):
        offline.call("compose_config")
    assert "compose/install" in diagnosis(offline.root, docker_path=str(docker))["compose"].detail


@pytest.mark.needs("docker")
def test_a_stopped_engine_says_what_to_do(offline):
    with pytest.raises(ToolExecutionError, match="start Docker"):
        offline.call("list")
    assert "start Docker" in diagnosis(offline.root)["engine"].detail


def test_a_working_machine_passes_and_gets_the_tool(project):
    assert [check.ok for check in diagnosis(project.root).values()] == [True] * 3
    assert "docker_tool" in [tool.name for tool in Toolbox.for_project(project.root).definitions()]


def test_a_base_path_that_is_a_link_works(project, tmp_path):
    project.write("data/file", "here")
    project.service(f"volumes: ['./data:/a', '{tmp_path}/alias/data:/b']")
    (tmp_path / "alias").symlink_to(project.root)
    project.configure(base_path=str(tmp_path / "alias"))
    assert project.sh("cat /a/file /b/file", "compose_run")["stdout"] == "herehere"


def test_the_operators_choice_of_engine_reaches_docker(offline, tmp_path, monkeypatch):
    docker = tmp_path / "docker"
    docker.write_text(f"#!/bin/sh\nenv > {tmp_path}/seen\n")
    docker.chmod(0o755)
    chosen = {"DOCKER_HOST": f"unix://{tmp_path}/s", "DOCKER_CONTEXT": "c", "HOME": str(tmp_path)}
    for name, value in (chosen | {"UNRELATED": "x"}).items():
        monkeypatch.setenv(name, value)
    offline.configure(docker_path=str(docker))
    with pytest.raises(ToolExecutionError, match="does not answer"):
        offline.call("list")
    seen = dict(line.split("=", 1) for line in (tmp_path / "seen").read_text().splitlines())
    assert chosen.items() <= seen.items()
    assert "UNRELATED" not in seen
