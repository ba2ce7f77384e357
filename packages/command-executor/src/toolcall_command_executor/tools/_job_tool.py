"""The calls of a job tool: start, read, wait, list and stop."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import attrs
from annotated_types import Ge, Le, MaxLen

from toolcall_spi import (
    Context,
    ToolExecutionError,
)

from .._command import Command, Outcome, Output
from .._errors import (
    CommandError,
)
from .._jobs import Job
from .._process import Process
from ._programs import ProgramCall, Programs


@attrs.frozen
class JobArguments:
    """The parameters of a job tool."""

    action: Literal["start", "read", "wait", "list", "stop"]
    command: Annotated[str | None, "For start."] = None
    cwd: Annotated[str, "From the root."] = "."
    job_id: Annotated[int | None, "From start."] = None
    wait_for: Annotated[
        str | None, MaxLen(1000), 'Return once the output has this text, e.g. "ready".'
    ] = None
    wait_seconds: Annotated[int, Ge(0), Le(300), "Longest wait."] = 30

    def __attrs_post_init__(self) -> None:
        if self.action == "start" and not self.command:
            raise ValueError('"start" needs a command.')
        if self.action in ("read", "wait", "stop") and self.job_id is None:
            raise ValueError(f'"{self.action}" needs the job_id from "start" or "list".')

    @property
    def read_only(self) -> bool:
        """Whether the call only looks at jobs."""
        return self.action not in ("start", "stop")


@attrs.frozen
class JobPlan:
    """A job that is ready to start.

    Attributes:
        command: What to run. Its time limit is lifted, and its input stays open unless it has one.
        fields: What each result says about the job. It must have `command`.
        explain: Returns the tool's own notes on how it ended.
    """

    command: Command
    fields: Mapping[str, Any]
    explain: Callable[[Outcome], list[str]]


@attrs.frozen
class JobRunner:
    """Carries out the calls of one job tool.

    Attributes:
        programs: The folder's shared objects.
        tool: The tool's name.
        plan: Turns the `command` and `cwd` parameters into a job.
        limit: How many of the tool's jobs may run at once.
        exit_field: The result's name for the exit code.
        streams: Returns the result's `stdout` and `stderr`.
    """

    programs: Programs
    tool: str
    plan: Callable[[str, str, Context], JobPlan]
    limit: int
    exit_field: str = "exit_code"
    streams: Callable[[Output], dict[str, Any]] = attrs.asdict

    def run(self, args: JobArguments, context: Context) -> dict[str, Any]:
        """Do what the arguments ask, and return the tool's result."""
        # What a job changes while a call starts, awaits or stops it is that call's change.
        acts = args.action != "list" and (args.action != "read" or bool(args.wait_for))
        summary = args.command or f"{args.action} job {args.job_id}"
        with self.programs.call(self.tool, summary, context, changes=acts) as call:
            if args.action == "list":
                fields = {"jobs": [self._status(job) for job in self.programs.jobs.of(self.tool)]}
            else:
                fields = self._act(args, context, call)
        return call.result(fields)

    def _act(self, args: JobArguments, context: Context, call: ProgramCall) -> dict[str, Any]:
        if args.action == "start":
            job = self._start(self.plan(args.command or "", args.cwd, context), call, context)
        else:
            job = self.programs.jobs.find(self.tool, args.job_id or 0)
        waited = {}
        if args.action == "stop":
            job.process.stop()
        elif args.wait_for or args.action == "wait":
            matched = job.process.wait_for(
                args.wait_for or None,
                timeout=args.wait_seconds,
                cancelled=context.cancelled,
                progress=context.progress,
            )
            waited = {"matched": matched} if args.wait_for else {}
        if args.action != "stop" and context.cancelled():
            # Nobody will see this answer: keep the output unread, and leave no unknown job.
            if args.action == "start":
                job.process.stop()
            raise ToolExecutionError("The call was cancelled.")
        # The status comes first, so that a job shown as ended has no output still to come.
        status, output = self._status(job), job.process.read()
        if status["running"]:
            call.notes += job.process.explain(output, failed=waited.get("matched") is False)
        else:
            outcome = job.process.wait()
            call.notes += [*outcome.notes, *job.explain(outcome)]
        return status | waited | self.streams(output)

    def _start(self, plan: JobPlan, call: ProgramCall, context: Context) -> Job:
        stdin = plan.command.stdin or None
        command = attrs.evolve(plan.command, timeout=None, stdin=stdin, background=True)

        def start() -> Process:
            with self.programs.workspace.background(str(plan.fields["command"])) as lease:
                ask = context.ask if context.can_ask else None
                process = self.programs.executor.start(call.keeping(command), ask=ask)
                process.at_end(lease.pop_all().close)
            return process

        return self.programs.jobs.start(
            self.tool, start, limit=self.limit, fields=plan.fields, explain=plan.explain
        )

    def _status(self, job: Job) -> dict[str, Any]:
        status = {"job_id": job.id, **job.fields, "running": job.process.running}
        if not status["running"]:
            # If cleaning up after it failed, that is for `read` to report, and not every `list`.
            with contextlib.suppress(CommandError):
                status[self.exit_field] = job.process.wait().exit_code
        elif job.process.ports():
            status["ports"] = [attrs.asdict(port) for port in job.process.ports()]
        return status
