"""Each framework's real agent loop, on its own offline model, following a script of calls.

`run` and `arun` take a list of replies, each a list of `(name, arguments)` calls. They return
the text of each result, in order, as the model was given it in its last request.
"""

import os
from itertools import count

from .providers import OFFLINE

# Before any framework is imported, since some read these once.
os.environ.update(OFFLINE)


def _numbered(script):
    ids = count()
    return [[(f"call{next(ids)}", *call) for call in reply] for reply in script]


class LangChain:
    def __init__(self, box, script, *, context=None, **options):
        from langchain.agents import create_agent
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        from toolcall_integration_middleware.langchain import tools

        self.requests = requests = []

        class Model(GenericFakeChatModel):
            def bind_tools(self, tools, **options):
                return self

            def _generate(self, messages, *args, **options):
                requests.append(messages)
                return super()._generate(messages, *args, **options)

        replies = [
            AIMessage("", tool_calls=[{"id": id, "name": n, "args": a} for id, n, a in reply])
            for reply in _numbered(script)
        ]
        model = Model(messages=iter([*replies, "Done."]))
        self.agent = create_agent(model, tools(box, context=context), **options)

    def run(self):
        self.agent.invoke({"messages": ["Go."]})
        return self.results()

    async def arun(self):
        await self.agent.ainvoke({"messages": ["Go."]})
        return self.results()

    def results(self):
        return [message.content for message in self.requests[-1] if message.type == "tool"]


class PydanticAI:
    def __init__(self, box, script, *, context=None):
        from pydantic_ai import Agent
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        from toolcall_integration_middleware.pydantic_ai import tools

        self.requests = []
        replies = [[ToolCallPart(n, a, id) for id, n, a in reply] for reply in _numbered(script)]

        def respond(messages, info):
            self.requests.append(messages)
            return ModelResponse(replies.pop(0) if replies else [TextPart("Done.")])

        self.agent = Agent(FunctionModel(respond), tools=tools(box, context=context))

    def run(self):
        self.agent.run_sync("Go.")
        return self.results()

    async def arun(self):
        await self.agent.run("Go.")
        return self.results()

    def results(self):
        parts = [
            p for message in self.requests[-1] if message.kind == "request" for p in message.parts
        ]
        return [str(part.content) for part in parts if hasattr(part, "tool_call_id")]


class OpenAIAgents:
    def __init__(self, box, script, *, context=None, **options):
        from agents import Agent, RunConfig
        from agents.testing import ScriptedModel, assistant_message, function_call

        from toolcall_integration_middleware.openai_agents import tools

        replies = [[function_call(n, a, call_id=id) for id, n, a in r] for r in _numbered(script)]
        self.model = ScriptedModel([*replies, [assistant_message("Done.")]])
        self.agent = Agent("agent", model=self.model, tools=tools(box, context=context))
        self.config = RunConfig(tracing_disabled=True, **options)

    def run(self, input="Go."):
        from agents import Runner

        Runner.run_sync(self.agent, input, run_config=self.config)
        return self.results()

    async def arun(self):
        from agents import Runner

        await Runner.run(self.agent, "Go.", run_config=self.config)
        return self.results()

    def results(self):
        return [item["output"] for item in self.model.last_call.input if "output" in item]


FRAMEWORKS = (LangChain, PydanticAI, OpenAIAgents)
