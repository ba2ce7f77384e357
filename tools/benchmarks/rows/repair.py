"""History repair, beside deepagents' PatchToolCallsMiddleware and turnsafe.

deepagents reads LangChain's message objects, so it gets the same conversation in that form, made
before the clock starts. turnsafe knows OpenAI Chat and Anthropic, and also validates and copies.
"""

import random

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


def for_anthropic(messages):
    converted = []
    for message in messages:
        if message["role"] == "tool":
            if converted[-1]["role"] != "user":
                converted.append({"role": "user", "content": []})
            converted[-1]["content"].append(
                {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": REAL}
            )
        elif calls := message.get("tool_calls"):
            use = {"type": "tool_use", "name": "file_read", "input": {"paths": ["a.txt"]}}
            if converted[-1]["role"] == "assistant":
                converted.append({"role": "user", "content": "Go on."})
            converted.append(
                {"role": "assistant", "content": [use | {"id": c["id"]} for c in calls]}
            )
        else:
            converted.append(message)
    return converted


def placeholders(name, repaired):
    """The calls that were given a result."""
    if name == "deepagents":
        results = [
            m for m in (repaired or {"messages": []})["messages"] if isinstance(m, ToolMessage)
        ]
        return {result.tool_call_id for result in results if result.content != REAL}
    blocks = [b for m in repaired for b in (m["content"] if type(m["content"]) is list else [m])]
    return {
        b.get("tool_call_id") or b.get("tool_use_id") for b in blocks if b.get("content") != REAL
    } - {None}


def row(size, orphaned, provider):
    repair, patch = OrphanRepair().repair, PatchToolCallsMiddleware().before_agent
    messages = conversation(size, orphaned)
    state = {"messages": convert_to_messages(messages)}
    history = for_anthropic(messages) if provider == "anthropic" else messages
    share = f"{orphaned:.0%}" if orphaned else "none"
    return Row(
        f"Repair {size:,} messages, {share} orphaned, {provider}",
        {
            OURS: lambda: repair(history, provider),
            "deepagents": lambda: patch(state, None),
            "turnsafe": lambda: turnsafe.repair(history, provider.removesuffix("-chat")),
        },
        targets={"deepagents": 2, "turnsafe": 2},
        answer=placeholders,
    )


def rows(work):
    for orphaned in (0, 0.1):
        for size in (100, 1_000, 10_000):
            yield row(size, orphaned, "openai-chat")
        yield row(1_000, orphaned, "anthropic")
