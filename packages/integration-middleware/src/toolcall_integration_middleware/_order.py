"""Keep the model's order among calls that a framework starts all at once.

A call that changes something waits for all calls before it, and a read-only call for those
before it that change something.
"""

import asyncio
import concurrent.futures
import threading
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

# How long to wait for an earlier call to turn up. A framework's middleware may have dropped it.
PATIENCE_SECONDS = 5.0
# A turn whose last call never turns up is forgotten once this many newer ones are open.
_MAX_OPEN_TURNS = 10_000

_Signal = concurrent.futures.Future[None]


class _Ticket:
    """One call's place in line. `arrived` is set when it reaches its tool, and `done` after it."""

    def __init__(self, id: str | None, read_only: bool) -> None:
        self.id, self.read_only = id, read_only
        self.arrived, self.done = _Signal(), _Signal()

    def finish(self) -> None:
        for signal in (self.arrived, self.done):
            with suppress(concurrent.futures.InvalidStateError):
                signal.set_result(None)


class Order:
    """Holds each call back until the calls that must come before it are done.

    In both methods, `turn` tells apart the replies whose calls run at the same time. `expected`
    gives the id of each call in the reply and whether it is read-only. Without it, calls keep the
    order in which they arrive.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._turns: dict[Hashable, list[_Ticket]] = {}

    @contextmanager
    def wait(
        self,
        turn: Hashable,
        id: str | None,
        read_only: bool,
        expected: Iterable[tuple[str | None, bool]] = (),
    ) -> Iterator[None]:
        """Block this thread until the call may run. Later calls wait until the block ends."""
        with self._ticket(turn, id, read_only, expected) as earlier:
            if earlier:
                concurrent.futures.wait([t.arrived for t in earlier], PATIENCE_SECONDS)
                concurrent.futures.wait(self._present(earlier))
            yield

    @asynccontextmanager
    async def await_(
        self,
        turn: Hashable,
        id: str | None,
        read_only: bool,
        expected: Iterable[tuple[str | None, bool]] = (),
    ) -> AsyncIterator[None]:
        """As `wait`, without blocking the event loop."""
        with self._ticket(turn, id, read_only, expected) as earlier:
            if earlier:
                arrivals = [asyncio.wrap_future(ticket.arrived) for ticket in earlier]
                await asyncio.wait(arrivals, timeout=PATIENCE_SECONDS)
                await asyncio.wait([asyncio.wrap_future(done) for done in self._present(earlier)])
            yield

    def _present(self, tickets: list[_Ticket]) -> list[_Signal]:
        """Give up on the calls that have not turned up, and return what there is to wait for."""
        with self._lock:
            for ticket in tickets:
                if not ticket.arrived.done():
                    ticket.finish()
        return [ticket.done for ticket in tickets]

    @contextmanager
    def _ticket(
        self,
        turn: Hashable,
        id: str | None,
        read_only: bool,
        expected: Iterable[tuple[str | None, bool]],
    ) -> Iterator[list[_Ticket]]:
        """Take the call's place in line, and yield the unfinished calls that it must wait for."""
        with self._lock:
            if turn not in self._turns:
                self._turns[turn] = [_Ticket(*call) for call in expected]
                if len(self._turns) > _MAX_OPEN_TURNS:
                    del self._turns[next(iter(self._turns))]
            line = self._turns[turn]
            own = next((t for t in line if t.id == id and not t.arrived.done()), None)
            if own is None:
                own = _Ticket(id, read_only)
                line.append(own)
            own.arrived.set_result(None)
            earlier = [
                ticket
                for ticket in line[: line.index(own)]
                if not (ticket.done.done() or (read_only and ticket.read_only))
            ]
        try:
            yield earlier
        finally:
            with self._lock:
                own.finish()
                if self._turns.get(turn) is line and all(t.done.done() for t in line):
                    del self._turns[turn]
