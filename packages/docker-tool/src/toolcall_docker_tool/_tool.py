"""docker_tool: its definition and its factory."""

import threading
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from toolcall_command_executor import CommandError
from toolcall_command_executor.tools import Programs, program_factory
from toolcall_safe_path.tree import Selection
from toolcall_spi import Check, Context, Tool, ToolError, tool

from ._arguments import COMPOSE_NAME, PARAMETERS, READ_ONLY, Arguments, Settings
from ._engine.cli import INSTALL_COMPOSE, INSTALL_DOCKER, DockerCli, Unfinished

if TYPE_CHECKING:
    from ._dispatch import Dispatcher

DESCRIPTION = (
    "Run the project's Docker Compose stack, also one that the user started. compose_up starts "
    "services detached: compose_wait gives an exit code, compose_logs the output. compose_exec "
    "runs a command in a running service, compose_run in a new container. list, start, stop and "
    "restart are for single containers. Paths start at the project root. Host paths outside it "
    "and host privileges are refused."
)


class _DockerTool:
    """Puts off the real work, whose imports would slow the start of every toolbox."""

    def __init__(self, settings: Settings, programs: Programs) -> None:
        self._settings = settings
        self._programs = programs
        self._lock = threading.Lock()
        self._dispatcher: Dispatcher | None = None
        self._compose_files: Selection | None = None

    def call(self, args: Arguments, context: Context) -> dict[str, Any]:
        return self._started().call(args, context)

    def published_ports(self) -> Iterable[int]:
        """Return the stack's ports. The engine is left alone for a project with no Compose file."""
        if self._dispatcher is None:
            self._compose_files = self._compose_files or self._programs.workspace.index.select(
                lambda path, entry: entry.role == "own" and COMPOSE_NAME.search(path)
            )
            if not self._compose_files.paths():
                return ()
        return self._started().stack.ports()

    def close(self) -> None:
        if self._dispatcher:
            self._dispatcher.stack.close()

    def _started(self) -> Dispatcher:
        from ._dispatch import Dispatcher

        with self._lock:
            self._dispatcher = self._dispatcher or Dispatcher(self._programs, self._settings)
            return self._dispatcher


def _create(settings: Settings, programs: Programs) -> Tool:
    docker = _DockerTool(settings, programs)
    programs.executor.host_ports.add_source(docker.published_ports)
    return tool(
        docker.call,
        close=docker.close,
        name="docker_tool",
        description=DESCRIPTION,
        parameters=PARAMETERS,
        tags=("docker", "compose"),
        read_only=lambda args: args.action in READ_ONLY,
    )


def _checks(settings: Settings, programs: Programs) -> Iterator[Check]:
    cli = DockerCli(programs, settings, timeout=15)
    yield Check("docker", True, cli.program)
    try:
        version = cli.ask("compose", "version")
        yield Check("compose", version.ok, version.stdout.strip() or INSTALL_COMPOSE)
    except ToolError, CommandError, Unfinished:
        yield Check("compose", False, INSTALL_COMPOSE)
    try:
        with cli.connect() as engine:
            server = engine.get("/version")
        yield Check("engine", True, f"Docker Engine {server['Version']}")
    except ToolError as error:
        yield Check("engine", False, str(error))


docker_tool = program_factory(
    "docker_tool",
    Settings,
    _create,
    program="docker_path",
    install=INSTALL_DOCKER,
    checks=_checks,
    confined=False,
)
