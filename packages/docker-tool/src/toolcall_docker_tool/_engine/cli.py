"""The docker command, within the time of one call."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence

import attrs

from toolcall_command_executor import Command, Outcome, find_program
from toolcall_command_executor.tools import Programs, SetupError
from toolcall_spi import Context, ToolExecutionError

from .._arguments import Settings
from .api import Engine

INSTALL_DOCKER = "The operator can install Docker (https://docs.docker.com/get-docker/)"
INSTALL_COMPOSE = (
    "Docker Compose is not installed as a plugin of the docker command. "
    "The operator can install it: https://docs.docker.com/compose/install/"
)

_LONGEST_ANSWER = 32_000_000
_CLEANUP_SECONDS = 30
# How the operator chose the engine. These are no secret, so interpolation may see them.
_ADDRESS = re.compile("DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY|API_VERSION)")
# What builders, SSH and credential helpers need besides.
_HELPERS = re.compile(
    r"(DOCKER|BUILDX|BUILDKIT)_\w+|SSH_AUTH_SOCK|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS|GNUPGHOME"
)
_NO_COMPOSE = re.compile(r"unknown (shorthand )?flag|not a docker command|unknown command")


class Unfinished(Exception):
    """A step failed or ran out of time, and its outcome is the call's result."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def flags(name: str, values: Sequence[str]) -> list[str]:
    """Repeat a flag, each time joined to its value so that no value is read as a flag."""
    return [f"{name}={value}" for value in values]


def compose_by_name(project: str) -> list[str]:
    """Return the start of a Compose command. With no file, it works from containers' labels."""
    plain = ["--ansi=never", "--progress=plain", f"--env-file={os.devnull}"]
    return ["compose", *plain, f"--project-name={project}"]


class DockerCli:
    """Runs docker for one call. All its commands together get `timeout` seconds.

    Raises:
        SetupError: There is no docker command.
    """

    def __init__(
        self,
        programs: Programs,
        settings: Settings,
        context: Context | None = None,
        timeout: float = _CLEANUP_SECONDS,
    ) -> None:
        program = find_program(settings.docker_path, programs.root.path)
        if program is None:
            raise SetupError(
                f"The docker command ({settings.docker_path}) was not found. {INSTALL_DOCKER}, "
                'or set "docker_path".'
            )
        self.program = program
        self._programs = programs
        self._settings = settings
        self._context = context or Context()
        self._deadline = time.monotonic() + timeout
        self._inherited = {"HOME": os.path.expanduser("~")} | programs.executor.environment()

    def for_cleanup(self) -> DockerCli:
        """Return one that still works after this one's time is up or its call is cancelled."""
        return DockerCli(self._programs, self._settings)

    def connect(self) -> Engine:
        """Return a connection to the engine that this command would use. The caller closes it."""
        return Engine(self.program, self.environment(), lambda: self._ended() is not None)

    def environment(self, *, interpolating: bool = False) -> dict[str, str]:
        """Return the host's variables that docker gets. Fewer reach a Compose file's `${VAR}`."""
        passed = _ADDRESS if interpolating else _HELPERS
        return self._inherited | {
            name: os.environ[name] for name in filter(passed.fullmatch, os.environ)
        }

    def run(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        compact: Callable[[str], str] | None = None,
        abort: Callable[[], bool] = lambda: False,
    ) -> Outcome:
        """Run a command whose output is for the model. It is cancelled once `abort` is true."""
        command = Command(
            [self.program, *args],
            env={**self.environment(), **(env or {})},
            max_output=self._settings.max_output_length,
            compact=compact,
            keep=self._programs.outputs,
        )
        return self._run(command, self._context.progress, abort)

    def ask(self, *args: str, env: Mapping[str, str] | None = None) -> Outcome:
        """Run a command whose output is for this package, and is therefore not masked.

        Raises:
            Unfinished: The call ended first. A command that fails is an outcome.
        """
        command = Command(
            [self.program, *args],
            env=self.environment() if env is None else env,
            max_output=_LONGEST_ANSWER,
            raw_stdout=True,
        )
        outcome = self._run(command, None, lambda: False)
        if outcome.ending != "exited":
            raise Unfinished(attrs.evolve(outcome, stdout=""))
        if outcome.truncated:
            raise ToolExecutionError(f"docker's answer is longer than {_LONGEST_ANSWER:,} bytes.")
        unknown = args[0] == "compose" and not outcome.ok and _NO_COMPOSE.search(outcome.stderr)
        if unknown and (args[1] == "version" or not self.ask("compose", "version").ok):
            raise SetupError(INSTALL_COMPOSE)
        return outcome

    def raise_if_over(self) -> None:
        """Raise `Unfinished` if the call is out of time or cancelled."""
        outcome = self._ended()
        if outcome:
            raise Unfinished(outcome)

    def _ended(self) -> Outcome | None:
        if self._context.cancelled():
            return Outcome("", "", 143, "cancelled")
        return Outcome("", "", 143, "timeout") if time.monotonic() > self._deadline else None

    def _run(
        self, command: Command, progress: Callable[[str], object] | None, abort: Callable[[], bool]
    ) -> Outcome:
        left = max(self._deadline - time.monotonic(), 0.001)
        return self._programs.executor.run(
            attrs.evolve(command, timeout=left, confinement="never"),
            cancelled=lambda: abort() or self._context.cancelled(),
            progress=progress,
        )
