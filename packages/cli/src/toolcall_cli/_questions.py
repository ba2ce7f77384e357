"""Put a running tool's questions to the person, by MCP elicitation.

Before revision 2026-07-28 the server sends a question as a request of its own. Since then it must
end the client's request with the question, and the client repeats that request with the answer. The
tool keeps running in between, and the repeated request takes it up again.
"""

import asyncio
import concurrent.futures
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext

from toolcall_spi import Context

from ._progress import reporter

Run = Callable[[Context], Awaitable[types.CallToolResult]]
_Answer = concurrent.futures.Future[bool | None]

_FIRST_REVISION_WITH_RETRIES = "2026-07-28"
_ABANDONED_SECONDS = 600  # A call is cancelled if its request is not repeated within this time.
_GRACE_SECONDS = 45  # A program may give up before the person answers. A yes still serves the next.
_KEY = "answer"
# A box to tick, so that a host which accepts forms by itself has not said yes.
_FORM: dict[str, Any] = {
    "type": "object",
    "properties": {"yes": {"type": "boolean", "title": "Yes"}},
    "required": ["yes"],
}
_CAN_ASK = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


class Questioner:
    """Runs the calls of one server, and keeps those that wait for an answer."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[_Call, asyncio.TimerHandle]] = {}

    async def call(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams, run: Run
    ) -> types.CallToolResult | types.InputRequiredResult:
        """Run a tool, or go on with the one that this request brings an answer for."""
        async with reporter(ctx) as progress:
            if params.request_state is not None:
                call = self._resume(params.request_state)
                call.answer((params.input_responses or {}).get(_KEY))
            elif ctx.session.check_client_capability(_CAN_ASK):
                call = _Call(run)
            else:
                return await run(Context(progress))
            call.progress = progress
            try:
                return await self._follow(ctx, call)
            except BaseException:
                call.task.cancel()
                raise
            finally:
                call.progress = None

    async def _follow(
        self, ctx: ServerRequestContext[Any], call: _Call
    ) -> types.CallToolResult | types.InputRequiredResult:
        while True:
            question = await call.next_question()
            if question is None:
                return call.task.result()
            if ctx.session.protocol_version >= _FIRST_REVISION_WITH_RETRIES:
                return self._suspend(call, question)
            asking = asyncio.create_task(ctx.session.elicit_form(question, _FORM, ctx.request_id))
            try:
                await asyncio.wait([asking, call.task], return_when=asyncio.FIRST_COMPLETED)
                call.answer(await asyncio.wait_for(asking, _GRACE_SECONDS))
            except MCPError, TimeoutError, ValueError:  # ValueError is an answer of a wrong form.
                call.answer(None)
            finally:
                asking.cancel()

    def _suspend(self, call: _Call, question: str) -> types.InputRequiredResult:
        state = secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, self._abandon, state)
        self._waiting[state] = call, timer
        form = types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
        requests: types.InputRequests = {_KEY: types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=requests, request_state=state)

    def _resume(self, state: str) -> _Call:
        if state not in self._waiting:
            # The tool is not run anew, since it may have done part of its work.
            raise MCPError(types.INVALID_PARAMS, "The call that asked this question is over.")
        call, timer = self._waiting.pop(state)
        timer.cancel()
        return call

    def _abandon(self, state: str) -> None:
        call = self._resume(state)
        call.answer(None)
        call.task.cancel()


class _Call:
    """A tool that runs in a task of its own, and the questions that its threads wait on."""

    def __init__(self, run: Run) -> None:
        self.progress: Callable[[str], None] | None = None
        self._loop = asyncio.get_running_loop()
        # None marks the end of the call.
        self._questions: asyncio.Queue[tuple[str, _Answer] | None] = asyncio.Queue()
        self._open: _Answer | None = None
        self.task = asyncio.ensure_future(run(Context(self._report, ask=self._ask)))
        self.task.add_done_callback(self._end)

    async def next_question(self) -> str | None:
        """Wait for a question, which `answer` must settle. Return None once the tool is done."""
        item = await self._questions.get()
        if item is None:
            return None
        question, self._open = item
        return question

    def answer(self, response: object) -> None:
        """Settle the open question, if there is one, by the client's response."""
        verdict = None
        if isinstance(response, types.ElicitResult) and response.action != "cancel":
            verdict = response.action == "accept" and (response.content or {}).get("yes") is True
        if self._open:
            self._open.set_result(verdict)
            self._open = None

    def _report(self, line: str) -> None:
        progress = self.progress
        if progress:
            progress(line)

    def _ask(self, question: str) -> bool | None:
        answer: _Answer = concurrent.futures.Future()
        try:
            self._loop.call_soon_threadsafe(self._enqueue, question, answer)
        except RuntimeError:  # The loop is closed when the client has left.
            return None
        while not self._loop.is_closed() and not self.task.cancelling():
            if concurrent.futures.wait([answer], timeout=0.2).done:
                return answer.result()
        return None

    def _enqueue(self, question: str, answer: _Answer) -> None:
        if self.task.done():  # A job can outlive the call that started it.
            answer.set_result(None)
        else:
            self._questions.put_nowait((question, answer))

    def _end(self, _: object) -> None:
        while not self._questions.empty():
            item = self._questions.get_nowait()
            if item:
                item[1].set_result(None)
        self._questions.put_nowait(None)
