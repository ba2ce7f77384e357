"""The threads behind `acall`."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Callable

from ._context import Context
from ._errors import ToolExecutionError

# Most calls wait on a program, so asyncio's default of a few threads would stall quick ones.
MAX_THREADS = 64
# How long a cancelled tool may take to clean up before its caller moves on.
GRACE_SECONDS = 10


class Workers:
    """Runs calls in threads, and turns the cancellation of a task into that of its `Context`."""

    def __init__(self) -> None:
        self._pool = concurrent.futures.ThreadPoolExecutor(MAX_THREADS, "toolcall")
        # Reads have threads of their own, since any number of writes may be waiting for a lock.
        self._reading_pool = concurrent.futures.ThreadPoolExecutor(MAX_THREADS, "toolcall-read")
        self._running: dict[concurrent.futures.Future[object], Context] = {}
        self._lock = threading.Lock()

    async def run[T](self, work: Callable[[], T], context: Context, *, read_only: bool) -> T:
        """Await `work`. If cancelled, wait up to `GRACE_SECONDS` for it to clean up."""
        pool = self._reading_pool if read_only else self._pool
        with self._lock:
            try:
                job = pool.submit(contextvars.copy_context().run, work)
            except RuntimeError as error:
                context.cancel()  # The pool may have queued the work before it failed.
                raise ToolExecutionError(f"The call could not start: {error}") from error
            self._running[job] = context  # type: ignore[index]
        job.add_done_callback(self._running.pop)  # type: ignore[arg-type]
        try:
            return await asyncio.wrap_future(job)
        except SystemExit as error:
            # Only the tool can have raised it in that thread, and it would end the caller's loop.
            raise ToolExecutionError(f"The tool tried to exit: {error}") from error
        except asyncio.CancelledError:
            context.cancel()
            if not job.done():
                ended = asyncio.wrap_future(job)
                try:
                    await asyncio.wait([ended], timeout=GRACE_SECONDS)
                finally:
                    # Fetch what it raised on being cancelled, or asyncio would log that.
                    if not ended.cancel() and not ended.cancelled():
                        ended.exception()
            raise

    def close(self) -> None:
        """Take no more work, cancel what runs, and wait up to `GRACE_SECONDS` for it."""
        with self._lock:
            self._pool.shutdown(wait=False)
            self._reading_pool.shutdown(wait=False)
            running = self._running.copy()
        for context in running.values():
            context.cancel()
        concurrent.futures.wait(running, GRACE_SECONDS)
