"""Offer a toolbox to a provider's API, and run the calls in its replies."""

from asyncio import TaskGroup
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import groupby
from typing import Any

from toolcall_spi import Context, Toolbox

from ._apis import Provider, api_for
from ._apis.base import Api
from ._corrections import corrected, corrections, without_repeated_items
from ._dispatch import ChildContext, Dispatcher, failure
from ._outcome import Outcome
from ._turns import Call

_MAX_THREADS = 32


def tool_definitions(box: Toolbox, provider: Provider) -> list[Any]:
    """Return the toolbox's tools in the form that the provider's `tools` parameter takes."""
    return api_for(provider).tools(box.definitions())


def run_calls(
    box: Toolbox,
    reply: Any,
    provider: Provider,
    *,
    context: Context | None = None,
    images: bool = True,
) -> list[Any]:
    """Run the calls in a reply. Return the messages to append: the reply, then every result.

    Adjacent read-only calls run side by side, and the others alone and in order. A call that
    fails or is cancelled through `context` gets an error result. An interrupt stops the tools
    and is raised again, with the messages so far in its attribute `messages`.

    The reply is returned in a form that its API accepts in a request, and a call that it holds
    twice runs once. Pass `images=False` for a model that takes none. Raises `TypeError` if `reply`
    is not a reply from this provider.
    """
    turn, child = _Turn(box, reply, provider), ChildContext(context)
    dispatcher = Dispatcher(box, child, images)

    def run(call: Call) -> None:
        turn.outcomes[call] = dispatcher.run(*turn.request(call))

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
    box: Toolbox,
    reply: Any,
    provider: Provider,
    *,
    context: Context | None = None,
    images: bool = True,
) -> list[Any]:
    """As `run_calls`. Cancelling the task is an interrupt."""
    turn, dispatcher = _Turn(box, reply, provider), Dispatcher(box, context, images)

    async def run(call: Call) -> None:
        turn.outcomes[call] = await dispatcher.arun(*turn.request(call))

    with turn.kept_on_interrupt():
        for batch in turn.batches():
            async with TaskGroup() as group:
                for call in batch:
                    group.create_task(run(call))
    return turn.messages()


class _Turn:
    """A reply's calls, each of which has a true outcome at every moment."""

    def __init__(self, box: Toolbox, reply: Any, provider: Provider) -> None:
        self._api = api = api_for(provider)
        read = api.read_reply(reply)
        if read is None:
            raise TypeError(
                f"{type(reply).__name__} is not a reply from {provider}. Pass the whole "
                "response, or for a stream the final message."
            )
        self._box = box
        messages, reason = read
        self._reply, self._requests = _acceptable(api, messages)
        self._calls = [
            call
            for call in self._requests
            if api.is_runnable(call) and api.result(call, Outcome("", True)) is not None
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
        started = failure("The call was interrupted while it ran, so its outcome is unknown.")
        for read_only, calls in groupby(self._calls, self._is_read_only):
            for batch in [list(calls)] if read_only else [[call] for call in calls]:
                self.outcomes.update(dict.fromkeys(batch, started))
                yield batch

    def request(self, call: Call) -> tuple[str, Any]:
        """Return the tool's name and the arguments, as the model wrote them."""
        name, arguments = self._requests[call]
        return name or "", arguments

    def _is_read_only(self, call: Call) -> bool:
        # Telling costs a parse, which a call that runs alone anyway can do without.
        return len(self._calls) > 1 and self._box.is_read_only(*self.request(call))

    def messages(self) -> list[Any]:
        """Return the reply, followed by a result for each call as things stand."""
        return [*self._reply, *(self._api.answer(self.outcomes) if self.outcomes else ())]

    @contextmanager
    def kept_on_interrupt(self) -> Iterator[None]:
        """Attach the messages so far to whatever the block raises."""
        try:
            yield
        except BaseException as interrupt:
            interrupt.messages = self.messages()  # type: ignore[attr-defined]
            raise


def _acceptable(api: Api, reply: list[Any]) -> tuple[list[Any], dict[Call, tuple[str | None, Any]]]:
    """Return the reply with its calls corrected, and what the model asked for in each of them.

    A call runs on what the model wrote, so that an error names the model's own mistake.
    """

    def calls_in(messages: list[Any]) -> list[Call]:
        return [call for i, message in enumerate(messages) for call in api.calls(message, i)]

    reply = without_repeated_items(api, reply)
    written = calls_in(reply)
    found = list(corrections(api, written, is_reply=True))
    copies = {correction.call for correction in found if correction.is_copy}
    requests = [api.request(call) for call in written if call not in copies]
    reply = corrected(api, reply, found)
    return reply, dict(zip(calls_in(reply), requests, strict=True))
