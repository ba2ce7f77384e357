"""The way from a call to its result."""

import logging
import os
import tempfile
from typing import Any

from toolcall_command_executor import (
    CommandError,
    Executor,
    Outcome,
    ProgramNotFoundError,
    shorten,
)
from toolcall_safe_path import state_folder
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    ToolConfigurationError,
    ToolError,
    ToolExecutionError,
)

from ._arguments import Arguments, Settings
from ._client import INSTALL_DOCKER, Client, Unfinished
from ._compose import RECREATE, Compose
from ._containers import check_container, check_links, describe, find_container, list_containers
from ._files import Files, within
from ._findings import Findings
from ._launch import stop_exposed
from ._model import Loader
from ._watch import Watch

_RUNS_NO_CODE = frozenset({"list", "compose_logs", "compose_config", "compose_build"})


class Docker:
    def __init__(self, settings: Settings, executor: Executor) -> None:
        self._root = executor.root
        self._settings = settings
        self._executor = executor
        self._watch = Watch(self._executor)
        self._models: dict[bytes, tuple[str, str]] = {}
        self._targets: dict[tuple[str, str], str] = {}

    def call(self, args: Arguments, context: Context) -> dict[str, Any]:
        settings = self._settings
        timeout = min(args.timeout or settings.default_timeout, settings.max_timeout)
        client = Client(self._executor, settings, context, timeout)
        notes: list[str] = []
        try:
            outcome = self._watched(args, client, notes)
        except Unfinished as stop:
            outcome = stop.outcome
        except ProgramNotFoundError as error:
            raise ToolConfigurationError(INSTALL_DOCKER.format(settings.docker_path)) from error
        except (ToolError, CommandError, OSError) as error:
            # A message can quote the model, and so any value that was interpolated into it.
            kind = type(error) if isinstance(error, ToolError) else ToolExecutionError
            raise kind(client.redactor().redact(" ".join([str(error), *notes]))) from error

        notes += outcome.notes
        if outcome.ending == "cancelled":
            raise ToolExecutionError(" ".join(["The call was cancelled.", *notes]))
        timed_out = outcome.ending == "timeout"
        if timed_out:
            notes.append(
                f'Timed out after {timeout} s. "timeout" can be up to {settings.max_timeout} '
                '(the operator\'s "max_timeout").'
            )
        state = "service_started" if args.action == "compose_up" and outcome.ok else None
        stderr = outcome.stderr
        if notes:
            stderr = "\n".join([*filter(None, [stderr.rstrip("\n")]), *notes, ""])
        # Each step masked its own output, but Compose's first errors came before all was known.
        stderr = client.redactor().redact(stderr) if stderr else ""
        return {
            "stdout": shorten(outcome.stdout, settings.max_output_length),
            "stderr": shorten(stderr, settings.max_output_length),
            "exit_code": outcome.exit_code,
            "success": outcome.ok,
            "timed_out": timed_out,
            "state": "timed_out" if timed_out else state or "command_completed",
        }

    def close(self) -> None:
        for note in self._watch.sweep(Client(self._executor, self._settings, Context(), 15)):
            logging.getLogger("toolcall").warning("docker_tool: %s", note)

    def _watched(self, args: Arguments, client: Client, notes: list[str]) -> Outcome:
        findings = Findings(Files(self._root), self._settings.allow)
        if args.action in _RUNS_NO_CODE:
            notes += self._watch.sweep(client)
            outcome = self._act(args, client, findings)
        else:
            with self._watch.during(args.action, client, findings, notes):
                outcome = self._act(args, client, findings)
        if args.action in ("compose_up", "compose_build", "compose_config"):
            notes += findings.notes
        return outcome

    def _act(self, args: Arguments, client: Client, findings: Findings) -> Outcome:
        if args.action == "list":
            return self._list(client)
        if args.container:
            return self._control(args.action, args.container, client, findings)
        # The checked model must be out of reach of the containers that mount the project.
        exposed = within(os.path.realpath(tempfile.gettempdir()), findings.files.root)
        parent = state_folder("compose") if exposed else None
        with tempfile.TemporaryDirectory(prefix="toolcall-compose-", dir=parent) as scratch:
            loader = Loader(args, client, findings, os.path.realpath(scratch), self._models)
            limit = self._settings.max_output_length
            compose = Compose(args, client, findings, loader, limit, self._targets)
            outcome: Outcome = getattr(compose, args.action.removeprefix("compose_"))()
            return outcome

    def _list(self, client: Client) -> Outcome:
        everyone = list_containers(client)
        root, allowed = str(self._root.path), self._settings.allow_containers
        shown = [container for container in everyone if container.is_reachable(root, allowed)]
        rows = [("NAME", "SERVICE", "STATUS", "IMAGE", "PORTS")]
        rows += [(c.name, c.service or "-", c.status, c.image, c.ports) for c in shown]
        lines = [" | ".join(filter(None, row)) for row in rows] if shown else ["No containers."]
        if hidden := len(everyone) - len(shown):
            lines.append(f'{hidden} more are out of reach (the operator\'s "allow_containers").')
        return Outcome(client.redactor().redact("\n".join(lines)) + "\n", "", 0)

    def _control(self, verb: str, name: str, client: Client, findings: Findings) -> Outcome:
        everyone = list_containers(client)
        container = find_container(everyone, name)
        root, allowed = findings.files.root, self._settings.allow_containers
        if not container.is_reachable(root, allowed):
            reason = "belongs to another Compose project" if allowed is None else "is not allowed"
            raise InvalidToolCallError(
                f'The container {name} {reason}. The operator can list it in "allow_containers".'
            )
        for detail in describe(client, [container]) if verb != "stop" else ():
            if container.lives_in(root):
                check_container(client, detail, everyone, findings)
                findings.refuse(RECREATE)
            else:
                check_links(detail, findings)
                findings.refuse("Replace the link")
        outcome = client.run(verb, "--", container.id)
        started = verb == "restart" or (verb == "start" and container.state != "running")
        if started and container.lives_in(root):
            stop_exposed(client.for_cleanup(), [container.id], findings)
        stdout = outcome.stdout.replace(container.id, container.name)
        return Outcome(stdout, outcome.stderr, outcome.exit_code, outcome.ending)
