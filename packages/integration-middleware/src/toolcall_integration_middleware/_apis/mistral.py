"""Mistral: the shapes of OpenAI Chat, with the tool's name in each result."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from .._fields import field
from .._outcome import Outcome
from .._turns import Call
from .openai_chat import OpenAIChat


class Mistral(OpenAIChat):
    methods: ClassVar[Mapping[str, str]] = {
        f"{method}{suffix}": "messages"
        for suffix in ("", "_async")
        for method in (
            "chat.complete",
            "chat.stream",
            "chat.parse",
            "chat.parse_stream",
            "agents.complete",
            "agents.stream",
        )
    } | {f"batch.jobs.create{suffix}": "requests.*.body.messages" for suffix in ("", "_async")}
    # Newer models take other ids too, but this form suits them all.
    id_pattern = re.compile(r"[A-Za-z0-9]{9}")
    argument_types = (str, Mapping)

    def lacks_id(self, call: Call) -> bool:
        # The SDK fills in "null" for an id that the reply did not have.
        return not call.id or call.id == "null"

    def result(self, call: Call, outcome: Outcome) -> Any:
        result = super().result(call, outcome)
        name, _ = self.request(call)
        # The name is optional, and one that the model made up may be refused.
        if result and name and self.name_pattern.fullmatch(name):
            result["name"] = name
        return result

    def faults(self, messages: list[Any]) -> Iterator[tuple[int, str]]:
        for index, message in enumerate(messages):
            role, before = field(message, "role"), messages[index - 1] if index else None
            if role == "system" and field(before, "role") in ("assistant", "tool"):
                yield index, "a system message may not follow an assistant or tool message"
        last = messages[-1] if messages else None
        if self.is_model(last) and not field(last, "prefix") and not self.calls(last, 0):
            yield len(messages) - 1, "an assistant message may come last only with prefix=True"
