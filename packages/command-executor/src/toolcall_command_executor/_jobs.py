"""Programs that keep running between a toolbox's calls."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from ._command import Outcome
from ._errors import CommandError, InvalidCommandError
from ._process import Process

_KEPT_WHEN_ENDED = 8


@attrs.frozen
class Job:
    """One background program.

    Attributes:
        id: Unique in the project, whichever tool started it.
        tool: The tool that started it.
        fields: What each result says about it, such as its command.
        explain: Returns the tool's own notes on how it ended.
    """

    id: int
    tool: str
    fields: Mapping[str, Any]
    process: Process
    explain: Callable[[Outcome], list[str]]


class Jobs:
    """The jobs of one project. Each tool sees its own. It is safe to share among threads."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._closed = False

    def start(
        self,
        tool: str,
        start: Callable[[], Process],
        *,
        limit: int,
        fields: Mapping[str, Any],
        explain: Callable[[Outcome], list[str]],
    ) -> Job:
        """Call `start` and keep its process, unless `limit` of the tool's jobs are running.

        Of the tool's jobs that have ended, all but the newest eight are forgotten.
        """
        with self._lock:
            if self._closed:
                raise CommandError("The toolbox is closed.")
            own = [job for job in self._jobs.values() if job.tool == tool]
            running = [job.id for job in own if job.process.running]
            if len(running) >= limit:
                raise InvalidCommandError(
                    f"No more jobs can run. Stop one of these first: {', '.join(map(str, running))}"
                    ". The operator can raise max_jobs."
                )
            ended = [job.id for job in own if job.id not in running]
            for job_id in ended[:-_KEPT_WHEN_ENDED]:
                del self._jobs[job_id]
            process = start()
            job = Job(next(self._ids), tool, fields, process, explain)
            self._jobs[job.id] = job
            return job

    def of(self, tool: str) -> list[Job]:
        """Return the tool's jobs, oldest first."""
        with self._lock:
            return [job for job in self._jobs.values() if job.tool == tool]

    def find(self, tool: str, job_id: int) -> Job:
        """Return one of the tool's jobs, or raise `InvalidCommandError`."""
        job = self._jobs.get(job_id)
        if job is None:
            known = ", ".join(str(job.id) for job in self.of(tool)) or "none"
            raise InvalidCommandError(f"There is no job {job_id}. Jobs: {known}.")
        if job.tool != tool:
            raise InvalidCommandError(f"Job {job_id} belongs to {job.tool}. Use that tool.")
        return job

    def close(self) -> None:
        """Stop every job, and start no more."""
        with self._lock:
            self._closed = True
        # All are asked first, so that their times to clean up run side by side.
        for job in self._jobs.values():
            job.process.ask_to_stop()
        for job in self._jobs.values():
            with contextlib.suppress(CommandError):  # It has ended all the same.
                job.process.stop()
