"""The contract that every tool should pass, as a check for its tests."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator

from ._errors import InvalidToolCallError
from ._layout import to_json
from ._render import render
from ._tool import Tool
from ._toolbox import Toolbox
from ._values import kinds

__all__ = ["check_tool"]

_SAMPLES = {"boolean": True, "string": "false", "number": 1.5, "array": [[]], "object": {"a": {}}}


def check_tool(subject: Tool | Toolbox, *examples: Mapping[str, Any], name: str = "") -> None:
    """Raise `AssertionError` unless a tool keeps the contract.

    `subject` is a tool, or a toolbox with the `name` of one. Each example is a valid call and
    is really run. The schema must be valid and describe each parameter, broken forms of the
    examples must raise `InvalidToolCallError`, and results must be strict JSON.
    """
    box = subject if isinstance(subject, Toolbox) else Toolbox([subject])
    found = [d for d in box.definitions() if name in ("", d.name)]
    assert len(found) == 1, f"Name one tool of {box!r}."
    assert examples, "Give at least one example call."
    # Building a `Definition` has already held it to the portable subset.
    [definition] = found
    Draft202012Validator.check_schema(definition.parameters)
    assert not (definition.read_only and definition.destructive), "It cannot be both hints."
    for key, member in definition.parameters["properties"].items():
        assert member.get("description") or "enum" in member, f'"{key}" has no description.'

    for example in examples:
        errors = [*Draft202012Validator(definition.parameters).iter_errors(dict(example))]
        assert not errors, f"The schema refuses {example}: {errors[0].message}"
        for key, broken in _broken(definition.parameters, example):
            try:
                box.call(definition.name, broken)
            except InvalidToolCallError as error:
                message = str(error)
            else:
                raise AssertionError(f"{definition.name} accepted {broken}")
            assert key in message, f'The error does not name "{key}": {message}'
        if definition.read_only:
            assert box.is_read_only(definition.name, example), f"{example} is not read-only."
        result = box.call(definition.name, json.dumps(example))
        try:
            render(result)
            same = json.loads(to_json(result)) == result
        except Exception as error:
            raise AssertionError(str(error)) from error
        assert same, f"The result changes on its way through JSON: {result!r}"


def _broken(
    schema: dict[str, Any], example: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    if schema.get("additionalProperties") is False:
        yield "no_such_parameter", {**example, "no_such_parameter": 1}
    for key in schema.get("required", ()):
        yield key, {name: value for name, value in example.items() if name != key}
    for key in example:
        if wanted := kinds(schema["properties"].get(key)):
            for kind, sample in _SAMPLES.items():
                if kind not in wanted:
                    yield key, {**example, key: sample}
