"""The adapters, in each framework's real agent loop."""

import asyncio
import json
import time

import pytest

from testing.frameworks import FRAMEWORKS, LangChain, OpenAIAgents, PydanticAI
from testing.histories import calls, user, write
from testing.pairing import violation
from toolcall_integration_middleware import OrphanRepair, _order
from toolcall_spi import Context

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


@pytest.fixture(params=["sync", "async"])
def run(request):
    return lambda loop: loop.run() if request.param == "sync" else asyncio.run(loop.arun())


@every_framework
def test_errors_go_to_the_model_however_many(shop, run, framework):
    bad = [[("change", {"label": 1})]] * 3 + [[("crash", {}), ("garble", {})]]
    *errors, result = run(framework(shop.box, [*bad, [("change", {"label": "a"})]]))
    assert [text.startswith("Tool call failed") for text in errors] == [True] * 5
    assert json.loads(result)["label"] == "a"


@pytest.mark.parametrize("framework", [PydanticAI, OpenAIAgents])
@pytest.mark.parametrize("arguments", ['{"label": "a', "[1]", "null"])
def test_arguments_that_are_no_json_object_do_not_end_the_run(shop, framework, arguments):
    script = [[("change", arguments)]] * 3 + [[("change", {"label": "b"})]]
    assert len(framework(shop.box, script).run()) == 4
    assert shop.log == ["b"]


@every_framework
def test_every_argument_reaches_the_tool(shop, run, framework):
    arguments = {"label": "a", "config": {"any": "key"}, "run_manager": "me"}
    odd = {"label": "a", "self": 1, "args": 2, "callbacks": 3, "ctx": 4}
    result, refusal = run(framework(shop.box, [[("change", arguments)], [("change", odd)]]))
    assert json.loads(result) == {"label": "a", "any": "key", "by": "me"}
    assert all(name in refusal for name in ("self", "args", "callbacks", "ctx"))


@every_framework
def test_reads_run_side_by_side_and_changes_in_order(shop, run, framework):
    run(framework(shop.box, [shop.ordered_calls] * 2))
    assert shop.log == shop.ordered_log * 2


@every_framework
def test_cancelling_a_run_reaches_the_tool(shop, framework):
    async def cancel():
        loop = framework(shop.box, [[("hang", {"label": "a"}), ("change", {"label": "b"})]])
        task = asyncio.create_task(loop.arun())
        await asyncio.to_thread(shop.started.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(shop.stopped.wait, 10)
        await asyncio.sleep(0.1)

    asyncio.run(cancel())
    assert shop.log == []


@every_framework
def test_a_context_carries_progress_and_cancellation(shop, run, framework):
    context = Context(progress=lambda text: context.cancel())
    loop = framework(shop.box, [[("hang", {"label": "a"})]], context=context)
    assert run(loop) == ['{"stopped":true}']


def test_runs_that_share_tools_do_not_wait_for_each_other(shop):
    first = OpenAIAgents(shop.box, [[("hang", {"label": "a"})]])
    second = OpenAIAgents(shop.box, [[("change", {"label": "b"})]])
    second.agent.tools = first.agent.tools

    async def both():
        hanging = asyncio.create_task(first.arun())
        await asyncio.to_thread(shop.started.wait)
        await second.arun()
        assert not hanging.done()
        hanging.cancel()

    asyncio.run(both())
    assert shop.log == ["b"]


def meddler(before):
    """A LangChain middleware that may hold up a call, or answer it in the tool's place."""
    from langchain.agents.middleware import AgentMiddleware

    class Meddler(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return before(request.tool_call) or handler(request)

        async def awrap_tool_call(self, request, handler):
            return await asyncio.to_thread(before, request.tool_call) or await handler(request)

    return [Meddler()]


CHANGES = [("change", {"label": label}) for label in "abc"]


def test_langchain_keeps_the_order_when_calls_arrive_out_of_it(shop, run):
    delay = meddler(lambda call: time.sleep({"a": 0.2, "b": 0.1, "c": 0}[call["args"]["label"]]))
    run(LangChain(shop.box, [CHANGES], middleware=delay))
    assert shop.log == ["a", "b", "c"]


def test_langchain_goes_on_without_a_call_that_never_arrives(shop, run, monkeypatch):
    from langchain_core.messages import ToolMessage

    def deny(call):
        return call["args"]["label"] == "a" and ToolMessage("No.", tool_call_id=call["id"])

    monkeypatch.setattr(_order, "PATIENCE_SECONDS", 0.1)
    assert run(LangChain(shop.box, [CHANGES[:2]], middleware=meddler(deny)))[0] == "No."
    assert shop.log == ["b"]


def test_langchain_does_not_wait_for_a_call_that_a_person_rejected(shop, monkeypatch):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    monkeypatch.setattr(_order, "PATIENCE_SECONDS", None)
    asking = [HumanInTheLoopMiddleware({"change": True})]
    agent = LangChain(shop.box, [CHANGES], middleware=asking, checkpointer=InMemorySaver()).agent
    config = {"configurable": {"thread_id": "1"}}
    agent.invoke({"messages": ["Go."]}, config)
    decisions = [{"type": kind} for kind in ("reject", "approve", "approve")]
    agent.invoke(Command(resume={"decisions": decisions}), config)
    assert shop.log == ["b", "c"]


def test_langchain_tools_in_a_plain_graph_and_alone(shop):
    from langchain_core.messages import AIMessage
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    from toolcall_integration_middleware.langchain import tools

    made = [{"id": str(i), "name": n, "args": a} for i, (n, a) in enumerate(shop.ordered_calls)]
    graph = StateGraph(MessagesState).add_node(ToolNode(tools(shop.box))).set_entry_point("tools")
    asyncio.run(graph.compile().ainvoke({"messages": [AIMessage("", tool_calls=made)]}))
    assert shop.log == shop.ordered_log

    change = tools(shop.box)[0]
    assert json.loads(change.invoke({"label": "a"}))["label"] == "a"
    assert change.invoke({"type": "tool_call", "id": "1", "args": {}}).status == "error"
    offered = convert_to_openai_tool(change)["function"]["parameters"]
    assert offered == shop.box.definitions()[0].parameters


@pytest.mark.parametrize("method", ["invoke", "ainvoke"])
def test_langchain_repair_reaches_the_model_and_not_the_state(shop, method):
    from langchain_core.messages import convert_to_openai_messages

    from toolcall_integration_middleware.langchain import RepairMiddleware

    loop = LangChain(shop.box, [], middleware=[RepairMiddleware(OrphanRepair("lost"))])
    state = getattr(loop.agent, method)(
        {"messages": write("openai-chat", user(), calls("a"), user())}
    )
    state = asyncio.run(state) if method == "ainvoke" else state
    [sent] = loop.requests
    assert (sent[2].content, sent[2].status) == ("lost", "error")
    assert violation("openai-chat", convert_to_openai_messages(sent)) is None
    assert "tool" not in [message.type for message in state["messages"]]


def test_langchain_repair_answers_a_call_that_did_not_parse():
    from langchain_core.messages import AIMessage

    from toolcall_integration_middleware.langchain import RepairMiddleware

    cut = AIMessage("", invalid_tool_calls=[{"id": "1", "name": "f", "args": '{"a', "error": None}])
    repaired = RepairMiddleware().repair([cut])
    assert [message.tool_call_id for message in repaired[1:]] == ["1"]
    assert RepairMiddleware().repair(repaired) is repaired


def test_the_agents_sdk_sends_orphans_unless_filtered(shop):
    from toolcall_integration_middleware.openai_agents import repair_filter

    history = write("openai-responses", user(), calls("a"), user())
    assert OpenAIAgents(shop.box, []).run(history) == []
    repaired = OpenAIAgents(
        shop.box, [], call_model_input_filter=repair_filter(OrphanRepair("lost"))
    )
    assert repaired.run(history) == ["lost"]


def test_langchains_own_limit_keeps_the_order_however_long_a_call_is_held_up(shop, monkeypatch):
    monkeypatch.setattr(_order, "PATIENCE_SECONDS", 0)
    delay = meddler(lambda call: time.sleep(0.2 * (call["args"]["label"] == "a")))
    request = {"messages": ["Go."]}, {"max_concurrency": 1}
    LangChain(shop.box, [CHANGES], middleware=delay).agent.invoke(*request)
    asyncio.run(LangChain(shop.box, [CHANGES], middleware=delay).agent.ainvoke(*request))
    assert shop.log == ["a", "b", "c"] * 2


def test_the_agents_sdks_own_limit_keeps_the_order_under_a_slow_hook(shop):
    from agents import AgentHooks
    from agents.run_config import ToolExecutionConfig

    class Slow(AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            await asyncio.sleep(0.2 * (context.tool_call_id == "call0"))

    limit = ToolExecutionConfig(max_function_tool_concurrency=1)
    loop = OpenAIAgents(shop.box, [CHANGES], tool_execution=limit)
    loop.agent.hooks = Slow()
    loop.run()
    assert shop.log == ["a", "b", "c"]
