"""The docker command, within the time and the secrets of one call."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from toolcall_command_executor import Command, Executor, Outcome, Redactor
from toolcall_spi import Context, ToolConfigurationError, ToolExecutionError

from ._arguments import Settings

MAX_ANSWER = 32_000_000
INSTALL_DOCKER = (
    "The docker command ({}) was not found. The operator can install Docker "
    '(https://docs.docker.com/get-docker/), or set "docker_path".'
)
INSTALL_COMPOSE = (
    "Docker Compose is not installed as a plugin of the docker command. "
    "The operator can install it: https://docs.docker.com/compose/install/"
)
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


class Client:
    """Runs docker. What is added to `variables` and `env_files` is masked if secret."""

    def __init__(
        self, executor: Executor, settings: Settings, context: Context, timeout: float
    ) -> None:
        self._executor = executor
        self._settings = settings
        self._context = context
        self._deadline = time.monotonic() + timeout
        self.variables: list[tuple[str, str]] = []
        self.env_files: list[str] = []
        self._answers: dict[tuple[str, ...], Outcome] = {}

    def for_cleanup(self) -> "Client":
        """Return a client that still works after this one's time is up or it is cancelled."""
        client = Client(self._executor, self._settings, Context(), 30)
        client._answers = self._answers
        return client

    def redactor(self) -> Redactor:
        """Return a redactor that knows every secret met so far."""
        return self._executor.redactor(env_files=self.env_files, variables=self._variables())

    def environment(self, *, interpolating: bool = False) -> dict[str, str]:
        """Return the host's variables that docker gets."""
        passed = _ADDRESS if interpolating else _HELPERS
        own = {name: value for name, value in os.environ.items() if passed.fullmatch(name)}
        return self._executor.environment() | own

    def run(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        compact: Callable[[str], str] | None = None,
        abort: Callable[[], bool] = bool,
    ) -> Outcome:
        """Run a command whose output is for the model. It is cancelled once `abort` is true."""
        self._answers.clear()
        return self._run(
            Command(
                [self._settings.docker_path, *args],
                env={**self.environment(), **(env or {})},
                max_output=self._settings.max_output_length,
                compact=compact,
                variables=self._variables(),
                env_files=self.env_files,
            ),
            report=True,
            abort=abort,
        )

    def attempt(self, *args: str, env: Mapping[str, str] | None = None) -> Outcome:
        """Run a command whose output is for us, and therefore not masked. It may fail."""
        self._answers.clear()
        return self._raw(args, env)

    def _raw(self, args: Sequence[str], env: Mapping[str, str] | None = None) -> Outcome:
        command = Command(
            [self._settings.docker_path, *args],
            env=self.environment() if env is None else env,
            max_output=MAX_ANSWER,
            raw_stdout=True,
        )
        outcome = self._run(command, report=False)
        if outcome.ending != "exited":
            raise Unfinished(attrs.evolve(outcome, stdout=""))
        if outcome.truncated:
            raise ToolExecutionError(f"docker's answer is longer than {MAX_ANSWER:,} bytes.")
        unknown = args[0] == "compose" and not outcome.ok and _NO_COMPOSE.search(outcome.stderr)
        if unknown and (args[1] == "version" or not self.attempt("compose", "version").ok):
            raise ToolConfigurationError(INSTALL_COMPOSE)
        return outcome

    def table(self, *args: str, **columns: str) -> list[dict[str, str]]:
        """Return the rows of one of the engine's lists. Each column is a Go template."""
        template = ",".join(f'"{name}":{{{{json ({field})}}}}' for name, field in columns.items())
        outcome = self._ask(*args, f"--format={{ {template} }}")
        if not outcome.ok:
            remedy = (
                "The operator must give this user access to the engine's socket."
                if "permission denied" in outcome.stderr.lower()
                else "The operator must start Docker, or correct DOCKER_HOST or the docker context."
            )
            raise ToolExecutionError(
                f"The Docker engine does not answer. {remedy} docker said: "
                f"{outcome.stderr.strip()[:500]}"
            )
        return [json.loads(line) for line in outcome.stdout.split("\n") if line]

    def inspect(self, kind: str, names: Sequence[str]) -> list[dict[str, Any]]:
        """Describe those of the containers, volumes or images that exist."""
        if not names:
            return []
        outcome = self._ask(kind, "inspect", "--", *names)
        absent = re.compile("no such|invalid reference", re.IGNORECASE)
        if not outcome.ok and not all(map(absent.search, outcome.stderr.strip().split("\n"))):
            raise Unfinished(attrs.evolve(outcome, stdout=""))
        return json.loads(outcome.stdout or "[]") or []

    def _ask(self, *args: str) -> Outcome:
        """Several checks in a row want the same answer. It stands until another command runs."""
        if args not in self._answers:
            self._answers[args] = self._raw(args)
        return self._answers[args]

    def _variables(self) -> dict[str, str]:
        """Two services may give one name different values. A number does not change its sense."""
        table: dict[str, str] = {}
        for number, (name, value) in enumerate(dict.fromkeys(self.variables)):
            table[f"{name}_{number}" if name in table else name] = value
        return table

    def _run(self, command: Command, *, report: bool, abort: Callable[[], bool] = bool) -> Outcome:
        left = max(self._deadline - time.monotonic(), 0.001)
        return self._executor.run(
            attrs.evolve(command, timeout=left, confinement="never"),
            cancelled=lambda: abort() or self._context.cancelled(),
            progress=self._context.progress if report else None,
        )
