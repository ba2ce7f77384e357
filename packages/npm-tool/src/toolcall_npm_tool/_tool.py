"""`npm_tool`: run one npm command to its end."""

from collections.abc import Iterator
from typing import Annotated, Any

import attrs
from annotated_types import Ge

from toolcall_command_executor import Ending
from toolcall_command_executor.tools import Programs, call_timeout, program_factory
from toolcall_spi import Check, Context, Tool, ToolError, ToolExecutionError, tool

from ._npm import Npm
from ._parser import Invocation
from ._settings import INSTALL, NpmSettings
from ._vocabulary import SCRIPTS

_DESCRIPTION = (
    "Run one npm command, sandboxed, to its end: install, ci, uninstall, update, run, test, audit, "
    "outdated, ls, view, pkg, init -y. No &&, | or >."
)


@attrs.frozen
class NpmArguments:
    """The parameters of `npm_tool`."""

    command: Annotated[str, 'E.g. "install -D vitest" or "test -- --coverage".']
    cwd: Annotated[str, "From the root."] = "."
    timeout: Annotated[int | None, Ge(1), "Seconds."] = None


def _create(settings: NpmSettings, programs: Programs) -> Tool:
    npm = Npm(settings, programs)

    def run(args: NpmArguments, context: Context) -> dict[str, Any]:
        invocation = npm.parse(args.command)
        timeout = call_timeout(args.timeout, settings.default_timeout, settings.max_timeout)
        summary, changes = " ".join(["npm", *invocation.words]), not invocation.read_only
        with programs.call("npm_tool", summary, context, changes=changes) as call:
            plan = npm.plan(invocation, args.cwd, context)
            env = _unattended(invocation) | dict(plan.command.env)
            outcome = call.run(attrs.evolve(plan.command, timeout=timeout, env=env))
            call.notes += plan.explain(outcome)
            streams = npm.streams(outcome)
            if outcome.ending != "exited":
                why = _why_it_ended(outcome.ending, timeout, invocation, programs)
                so_far = [f"{name} so far:\n{text}" for name, text in streams.items() if text]
                raise ToolExecutionError("\n".join([f"{plan.fields['command']} {why}", *so_far]))
        return call.result(
            {"success": outcome.ok, **streams, "exitCode": outcome.exit_code, **plan.fields}
        )

    def read_only(args: NpmArguments) -> bool:
        try:
            return npm.parse(args.command).read_only
        except ToolError:
            return False

    return tool(
        run,
        name="npm_tool",
        description=_DESCRIPTION + _pointers(settings, programs),
        tags=("npm", "node", "javascript"),
        read_only=read_only,
    )


def _pointers(settings: NpmSettings, programs: Programs) -> str:
    tools = programs.project.tools
    text = " Start servers with npm_job." if "npm_job" in tools else ""
    if settings.safe_mode:
        other_way = "use shell" if "shell" in tools else "add a script to package.json and run that"
        text += f" No npx or exec: {other_way}."
    return text


def _unattended(invocation: Invocation) -> dict[str, str]:
    """Tell a script that nobody is there, so that a test runner does not go on to watch."""
    # A build watches nothing, and under CI some turn their warnings into errors.
    is_build = invocation.name == "run" and "".join(invocation.operands[:1]).startswith("build")
    runs_script = invocation.name in SCRIPTS or invocation.name.endswith("test")
    return {"CI": "true"} if runs_script and not is_build else {}


def _why_it_ended(
    ending: Ending, timeout: float | None, invocation: Invocation, programs: Programs
) -> str:
    if ending != "timeout":
        return "was cancelled."
    text = (
        f"timed out after {timeout} s and was stopped. Send a larger timeout, or the operator can "
        "raise default_timeout."
    )
    if invocation.name in SCRIPTS and "npm_job" in programs.project.tools:
        text += " Start a dev server or a watcher with npm_job instead."
    return text


def _checks(settings: NpmSettings, programs: Programs) -> Iterator[Check]:
    try:
        result = _create(settings, programs).run(NpmArguments("--version", timeout=30), Context())
    except ToolError as error:
        yield Check("npm", False, str(error))
        return
    if result["success"]:
        yield Check("npm", True, f"npm {result['stdout'].strip()}")
    else:
        advice = "If Node.js lies where the sandbox cannot read it, add it to read_paths."
        yield Check("npm", False, f"npm does not start. {advice}\n{result['stderr'].strip()}")


npm_tool = program_factory(
    "npm_tool",
    NpmSettings,
    _create,
    program="npm_path",
    install=INSTALL,
    checks=_checks,
)
