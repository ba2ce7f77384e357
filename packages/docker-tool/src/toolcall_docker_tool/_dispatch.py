"""The way from a call to its result."""

from collections.abc import Callable
from typing import Any

import attrs

from toolcall_command_executor import Outcome, shorten
from toolcall_command_executor.tools import Programs
from toolcall_spi import Context, ToolError, ToolExecutionError

from ._actions import config, containers, down, running, starting
from ._arguments import READ_ONLY, Arguments, Settings
from ._call import Caches, DockerCall
from ._engine.cli import Unfinished
from ._load.loader import Loader, open_loader
from ._stack.stack import Stack

_COMPOSE_ACTIONS: dict[str, Callable[[DockerCall, Loader], Outcome]] = {
    "compose_up": starting.compose_up,
    "compose_run": starting.compose_run,
    "compose_build": starting.compose_build,
    "compose_exec": running.compose_exec,
    "compose_logs": running.compose_logs,
    "compose_wait": running.compose_wait,
    "compose_stop": running.compose_stop,
    "compose_restart": running.compose_restart,
    "compose_down": down.compose_down,
    "compose_config": config.compose_config,
}
# What timeout(1) exits with. `docker exec` exits with 0 when it is ended.
_TIMED_OUT = 124


class Dispatcher:
    """Carries out the calls of one toolbox's docker_tool."""

    def __init__(self, programs: Programs, settings: Settings) -> None:
        self._programs = programs
        self._settings = settings
        self._caches = Caches()
        self.stack = Stack(programs, settings)

    def call(self, args: Arguments, context: Context) -> dict[str, Any]:
        """Return a call's result, or raise a `ToolError` with its notes."""
        programs = self._programs
        changes = args.action not in READ_ONLY and args.action != "compose_build"
        with (
            programs.call("docker_tool", args.summary(), context, changes=changes) as bracket,
            DockerCall(programs, self._settings, args, context, self.stack, self._caches) as call,
        ):
            try:
                fields = _fields(call, _act(call))
            except ToolError as error:
                # A message can quote the model, and so any value that was interpolated into it.
                error.args = (call.redact(str(error)),)
                raise
            finally:
                if call.engine.was_reached:
                    self.stack.follow(call.engine)
                    self.stack.refresh(call)
                bracket.notes += map(call.redact, [*self.stack.take_notes(), *call.notes])
        return bracket.result(fields)


def _act(call: DockerCall) -> Outcome:
    try:
        if call.args.action in _COMPOSE_ACTIONS:
            with open_loader(call) as loader:
                return _COMPOSE_ACTIONS[call.args.action](call, loader)
        return containers.control(call) if call.args.container else containers.list_reachable(call)
    except Unfinished as stop:
        return stop.outcome


def _fields(call: DockerCall, outcome: Outcome) -> dict[str, Any]:
    call.notes += outcome.notes
    if outcome.ending == "cancelled":
        raise ToolExecutionError("The call was cancelled.")
    state = "service_started" if call.args.action == "compose_up" and outcome.ok else None
    if outcome.ending == "timeout":
        state = "timed_out"
        outcome = attrs.evolve(outcome, exit_code=outcome.exit_code or _TIMED_OUT)
        call.notes.append(
            f'Timed out after {call.timeout} s. "timeout" can be up to '
            f'{call.settings.max_timeout} (the operator\'s "max_timeout").'
        )
    if not outcome.ok and len(call.args.command) == 1 and " " in call.args.command[0]:
        call.notes.append(
            'The items of "command" are one word each, and no shell splits them. Send '
            '["php", "artisan", "test"], or ["sh", "-c", "a line"].'
        )
    limit = call.settings.max_output_length
    return {
        "stdout": shorten(outcome.stdout, limit),
        # Each step masked its own output, but Compose's first errors came before all was known.
        "stderr": shorten(call.redact(outcome.stderr), limit) if outcome.stderr else "",
        "exit_code": outcome.exit_code,
        "success": outcome.ok,
        "timed_out": state == "timed_out",
        "state": state or "command_completed",
    }
