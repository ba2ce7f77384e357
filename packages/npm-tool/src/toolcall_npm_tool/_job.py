"""`npm_job`: commands that keep running, such as dev servers, watchers and long installs."""

import attrs

from toolcall_command_executor.tools import (
    JobArguments,
    JobPlan,
    JobRunner,
    Programs,
    job_settings,
    program_factory,
)
from toolcall_spi import Context, Tool, tool

from ._npm import Npm
from ._output import compact_job
from ._settings import INSTALL, NpmJobSettings, NpmSettings

_DESCRIPTION = (
    'Run an npm command ("run dev", a long "install") in the background. read gives new output, '
    "wait awaits the end."
)


def _create(own: NpmJobSettings, programs: Programs) -> Tool:
    npm = Npm(job_settings(own, programs.project.settings("npm_tool"), NpmSettings), programs)

    def plan(command: str, cwd: str, context: Context) -> JobPlan:
        ready = npm.plan(npm.parse(command), cwd, context)
        return JobPlan(
            attrs.evolve(ready.command, compact=compact_job), ready.fields, ready.explain
        )

    return tool(
        JobRunner(programs, "npm_job", plan, own.max_jobs, "exitCode", npm.streams).run,
        name="npm_job",
        description=_DESCRIPTION,
        tags=("npm", "node", "javascript"),
        parameters=JobArguments,
        read_only=lambda args: args.read_only,
    )


npm_job = program_factory(
    "npm_job",
    NpmJobSettings,
    _create,
    program="npm_path",
    install=INSTALL,
    follows=("npm_tool", NpmSettings),
)
