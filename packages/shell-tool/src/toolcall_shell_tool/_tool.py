"""`shell`: run one command line to its end."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import attrs
from annotated_types import Gt

from toolcall_command_executor.tools import Programs, call_timeout, program_factory
from toolcall_spi import Check, Context, Tool, ToolError, ToolExecutionError, tool

from ._command_line import prepare
from ._settings import ShellSettings

_DESCRIPTION = (
    "Run a bash command line in the project's sandbox. node_modules/.bin, vendor/bin and .venv are "
    "on PATH. Files in ~ and /tmp last between calls; cd and variables do not. git only reads here."
)
_RAW_LENGTH = 1 << 20
_TIMED_OUT = 124  # As the `timeout` program reports it.
_IN_BACKGROUND = re.compile(r"(?<![&|>\\])&\s*(?:disown\s*)?\Z|(?:^|[;&\n]\s*)(?:nohup|setsid) ")


@attrs.frozen
class ShellArguments:
    """The parameters of `shell`."""

    command: Annotated[str, "The command line."]
    cwd: Annotated[str, "From the root."] = "."
    timeout: Annotated[float | None, Gt(0), "Seconds."] = None
    raw: Annotated[bool, "Keep colour codes, and up to 1 MiB."] = False

    def __attrs_post_init__(self) -> None:
        if not self.command.strip():
            raise ValueError('"command" is empty.')


def _create(settings: ShellSettings, programs: Programs) -> Tool:
    has_jobs = "shell_job" in programs.project.tools
    job_advice = " Start a server or a watcher with shell_job." if has_jobs else ""

    def run(args: ShellArguments, context: Context) -> dict[str, Any]:
        timeout = call_timeout(args.timeout, settings.default_timeout, settings.max_timeout)
        with programs.call("shell", args.command, context) as call:
            prepared = prepare(args.command, args.cwd, settings, programs)
            # CI tells a test runner or an installer that nobody is there to watch or to answer.
            env = {"CI": "true", **prepared.command.env}
            command = attrs.evolve(prepared.command, timeout=timeout, env=env)
            if args.raw:
                command = attrs.evolve(command, clean=False, max_output=_RAW_LENGTH)
            outcome = call.run(command)
            call.notes += prepared.finish(outcome)
            if outcome.ending == "cancelled":
                raise ToolExecutionError("The command was cancelled.")
        timed_out = outcome.ending == "timeout"
        if timed_out:
            call.notes.append(
                f"The command was stopped after {timeout:g} s. Send a larger timeout if it needs "
                f"more.{job_advice}"
            )
        elif _IN_BACKGROUND.search(args.command):
            call.notes.append(f"Whatever the command left running has been ended.{job_advice}")
        fields = {
            "exit_code": _TIMED_OUT if timed_out else outcome.exit_code,
            "stdout": outcome.stdout,
            "stderr": outcome.stderr,
            "timed_out": timed_out,
        }
        return call.result(fields | ({"truncated": True} if outcome.truncated and args.raw else {}))

    limit = f" Default timeout {settings.default_timeout} s." if settings.default_timeout else ""
    return tool(run, name="shell", description=_DESCRIPTION + limit + job_advice, tags=("shell",))


def _checks(settings: ShellSettings, programs: Programs) -> Iterator[Check]:
    try:
        with programs.call("shell", "", Context(), changes=False) as call:
            probe = prepare('echo "$0 $BASH_VERSION"', ".", settings, programs).command
            # It runs no project code, so a missing sandbox is left to the check for that.
            outcome = call.run(attrs.evolve(probe, read_only=True, confinement="preferred"))
    except ToolError as error:
        yield Check("shell", False, str(error))
    else:
        yield Check("shell", outcome.ok, (outcome.stdout if outcome.ok else outcome.stderr).strip())


shell = program_factory(
    "shell", ShellSettings, _create, program="shell_path", default_program="sh", checks=_checks
)
