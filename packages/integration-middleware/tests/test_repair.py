"""Where each provider's placeholder goes, and what is left alone."""

import subprocess
import sys
from types import MappingProxyType

import pytest

from testing.histories import calls, dump, model, results, user, write
from testing.pairing import PROVIDERS, violation
from toolcall_integration_middleware import OrphanRepair, diagnose

repair = OrphanRepair("lost").repair
A, B = "a" * 9, "b" * 9
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.mark.parametrize(
    ("provider", "placeholder"),
    {
        "openai-chat": {"role": "tool", "tool_call_id": A, "content": "lost"},
        "mistral": {"role": "tool", "tool_call_id": A, "content": "lost", "name": "tool_a"},
        "openai-responses": {"type": "function_call_output", "call_id": A, "output": "lost"},
        "anthropic": {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": A, "content": "lost", "is_error": True}
            ],
        },
        "gemini": {
            "role": "user",
            "parts": [
                {"functionResponse": {"id": A, "name": "tool_a", "response": {"error": "lost"}}}
            ],
        },
        "bedrock": {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": A, "content": [{"text": "lost"}], "status": "error"}}
            ],
        },
    }.items(),
)
def test_a_call_that_ends_the_history_gets_an_error_result(provider, placeholder):
    history = write(provider, user(), calls("a"))
    assert repair(history, provider) == [*history, placeholder]


@every_provider
def test_the_default_placeholder_says_that_the_outcome_is_unknown(provider):
    added = dump(OrphanRepair().repair(write(provider, user(), calls("a")), provider)[-1])
    assert "Error" in added
    assert "outcome is unknown" in added


@every_provider
def test_a_sound_history_is_not_copied(provider):
    history = write(provider, user(), calls("a", "b"), results("b", "a"), model(), user())
    assert repair(history, provider) is history


@every_provider
def test_an_id_that_recurs_is_paired_in_each_turn(provider):
    history = write(provider, user(), calls("a"), user(), calls("a"), results("a"), calls("a"))
    repaired = repair(history, provider)
    assert dump(repaired).count("lost") == 2
    assert violation(provider, repaired) is None


@every_provider
def test_a_stray_result_passes_through(provider):
    history = write(provider, results("a"), user())
    assert repair(history, provider) is history


@every_provider
def test_a_result_that_is_only_out_of_place_gets_no_rival(provider):
    history = write(provider, user(), calls("a"), user(), results("a"))
    assert repair(history, provider) is history


@every_provider
def test_any_iterable_of_any_mappings_will_do(provider):
    history = write(provider, user(), calls("a", "b"), results("a"))
    frozen = repair((MappingProxyType(message) for message in history), provider)
    assert [dict(message) for message in frozen] == repair(history, provider)


@pytest.mark.parametrize(
    ("provider", "key"), [("gemini", "parts"), ("bedrock", "content"), ("anthropic", "content")]
)
def test_both_results_stand_in_one_turn(provider, key):
    history = write(provider, user(), calls("a", "b"), results("a"))
    *before, last = repair(history, provider)
    assert before == history[:2]
    assert last[key][0] is history[2][key][0]
    assert B in dump(last[key][1])


@pytest.mark.parametrize("provider", ["openai-chat", "mistral", "openai-responses"])
def test_a_call_with_cut_off_arguments_gets_exactly_one_result(provider):
    history = write(provider, user(), calls("a"), user())
    call = history[1].get("tool_calls", [{"function": history[1]}])[0]["function"]
    call["arguments"] = '{"path": "a.t'
    assert dump(repair(history, provider)).count("lost") == 1


def test_a_result_comes_before_the_users_text():
    history = write("anthropic", user(), calls("a"), user("Stop."))
    _, _, added, text = repair(history, "anthropic")
    assert added["content"][0]["is_error"] is True
    assert text is history[2]


def test_bedrock_roles_still_alternate():
    repaired = repair(write("bedrock", user(), calls("a"), user("Stop."), model()), "bedrock")
    assert [message["role"] for message in repaired] == ["user", "assistant"] * 2
    assert [[*block] for block in repaired[2]["content"]] == [["toolResult"], ["text"]]


def test_anthropic_turns_may_span_messages():
    history = write(
        "anthropic", user(), calls("a"), calls("b"), model(), results("b"), results("a")
    )
    assert repair(history, "anthropic") is history


def test_an_anthropic_placeholder_names_its_toolset():
    use = {"type": "tool_use", "id": A, "name": "click", "input": {}, "toolset_name": "browser"}
    added = repair([{"role": "assistant", "content": [use]}], "anthropic")[1]
    assert added["content"][0]["toolset_name"] == "browser"


def test_mistral_leaves_out_a_name_that_it_would_refuse():
    history = write("mistral", user(), calls("a"))
    history[1]["tool_calls"][0]["function"]["name"] = "read file"
    assert "name" not in repair(history, "mistral")[2]


def test_reasoning_stays_with_its_call():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    call, text = write("openai-responses", calls("a"), user())
    repaired = repair([reasoning, call, text], "openai-responses")
    assert repaired[0] is reasoning
    assert repaired[1] is call
    assert [item.get("type") for item in repaired[2:]] == ["function_call_output", None]


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("anthropic", {"role": "assistant", "content": [{"type": "server_tool_use", "id": A}]}),
        ("anthropic", {"role": "assistant", "content": [{"type": "mcp_tool_use", "id": A}]}),
        (
            "bedrock",
            {
                "role": "assistant",
                "content": [{"toolUse": {"toolUseId": A, "type": "server_tool_use"}}],
            },
        ),
        ("gemini", {"role": "model", "parts": [{"toolCall": {"id": A}}, {"executableCode": {}}]}),
        ("openai-responses", {"type": "web_search_call", "id": A}),
        ("openai-responses", {"type": "mcp_call", "id": A}),
        ("openai-responses", {"type": "program", "call_id": A}),
        ("openai-responses", {"type": "a_kind_from_the_future_call", "call_id": A}),
        ("openai-responses", write("openai-responses", calls("a"))[0] | {"async": True}),
        ("openai-responses", {"type": "tool_search_call", "call_id": A, "execution": "server"}),
        (
            "openai-responses",
            {"type": "shell_call", "call_id": A, "environment": {"type": "container_reference"}},
        ),
    ],
)
def test_server_run_and_pending_calls_are_left_alone(provider, message):
    history = [*write(provider, user()), message, *write(provider, user())]
    assert repair(history, provider) is history
    assert diagnose(history[:2], provider) == []


@pytest.mark.parametrize(
    "call", [{"type": "computer_call", "call_id": A}, {"type": "mcp_approval_request", "id": A}]
)
def test_no_screenshot_or_approval_is_invented(call):
    assert repair([call], "openai-responses") == [call]
    assert [problem.kind for problem in diagnose([call], "openai-responses")] == ["missing"]


@pytest.mark.parametrize(
    "kind",
    ["function_call", "custom_tool_call", "shell_call", "apply_patch_call", "tool_search_call"],
)
def test_each_kind_of_responses_placeholder_fits_the_sdks_type(kind):
    from openai.types.responses import ResponseInputItem
    from pydantic import TypeAdapter

    call = {"type": kind, "call_id": A, "execution": "client"}
    if kind != "tool_search_call":
        call["caller"] = {"type": "program", "caller_id": B}
    repaired = repair([call], "openai-responses")
    parsed = TypeAdapter(ResponseInputItem).validate_python(repaired[1])
    assert parsed.model_dump(exclude_unset=True) == repaired[1]
    assert repaired[1].get("caller") == call.get("caller")
    assert repair(repaired, "openai-responses") is repaired


@pytest.mark.parametrize("key", ["id", "call_id"])
def test_a_local_shell_is_answered_under_either_key(key):
    history = [{"type": "local_shell_call", "id": "lsh_1", "call_id": A}]
    assert repair(history, "openai-responses")[1]["call_id"] == A
    history.append({"type": "local_shell_call_output", key: A, "output": ""})
    assert repair(history, "openai-responses") is history


def test_the_sdks_name_for_an_async_call_counts():
    from openai.types.responses import ResponseFunctionToolCall

    call = {"type": "function_call", "call_id": A, "name": "f", "arguments": "{}", "async": True}
    assert len(repair([ResponseFunctionToolCall(**call)], "openai-responses")) == 1


def call_part(name, **more):
    return {"function_call": {"name": name, "args": {}, **more}}


def response_part(name, text="real", **more):
    return {"function_response": {"name": name, "response": {"output": text}, **more}}


def lost_part(name):
    return {"function_response": {"name": name, "response": {"error": "lost"}}}


def test_gemini_calls_without_ids_pair_by_name_and_keep_their_order():
    history = [
        {"role": "model", "parts": [call_part(name) for name in "fgfh"]},
        {"role": "user", "parts": [response_part("f"), response_part("h")]},
    ]
    expected = [response_part("f"), lost_part("g"), lost_part("f"), response_part("h")]
    assert repair(history, "gemini")[1]["parts"] == expected


def test_a_gemini_response_need_not_repeat_the_id():
    history = [
        {"role": "model", "parts": [call_part("f", id="1"), call_part("f", id="2")]},
        {"role": "tool", "parts": [response_part("f"), response_part("f", id="1")]},
    ]
    assert repair(history, "gemini") is history
    assert diagnose(["Hi", *history], "gemini") == []


def test_gemini_takes_bare_parts_and_lists_of_them():
    from google.genai.types import Part

    f, g, answer = Part(**call_part("f")), Part(**call_part("g")), Part(**response_part("f"))
    assert repair(["Hi", f, g, answer], "gemini") == ["Hi", f, g, answer, Part(**lost_part("g"))]
    merged = {"role": "user", "parts": [answer, lost_part("g")]}
    assert repair(["Hi", f, g, [answer]], "gemini") == ["Hi", f, g, merged]


def test_streamed_gemini_calls_stay_with_their_signature():
    first = {"role": "model", "parts": [call_part("f") | {"thought_signature": b"signed"}]}
    second = {"role": "model", "parts": [call_part("g")]}
    added = {"role": "user", "parts": [lost_part("f"), lost_part("g")]}
    assert repair([first, second], "gemini") == [first, second, added]
    assert repair([first, second, first], "gemini")[:4] == [first, second, added, first]


@pytest.mark.parametrize("messages", ["Hi", None, {"role": "user", "content": "Hi"}])
def test_what_is_no_history_is_refused(messages):
    with pytest.raises(TypeError, match="must be a list of messages"):
        repair(messages, "anthropic")


def test_content_that_can_be_read_only_once_is_not_used_up():
    content = iter([{"type": "text", "text": "Hi"}])
    with pytest.raises(TypeError, match="as lists"):
        repair([{"role": "assistant", "content": content}], "anthropic")
    assert next(content)["text"] == "Hi"


def test_an_unknown_provider_is_told_the_known_ones():
    with pytest.raises(ValueError, match=r"'openai'.*openai-chat, openai-responses"):
        repair([], "openai")


@pytest.mark.parametrize(("message", "error"), [(" \n", ValueError), (None, TypeError)])
def test_a_message_that_providers_refuse_is_refused_at_once(message, error):
    with pytest.raises(error, match="message must"):
        OrphanRepair(message)


def test_importing_the_package_imports_no_sdk():
    code = (
        "import sys; before = {*sys.modules}; import toolcall_integration_middleware\n"
        "print(*{name.split('.')[0] for name in {*sys.modules} - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    others = {name for name in loaded.split() if not name.startswith(("toolcall_", "_"))}
    assert others <= {"annotated_types", "attr", "attrs", "cattrs", "typing_extensions"}


def test_only_a_video_read_of_the_clients_gets_a_diagnostic():
    from openai.types.responses import ResponseInputItem
    from pydantic import TypeAdapter

    ours = {"type": "video_read_call", "id": "item", "call_id": "a", "execution": "client"}
    theirs = ours | {"call_id": "b", "execution": "server"}
    first, output, last = OrphanRepair("lost").repair([ours, theirs], "openai-responses")
    assert (first, last) == (ours, theirs)
    parsed = TypeAdapter(ResponseInputItem).validate_python(output)
    assert (parsed.type, parsed.call_id, parsed.output) == ("video_read_call_output", "a", "lost")
