"""`npm_tool`: run one npm command to its end."""

from collections.abc import Iterator
from typing import Annotated, Any

import attrs

from toolcall_command_executor import SandboxPolicy, diagnose, find_program
from toolcall_safe_path import PathPolicy
from toolcall_spi import Check, Context, Factory, Project, Tool, ToolError, ToolExecutionError, tool

from ._npm import Npm, tool_errors
from ._settings import NpmSettings
from ._vocabulary import SCRIPTS

_DESCRIPTION = (
    "Run one npm command in the project, sandboxed, and wait for it to end: install, ci, "
    "uninstall, update, run, test, build, audit, outdated, ls, view, pkg, init -y. No shell, so no "
    "&&, | or >. A failing command returns success=false with its output."
)
_SAFE_MODE = " No npx, exec, publish or -g: add a script to package.json and run that."


@attrs.frozen
class NpmArguments:
    """The parameters of `npm_tool`."""

    command: Annotated[str, 'Without "npm", e.g. "install -D vitest" or "test -- --coverage".']
    cwd: Annotated[str, "Folder to run in, relative to the project root."] = "."


def _create(settings: NpmSettings, project: Project) -> Tool:
    npm = Npm(settings, project)

    def run(args: NpmArguments, context: Context) -> dict[str, Any]:
        call = npm.parse(args.command)
        with tool_errors():
            plan = npm.plan(call, args.cwd, settings.default_timeout, context)
            outcome = npm.executor.run(
                plan.command, cancelled=context.cancelled, progress=context.progress
            )
        streams, notes = npm.streams(outcome), npm.notes(plan, outcome)
        if outcome.ending != "exited":
            what = "was cancelled."
            if outcome.ending == "timeout":
                what = (
                    f"timed out after {settings.default_timeout} s and was stopped. "
                    "The operator can raise default_timeout."
                )
                if call.name in SCRIPTS and "npm_job" in project.tools:
                    what += " Start a dev server or a watcher with npm_job instead."
            so_far = [f"{name} so far:\n{text}" for name, text in streams.items() if text]
            raise ToolExecutionError("\n".join([f"{plan.shown} {what}", *notes, *so_far]))
        return {
            "success": outcome.ok,
            **streams,
            "exitCode": outcome.exit_code,
            "command": plan.shown,
            "workingDirectory": plan.folder,
            **({"notes": notes} if notes else {}),
        }

    def read_only(args: NpmArguments) -> bool:
        try:
            return npm.parse(args.command).read_only
        except ToolError:
            return False

    return tool(
        run,
        name="npm_tool",
        description=_DESCRIPTION + (_SAFE_MODE if settings.safe_mode else ""),
        tags=("npm", "node", "javascript"),
        read_only=read_only,
    )


def is_available(settings: NpmSettings, project: Project) -> bool:
    """A program that the operator named counts, so that a wrong name is reported, not hidden."""
    return settings.npm_path != "npm" or find_program("npm", settings.base_path) is not None


def _diagnose(settings: NpmSettings, project: Project) -> Iterator[Check]:
    try:
        probe = _create(attrs.evolve(settings, default_timeout=30), project)
        result = probe.run(NpmArguments("--version"), Context())
    except ToolError as error:
        yield Check("npm", False, str(error))
    else:
        if result["success"]:
            yield Check("npm", True, f"npm {result['stdout'].strip()}")
        else:
            advice = "If Node.js lies where the sandbox cannot read it, add it to read_paths."
            yield Check("npm", False, f"npm does not start. {advice}\n{result['stderr'].strip()}")
    yield Check("sandbox", *diagnose(project[SandboxPolicy]))


npm_tool = Factory(
    "npm_tool",
    settings=NpmSettings,
    create=_create,
    for_project=lambda root: {"base_path": str(root)},
    project_settings=(PathPolicy, SandboxPolicy),
    is_available=is_available,
    diagnose=_diagnose,
)
