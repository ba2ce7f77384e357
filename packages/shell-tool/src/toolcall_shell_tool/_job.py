"""`shell_job`: command lines that keep running, such as servers, watchers and long builds."""

from toolcall_command_executor.tools import (
    JobArguments,
    JobPlan,
    JobRunner,
    Programs,
    job_settings,
    program_factory,
)
from toolcall_spi import Context, Tool, tool

from ._command_line import prepare
from ._settings import ShellJobSettings, ShellSettings

_DESCRIPTION = (
    "Run a server, watcher or long command line in the background, as shell would. read gives new "
    "output, wait awaits the end."
)
_SHOWN_LENGTH = 200


def _create(own: ShellJobSettings, programs: Programs) -> Tool:
    settings = job_settings(own, programs.project.settings("shell"), ShellSettings)

    def plan(line: str, cwd: str, context: Context) -> JobPlan:
        prepared = prepare(line, cwd, settings, programs)
        shown = programs.executor.workspace.secrets.redact(line)[:_SHOWN_LENGTH]
        fields = {"command": shown, "cwd": str(prepared.command.cwd)}
        return JobPlan(prepared.command, fields, prepared.finish)

    return tool(
        JobRunner(programs, "shell_job", plan, own.max_jobs).run,
        name="shell_job",
        description=_DESCRIPTION,
        tags=("shell",),
        parameters=JobArguments,
        read_only=lambda args: args.read_only,
    )


shell_job = program_factory(
    "shell_job",
    ShellJobSettings,
    _create,
    program="shell_path",
    default_program="sh",
    follows=("shell", ShellSettings),
)
