"""Write one conversation in any provider's shapes, and generate conversations.

A conversation is a list of steps: `user("text")`, `model("text")`, `calls("a", "b")` and
`results("a")`. A call's id is its letter nine times, which suits every provider.
"""

import json

from hypothesis import strategies as st

from .replies import whole


def user(text="Go on."):
    return "user", text


def model(text="Fine."):
    return "model", text


def calls(*letters):
    return "calls", letters


def results(*letters):
    return "results", letters


def write(provider, *steps):
    """Return the history. Each result's text is unique: "output", its step and its place there."""
    history = []
    for number, (kind, value) in enumerate(steps):
        if kind == "calls":
            history += reply_messages(provider, [(c * 9, f"tool_{c}", {}) for c in value])
        elif kind == "results":
            texts = [
                (c * 9, f"tool_{c}", f"output {number}.{place};") for place, c in enumerate(value)
            ]
            history += result_messages(provider, texts)
        elif provider == "gemini":
            history.append({"role": kind, "parts": [{"text": value}]})
        else:
            content = [{"text": value}] if provider == "bedrock" else value
            history.append({"role": "user" if kind == "user" else "assistant", "content": content})
    return history


def reply_messages(provider, made):
    """Return the model's messages for a list of `(id, name, arguments)` calls."""
    body = whole(provider, made)
    match provider:
        case "openai-responses":
            return body["output"]
        case "anthropic":
            return [{"role": "assistant", "content": body["content"]}]
        case "gemini":
            return [body["candidates"][0]["content"]]
        case "bedrock":
            return [body["output"]["message"]]
    return [body["choices"][0]["message"]]


def result_messages(provider, texts):
    """Return the client's messages for a list of `(id, name, text)` results."""
    made = [_result(provider, *entry) for entry in texts]
    if provider in ("anthropic", "bedrock", "gemini"):
        return [{"role": "user", "parts" if provider == "gemini" else "content": made}]
    return made


def _result(provider, id, name, text):
    match provider:
        case "openai-responses":
            return {"type": "function_call_output", "call_id": id, "output": text}
        case "anthropic":
            return {"type": "tool_result", "tool_use_id": id, "content": text}
        case "gemini":
            return {"functionResponse": {"id": id, "name": name, "response": {"output": text}}}
        case "bedrock":
            return {"toolResult": {"toolUseId": id, "content": [{"text": text}]}}
    return {"role": "tool", "tool_call_id": id, "content": text}


def dump(history):
    return json.dumps(history, ensure_ascii=False)


_LETTERS = st.lists(st.sampled_from("abcd"), min_size=1, max_size=3, unique=True)


@st.composite
def turns(draw):
    """A reply and what the client adds before the next, with any of its results lost."""
    if draw(st.integers(0, 3)) == 0:
        return [model(), user()]
    made = draw(_LETTERS)
    kept = [letter for letter in draw(st.permutations(made)) if draw(st.booleans())]
    return [calls(*made), *([results(*kept)] if kept else []), *[user()] * draw(st.integers(0, 2))]


def interrupted():
    """Lists of turns in which nothing is wrong but lost results. Ids recur from turn to turn."""
    return st.lists(turns(), max_size=6)


def shuffled():
    """Steps in any order, so that results are also late, stray and duplicated."""
    step = st.one_of(
        st.just(user()),
        st.just(model()),
        _LETTERS.map(lambda letters: calls(*letters)),
        st.lists(st.sampled_from("abcd"), min_size=1, max_size=3).map(lambda some: results(*some)),
    )
    return st.lists(step, max_size=10)
