"""Move aside the protected paths that containers create, which no mount can prevent."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from toolcall_command_executor import CommandError, Executor, Guard
from toolcall_spi import ToolError

from ._client import Client, Unfinished
from ._containers import list_containers, writable_sources
from ._files import within
from ._findings import Findings
from ._policy import COMPOSE_LABEL

_IF_YOURS = (
    "A container could write there. If the user made it, nothing is lost: they can rename it back "
    "after compose_down."
)
_NO_ANSWER = (ToolError, CommandError, Unfinished, OSError)


class Watch:
    """Covers each call, and the time between calls while a container can write to the root.

    A file does not say who made it, as a container can give it any owner. So a new path is the
    user's only if no container could write there at the time.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._root = str(executor.root.path)
        self._lock = threading.Lock()
        self._standing: Guard | None = None
        self._seen: set[Path] = set()

    @contextlib.contextmanager
    def during(
        self, action: str, client: Client, findings: Findings, notes: list[str]
    ) -> Iterator[None]:
        """Watch while project code may run. Earlier plants must not pass for the user's."""
        notes += self.sweep(client)
        standing = self._standing
        guard = standing or self._executor.guard()
        try:
            yield
        finally:
            writable = set(findings.writable)
            if standing or action in ("stop", "compose_down"):
                writable.add(self._root)
            goes_on = bool(standing) or self._root in findings.writable
            if action == "compose_wait" or (goes_on and action != "compose_exec"):
                with contextlib.suppress(*_NO_ANSWER):
                    ever, goes_on = self._writers(client.for_cleanup())
                    writable |= ever if action == "compose_wait" else set()
            with self._lock:
                if writable and self._exposes(writable, guard):
                    notes += _finish(guard)
                if goes_on:
                    self._standing, self._seen = guard, self._present()
                elif self._standing is standing:
                    self._standing = None

    def sweep(self, client: Client) -> list[str]:
        """Move aside what has appeared between calls."""
        with self._lock:
            if not (guard := self._standing):
                return []
            with contextlib.suppress(*_NO_ANSWER):
                new = self._present() - self._seen
                if new and self._ended_before(min(p.lstat().st_ctime_ns for p in new), client):
                    self._standing = None
                    return []
            return _finish(guard)

    def _present(self) -> set[Path]:
        protected = self._executor.root.protected()
        return {*protected.existing, *protected.links}

    def _exposes(self, folders: set[str], guard: Guard) -> bool:
        """Whether a protected path is, was or could be in one of these folders."""
        if self._root in folders:
            return True
        root = self._executor.root
        paths = [*guard.paths, *(root.path / git for git in root.repositories())]
        paths += [path for kind in root.protected() for path in kind]
        return any(within(str(path), folder) for path in paths for folder in folders)

    def _writers(self, client: Client) -> tuple[set[str], bool]:
        """Return what any container can write to, and whether a live one can write to the root."""
        ours = [c.id for c in list_containers(client) if c.is_reachable(self._root, None)]
        details = client.inspect("container", ours)
        live = {s for d in details if d["State"]["Running"] for s in writable_sources(d)}
        return {s for d in details for s in writable_sources(d)}, self._root in live

    def _ended_before(self, moment_ns: int, client: Client) -> bool:
        """Whether the engine's recent events show that all writers had ended by then."""
        if self._writers(client)[1]:
            return False
        rows = client.table(
            *("events", "--since=1", f"--until={time.time():.6f}", "--filter=event=die"),
            time='printf "%d" .TimeNano',
            folder=f'index .Actor.Attributes "{COMPOSE_LABEL}project.working_dir"',
        )
        ends = [
            int(row["time"])
            for row in rows
            if within(os.path.realpath(row["folder"] or self._root), self._root)
        ]
        return bool(ends) and max(ends) < moment_ns


def _finish(guard: Guard) -> list[str]:
    notes = guard.finish()
    return [*notes, _IF_YOURS] if notes else []
