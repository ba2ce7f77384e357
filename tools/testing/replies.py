"""A model's reply in each provider's wire form, whole and as a stream.

A reply is given as text, or as a list of `(id, name, arguments)` calls.
"""

import json
import struct
import zlib


def whole(provider, reply):
    text, calls = (reply, []) if isinstance(reply, str) else (None, reply)
    return _WHOLE[provider](text, calls)


def _json_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(text, calls):
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": _json_text(args)},
            }
            for id, name, args in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    head = {"id": "chat_1", "object": "chat.completion", "created": 0, "model": "model"}
    return head | {"choices": [choice], "usage": usage}


def _responses_call(id, name, arguments):
    # For a built-in tool, the name is the item's type and the arguments are its fields.
    if name in ("shell_call", "apply_patch_call"):
        return {"type": name, "id": f"item_{id}", "call_id": id, "status": "completed", **arguments}
    return {
        "type": "function_call",
        "call_id": id,
        "name": name,
        "arguments": _json_text(arguments),
    }


def _responses(text, calls):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [_responses_call(*call) for call in calls] or [
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    ]
    head = {"id": "resp_1", "object": "response", "created_at": 0, "model": "model"}
    options = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | options | {"status": "completed", "output": output}


def _anthropic(text, calls):
    uses = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "model"}
    return head | {
        "content": uses or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _gemini(text, calls):
    parts = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in calls]
    if parts:
        parts[0]["thoughtSignature"] = "c2lnbmVk"
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def _bedrock(text, calls):
    uses = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in calls]
    return {
        "output": {"message": {"role": "assistant", "content": uses or [{"text": text}]}},
        "stopReason": "tool_use" if calls else "end_turn",
    }


_WHOLE = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
    "mistral": _chat,
}


def stream(provider, reply):
    """Return a streamed reply's content type and bytes."""
    body = whole(provider, reply)
    if provider == "bedrock":
        frames = b"".join(_frame(*event) for event in _bedrock_events(body))
        return "application/vnd.amazon.eventstream", frames
    if provider == "anthropic":
        events = list(_anthropic_events(body))
    elif provider == "openai-responses":
        numbered = enumerate(_responses_events(body))
        events = [event | {"sequence_number": number} for number, event in numbered]
    elif provider == "gemini":
        events = [body]
    else:
        delta = body["choices"][0]["delta"] = body["choices"][0].pop("message")
        for index, call in enumerate(delta.get("tool_calls", ())):
            call["index"] = index
        events = [body | {"object": "chat.completion.chunk"}]
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    if "choices" in body:
        lines.append("data: [DONE]\n\n")
    return "text/event-stream", "".join(lines).encode()


def _responses_events(body):
    yield {"type": "response.created", "response": body | {"output": []}}
    for index, item in enumerate(body["output"]):
        at = {"output_index": index}
        opening = item | {"content": []} if "content" in item else item
        yield {"type": "response.output_item.added", "item": opening, **at}
        for part in item.get("content", ()):
            where = at | {"item_id": item["id"], "content_index": 0}
            yield {"type": "response.content_part.added", "part": part | {"text": ""}, **where}
            yield {
                "type": "response.output_text.delta",
                "delta": part["text"],
                "logprobs": [],
                **where,
            }
        yield {"type": "response.output_item.done", "item": item, **at}
    yield {"type": "response.completed", "response": body}


def _anthropic_events(message):
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            partial = _json_text(block["input"])
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": partial}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _bedrock_events(body):
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(body["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            block = {"toolUse": {"input": _json_text(use.pop("input"))}}
            yield "contentBlockStart", at | {"start": {"toolUse": use}}
        yield "contentBlockDelta", at | {"delta": block}
        yield "contentBlockStop", at
    yield "messageStop", {"stopReason": body["stopReason"]}


def _frame(kind, payload):
    """Encode one message of AWS's event stream. Type 7 marks a header as a string."""
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":message-type", b"event"), (b":event-type", kind.encode()))
    )
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + data
    return frame + struct.pack(">I", zlib.crc32(frame))
