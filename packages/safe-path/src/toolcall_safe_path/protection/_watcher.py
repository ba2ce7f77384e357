"""The thread that has the guard look at the project while programs run."""

import logging
import threading
import time
from collections.abc import Callable

from ..tree import Index

# Most commands end before this, and so never wake the thread's first look.
_FIRST_LOOK_SECONDS = 0.02
_IDLE_SECONDS = 0.25
_TICK_SECONDS = 0.05
# After a look, the thread rests for this many times the processor time that it took.
_REST = 200
# A burst of changes must not keep the thread away for long. But where folders are polled, each look
# is costly although nothing has changed.
_MAX_REST_SECONDS = 2.0
_MAX_POLLING_REST_SECONDS = 30.0
_log = logging.getLogger("toolcall")


class Watcher:
    """Calls `look` soon after the tree changes, and uses under 2% of a core to do so.

    Args:
        index: The project's index.
        look: Reviews the project, and returns whether something waits for another look.
        is_urgent: Tells whether a mount has been lost, which ends a rest early.
    """

    def __init__(
        self, index: Index, look: Callable[[], bool], is_urgent: Callable[[], bool]
    ) -> None:
        self._index = index
        self._look = look
        self._is_urgent = is_urgent
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="toolcall-guard", daemon=True)
        self._thread.start()

    def stop(self, *, wait: bool = False) -> None:
        self._stopped.set()
        if wait and self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self) -> None:
        if self._stopped.wait(_FIRST_LOOK_SECONDS):
            return
        has_failed = False
        while not self._stopped.is_set():
            start, is_waiting = time.thread_time(), False
            try:
                is_waiting = self._look()
            except Exception:
                # The call that ends the writer meets the same error, and reports it.
                if not has_failed:
                    _log.exception("Protected paths could not be checked while a program ran.")
                has_failed = True
            most = _MAX_POLLING_REST_SECONDS if self._index.is_polled else _MAX_REST_SECONDS
            self._rest(min(_REST * (time.thread_time() - start), most))
            if not self._stopped.is_set():
                self._index.wait(_TICK_SECONDS if is_waiting else _IDLE_SECONDS)

    def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            if self._stopped.wait(min(left, _TICK_SECONDS)) or self._is_urgent():
                return
