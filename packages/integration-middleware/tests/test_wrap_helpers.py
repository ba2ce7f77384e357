"""The SDKs' other ways to send a history: helpers that keep one, batches and token counts."""

import asyncio
import inspect
import json
from operator import attrgetter

import pytest
from google import genai
from google.genai.types import BatchJobSource, InlinedRequest
from mistralai.client.errors import SDKError
from mistralai.client.models import BatchRequest

from testing.histories import calls, dump, results, user, write
from testing.providers import KEY, ProviderServer
from toolcall_integration_middleware import OrphanRepair, ResultMending

wrap = OrphanRepair("lost").wrap
ORPHANED = user(), calls("a", "b"), results("a"), user(), calls("c"), user()
MODEL = {"model": "model", "max_tokens": 1}


class Recorder(ProviderServer):
    """Keeps each request and refuses it, for endpoints whose replies `ProviderServer` lacks."""

    def respond(self, path, request):
        self.requests.append(request)
        return 418, "application/json", json.dumps({"error": {"message": "recorded"}}).encode()


@pytest.fixture
def server():
    with ProviderServer() as server:
        yield server


@pytest.fixture
def recorder():
    with Recorder() as server:
        yield server


def finish(value):
    return asyncio.run(value) if inspect.isawaitable(value) else value


def placeholders(requests):
    return [dump(request).count('"lost"') for request in requests]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_thread_is_repaired_as_it_is_sent_and_keeps_no_placeholder(server, asynchronous):
    client = wrap(server.client("anthropic", asynchronous))
    thread = client.beta.messages.thread(**MODEL, messages=write("anthropic", *ORPHANED[:-1]))
    finish(thread.send(*write("anthropic", user())))
    assert placeholders(server.histories) == [2]
    assert "lost" not in str(thread.messages)


def test_a_thread_that_starts_at_a_call_can_still_be_given_the_result(server):
    *start, result = history = write("anthropic", user(), calls("a"), results("a"))
    wrap(server.client("anthropic")).beta.messages.thread(**MODEL, messages=start).send(result)
    assert server.histories == [history]


def test_a_fork_of_a_thread_goes_through_each_middleware(server):
    client = ResultMending().wrap(wrap(server.client("anthropic"))).with_options(timeout=20)
    thread = client.beta.messages.thread(**MODEL)
    server.script.append([("tool_a", {})])
    thread.send(*write("anthropic", user()))
    thread.fork().send(*write("anthropic", results("z")))
    assert placeholders(server.histories) == [0, 1]
    assert "Output of tool call z" in dump(server.histories[-1])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_tool_runner_is_repaired(server, asynchronous, stream):
    runner = wrap(server.client("anthropic", asynchronous)).beta.messages.tool_runner(
        **MODEL, tools=[], messages=write("anthropic", *ORPHANED), stream=stream
    )
    assert finish(runner.until_done()).content[0].text == "Done."
    assert placeholders(server.histories) == [2]


@pytest.mark.parametrize(("token", "last"), [("paused", "assistant"), (None, "user")])
def test_a_reply_that_is_being_resumed_stays_last(recorder, token, last):
    with pytest.raises(Exception, match="recorded"):
        wrap(recorder.client("anthropic")).beta.messages.create(
            **MODEL,
            messages=write("anthropic", *ORPHANED[:-1]),
            resumption={"type": "enabled", "token": token},
        )
    assert recorder.requests[0]["messages"][-1]["role"] == last
    assert placeholders(recorder.requests) == [1 if token else 2]


def test_anthropics_batches_and_bedrocks_token_count(server):
    params = {**MODEL, "messages": write("anthropic", *ORPHANED)}
    wrap(server.client("anthropic")).messages.batches.create(
        requests=[{"custom_id": "1", "params": params}]
    )
    wrap(server.client("bedrock")).count_tokens(
        modelId="model", input={"converse": {"messages": write("bedrock", *ORPHANED)}}
    )
    assert placeholders(server.histories) == [2, 2]
    assert "lost" not in dump(params)


@pytest.mark.parametrize("path", ["models.compute_tokens", "aio.models.compute_tokens"])
def test_geminis_compute_tokens(recorder, path):
    client = genai.Client(vertexai=True, api_key=KEY, http_options={"base_url": recorder.url})
    with pytest.raises(Exception, match="recorded"):
        finish(attrgetter(path)(wrap(client))(model="model", contents=write("gemini", *ORPHANED)))
    assert placeholders(recorder.requests) == [2]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("request_type", [dict, InlinedRequest])
@pytest.mark.parametrize("source_type", [list, dict, BatchJobSource])
def test_geminis_batches(recorder, request_type, source_type):
    requests = [request_type(contents=write("gemini", *ORPHANED))]
    src = requests if source_type is list else source_type(inlined_requests=requests)
    client = wrap(recorder.client("gemini"))
    with pytest.raises(Exception, match="recorded"):
        client.batches.create(model="model", src=src)
    assert placeholders(recorder.requests) == [2]
    assert "lost" not in str(src)


def test_a_batch_from_a_file_passes_through(recorder):
    client = recorder.client("gemini")
    for sender in (client, wrap(client)):
        with pytest.raises(Exception, match="recorded"):
            sender.batches.create(model="model", src="files/requests")
    assert recorder.requests[0] == recorder.requests[1]


@pytest.mark.parametrize("suffix", ["", "_async"])
def test_mistrals_batches_and_responses(recorder, suffix):
    client = wrap(recorder.client("mistral"))
    body = {"messages": write("mistral", *ORPHANED)}
    batch = [{"body": body}, BatchRequest(body=body)]
    items = write("openai-responses", *ORPHANED)
    for path, options in (
        ("batch.jobs.create", {"endpoint": "/v1/chat/completions", "requests": batch}),
        ("responses.create", {"input": items}),
        ("responses.count_input_tokens", {"input": items}),
    ):
        with pytest.raises(SDKError, match="recorded"):
            finish(attrgetter(path + suffix)(client)(model="model", **options))
    assert placeholders(recorder.requests) == [4, 2, 2]
