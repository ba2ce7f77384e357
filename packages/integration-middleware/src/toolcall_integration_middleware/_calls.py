"""Offer a toolbox to a provider's API, and run the calls in its replies.

The SPI, threads and asyncio are imported on use, since history repair needs none of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import TYPE_CHECKING, Any

from ._apis import Provider, api_for
from ._turns import Call

if TYPE_CHECKING:
    from toolcall_spi import Context, Toolbox

    from ._dispatch import Outcome

_MAX_THREADS = 32


def tool_definitions(box: Toolbox, provider: Provider) -> list[Any]:
    """Return the toolbox's tools in the form that the provider's `tools` parameter takes."""
    return api_for(provider).tools(box.definitions())


def run_calls(
    box: Toolbox, reply: Any, provider: Provider, *, context: Context | None = None
) -> list[Any]:
    """Run the calls in a reply. Return the messages to append: the reply, then every result.

    Adjacent read-only calls run side by side, and the others alone and in order. A call that
    fails or is cancelled through `context` gets an error result. An interrupt stops the tools
    and is raised again, with the messages so far in its attribute `messages`.
    """
    from concurrent.futures import ThreadPoolExecutor
    from contextvars import copy_context

    from ._dispatch import ChildContext, dispatch

    turn, child = _Turn(box, reply, provider), ChildContext(context)

    def run(call: Call) -> None:
        turn.outcomes[call] = dispatch(box, *turn.request(call), child)

    with turn.kept_on_interrupt():
        for batch in turn.batches():
            if len(batch) == 1:
                run(batch[0])
                continue
            with ThreadPoolExecutor(_MAX_THREADS, "toolcall") as pool:
                try:
                    for job in [pool.submit(copy_context().run, run, call) for call in batch]:
                        job.result()
                except BaseException:
                    child.cancel()
                    raise
    return turn.messages()


async def arun_calls(
    box: Toolbox, reply: Any, provider: Provider, *, context: Context | None = None
) -> list[Any]:
    """As `run_calls`. Cancelling the task is an interrupt."""
    from asyncio import TaskGroup

    from ._dispatch import adispatch

    turn = _Turn(box, reply, provider)

    async def run(call: Call) -> None:
        turn.outcomes[call] = await adispatch(box, *turn.request(call), context)

    with turn.kept_on_interrupt():
        for batch in turn.batches():
            async with TaskGroup() as group:
                for call in batch:
                    group.create_task(run(call))
    return turn.messages()


class _Turn:
    """A reply's calls, each of which has a true outcome at every moment."""

    def __init__(self, box: Toolbox, reply: Any, provider: Provider) -> None:
        from ._dispatch import failure

        self._api = api = api_for(provider)
        if (read := api.read_reply(reply)) is None:
            raise TypeError(
                f"{type(reply).__name__} is not a reply from {provider}. Pass the whole "
                "response, or for a stream the final message."
            )
        self._box = box
        self._reply, reason = read
        self._calls = [
            call
            for index, message in enumerate(self._reply)
            for call in api.calls(message, index)
            if api.is_runnable(call) and api.result(call, "", True) is not None
        ]
        self.outcomes: dict[Call, Outcome] = dict.fromkeys(
            self._calls, failure("The call was cancelled before it started.")
        )
        if reason in api.rejected:
            refusal = failure("The provider rejected this reply, so none of its calls was run.")
            self.outcomes, self._calls = dict.fromkeys(self._calls, refusal), []
        # SDKs parse whatever arrived, so half of a file's content can look like all of it.
        if reason in api.cut_off and self._calls:
            self.outcomes[self._calls.pop()] = failure(
                "The reply was cut off, so this call may be incomplete and was not run. "
                "Send it again, in smaller parts if it is long."
            )

    def batches(self) -> Iterator[list[Call]]:
        """Yield the calls that may run together, and count them as started."""
        from ._dispatch import failure

        started = failure("The call was interrupted while it ran, so its outcome is unknown.")
        for read_only, calls in groupby(self._calls, self._is_read_only):
            for batch in [list(calls)] if read_only else [[call] for call in calls]:
                self.outcomes.update(dict.fromkeys(batch, started))
                yield batch

    def request(self, call: Call) -> tuple[str, Any]:
        name, arguments = self._api.request(call)
        return name or "", arguments

    def _is_read_only(self, call: Call) -> bool:
        # Telling costs a parse, which a call that runs alone anyway can do without.
        return len(self._calls) > 1 and self._box.is_read_only(*self.request(call))

    def messages(self) -> list[Any]:
        results = [self._api.result(call, *outcome) for call, outcome in self.outcomes.items()]
        return [*self._reply, *(self._api.result_messages(results) if results else ())]

    @contextmanager
    def kept_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except BaseException as interrupt:
            interrupt.messages = self.messages()  # type: ignore[attr-defined]
            raise
