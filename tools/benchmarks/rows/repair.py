"""History repair, beside deepagents' PatchToolCallsMiddleware and turnsafe.

deepagents reads LangChain's message objects, so it gets the same conversation in that form, made
before the clock starts. turnsafe knows OpenAI Chat and Anthropic, and also validates and copies.
"""

import json
import random
import re
from collections import Counter
from functools import partial

import turnsafe
from deepagents.middleware.patch_tool_calls import PatchToolCallsMiddleware
from harness import OURS, Row
from langchain_core.messages import ToolMessage, convert_to_messages

from toolcall_integration_middleware import OrphanRepair

REAL = "The file's content."


def conversation(size, orphaned):
    """Return `size` Chat messages of an agent's work. A share of the calls has no result."""
    rng, messages, calls = random.Random(size), [], 0
    while len(messages) < size:
        messages.append({"role": "user", "content": "Do the next thing."})
        for _ in range(rng.randint(1, 3)):
            numbers = range(calls, calls := calls + rng.choice((1, 1, 1, 2, 3)))
            function = {"name": "file_read", "arguments": '{"paths":["a.txt"]}'}
            made = [
                {"id": f"call_{n:024}", "type": "function", "function": function} for n in numbers
            ]
            messages.append({"role": "assistant", "content": None, "tool_calls": made})
            messages += [
                {"role": "tool", "tool_call_id": f"call_{n:024}", "content": REAL}
                for n in numbers
                if int((n + 1) * orphaned) == int(n * orphaned)
            ]
        messages.append({"role": "assistant", "content": "Done."})
    del messages[size:]
    # The cut must make no orphan of its own.
    last = max(i for i, message in enumerate(messages) if message["role"] == "user")
    return messages[:last] + [messages[last]] * (size - last)


def in_blocks(messages, call, result, text=lambda text: text, content="content", model="assistant"):
    """The conversation for an API whose calls and results are blocks of a message."""
    converted = []

    def add(role, blocks):
        converted.append({"role": model if role == "assistant" else role, content: blocks})

    for message in messages:
        if message["role"] == "tool":
            if converted[-1]["role"] != "user":
                add("user", [])
            converted[-1][content].append(result(message["tool_call_id"]))
        elif calls := message.get("tool_calls"):
            if converted[-1]["role"] != "user":
                add("user", text("Go on."))
            add("assistant", [call(made["id"]) for made in calls])
        else:
            add(message["role"], text(message["content"]))
    return converted


def for_responses(messages):
    items = []
    for message in messages:
        if id := message.get("tool_call_id"):
            items.append({"type": "function_call_output", "call_id": id, "output": REAL})
        elif calls := message.get("tool_calls"):
            items += [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls]
        else:
            items.append(message)
    return items


NAME, INPUT = {"name": "file_read"}, {"paths": ["a.txt"]}
SHAPES = {
    "openai-chat": list,
    "anthropic": partial(
        in_blocks,
        call=lambda id: {"type": "tool_use", "id": id, **NAME, "input": INPUT},
        result=lambda id: {"type": "tool_result", "tool_use_id": id, "content": REAL},
    ),
    "openai-responses": for_responses,
    "bedrock": partial(
        in_blocks,
        call=lambda id: {"toolUse": {"toolUseId": id, **NAME, "input": INPUT}},
        result=lambda id: {"toolResult": {"toolUseId": id, "content": [{"text": REAL}]}},
        text=lambda text: [{"text": text}],
    ),
    "gemini": partial(
        in_blocks,
        call=lambda id: {"functionCall": {"id": id, **NAME, "args": INPUT}},
        result=lambda id: {"functionResponse": {"id": id, **NAME, "response": {"output": REAL}}},
        text=lambda text: [{"text": text}],
        content="parts",
        model="model",
    ),
}


def placeholders(name, repaired):
    """The calls that were given a result: their ids now occur twice, and not beside `REAL`."""
    if name == "deepagents":
        results = [
            m for m in (repaired or {"messages": []})["messages"] if isinstance(m, ToolMessage)
        ]
        return {result.tool_call_id for result in results if result.content != REAL}
    ids = Counter()
    for message in repaired:
        blocks = message.get("parts") or message.get("content")
        for piece in map(json.dumps, blocks if type(blocks) is list else [message]):
            ids.update(() if REAL in piece else re.findall(r"call_\d+", piece))
    return {id for id, count in ids.items() if count == 2}


def row(size, orphaned, provider):
    repair, patch = OrphanRepair().repair, PatchToolCallsMiddleware().before_agent
    messages = conversation(size, orphaned)
    state = {"messages": convert_to_messages(messages)}
    history = SHAPES[provider](messages)
    share = f"{orphaned:.0%}" if orphaned else "none"
    contenders = {OURS: lambda: repair(history, provider), "deepagents": lambda: patch(state, None)}
    # deepagents reads only flat messages, so it is the peer to beat only for OpenAI Chat's.
    targets = {"deepagents": 2} if provider == "openai-chat" else {}
    if provider in ("openai-chat", "anthropic"):
        contenders["turnsafe"] = lambda: turnsafe.repair(history, provider.removesuffix("-chat"))
        targets["turnsafe"] = 2
    name = f"Repair {size:,} messages, {share} orphaned, {provider}"
    return Row(name, contenders, targets, answer=placeholders)


def rows(work):
    for orphaned in (0, 0.1):
        for size in (100, 1_000, 10_000):
            yield row(size, orphaned, "openai-chat")
        for provider in [*SHAPES][1:]:
            yield row(1_000, orphaned, provider)
