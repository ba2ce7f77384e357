"""Text reaches each API and framework as text, and an image as an image."""

import json

import pytest

from testing.histories import dump, user, write
from testing.pairing import PROVIDERS
from testing.providers import KEY, ProviderServer, ask
from testing.replies import whole
from toolcall_integration_middleware import diagnose, run_calls, tool_definitions
from toolcall_spi import Toolbox, tool

PNG = "iVBORw0KGgoAAAAN"
URL = f"data:image/png;base64,{PNG}"
SOURCE = 'print("a\\b")\nprint(1)'
CALLS = [("photo", {}), ("source", {})]
ON_THE_WIRE = {
    "openai-chat": {"url": URL},
    "mistral": {"url": URL},
    "openai-responses": {"type": "input_image", "image_url": URL},
    "anthropic": {"type": "base64", "media_type": "image/png", "data": PNG},
    "gemini": {"data": PNG},
    "bedrock": {"format": "png", "source": {"bytes": PNG}},
}


@pytest.fixture
def box():
    results = {
        "photo": {"media_type": "image/png", "content": PNG},
        "animation": {"media_type": "image/gif", "content": PNG},
        "source": {"content": SOURCE},
    }
    tools = [
        tool(_returning(data), name=name, description="Look.") for name, data in results.items()
    ]
    with Toolbox(tools) as box:
        yield box


def _returning(data):
    return lambda: data


def objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from objects(item)


def assert_shown(sent, provider):
    assert any(ON_THE_WIRE[provider].items() <= found.items() for found in objects(sent))
    assert dump(sent).count(PNG) == 1
    # Encoded once for the wire, and not a second time within the result.
    assert json.dumps(SOURCE)[1:-1] in dump(sent)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_api_gets_the_image_and_the_plain_text(box, provider):
    history, tools = write(provider, user()), tool_definitions(box, provider)
    with ProviderServer(CALLS) as server:
        client = server.client(provider)
        history += run_calls(box, ask(client, provider, tools, history), provider)
        assert diagnose(history, provider) == []
        ask(client, provider, tools, history)
    assert_shown(server.histories[-1], provider)


@pytest.mark.parametrize(
    ("provider", "name", "options"),
    [("openai-chat", "photo", {"images": False}), ("gemini", "animation", {})],
)
def test_an_image_that_would_be_refused_is_named_instead(box, provider, name, options):
    [_, result] = run_calls(box, whole(provider, [("a" * 9, name, {})]), provider, **options)
    assert PNG not in dump(result)
    assert "not shown" in dump(result) or "left out" in dump(result)


def run_langchain(box, server, responses):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from toolcall_integration_middleware.langchain import RepairMiddleware, tools

    url = f"{server.url}/openai"
    model = ChatOpenAI(model="m", api_key=KEY, base_url=url, use_responses_api=responses)
    create_agent(model, tools(box), middleware=[RepairMiddleware()]).invoke({"messages": ["Go."]})


def run_pydantic_ai(box, server, responses):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from toolcall_integration_middleware.pydantic_ai import tools

    provider = OpenAIProvider(openai_client=server.client("openai", asynchronous=True))
    model = (OpenAIResponsesModel if responses else OpenAIChatModel)("m", provider=provider)
    Agent(model, tools=tools(box)).run_sync("Go.")


def run_openai_agents(box, server, responses):
    from agents import Agent, OpenAIResponsesModel, RunConfig, Runner

    from toolcall_integration_middleware.openai_agents import tools

    model = OpenAIResponsesModel("m", server.client("openai", asynchronous=True))
    agent = Agent("agent", model=model, tools=tools(box))
    Runner.run_sync(agent, "Go.", run_config=RunConfig(tracing_disabled=True))


@pytest.mark.parametrize(
    ("run", "provider"),
    [
        (run_langchain, "openai-responses"),
        (run_langchain, "openai-chat"),
        (run_pydantic_ai, "openai-responses"),
        (run_pydantic_ai, "openai-chat"),
        (run_openai_agents, "openai-responses"),
    ],
)
def test_each_framework_sends_the_image_and_the_plain_text(box, run, provider):
    with ProviderServer(CALLS) as server:
        run(box, server, provider == "openai-responses")
    sent = server.histories[-1]
    assert_shown(sent, provider)
    # OpenAI Chat refuses an image in a tool message.
    assert PNG not in dump([message for message in sent if message.get("role") == "tool"])
