"""Follow the engine's events, to know at any time what of the project runs."""

import contextlib
import json
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from toolcall_command_executor import CommandError
from toolcall_command_executor.tools import Programs
from toolcall_spi import ToolError

from .._arguments import Settings
from .._engine.api import Engine
from .._engine.cli import DockerCli, Unfinished
from .._engine.connections import Connections
from .._engine.containers import Container, inspect, list_containers, made_under
from .._inspector import Inspector
from .removed import RemovedContainers
from .restarter import Restarter
from .writers import Writers

_EVENTS = json.dumps({"type": ["container"], "event": ["start", "kill", "die", "destroy"]})
_RETRY_SECONDS = 5.0
_NO_ANSWER = (ToolError, CommandError, Unfinished, OSError)


class Stack:
    """The containers of one root, whoever started them. Any thread may call.

    It restarts those that the engine must not, tells the workspace while one can write to the
    project, and tells the private network which ports they publish. A thread does that from
    `follow` until `close`, or until the engine goes away.

    Attributes:
        connections: Those to the engine, for the calls too.
        removed: The containers that a call has removed.
    """

    def __init__(self, programs: Programs, settings: Settings) -> None:
        self._programs = programs
        self._settings = settings
        self._root = str(programs.root.path)
        self.connections = Connections()
        self.removed = RemovedContainers()
        self._restarter = Restarter(self._inspector, self._refresh_alone)
        self._writers = Writers(programs.workspace, self._inspector)
        self._lock = threading.RLock()
        self._events: Engine | None = None
        self._thread: threading.Thread | None = None
        self._retry_at = 0.0
        self._closed = False
        self._ports: frozenset[int] = frozenset()
        self._is_local: bool | None = None

    def follow(self, engine: Engine) -> None:
        """Begin to follow a call's engine, unless that goes on already or it does not answer."""
        with self._lock:
            events, thread = self._events, self._thread
        if events and thread and events.choice != engine.choice:
            # The user has switched to another docker context.
            events.interrupt()
            thread.join()
        if self._begin():
            self._programs.executor.host_ports.refresh()

    def ports(self) -> frozenset[int]:
        """Return the TCP ports that the stack publishes on this machine's loopback."""
        if self._is_due():
            self._begin()
        return self._ports

    def has_engine(self) -> bool:
        """Whether an engine answers. One that does not is asked only every few seconds."""
        if self._is_due() and self._begin():
            self._programs.executor.host_ports.refresh()
        return self._events is not None

    def entering(self, container_id: str) -> None:
        """Learn that a call is about to run code in a container, which may go on after the call."""
        self._writers.entered.add(container_id)

    def stopping(self, containers: Iterable[Container]) -> None:
        """Learn that a call is about to stop these containers, which must then stay stopped."""
        self._restarter.stop(container.id for container in containers)

    def refresh(self, inspector: Inspector) -> None:
        """Catch up with the engine now. If it does not answer, what was known stands."""
        # The network is told outside the lock, because it calls `ports` under a lock of its own.
        if self._catch_up(inspector):
            self._programs.executor.host_ports.refresh()

    def take_notes(self) -> list[str]:
        """Return what has happened between calls."""
        return [*self._restarter.take_notes(), *self._programs.workspace.guard.take_notes()]

    def close(self) -> None:
        """Stop following. The containers go on running."""
        self._restarter.close()
        with self._lock:
            self._closed = True
            if self._events:
                self._events.interrupt()
        if self._thread:
            self._thread.join()
        self._writers.close()
        self.connections.close()

    def _is_due(self) -> bool:
        return self._events is None and time.monotonic() > self._retry_at

    def _begin(self) -> bool:
        """Start the thread if there is none. Return whether the ports have changed."""
        with self._lock:
            if self._closed or self._events:
                return False
            try:
                engine = DockerCli(self._programs, self._settings).connect()
                events = engine.stream("/events", filters=_EVENTS)
                inspector = self._inspector()
            except _NO_ANSWER:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                return False
            self._is_local = None
            with inspector:
                self._writers.judge_earlier()
                changed = self._catch_up(inspector)
            self._events = engine
            self._thread = threading.Thread(
                target=self._read, args=(engine, events), name="toolcall-docker", daemon=True
            )
            self._thread.start()
            return changed

    def _catch_up(self, inspector: Inspector) -> bool:
        """Return whether the ports have changed."""
        with self._lock:
            before = self._ports
            if not self._closed:
                with contextlib.suppress(*_NO_ANSWER):
                    waiting, everyone = self._restarter.waiting(), list_containers(inspector.engine)
                    live = [c for c in everyone if c.is_running or c.id in waiting]
                    self._writers.update(live, inspector)
                    self._ports = self._published(live, inspector.cli)
            return self._ports != before

    def _inspector(self) -> Inspector:
        cli = DockerCli(self._programs, self._settings)
        return Inspector(self._programs, self._settings, cli, self.connections)

    def _refresh_alone(self, container_id: str) -> None:
        """Catch up between calls, after something has happened to a container."""
        with contextlib.suppress(*_NO_ANSWER), self._inspector() as inspector:
            # The engine may send an event before its list shows the change. This waits for it.
            inspect(inspector.engine, container_id)
            self.refresh(inspector)

    def _read(self, engine: Engine, events: Iterator[dict[str, Any]]) -> None:
        try:
            for event in events:
                container_id, facts = event["Actor"]["ID"], event["Actor"]["Attributes"]
                is_ours = made_under(facts, self._root)
                if is_ours:
                    self._restarter.notice(event)
                if is_ours or container_id in self._writers.entered:
                    self._writers.notice(event)
                    if event["Action"] in ("start", "die"):
                        self._refresh_alone(container_id)
        finally:
            with self._lock:
                engine.close()
                # Another program may take the ports of an engine that has gone.
                had_ports, self._ports = self._ports, frozenset()
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                self._events = None
            if had_ports and not self._closed:
                self._programs.executor.host_ports.refresh()

    def _published(self, live: Sequence[Container], cli: DockerCli) -> frozenset[int]:
        # A port on any other address leaves that number on the loopback to some other program.
        ports = frozenset(
            port["PublicPort"]
            for container in live
            if container.lives_in(self._root)
            for port in container.ports
            if port["Type"] == "tcp" and port.get("IP") in ("0.0.0.0", "127.0.0.1")
        )
        if ports and self._is_local is None:
            endpoint = cli.for_cleanup().ask(
                "context", "inspect", "--format={{.Endpoints.docker.Host}}"
            )
            self._is_local = endpoint.stdout.startswith("unix://")
        return ports if self._is_local else frozenset()
