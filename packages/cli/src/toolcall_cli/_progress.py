"""Send a running call's progress to the MCP client."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

from mcp.server import ServerRequestContext

# Many hosts give up on a call that has sent nothing for a while, and start to count again at
# each notification.
HEARTBEAT_SECONDS = 3.0
# A slow client loses the lines beyond this many. It never holds up the tool.
_MAX_WAITING = 100


@asynccontextmanager
async def reporter(ctx: ServerRequestContext[Any]) -> AsyncIterator[Callable[[str], None] | None]:
    """Yield a callback that any thread may give a line, or None if the client wants no progress.

    While the tool says nothing, the client is told every few seconds that it is still running.
    Nothing is sent after the block has ended.
    """
    if (ctx.meta or {}).get("progress_token") is None:
        yield None
        return
    loop, started = asyncio.get_running_loop(), time.monotonic()
    # None marks the end of the call.
    waiting: asyncio.Queue[str | None] = asyncio.Queue()

    def offer(line: str) -> None:
        if waiting.qsize() < _MAX_WAITING:
            waiting.put_nowait(line.encode(errors="replace").decode())

    def report(line: str) -> None:
        with suppress(RuntimeError):  # The loop is closed when the client has left.
            loop.call_soon_threadsafe(offer, line)

    async def forward() -> None:
        for step in count(1):
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    line = await waiting.get()
            except TimeoutError:
                line = f"Still running after {time.monotonic() - started:.0f} s."
            if line is None:
                return
            await ctx.session.report_progress(step, message=line)

    sender = asyncio.create_task(forward())
    try:
        yield report
        waiting.put_nowait(None)
        await sender
    finally:
        sender.cancel()
