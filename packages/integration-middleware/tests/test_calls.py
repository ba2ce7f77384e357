"""A toolbox's definitions for each provider, and the running of a reply's calls."""

import asyncio
import json
import signal
import threading

import pytest

from testing.histories import dump, user, write
from testing.pairing import PROVIDERS, violation
from testing.providers import ProviderServer, ask
from testing.replies import whole
from toolcall_integration_middleware import OrphanRepair, arun_calls, run_calls, tool_definitions
from toolcall_spi import Context

every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return run_calls
    return lambda *args, **options: asyncio.run(arun_calls(*args, **options))


def reply(provider, *calls):
    return whole(provider, [(f"call{n:05}", *call) for n, call in enumerate(calls)])


def texts(messages):
    return [message["content"] for message in messages[1:]]


@every_provider
def test_a_loop_on_the_real_client_makes_no_orphan(shop, run, provider):
    bad = [("change", {"label": 1}), ("crash", {}), ("garble", {}), ("no such tool", {})]
    history, tools = write(provider, user()), tool_definitions(shop.box, provider)
    with ProviderServer(bad, [("change", {"label": "é"})]) as server:
        client = server.client(provider)
        for _ in range(3):
            history += run(shop.box, ask(client, provider, tools, history), provider)
        ask(client, provider, tools, [*history, *write(provider, user())])
    assert shop.log == ["é"]
    sent = dump(server.histories[-1])
    assert sent.count("Tool call failed") == 4
    for expected in ("label", "boom", "not JSON", "Available tools", "Done."):
        assert expected in sent
    flag = {"anthropic": '"is_error": true', "bedrock": '"status": "error"', "gemini": '"error":'}
    assert sent.count(flag.get(provider, "Tool call failed")) == 4

    # The schema arrives whole, open map included, and is not strict.
    request = json.dumps(server.requests[0], sort_keys=True)
    assert json.dumps(shop.box.definitions()[0].parameters, sort_keys=True) in request
    assert '"strict": true' not in request


def test_responses_is_told_not_to_be_strict(shop):
    assert {tool["strict"] for tool in tool_definitions(shop.box, "openai-responses")} == {False}


def test_gemini_gets_no_empty_schema(shop):
    [tool] = tool_definitions(shop.box, "gemini")
    assert {"name": "crash", "description": "Raise."} in tool["functionDeclarations"]


def test_the_final_message_of_a_stream_is_a_reply(shop):
    script = [("change", {"label": "a"})]
    with ProviderServer(script, "Done.", script) as server:
        anthropic, history = server.client("anthropic"), write("anthropic", user())
        with anthropic.messages.stream(model="m", max_tokens=9, messages=history) as stream:
            with pytest.raises(TypeError, match="for a stream the final message"):
                run_calls(shop.box, stream, "anthropic")
            history += run_calls(shop.box, stream.get_final_message(), "anthropic")
        ask(anthropic, "anthropic", [], history)
        openai, history = server.client("openai-chat"), write("openai-chat", user())
        with openai.chat.completions.stream(model="m", messages=history) as stream:
            history += run_calls(shop.box, stream.get_final_completion(), "openai-chat")
        ask(openai, "openai-chat", [], history)
    assert shop.log == ["a", "a"]


def test_reads_run_side_by_side_and_changes_in_order(shop, run):
    messages = run(shop.box, reply("openai-chat", *shop.ordered_calls), "openai-chat")
    assert shop.log == shop.ordered_log
    assert [m["tool_call_id"] for m in messages[1:]] == [f"call{n:05}" for n in range(6)]


def test_cut_off_json_gets_one_error_result(shop, run):
    [text] = texts(run(shop.box, reply("openai-chat", ("change", '{"label": "a')), "openai-chat"))
    assert "JSON" in text
    assert shop.log == []


@every_provider
def test_the_last_call_of_a_reply_that_was_cut_off_does_not_run(shop, provider):
    cut = reply(provider, ("change", {"label": "whole"}), ("change", {"label": "hal"}))
    cut |= {"stop_reason": "max_tokens", "stopReason": "max_tokens", "status": "incomplete"}
    for choice in cut.get("choices") or cut.get("candidates") or ():
        choice["finish_reason"] = "MAX_TOKENS" if provider == "gemini" else "length"
    messages = run_calls(shop.box, cut, provider)
    assert shop.log == ["whole"]
    assert "cut off" in dump(messages[-1])
    assert violation(provider, messages) is None


@pytest.mark.parametrize(
    ("provider", "reason", "ran"),
    [
        ("anthropic", "schema_enforcement_failed", []),
        ("anthropic", "refusal", []),
        ("anthropic", "pause_turn", ["a", "b"]),
        ("bedrock", "malformed_tool_use", []),
        ("gemini", "MALFORMED_FUNCTION_CALL", []),
        ("gemini", "CONTINUATION", ["a"]),
    ],
)
def test_the_reason_to_stop_decides_which_calls_run(shop, run, provider, reason, ran):
    stopped = reply(provider, ("change", {"label": "a"}), ("change", {"label": "b"}))
    stopped |= {"stop_reason": reason, "stopReason": reason}
    for candidate in stopped.get("candidates", ()):
        candidate["finishReason"] = reason
    messages = run(shop.box, stopped, provider)
    assert shop.log == ran
    assert dump(messages).count("rejected this reply") == (0 if ran else 2)
    assert violation(provider, messages) is None


def test_a_cancelled_context_stops_the_tool_and_answers_the_rest(shop, run):
    context = Context(progress=lambda text: context.cancel())
    calls = reply("openai-chat", ("hang", {"label": "a"}), ("change", {"label": "b"}))
    first, second = texts(run(shop.box, calls, "openai-chat", context=context))
    assert first == '{"stopped":true}'
    assert "cancelled before it started" in second
    assert shop.log == []


INTERRUPTED = (
    ("change", {"label": "a"}),
    *[("watch", {"label": "b"})] * 2,
    ("change", {"label": "c"}),
)


def test_a_cancelled_task_stops_its_tools_and_keeps_what_was_done(shop):
    context = Context()

    async def cancel():
        calls = reply("openai-chat", *INTERRUPTED)
        task = asyncio.create_task(arun_calls(shop.box, calls, "openai-chat", context=context))
        await asyncio.to_thread(shop.started.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as cancelled:
            await task
        return cancelled.value.messages

    done, running, _, waiting = texts(asyncio.run(cancel()))
    assert shop.stopped.is_set()
    assert '"label":"a"' in done
    assert "outcome is unknown" in running
    assert "before it started" in waiting
    assert not context.cancelled()


def test_an_interrupt_stops_the_tools_and_keeps_what_was_done(shop):
    def interrupt(*_):
        raise KeyboardInterrupt

    main, once = threading.get_ident(), threading.Lock()
    context = Context(lambda _: once.acquire(False) and signal.pthread_kill(main, signal.SIGUSR1))
    previous = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            run_calls(shop.box, reply("anthropic", *INTERRUPTED), "anthropic", context=context)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert shop.stopped.wait(10)
    assert shop.log == ["a"]
    assert violation("anthropic", caught.value.messages) is None


def test_only_the_clients_calls_are_run(shop):
    call = {"name": "change", "arguments": '{"label": "a"}'}
    output = [
        {"type": "mcp_call", "id": "1", **call},
        {"type": "mcp_approval_request", "id": "2", **call},
        {"type": "function_call", "call_id": "3", "namespace": "theirs", **call},
        {"type": "function_call", "call_id": "4", "async": True, **call},
    ]
    theirs, ours = run_calls(shop.box, {"output": output}, "openai-responses")[4:]
    assert shop.log == ["a"]
    assert "no tool named" in theirs["output"]
    assert ours["call_id"] == "4"


@pytest.mark.parametrize(
    ("provider", "empty"),
    [
        ("anthropic", {"role": "assistant", "content": []}),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}),
        ("bedrock", {"output": {"message": {"role": "assistant", "content": []}}}),
    ],
)
def test_an_empty_reply_adds_no_message_that_would_be_refused(shop, provider, empty):
    assert run_calls(shop.box, empty, provider) == []


@every_provider
def test_a_reply_of_another_provider_is_refused(shop, provider):
    other = reply("gemini" if provider == "bedrock" else "bedrock", ("crash", {}))
    with pytest.raises(TypeError, match=f"not a reply from {provider}"):
        run_calls(shop.box, other, provider)


def test_calls_with_empty_ids_are_run_and_answered(shop):
    calls = whole("openai-chat", [("", "change", {"label": label}) for label in "ab"])
    messages = run_calls(shop.box, calls, "openai-chat")
    assert shop.log == ["a", "b"]
    assert [message["tool_call_id"] for message in messages[1:]] == ["", ""]
    assert len(OrphanRepair().repair(messages[:2], "openai-chat")) == 3
