"""Each provider's rules for tool calls and their results, on a request's JSON.

These are the judges of the middleware, so they share no code with it. The messages are those that
the providers are reported to give.
"""

import json
import re
from collections import Counter
from itertools import groupby, pairwise, takewhile


def violation(provider, history):
    """Return why the provider would reject the history, or None."""
    return next(_RULES[provider](history), None) or next(_forms(provider, history), None)


_IDS = {
    "openai-chat": r".{0,40}",
    "openai-responses": r".{1,64}",
    "anthropic": r"[\w-]+",
    "bedrock": r"[\w.:-]{1,64}",
    "mistral": r"[^\W_]{9}",
}


def _forms(provider, history):
    """Judge each call's id, name and arguments by themselves."""
    for id, name, arguments in _calls(history):
        if provider in _IDS and not re.fullmatch(_IDS[provider], id, re.ASCII):
            yield f"Invalid tool call id {id}"
        if provider != "gemini" and not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            yield f"Invalid function name {name}"
        if provider.startswith("openai") or (provider == "mistral" and type(arguments) is str):
            try:
                arguments = json.loads(arguments, parse_constant=int)
            except ValueError, TypeError:
                yield "function arguments must be valid JSON"
        if type(arguments) is not dict:
            yield "Input should be a valid dictionary"


def _calls(history):
    for message in [] if isinstance(history, str) else history:
        if message.get("type") == "function_call":
            yield message["call_id"], message["name"], message["arguments"]
        for call in message.get("tool_calls") or ():
            if "function" in call:
                yield call["id"], call["function"]["name"], call["function"]["arguments"]
        blocks = message.get("content") or message.get("parts")
        for block in blocks if type(blocks) is list else ():
            if block.get("type") == "tool_use":
                yield block["id"], block["name"], block["input"]
            elif use := block.get("toolUse"):
                yield use["toolUseId"], use["name"], use["input"]
            elif call := block.get("functionCall") or block.get("function_call"):
                yield call.get("id"), call["name"], call.get("args", {})


def _chat(messages):
    due = []
    for message in [*messages, {"role": "user"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in due:
                yield "role 'tool' must be a response to a preceeding message with 'tool_calls'"
            due.remove(message["tool_call_id"])
        elif due:
            yield "'tool_calls' must be followed by tool messages responding to each 'tool_call_id'"
        else:
            due = [call["id"] for call in message.get("tool_calls") or ()]
            if len(set(due)) < len(due):
                yield "Duplicate tool call id"


def _mistral(messages):
    for problem in _chat(messages):
        missing = "must be followed" in problem
        yield "Not the same number of function calls and responses" if missing else problem


def _responses(items):
    calls = ("function_call", "custom_tool_call", "shell_call", "apply_patch_call")
    due = Counter()
    for item in [] if isinstance(items, str) else items:
        if item.get("type") in calls:
            due[item["call_id"]] += 1
        elif item.get("type") in [f"{call}_output" for call in calls]:
            if not due[item["call_id"]]:
                yield f"No tool call found for function call output with call_id {item['call_id']}"
            due[item["call_id"]] -= 1
    for id in +due:
        yield f"No tool output found for function call {id}"


def _blocks(turns, call_id, result_id, missing, stray):
    """`turns` holds each message's blocks. The two functions give None for other blocks."""
    for before, turn in pairwise([[], *turns, []]):
        calls = [id for block in before if (id := call_id(block))]
        results = [id for block in turn if (id := result_id(block))]
        leading = [result_id(block) for block in takewhile(result_id, turn)]
        if len(set(calls)) < len(calls):
            yield "ids must be unique"
        if set(calls) - set(leading):
            yield missing
        if sorted(results) != sorted(calls):
            yield stray


def _anthropic(messages):
    def blocks(message):
        content = message["content"]
        return [{"type": "text"}] if isinstance(content, str) else content

    if not all(message["content"] for message in messages):
        yield "all messages must have non-empty content"
    for message, after in pairwise(messages):
        if after["role"] == "user" and blocks(message)[-1]["type"] == "thinking":
            yield "The final block in an assistant message cannot be `thinking`"
    runs = groupby(messages, lambda message: message["role"])
    yield from _blocks(
        [[block for message in run for block in blocks(message)] for _, run in runs],
        lambda block: block["id"] if block["type"] == "tool_use" else None,
        lambda block: block.get("tool_use_id") if block["type"] == "tool_result" else None,
        "`tool_use` ids were found without `tool_result` blocks immediately after",
        "unexpected `tool_use_id` found in `tool_result` blocks",
    )


def _bedrock(messages):
    if not all(message["content"] for message in messages):
        yield "The content field in the Message object is empty"
    # Some models want roles to alternate. Others take adjacent replies as one.
    turns = []
    for role, run in groupby(messages, lambda message: message["role"]):
        contents = [message["content"] for message in run]
        turns += [[b for blocks in contents for b in blocks]] if role == "assistant" else contents
    yield from _blocks(
        turns,
        lambda block: block.get("toolUse", {}).get("toolUseId"),
        lambda block: block.get("toolResult", {}).get("toolUseId"),
        "Expected toolResult blocks at messages.N.content",
        "The number of toolResult blocks exceeds the number of toolUse blocks of previous turn",
    )


def _gemini(contents):
    def named(parts, *keys):
        return [part[key] for part in parts for key in keys if part.get(key)]

    turns = []
    for is_model, run in groupby(contents, lambda content: content.get("role") == "model"):
        parts = [content["parts"] for content in run]
        turns += [[part for some in parts for part in some]] if is_model else parts
    for before, turn in pairwise([[], *turns, []]):
        calls = named(before, "functionCall", "function_call")
        responses = named(turn, "functionResponse", "function_response")
        if responses and not calls:
            yield "ensure that function response turn comes immediately after a function call turn"
        if sorted(call["name"] for call in calls) != sorted(r["name"] for r in responses):
            yield (
                "ensure that the number of function response parts is equal to the number of "
                "function call parts"
            )


_RULES = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "mistral": _mistral,
}
PROVIDERS = tuple(_RULES)
