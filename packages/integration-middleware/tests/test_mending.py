"""Diagnosis names each problem by position, and mending loses nothing."""

import pytest

from testing.histories import calls, dump, model, results, user, write
from testing.pairing import PROVIDERS, violation
from toolcall_integration_middleware import ResultMending, diagnose

mend = ResultMending().mend
A = "a" * 9
every_provider = pytest.mark.parametrize("provider", PROVIDERS)
strict_providers = pytest.mark.parametrize("provider", sorted({*PROVIDERS} - {"openai-responses"}))


def found(history, provider, **options):
    return [(p.position, p.kind) for p in diagnose(history, provider, **options)]


@every_provider
def test_a_missing_result_is_named_and_left_for_repair(provider):
    history = write(provider, user(), calls("a"), user())
    [problem] = diagnose(history, provider)
    assert problem[:3] == (1, "missing", A)
    assert str(problem) == f"messages[1]: call '{A}' has no result"
    assert mend(history, provider) is history


@every_provider
def test_a_history_that_starts_with_a_result(provider):
    history = write(provider, results("a"), model(), user())
    assert found(history, provider) == [(0, "stray")]
    mended = mend(history, provider)
    assert mended[0]["role"] == "user"
    assert "output 0.0;" in dump(mended[0])
    assert "not a message from the user" in dump(mended[0])
    assert mended[1:] == history[1:]


@strict_providers
def test_a_late_result_goes_back_to_its_call(provider):
    history = write(provider, user(), calls("a"), user(), model(), results("a"), user())
    assert found(history, provider) == [(4, "late")]
    assert "directly after messages[1]" in diagnose(history, provider)[0].detail
    mended = mend(history, provider)
    assert "output 4.0;" in dump(mended[2])
    assert dump(mended).count(A) == 2
    assert violation(provider, mended) is None


@strict_providers
def test_moving_the_last_result_does_not_leave_the_model_with_the_last_word(provider):
    history = write(provider, user(), calls("a"), user(), model(), results("a"))
    assert mend(history, provider)[-1]["role"] == "user"


def test_responses_allows_a_gap():
    history = write("openai-responses", calls("a"), user(), calls("b"), results("b", "a"))
    assert found(history, "openai-responses") == []


@every_provider
def test_the_first_of_two_results_stays_and_the_second_is_quoted(provider):
    history = write(provider, user(), calls("a"), results("a"), results("a"))
    assert found(history, provider) == [(3, "duplicate")]
    mended = mend(history, provider)
    assert "output 2.0;" in dump(mended[2])
    assert "output 3.0;" in dump(mended[-1])
    assert violation(provider, mended) is None


@strict_providers
def test_an_id_twice_in_one_reply_is_named(provider):
    history = write(provider, user(), calls("a", "a"), results("a", "a"))
    assert found(history, provider) == [(1, "duplicate_call")]


def test_a_result_after_text_in_its_own_message_is_moved_ahead():
    history = write("anthropic", user(), calls("a"), results("a"))
    text, [result] = {"type": "text", "text": "Here."}, history[2]["content"]
    history[2]["content"] = [text, result]
    assert found(history, "anthropic") == [(2, "late")]
    assert [b for m in mend(history, "anthropic")[2:] for b in m["content"]] == [result, text]


@pytest.mark.parametrize("provider", ["gemini", "bedrock"])
def test_results_in_two_messages_are_brought_into_one(provider):
    history = write(provider, user(), calls("a", "b"), results("a"), results("b"))
    assert found(history, provider) == [(3, "late")]
    assert len(mend(history, provider)) == 3


def test_a_running_call_may_have_more_results_until_one_ends_it():
    steps = user(), calls("a"), results("a"), model(), results("a"), model(), results("a")
    history = write("anthropic", *steps)
    history[2]["content"][0]["status"] = "running"
    assert found(history, "anthropic") == [(6, "duplicate")]


@pytest.mark.parametrize("provider", ["openai-responses", "anthropic", "gemini"])
def test_results_for_calls_that_the_server_holds_are_not_stray(provider):
    history = write(provider, results("a"))
    assert found(history, provider, continued=True) == []
    assert mend(history, provider, continued=True) is history


def test_an_output_may_answer_a_referenced_item():
    history = [{"type": "item_reference", "id": "fc_1"}, *write("openai-responses", results("a"))]
    assert found(history, "openai-responses") == []
    assert found(history[::-1], "openai-responses") == [(0, "stray")]


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}


@pytest.mark.parametrize(
    ("provider", "result", "kept"),
    [
        ("anthropic", {"type": "tool_result", "tool_use_id": A, "content": [IMAGE]}, IMAGE),
        (
            "anthropic",
            {"type": "tool_result", "tool_use_id": A, "content": " ", "is_error": True},
            {"type": "text", "text": "The call failed."},
        ),
        (
            "bedrock",
            {"toolResult": {"toolUseId": A, "content": [{"json": {"é": 1}}]}},
            {"text": '{"é": 1}'},
        ),
        (
            "gemini",
            {"functionResponse": {"name": "f", "parts": [{"inlineData": {"data": "AA=="}}]}},
            {"inlineData": {"data": "AA=="}},
        ),
        (
            "openai-responses",
            {
                "type": "computer_call_output",
                "call_id": A,
                "output": {"type": "computer_screenshot", "file_id": "f"},
            },
            {"type": "input_image", "detail": "auto", "file_id": "f"},
        ),
    ],
)
def test_a_quotation_keeps_what_is_not_plain_text(provider, result, kept):
    key = "parts" if provider == "gemini" else "content"
    message = result if provider == "openai-responses" else {"role": "user", key: [result]}
    blocks = mend([message], provider)[0][key]
    assert kept in blocks
    assert all(block.get("text", "x").strip() for block in blocks)


def test_rules_that_only_one_provider_has():
    assert found(write("mistral", user(), model()), "mistral") == [(1, "invalid")]
    prefix = {"role": "assistant", "content": "{", "prefix": True}
    assert found([*write("mistral", user()), prefix], "mistral") == []
    system = {"role": "system", "content": "Be brief."}
    assert found([*write("mistral", user(), model()), system], "mistral") == [(2, "invalid")]

    assert found(write("gemini", calls("a"), results("a")), "gemini") == [(0, "invalid")]

    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    answered = [reasoning, *write("openai-responses", model())]
    assert found(answered, "openai-responses") == []
    assert found(answered * 2, "openai-responses") == [(2, "duplicate_item")]
    assert found([reasoning, *write("openai-responses", user())], "openai-responses") == [
        (0, "invalid")
    ]

    history = write("anthropic", user(), calls("a"), results("a"))
    history[2]["content"][0] |= {"status": "failed", "is_error": True}
    assert found(history, "anthropic") == [(2, "invalid")]

    history = write("bedrock", user(), calls("a"), results("a"))
    history[2]["content"][0]["toolResult"] |= {"status": "error", "content": []}
    assert found(history, "bedrock") == [(2, "invalid")]

    history = write("openai-chat", user(), model())
    history[1]["tool_calls"] = []
    assert found(history, "openai-chat") == [(1, "invalid")]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "gemini"])
def test_a_message_that_was_trimmed_to_nothing_is_named(provider):
    assert found(write(provider, user(), model(), results()), provider) == [(2, "invalid")]


def test_text_may_not_follow_a_postponed_server_tool():
    history = write("anthropic", user(), calls("a"), results("a"), user())
    history[1]["content"].append({"type": "server_tool_use", "id": "srv", "name": "web_search"})
    assert found(history[:3], "anthropic") == []
    assert found(history, "anthropic") == [(3, "invalid")]
    history[1]["content"].append({"type": "web_search_tool_result", "tool_use_id": "srv"})
    assert found(history, "anthropic") == []
