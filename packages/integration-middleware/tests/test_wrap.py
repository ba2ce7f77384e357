"""Real SDK clients against a loopback server that enforces each provider's pairing rules."""

import asyncio
import copy
import inspect
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from operator import attrgetter
from types import SimpleNamespace

import pydantic
import pytest

from testing.histories import calls, dump, model, results, user, write
from testing.pairing import PROVIDERS
from testing.providers import ProviderServer
from toolcall_integration_middleware import HistoryMiddleware, OrphanRepair, ResultMending

wrap = OrphanRepair("lost").wrap
ORPHANED = user(), calls("a", "b"), results("a"), user(), calls("c"), user()
REJECTED = {
    "openai-chat": "must be followed by tool messages",
    "openai-responses": "No tool output found",
    "anthropic": "found without `tool_result` blocks",
    "gemini": "number of function response parts",
    "bedrock": "Expected toolResult blocks",
    "mistral": "Not the same number",
}
PLAIN = {
    "openai-chat": "chat.completions.create",
    "openai-responses": "responses.create",
    "anthropic": "messages.create",
    "gemini": "models.generate_content",
    "bedrock": "converse",
    "mistral": "chat.complete",
}


class Empty(pydantic.BaseModel):
    pass


BOTH = [
    ("openai-chat", "chat.completions.create", {}),
    ("openai-chat", "chat.completions.create", {"stream": True}),
    ("openai-chat", "chat.completions.stream", {}),
    ("openai-chat", "chat.completions.parse", {"response_format": Empty}),
    ("openai-chat", "beta.chat.completions.parse", {"response_format": Empty}),
    ("openai-chat", "with_raw_response.chat.completions.create", {}),
    ("openai-chat", "chat.completions.with_streaming_response.create", {}),
    ("openai-responses", "responses.create", {}),
    ("openai-responses", "responses.create", {"stream": True}),
    ("openai-responses", "responses.stream", {}),
    ("openai-responses", "responses.parse", {"text_format": Empty}),
    ("openai-responses", "responses.compact", {}),
    ("openai-responses", "responses.input_tokens.count", {}),
    ("openai-responses", "beta.responses.create", {}),
    ("anthropic", "messages.create", {}),
    ("anthropic", "messages.create", {"stream": True}),
    ("anthropic", "messages.stream", {}),
    ("anthropic", "messages.parse", {"output_format": Empty}),
    ("anthropic", "messages.count_tokens", {}),
    ("anthropic", "messages.with_raw_response.create", {}),
    ("anthropic", "beta.messages.create", {}),
    ("anthropic", "beta.messages.stream", {}),
]
GEMINI = ("generate_content", "generate_content_stream", "count_tokens")
METHODS = [
    *((*method, asynchronous) for method in BOTH for asynchronous in (False, True)),
    *(("gemini", f"{aio}models.{name}", {}, False) for aio in ("", "aio.") for name in GEMINI),
    ("bedrock", "converse", {}, False),
    ("bedrock", "converse_stream", {}, False),
    *(
        ("mistral", f"{path}{suffix}", options, False)
        for suffix in ("", "_async")
        for path, options in (
            ("chat.complete", {}),
            ("chat.stream", {}),
            ("chat.parse", {"response_format": Empty}),
            ("chat.parse_stream", {"response_format": Empty}),
            ("agents.complete", {"agent_id": "agent"}),
            ("agents.stream", {"agent_id": "agent"}),
        )
    ),
]


@pytest.fixture
def server():
    with ProviderServer() as server:
        yield server


def send(client, provider, history, path=None, **options):
    """Call a method, and see whatever it returns through to its end."""
    path = path or PLAIN[provider]
    options[{"openai-responses": "input", "gemini": "contents"}.get(provider, "messages")] = history
    if "agent_id" not in options:
        options["modelId" if provider == "bedrock" else "model"] = "model"
    if provider == "anthropic" and "count" not in path:
        options["max_tokens"] = 10

    async def finish(value):
        if inspect.isawaitable(value):
            return await finish(await value)
        if isinstance(value, AsyncIterator) or hasattr(value, "__aiter__"):
            return [event async for event in value]
        if isinstance(value, Iterator) or hasattr(value, "until_done"):
            return list(value)
        if hasattr(value, "__aenter__"):
            async with value as entered:
                return await finish(entered)
        if hasattr(value, "__enter__"):
            with value as entered:
                return await finish(entered)
        return list(value["stream"]) if path == "converse_stream" else value

    return asyncio.run(finish(attrgetter(path)(client)(**options)))


@pytest.mark.parametrize(("provider", "path", "options", "asynchronous"), METHODS)
def test_rejected_unwrapped_and_accepted_wrapped(server, provider, path, options, asynchronous):
    history = write(provider, *ORPHANED)
    client = server.client(provider, asynchronous)
    wrapped = wrap(client)
    server.script.append("{}")
    assert send(wrapped, provider, history, path, **options) is not None
    assert dump(server.histories).count('"lost"') == 2
    assert history == write(provider, *ORPHANED)
    with pytest.raises(Exception, match=REJECTED[provider]):
        send(client, provider, history, path, **options)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_sdks_own_objects_in_a_history(server, provider):
    client = wrap(server.client(provider))
    history = write(provider, user())
    server.script.append([("tool_a", {}), ("tool_b", {})])
    reply = send(client, provider, history)
    match provider:
        case "openai-responses":
            history += reply.output
        case "anthropic":
            history.append({"role": reply.role, "content": reply.content})
        case "gemini":
            history.append(reply.candidates[0].content)
        case "bedrock":
            history.append(reply["output"]["message"])
        case _:
            history.append(reply.choices[0].message)
    before = copy.deepcopy(history)
    send(client, provider, [*history, *write(provider, user())])
    assert dump(server.histories[-1]).count('"lost"') == 2
    assert history == before


@pytest.mark.filterwarnings("error::UserWarning")
def test_gemini_objects_that_are_partly_answered(server):
    from google.genai.types import Content, Part

    signed = Content(**write("gemini", calls("a", "b"))[0])
    answer = Part.from_function_response(name="tool_b", response={"output": 1})
    for answered in (Content(role="user", parts=[answer]), answer, [answer]):
        send(wrap(server.client("gemini")), "gemini", ["Hi", signed, answered])
        _, made, responses = server.histories[-1]
        assert made["parts"][0]["thoughtSignature"] == "c2lnbmVk"
        assert [p["functionResponse"]["name"] for p in responses["parts"]] == ["tool_a", "tool_b"]


def test_a_gemini_chat_is_repaired_on_each_message_and_keeps_no_placeholder(server):
    client = wrap(server.client("gemini"))
    server.script += [[("tool_a", {})], "Fine.", [("tool_a", {})]]
    chat = client.chats.create(model="model")
    chat.send_message("Hi")
    assert [chunk.text for chunk in chat.send_message_stream("Never mind.")] == ["Fine."]
    assert "lost" not in str(chat.get_history())

    async def talk():
        chat = client.aio.chats.create(model="model")
        await chat.send_message("Hi")
        await chat.send_message("Never mind.")

    asyncio.run(talk())
    assert [dump(history).count("lost") for history in server.histories] == [0, 1, 0, 1]


@pytest.mark.parametrize("provider", ["openai-responses", "gemini"])
def test_a_plain_prompt_passes_through(server, provider):
    client = server.client(provider)
    send(client, provider, "Hi")
    send(wrap(client), provider, "Hi")
    assert server.requests[0] == server.requests[1]


def test_copies_and_with_blocks_stay_wrapped(server):
    history = write("anthropic", *ORPHANED)
    with wrap(server.client("anthropic")) as client:
        for same in (client, client.with_options(timeout=5), client.copy(), copy.copy(client)):
            send(same, "anthropic", iter(history))
    assert client.is_closed()

    async def use():
        async with wrap(server.client("anthropic", True)) as client:
            await client.messages.create(model="model", max_tokens=1, messages=history)
        return client.is_closed()

    assert asyncio.run(use())
    assert len(server.histories) == 5


def test_all_else_is_the_clients_own(server):
    client = server.client("openai-chat")
    wrapped = wrap(client)
    assert isinstance(wrapped, type(client))
    assert wrapped.embeddings is client.embeddings
    assert dir(wrapped) == dir(client)
    wrapped.max_retries = 7
    assert client.max_retries == 7
    assert inspect.signature(wrapped.responses.create) == inspect.signature(client.responses.create)
    assert inspect.iscoroutinefunction(wrap(server.client("mistral")).chat.complete_async)
    assert not hasattr(wrapped, "nothing")


@pytest.mark.parametrize("provider", PROVIDERS)
def test_middleware_stacks(server, provider):
    steps = results("z"), model(), user(), calls("a", "b"), user(), model(), results("a"), user()
    client = wrap(server.client(provider))
    with pytest.raises(Exception, match=r"preceeding|No tool call|unexpected|exceeds|immediately"):
        send(client, provider, write(provider, *steps))
    send(ResultMending().wrap(client), provider, write(provider, *steps))
    sent = dump(server.histories)
    assert [sent.count(text) for text in ("output 0.0;", "output 6.0;", "lost")] == [1, 1, 1]


def test_outputs_for_a_stored_response_are_not_mended(server):
    client = ResultMending().wrap(server.client("openai-responses"))
    history = write("openai-responses", results("a"))
    send(client, "openai-responses", history, previous_response_id="resp_1")
    assert server.histories == [history]


def test_a_further_middleware_is_told_the_provider(server):
    class Recorder(HistoryMiddleware):
        def transform(self, messages, provider, continued):
            seen.append((provider, continued))
            return messages

    seen = []
    client = Recorder().wrap(server.client("openai-chat"))
    send(client, "openai-chat", write("openai-chat", user()))
    send(client, "openai-responses", write("openai-responses", user()), conversation="conv_1")
    assert seen == [("openai-chat", False), ("openai-responses", True)]


class Facade:
    provider = "anthropic"

    def chat(self, messages, temperature=0):
        return len(messages), temperature


def test_any_object_with_a_chat_method():
    history = write("anthropic", user(), calls("a"))
    assert wrap(Facade()).chat(history, 1) == (3, 1)
    assert wrap(Facade()).chat(messages=history) == (3, 0)
    assert wrap(Facade(), "gemini").chat(history) == (2, 0)


def test_a_lookalike_client_needs_its_provider_named():
    completions = SimpleNamespace(create=lambda messages: len(messages))
    client = SimpleNamespace(chat=SimpleNamespace(completions=completions))
    with pytest.raises(TypeError, match="Cannot tell which API SimpleNamespace speaks"):
        wrap(client)
    history = write("openai-chat", calls("a"))
    assert wrap(client, "openai-chat").chat.completions.create(messages=history) == 2


def test_wrapping_what_sends_no_history_is_refused(server):
    with pytest.raises(TypeError, match="Wrap the whole client"):
        wrap(server.client("anthropic").messages)


def test_a_type_checker_sees_the_clients_own_type(tmp_path):
    (tmp_path / "use.py").write_text(
        "from toolcall_integration_middleware import ChatClient, OrphanRepair\n"
        "class Mine:\n"
        "    provider = 'anthropic'\n"
        "    def chat(self, messages: list[str], top: int = 1) -> str: return ''\n"
        "fits: ChatClient = Mine()\n"
        "reveal_type(OrphanRepair().wrap(Mine()))\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "use.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert 'Revealed type is "use.Mine"' in done.stdout
    assert done.returncode == 0, done.stdout
