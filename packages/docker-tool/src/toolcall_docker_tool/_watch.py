"""Move aside the protected paths that containers create, which no mount can prevent."""

import contextlib
import threading
from collections.abc import Iterator

from toolcall_command_executor import Executor, Guard


class Watch:
    """Covers each call, and the time between calls while a container can write to the root."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._lock = threading.Lock()
        self._standing: Guard | None = None

    @property
    def is_standing(self) -> bool:
        return self._standing is not None

    @contextlib.contextmanager
    def during(self, notes: list[str]) -> Iterator[Guard]:
        """Watch while project code may run. Earlier plants must not pass for the user's."""
        notes += self.sweep()
        guard = self._standing or self._executor.guard()
        try:
            yield guard
        finally:
            with self._lock:
                notes += guard.finish()

    def keep(self, guard: Guard | None) -> None:
        """Go on watching after the call, or with None, stop."""
        self._standing = guard

    def sweep(self) -> tuple[str, ...]:
        """Move aside what has appeared between calls."""
        with self._lock:
            return self._standing.finish() if self._standing else ()
