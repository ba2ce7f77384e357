"""Keep connections to the engine between calls, since opening one starts a process."""

import threading

from .api import Engine
from .cli import DockerCli

# One for the calls, and one for the thread that follows the engine's events.
_MOST_IDLE = 2


class Connections:
    """The idle connections of one toolbox. Any thread may call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Engine] = []
        self._closed = False

    def take(self, cli: DockerCli) -> Engine:
        """Return a connection to the engine that `cli` would use now, until it is given back."""
        fresh = cli.connect()  # It starts nothing before its first request.
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        if idle:
            with idle:
                fresh.take_over(idle)
        return fresh

    def give_back(self, engine: Engine) -> None:
        """Keep a connection for a later `take`, or close it."""
        with self._lock:
            if not self._closed and len(self._idle) < _MOST_IDLE:
                self._idle.append(engine)
                return
        engine.close()

    def close(self) -> None:
        """Close the idle connections, and each that is given back later."""
        with self._lock:
            self._closed, idle, self._idle = True, self._idle, []
        for engine in idle:
            engine.close()
