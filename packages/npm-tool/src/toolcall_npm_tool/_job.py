"""`npm_job`: scripts that keep running, such as dev servers and watchers."""

import contextlib
import itertools
import threading
from typing import Annotated, Any, Literal

import attrs
from annotated_types import Ge, Le, MaxLen

from toolcall_command_executor import CommandError, Process, SandboxPolicy
from toolcall_safe_path import PathPolicy
from toolcall_spi import (
    Context,
    Factory,
    InvalidToolCallError,
    Project,
    Tool,
    ToolExecutionError,
    tool,
)

from ._npm import Npm, Plan, tool_errors
from ._output import compact_job
from ._settings import NpmJobSettings
from ._tool import is_available
from ._vocabulary import SCRIPTS

_KEPT_WHEN_ENDED = 8
_DESCRIPTION = (
    "Run an npm script that keeps running (dev server, watcher) in the background, sandboxed. "
    "start returns a job_id; read returns the output since the last call; stop ends the job; "
    "list shows all jobs."
)


@attrs.frozen
class NpmJobArguments:
    """The parameters of `npm_job`."""

    action: Literal["start", "read", "list", "stop"]
    command: Annotated[str | None, 'For start, e.g. "run dev".'] = None
    cwd: Annotated[str, "For start: folder relative to the project root."] = "."
    job_id: Annotated[int | None, "For read and stop."] = None
    wait_for: Annotated[
        str | None, MaxLen(1000), 'For start and read: wait for this text, e.g. "ready".'
    ] = None
    wait_seconds: Annotated[int, Ge(0), Le(300), "Longest wait for wait_for."] = 30

    def __attrs_post_init__(self) -> None:
        if self.action == "start" and not self.command:
            raise ValueError('"start" needs a command, such as "run dev".')
        if self.action in ("read", "stop") and self.job_id is None:
            raise ValueError(f'"{self.action}" needs the job_id from "start" or "list".')


@attrs.frozen
class _Job:
    id: int
    plan: Plan
    process: Process

    def status(self) -> dict[str, Any]:
        status = {
            "job_id": self.id,
            "command": self.plan.shown,
            "workingDirectory": self.plan.folder,
            "running": self.process.running,
        }
        if not status["running"]:
            # If cleaning up after it failed, that is for `read` to report, and not every `list`.
            with contextlib.suppress(CommandError):
                status["exitCode"] = self.process.wait().exit_code
        return status


class _Jobs:
    def __init__(self, npm: Npm, limit: int) -> None:
        self._npm = npm
        self._limit = limit
        self._jobs: dict[int, _Job] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._closed = False
        self._unreported: list[str] = []

    def run(self, args: NpmJobArguments, context: Context) -> dict[str, Any]:
        with tool_errors():
            # First, or a new job would take an older one's plant for the user's own.
            self._sweep()
            if args.action == "list":
                result = {"jobs": [job.status() for job in self._all()]}
                notes: list[str] = []
            else:
                result, notes = self._act(args, context)
        with self._lock:
            notes, self._unreported = [*self._unreported, *notes], []
        return result | ({"notes": [*dict.fromkeys(notes)]} if notes else {})

    def _act(self, args: NpmJobArguments, context: Context) -> tuple[dict[str, Any], list[str]]:
        job = self._start(args, context) if args.action == "start" else self._find(args.job_id)
        waited = {}
        if args.action == "stop":
            job.process.stop()
        elif args.wait_for:
            waited["matched"] = job.process.wait_for(
                args.wait_for, timeout=args.wait_seconds, cancelled=context.cancelled
            )
            self._sweep()
        if args.action != "stop" and context.cancelled():
            # Nobody will see this answer: keep the output unread, and leave no unknown job.
            if args.action == "start":
                job.process.stop()
            raise ToolExecutionError("The call was cancelled.")
        # The status comes first, so that a job shown as ended has no output still to come.
        result = job.status() | waited | self._npm.streams(job.process.read())
        return result, [] if result["running"] else self._npm.notes(job.plan, job.process.wait())

    def _sweep(self) -> None:
        """Move aside what running jobs have planted. The notes outlast a call that fails."""
        with self._lock:
            for job in self._jobs.values():
                if job.process.running:
                    self._unreported += job.process.sweep()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for job in self._all():
            with contextlib.suppress(CommandError):  # it has ended all the same
                job.process.stop()

    def _all(self) -> list[_Job]:
        with self._lock:
            return [*self._jobs.values()]

    def _find(self, job_id: int | None) -> _Job:
        jobs = {job.id: job for job in self._all()}
        if job_id not in jobs:
            known = ", ".join(map(str, jobs)) or "none"
            raise InvalidToolCallError(f"There is no job {job_id}. Jobs: {known}.")
        return jobs[job_id]

    def _start(self, args: NpmJobArguments, context: Context) -> _Job:
        call = self._npm.parse(args.command or "")
        if self._npm.settings.safe_mode and call.name not in SCRIPTS:
            raise InvalidToolCallError(
                'A job runs a script, as in "run dev" or "start". Use npm_tool for other '
                "commands. The operator can lift this with safe_mode = false."
            )
        plan = self._npm.plan(call, args.cwd, None, context)
        with self._lock:
            if self._closed:
                raise ToolExecutionError("The toolbox is closed.")
            running = [job.id for job in self._jobs.values() if job.process.running]
            if len(running) >= self._limit:
                raise InvalidToolCallError(
                    f"No more jobs can run. Stop one of these first: {', '.join(map(str, running))}"
                    ". The operator can raise max_jobs."
                )
            ended = [job_id for job_id in self._jobs if job_id not in running]
            for job_id in ended[:-_KEPT_WHEN_ENDED]:
                del self._jobs[job_id]
            process = self._npm.executor.start(attrs.evolve(plan.command, compact=compact_job))
            job = _Job(next(self._ids), plan, process)
            self._jobs[job.id] = job
        return job


def _create(settings: NpmJobSettings, project: Project) -> Tool:
    jobs = _Jobs(Npm(settings.over(project.settings("npm_tool")), project), settings.max_jobs)
    return tool(
        jobs.run,
        name="npm_job",
        description=_DESCRIPTION,
        tags=("npm", "node", "javascript"),
        read_only=lambda args: args.action in ("read", "list"),
        close=jobs.close,
    )


npm_job = Factory(
    "npm_job",
    settings=NpmJobSettings,
    create=_create,
    # Not as base_path, which would outrank the one that npm_tool was given.
    for_project=lambda root: {"default_base_path": str(root)},
    project_settings=(PathPolicy, SandboxPolicy),
    is_available=lambda settings, project: is_available(
        settings.over(project.settings("npm_tool")), project
    ),
)
