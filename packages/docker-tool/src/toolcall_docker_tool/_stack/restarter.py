"""Follow the restart policy of the containers that the engine must not start by itself."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from toolcall_command_executor import CommandError
from toolcall_spi import ToolError

from .._adjust.model import RESTART_LABEL
from .._engine.containers import binds_of, kill, list_containers
from .._inspector import Inspector
from .._model import COMPOSE_LABEL
from .._run.verifying import stop_if_misdirected

# The engine's own figures, but for the longest delay, which is a minute there.
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 10.0
_STEADY_SECONDS = 10.0
# `docker stop` passes over a container that is waiting here, so a crash loop has to end by itself.
_MOST_QUICK_FAILURES = 10
_SIGHUP = "1"


@attrs.define
class _Record:
    """What has happened to one container."""

    started: float = 0.0
    was_told_to_stop: bool = False
    restarts: int = 0
    quick_failures: int = 0
    delay: float = 0.0
    timer: threading.Timer | None = None

    def cancel(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None


class Restarter:
    """Starts a container again after it exits, if its mounts still pass. Any thread may call.

    Args:
        inspector: Returns a new look at the engine.
        gave_up: Called with a container that was to be restarted, but stays stopped.
    """

    def __init__(self, inspector: Callable[[], Inspector], gave_up: Callable[[str], None]) -> None:
        self._inspector = inspector
        self._gave_up = gave_up
        self._lock = threading.Lock()
        self._starting = threading.Lock()  # held for a whole restart, so that `stop` can wait
        self._records: dict[str, _Record] = {}
        self._notes: dict[str, str] = {}
        self._closed = False

    def notice(self, event: dict[str, Any]) -> None:
        """Learn of one of the engine's events about a container of the project."""
        container_id, facts = event["Actor"]["ID"], event["Actor"]["Attributes"]
        if RESTART_LABEL not in facts or facts.get(f"{COMPOSE_LABEL}oneoff") == "True":
            return
        with self._lock:
            record = self._records.setdefault(container_id, _Record())
            if event["Action"] == "start":
                record.cancel()
                record.started, record.was_told_to_stop = time.monotonic(), False
            elif event["Action"] == "kill" and facts.get("signal") != _SIGHUP:
                record.was_told_to_stop = True
            elif event["Action"] == "destroy":
                self._records.pop(container_id).cancel()
            elif event["Action"] == "die" and not (record.was_told_to_stop or self._closed):
                self._schedule(container_id, record, facts)

    def stop(self, container_ids: Iterable[str]) -> None:
        """Restart these no more, until something else has started them."""
        with self._starting, self._lock:
            for container_id in container_ids:
                record = self._records.setdefault(container_id, _Record())
                record.was_told_to_stop = True
                record.cancel()

    def waiting(self) -> set[str]:
        """Return the containers that have exited and are about to be started again."""
        with self._lock:
            return {container_id for container_id, r in self._records.items() if r.timer}

    def take_notes(self) -> list[str]:
        """Return the latest news of each container since the last time."""
        with self._lock:
            notes, self._notes = self._notes, {}
        return list(notes.values())

    def close(self) -> None:
        """Start nothing more. A restart that is under way ends first."""
        with self._starting, self._lock:
            self._closed = True
            for record in self._records.values():
                record.cancel()

    def _schedule(self, container_id: str, record: _Record, facts: dict[str, str]) -> None:
        policy, _, limit = facts[RESTART_LABEL].partition(":")
        failed = facts.get("exitCode") != "0"
        is_spent = limit.isdecimal() and 0 < int(limit) <= record.restarts
        if policy == "on-failure" and (is_spent or not failed):
            return
        if time.monotonic() - record.started > _STEADY_SECONDS:
            record.delay, record.quick_failures = 0.0, 0
        record.quick_failures = record.quick_failures + 1 if failed else 0
        exited = f"{facts['name']} exited with code {facts.get('exitCode')}"
        if record.quick_failures > _MOST_QUICK_FAILURES:
            record.delay, record.quick_failures = 0.0, 0
            self._notes[container_id] = (
                f"{exited}, and is left stopped after {_MOST_QUICK_FAILURES} restarts that failed "
                "at once. See compose_logs, then call compose_up."
            )
            return
        record.delay = min(record.delay * 2 or _FIRST_DELAY, _LONGEST_DELAY)
        record.cancel()
        record.timer = threading.Timer(record.delay, self._restart, [container_id, record, exited])
        record.timer.daemon = True
        record.timer.start()

    def _restart(self, container_id: str, record: _Record, exited: str) -> None:
        with self._starting:
            with self._lock:
                if record.timer is not threading.current_thread():
                    return
                record.restarts += 1
                times = "" if record.restarts == 1 else f" ({record.restarts} times so far)"
                self._notes[container_id] = f"{exited}, and was restarted{times}."
            try:
                with self._inspector() as inspector:
                    _start_checked(inspector, container_id)
                return
            except (ToolError, CommandError, OSError) as error:
                with self._lock:
                    self._notes[container_id] = f"{exited}, and could not be restarted. {error}"
                    record.timer = None
        self._gave_up(container_id)


def _start_checked(inspector: Inspector, container_id: str) -> None:
    """Start a container if it passes. Raise `ToolError` if it does not, before or after."""
    engine, files = inspector.engine, inspector.files
    # Whatever state the list shows, which lags behind the events. Starting twice does no harm.
    found = [container for container in list_containers(engine) if container.id == container_id]

    def check() -> None:
        findings = inspector.findings()
        inspector.check(found, findings)
        # Its sources were real paths when it was made, so any link among them is a swap.
        for source in (m["source"] for c in found for m in binds_of(c.mounts, files)):
            if files.has_link(source) and not findings:
                findings.add(found[0].name, f"{source} has been replaced by a link", None)
        findings.refuse("Put the path back and call compose_up")

    check()
    if found:
        engine.request("POST", f"/containers/{container_id}/start")
        try:
            check()
        except ToolError:
            kill(engine, container_id)
            raise
        stop_if_misdirected(inspector, found)
