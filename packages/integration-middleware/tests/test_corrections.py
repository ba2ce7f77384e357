"""Calls that a provider would refuse: `run_calls` never appends one, and mending cures them."""

import json

import pytest

from testing.histories import dump, reply_messages, result_messages, user, write
from testing.pairing import PROVIDERS, violation
from testing.providers import ProviderServer, ask
from testing.replies import whole
from toolcall_integration_middleware import (
    OrphanRepair,
    ResultMending,
    diagnose,
    run_calls,
    tool_definitions,
)

mend = ResultMending().mend
every_provider = pytest.mark.parametrize("provider", PROVIDERS)
A = "a" * 9
CUT = '{"label": "hal'


def kinds(history, provider):
    return [problem.kind for problem in diagnose(history, provider)]


def answered(provider, *made):
    answers = [(id, name, f"output {n}") for n, (id, name, _) in enumerate(made)]
    turn = [*reply_messages(provider, made), *result_messages(provider, answers)]
    return [*write(provider, user()), *turn]


def one_turn(shop, provider, *made):
    """Run a reply that the real client parsed, and return the history that the server accepted."""
    history, tools = write(provider, user()), tool_definitions(shop.box, provider)
    with ProviderServer(list(made)) as server:
        client = server.client(provider)
        history += run_calls(shop.box, ask(client, provider, tools, history), provider)
        assert diagnose(history, provider) == []
        ask(client, provider, tools, history)
    return dump(server.histories[-1])


@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "mistral"])
@pytest.mark.parametrize("arguments", [CUT, "", "[1]", '{"label": NaN}', '{"label": "a"}{}'])
def test_arguments_that_are_no_json_object_are_not_appended_as_they_are(shop, provider, arguments):
    assert "Tool call failed" in one_turn(shop, provider, ("change", arguments))
    assert shop.log == []


@every_provider
def test_a_doubled_call_runs_once(shop, provider):
    call = (A, "change", {"label": "once"})
    sent = one_turn(shop, provider, call, call, ("b" * 9, "change", {"label": "once"}))
    assert shop.log == ["once", "once"]
    assert sent.count(A) == 2


def test_a_doubled_call_runs_once_whatever_the_spacing_of_its_arguments(shop):
    calls = [(A, "change", '{"label":"a"}'), (A, "change", '{"label": "a"}')]
    one_turn(shop, "openai-chat", *calls)
    assert shop.log == ["a"]


@every_provider
def test_two_calls_that_share_an_id_both_run(shop, provider):
    one_turn(shop, provider, (A, "change", {"label": "a"}), (A, "change", {"label": "b"}))
    assert shop.log == ["a", "b"]


@every_provider
def test_a_made_up_name_is_answered_in_the_models_own_words(shop, provider):
    assert "functions/change it" in one_turn(shop, provider, ("functions/change it", {}))


@pytest.mark.parametrize(
    ("provider", "id"),
    [("openai-chat", None), ("mistral", "null"), ("anthropic", ""), ("bedrock", None)],
)
def test_calls_without_an_id_are_given_one_and_run(shop, provider, id):
    messages = run_calls(shop.box, whole(provider, [(id, "change", {"label": "a"})] * 2), provider)
    assert shop.log == ["a", "a"]
    assert violation(provider, messages) is None


def test_equal_gemini_calls_without_ids_are_two_calls(shop):
    messages = run_calls(
        shop.box, whole("gemini", [(None, "change", {"label": "a"})] * 2), "gemini"
    )
    assert shop.log == ["a", "a"]
    assert "id" not in messages[1]["parts"][0]["functionResponse"]


def test_an_id_of_a_compatible_hosts_own_kind_is_sent_back(shop):
    id = f"functions.change:{'0' * 60}"
    reply = whole("openai-chat", [(id, "change", {"label": "a"})])
    assert run_calls(shop.box, reply, "openai-chat")[1]["tool_call_id"] == id


def test_empty_parts_of_a_reply_are_left_out(shop):
    said = {"role": "assistant", "content": "Hello."}
    assert run_calls(shop.box, said | {"tool_calls": []}, "openai-chat") == [said]
    assert run_calls(shop.box, said | {"content": None}, "mistral") == []
    assert run_calls(shop.box, said | {"content": None, "refusal": "Hello."}, "openai-chat") == [
        said
    ]
    for provider in ("anthropic", "bedrock"):
        [message] = reply_messages(provider, [(A, "crash", {})])
        blank = message | {"content": [{"type": "text", "text": "\n"}, *message["content"]]}
        assert run_calls(shop.box, blank, provider)[0] == message
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    assert run_calls(shop.box, {"output": [reasoning]}, "openai-responses") == []


THINKING = {"type": "thinking", "thinking": "First I", "signature": "c2ln"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
SAID = {"type": "text", "text": "Let me look."}


@pytest.mark.parametrize(
    ("reason", "content", "kept"),
    [
        ("max_tokens", [THINKING], 0),
        ("end_turn", [THINKING, SAID | {"text": "\n"}], 0),
        ("max_tokens", [THINKING, SAID, THINKING, SEARCH], 2),
        ("pause_turn", [THINKING, SAID, SEARCH], 3),
        ("server_timeout", [THINKING], 0),
    ],
)
def test_an_anthropic_reply_keeps_an_unfinished_end_only_if_it_is_to_go_on(
    shop, reason, content, kept
):
    reply = {"role": "assistant", "content": content, "stop_reason": reason}
    messages = run_calls(shop.box, reply, "anthropic")
    assert messages == ([{"role": "assistant", "content": content[:kept]}] if kept else [])


def test_a_reply_that_a_token_resumes_is_kept_whole(shop):
    message = {"role": "assistant", "content": [THINKING]}
    cut = {"stop_reason": "max_tokens", "stop_details": {"resumption": {"token": "t"}}}
    assert run_calls(shop.box, message | cut, "anthropic") == [message]


def test_a_stored_reply_that_ends_in_thinking_is_named():
    [start] = write("anthropic", user())
    history = [start, {"role": "assistant", "content": [THINKING]}]
    assert kinds(history, "anthropic") == []
    assert violation("anthropic", [*history, start])
    assert kinds([*history, start], "anthropic") == ["invalid"]


def test_unfinished_reasoning_and_empty_text_are_left_out_on_bedrock_and_gemini(shop):
    reasoning = {"reasoningContent": {"reasoningText": {"text": "First I"}}}
    reply = {"role": "assistant", "content": [reasoning, {"text": "Hello."}, reasoning]}
    assert run_calls(shop.box, reply, "bedrock")[0]["content"] == reply["content"][:2]
    parts = [{"text": "Hello."}, {"text": "", "thoughtSignature": "c2ln"}, {"text": ""}]
    assert run_calls(shop.box, {"role": "model", "parts": parts}, "gemini")[0]["parts"] == parts[:2]
    assert run_calls(shop.box, {"role": "model", "parts": parts[2:]}, "gemini") == []


@every_provider
def test_cut_arguments_in_a_stored_history_are_named_and_kept_as_text(provider):
    history = answered(provider, (A, "change", CUT))
    assert violation(provider, history)
    assert kinds(history, provider) == ["invalid_arguments"]
    mended = mend(history, provider)
    assert violation(provider, mended) is None
    assert "hal" in dump(mended[1])
    assert mended[2:] == history[2:]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "gemini"])
def test_arguments_stored_as_json_text_become_the_object(provider):
    as_text = answered(provider, (A, "change", json.dumps({"a": 1})))
    assert mend(as_text, provider) == answered(provider, (A, "change", {"a": 1}))


@pytest.mark.parametrize(
    ("provider", "refused", "accepted"),
    [
        ("openai-chat", "x" * 41, "x" * 40),
        ("openai-responses", "x" * 65, "x" * 64),
        ("anthropic", "functions.read:0", "x_-" * 30),
        ("bedrock", "call|1", "functions.read:0"),
        ("bedrock", "x" * 65, "x" * 64),
        ("mistral", "call_0001", "call00001"),
    ],
)
def test_an_id_of_another_api_is_replaced_in_the_call_and_its_result(provider, refused, accepted):
    history = answered(provider, (refused, "change", {}))
    assert kinds(history, provider) == ["invalid_id"]
    mended = mend(history, provider)
    assert (len(mended), violation(provider, mended)) == (3, None)
    assert refused not in dump(mended)
    assert kinds(answered(provider, (accepted, "change", {})), provider) == []


def test_calls_that_share_an_id_keep_their_own_results():
    history = answered("openai-chat", (A, "first", {}), (A, "second", {}))
    _, reply, *results = mend(history, "openai-chat")
    names = {call["id"]: call["function"]["name"] for call in reply["tool_calls"]}
    pairs = [(names[result["tool_call_id"]], result["content"]) for result in results]
    assert pairs == [("first", "output 0"), ("second", "output 1")]


def test_a_doubled_call_with_one_result_needs_no_placeholder():
    sound = answered("anthropic", (A, "change", {}))
    doubled = [sound[0], sound[1] | {"content": sound[1]["content"] * 2}, sound[2]]
    assert kinds(doubled, "anthropic") == ["duplicate_call", "missing"]
    assert OrphanRepair().repair(mend(doubled, "anthropic"), "anthropic") == sound


def test_a_late_result_follows_its_call_to_the_new_id():
    start, call, result = answered("mistral", ("call_1", "change", {}))
    mended = mend([start, call, start, result], "mistral")
    assert mended[2]["content"] == "output 0"
    assert violation("mistral", mended) is None


def test_an_item_id_is_used_once_in_responses():
    start, call, result = answered("openai-responses", (A, "change", {}))
    stored, other = call | {"id": "fc_1"}, call | {"call_id": "other"}
    assert mend([start, stored, stored, result], "openai-responses") == [start, stored, result]
    history = [start, stored, result, other | {"id": "fc_1"}]
    assert mend(history, "openai-responses") == [start, stored, result, other]
