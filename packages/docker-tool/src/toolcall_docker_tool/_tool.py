"""docker_tool: its definition and its factory."""

import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolcall_command_executor import CommandError, Executor, SandboxPolicy, find_program
from toolcall_safe_path import PathError, PathPolicy, Root
from toolcall_spi import (
    Check,
    Context,
    Factory,
    Project,
    Tool,
    ToolConfigurationError,
    ToolError,
    tool,
)

from ._arguments import READ_ONLY, Arguments, Settings
from ._client import INSTALL_COMPOSE, INSTALL_DOCKER, Client, Unfinished

if TYPE_CHECKING:
    from ._docker import Docker

DESCRIPTION = (
    "Run the project's Docker Compose stack and manage containers. list shows containers; start, "
    "stop and restart take one. compose_up starts services detached, and its success only means "
    "that they started: compose_wait gives a service's exit code, compose_logs its output. "
    "compose_exec runs a command in a running service, compose_run in a new container that is "
    "then removed. compose_build builds an image, compose_config shows the resolved model, "
    "compose_down removes containers and keeps volumes. Check HTTP endpoints with compose_exec "
    "(curl, wget). Paths are relative to the project root. Host paths outside it and host "
    "privileges are refused. Secrets are masked in output."
)


def _executor(settings: Settings, project: Project) -> Executor:
    try:
        return Executor(Root(settings.base_path, project[PathPolicy]), project[SandboxPolicy])
    except PathError as error:
        raise ToolConfigurationError(f'docker_tool, "base_path": {error}') from error


def _create(settings: Settings, project: Project) -> Tool:
    executor, lock = _executor(settings, project), threading.Lock()
    docker: Docker | None = None

    def call(args: Arguments, context: Context) -> dict[str, Any]:
        # Imported on use: YAML and the policy would slow the start of every toolbox.
        from ._docker import Docker

        nonlocal docker
        with lock:
            docker = docker or Docker(settings, executor)
        return docker.call(args, context)

    return tool(
        call,
        close=lambda: docker.close() if docker else None,
        name="docker_tool",
        description=DESCRIPTION,
        parameters=Arguments,
        tags=("docker", "compose"),
        read_only=lambda args: args.action in READ_ONLY,
    )


def _for_project(root: Path) -> dict[str, Any]:
    return {"base_path": root}


def _is_available(settings: Settings, project: Project) -> bool:
    return find_program(settings.docker_path, settings.base_path) is not None


def _diagnose(settings: Settings, project: Project) -> Iterator[Check]:
    if not (program := find_program(settings.docker_path, settings.base_path)):
        yield Check("docker", False, INSTALL_DOCKER.format(settings.docker_path))
        return
    yield Check("docker", True, program)
    client = partial(Client, _executor(settings, project), settings, Context(), 15)
    try:
        version = client().attempt("compose", "version")
        yield Check("compose", version.ok, version.stdout.strip() or INSTALL_COMPOSE)
    except (ToolError, CommandError, Unfinished):
        yield Check("compose", False, INSTALL_COMPOSE)
    try:
        [server] = client().table("version", version=".Server.Version")
        yield Check("engine", True, f"Docker Engine {server['version']}")
    except (ToolError, CommandError) as error:
        yield Check("engine", False, str(error))
    except Unfinished:
        yield Check("engine", False, "The Docker engine did not answer in 15 s. Restart it.")


docker_tool = Factory(
    "docker_tool",
    settings=Settings,
    create=_create,
    for_project=_for_project,
    project_settings=(PathPolicy, SandboxPolicy),
    is_available=_is_available,
    diagnose=_diagnose,
)
