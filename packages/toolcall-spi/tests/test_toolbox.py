import asyncio
import contextvars
import logging
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolDeniedError,
    ToolExecutionError,
    ToolNotFoundError,
    approval,
    audit_log,
    render,
    tool,
)


@attrs.define
class Note:
    path: str
    content: str | None = None


@tool(tags=["notes", "text"], read_only=lambda args: args.content is None)
def note(args: Note):
    """Read or write a note."""
    return {"path": args.path}


@tool(tags=["maths"], read_only=True)
def divide():
    """Fail."""
    return {"quotient": 1 / 0}


def waiter(events):
    @tool
    def wait(args: Note, context):
        """Wait until cancelled, then take a moment to clean up."""
        context.progress("started")
        while not context.cancelled():
            time.sleep(0.005)
        time.sleep(0.05)
        events.append("cleaned up")
        raise ToolExecutionError("Cancelled.")

    return wait


async def started(box):
    seen = []
    task = asyncio.create_task(box.acall("wait", {"path": "a"}, context=Context(seen.append)))
    while seen != ["started"]:
        await asyncio.sleep(0.005)
    return task


def test_listing_by_tag_and_hints():
    box = Toolbox([note, divide])
    assert [d.name for d in box.definitions(["text", "other"])] == ["note"]
    assert [d.name for d in box.definitions("maths")] == ["divide"]
    assert [(d.read_only, d.destructive) for d in box.definitions()] == [
        (False, True),
        (True, False),
    ]


def test_editing_a_definition_changes_nothing():
    box = Toolbox([note])
    box.definitions()[0].parameters["properties"].clear()
    assert "path" in box.definitions()[0].parameters["properties"]


def test_read_only_depends_on_the_arguments():
    box = Toolbox([note])
    assert box.is_read_only("note", '{"path": "a"}')
    assert not box.is_read_only("note", {"path": "a", "content": "x"})
    assert not box.is_read_only("note", "{")
    assert not box.is_read_only("other", {})


def test_an_unknown_tool_names_the_near_one():
    with pytest.raises(ToolNotFoundError, match=r'mean "note"\? Available tools: note, divide'):
        Toolbox([note, divide]).call("notes")


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(ToolConfigurationError, match="Two tools"):
        Toolbox([note, attrs.evolve(note)])


def test_an_exception_keeps_its_cause_and_renders_for_the_model():
    with pytest.raises(ToolExecutionError) as caught:
        Toolbox([divide]).call("divide")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert render(caught.value).startswith("Tool call failed: divide failed: ZeroDivisionError")
    assert render(OSError("\udcff")).encode() == b"Tool call failed: \\udcff"


def test_threads_get_their_own_results():
    box = Toolbox([note], middleware=[audit_log()])
    names = [str(number) for number in range(2000)]
    with ThreadPoolExecutor(16) as pool:
        assert [*pool.map(lambda name: box.call("note", {"path": name})["path"], names)] == names


def test_acall_runs_calls_side_by_side_in_the_callers_context():
    barrier, variable = threading.Barrier(20, timeout=30), contextvars.ContextVar("variable")
    meet = tool(lambda: [barrier.wait(), variable.get()], name="meet", description="Meet.")

    async def main():
        variable.set("set")
        with Toolbox([meet]) as box:
            return await asyncio.gather(*(box.acall("meet") for _ in range(20)))

    assert sorted(r["result"] for r in asyncio.run(main())) == [[n, "set"] for n in range(20)]


def test_cancelling_reaches_the_tool_and_waits_for_its_clean_up(caplog):
    events = []

    async def main():
        task = await started(Toolbox([waiter(events)]))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        events.append("caller went on")

    asyncio.run(main())
    assert events == ["cleaned up", "caller went on"]
    assert not caplog.records


def test_a_call_cancelled_beforehand_never_runs():
    context = Context()
    context.cancel()
    with pytest.raises(ToolExecutionError, match="before it started"):
        Toolbox([note]).call("note", {"path": "a"}, context=context)


def test_closing_cancels_calls_then_closes_every_tool_once():
    events = []
    closers = [
        tool(lambda: {}, name=name, description="D.", close=close)
        for name, close in [("good", lambda: events.append("closed")), ("bad", lambda: 1 / 0)]
    ]
    box = Toolbox([waiter(events), *closers])

    async def main():
        task = await started(box)
        with pytest.raises(ZeroDivisionError), box:
            pass
        with pytest.raises(ToolExecutionError, match="Cancelled"):
            await task

    asyncio.run(main())
    box.close()
    assert events == ["cleaned up", "closed"]
    with pytest.raises(ToolExecutionError, match="closed"):
        box.call("good")


def test_middleware_runs_outside_in_and_may_rewrite_a_call():
    def suffix(letter):
        return lambda call, proceed: proceed(
            attrs.evolve(call, arguments={"path": call.args.path + letter})
        )

    box = Toolbox([note], middleware=[suffix("1"), suffix("2")])
    assert box.call("note", {"path": "a"}) == {"path": "a12"}


def test_approval_is_asked_only_about_valid_changes():
    asked = []

    def approve(call):
        asked.append(call.args.path)
        return {"yes": True, "no": False, "why": "Use notes/.", "truthy": 1}[call.args.path]

    box = Toolbox([note], middleware=[approval(approve)])
    assert box.call("note", {"path": "read"}) == {"path": "read"}
    assert box.call("note", {"path": "yes", "content": "c"}) == {"path": "yes"}
    for path, ending in [("no", "run.$"), ("why", "Use notes/.$"), ("truthy", "run.$")]:
        with pytest.raises(ToolDeniedError, match=ending):
            box.call("note", {"path": path, "content": "c"})
    with pytest.raises(InvalidToolCallError):
        box.call("note", {"content": "c"})
    assert asked == ["yes", "no", "why", "truthy"]


def test_approval_holds_for_acall_and_for_a_call_cancelled_while_it_asks():
    ran, context = [], Context()
    change = tool(lambda: ran.append(1), name="change", description="Change.")
    box = Toolbox([change], middleware=[approval(lambda call: False)])
    with box, pytest.raises(ToolDeniedError):
        asyncio.run(box.acall("change"))
    box = Toolbox([change], middleware=[approval(lambda call: context.cancel() or True)])
    with box, pytest.raises(ToolExecutionError, match="before it started"):
        asyncio.run(box.acall("change", context=context))
    assert not ran


def test_an_async_middleware_or_approver_is_refused_at_once():
    async def ask(*_):
        return True

    with pytest.raises(ToolConfigurationError, match="not async"):
        approval(ask)
    with pytest.raises(ToolConfigurationError, match="not async"):
        Toolbox([note], middleware=[ask])


def test_a_tool_that_exits_does_not_end_the_callers_loop():
    box = Toolbox([tool(lambda: sys.exit("usage"), name="leave", description="Exit.")])
    with box, pytest.raises(ToolExecutionError, match="exit: usage"):
        asyncio.run(box.acall("leave"))


def test_an_array_sent_as_text_does_not_hide_from_middleware(caplog):
    @attrs.define
    class Notes:
        notes: list[Note]

    caplog.set_level(logging.INFO, "toolcall.audit")
    many = tool(lambda args: {}, name="many", description="Write notes.", parameters=Notes)
    Toolbox([many], middleware=[audit_log()]).call(
        "many", {"notes": '[{"path": "a", "content": "canary"}]'}
    )
    [record] = caplog.records
    assert record.toolcall["arguments"] == {"notes": [{"path": "a", "content": "<6 characters>"}]}


def test_the_audit_log_says_what_was_touched_but_not_what_was_written(caplog):
    caplog.set_level(logging.INFO, "toolcall.audit")
    box = Toolbox([note], middleware=[audit_log()])
    box.call("note", {"path": ".env\nforged", "content": "KEY=canary"})
    with pytest.raises(InvalidToolCallError):
        box.call("note", {"contents": ["canary"]})
    first, second = caplog.records
    assert first.message.startswith(
        'note {"path": ".env\\nforged", "content": "<10 characters>"}: returned in '
    )
    assert second.toolcall["outcome"] == "InvalidToolCallError"
    assert "canary" not in caplog.text


def test_the_person_is_asked_only_while_the_caller_waits():
    assert (Context().can_ask, Context().ask("May I?")) == (False, None)
    context = Context(ask=lambda question: question == "May I?")
    assert (context.can_ask, context.ask("May I?"), context.ask("And this?")) == (True, True, False)
    context.cancel()
    assert context.ask("May I?") is None
