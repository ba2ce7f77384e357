from typing import Annotated

import attrs
import pytest
from annotated_types import Ge, Predicate

from toolcall_spi import InvalidToolCallError, Toolbox, ToolConfigurationError, tool
from toolcall_spi.testing import check_tool


@attrs.define
class Add:
    a: Annotated[int, Ge(0), "The first."]
    b: int = attrs.field(default=0, metadata={"description": "The second."})


@tool
def add(args: Add):
    """Add two numbers."""
    return {"sum": args.a + args.b}


def with_schema(schema, function=lambda args: args):
    return tool(function, name="raw", description="Echo.", parameters=schema)


def test_one_class_gives_schema_and_descriptions():
    assert (add.definition.name, add.definition.description) == ("add", "Add two numbers.")
    assert add.definition.parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "minimum": 0, "description": "The first."},
            "b": {"type": "integer", "default": 0, "description": "The second."},
        },
        "required": ["a"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize("arguments", [None, "", " ", "{}", "null", {}])
def test_a_tool_without_parameters(arguments):
    ping = tool(lambda: "pong", name="ping", description="Answer.")
    assert ping.definition.parameters["properties"] == {}
    assert Toolbox([ping]).call("ping", arguments) == {"result": "pong"}


def test_a_raw_schema_is_made_portable_and_enforced_with_the_same_slips():
    schema = {
        "type": "object",
        "properties": {"points": {"type": "array"}, "size": {"$ref": "#/$defs/size"}},
        "$defs": {"size": {"type": "integer", "multipleOf": 2}},
    }
    box = Toolbox([with_schema(schema)])
    assert box.definitions()[0].parameters["properties"] == {
        "points": {"type": "array", "items": {}},
        "size": {"type": "integer", "multipleOf": 2},
    }
    assert box.call("raw", {"points": "[1]", "size": None}) == {"points": [1]}
    with pytest.raises(InvalidToolCallError, match=r'"size" breaks the rule {"multipleOf": 2}'):
        box.call("raw", {"size": 3})


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "array"}, "root"),
        ({"type": "object", "oneOf": [{}]}, "oneOf"),
        ({"type": "nonsense"}, "bad schema"),
        ({"type": "object", "properties": {"a-b": {}}}, "a-b"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}}, "inlined"),
        ({"type": "object", "properties": {"a": {"$ref": "other.json"}}}, "inlined"),
    ],
)
def test_a_schema_that_an_api_would_refuse_fails_early(schema, reason):
    with pytest.raises(ToolConfigurationError, match=reason):
        with_schema(schema)


@attrs.define
class Tree:
    children: list[Tree]


@pytest.mark.parametrize(
    "hint", [Tree, bytes, dict[int, str], Annotated[str, Ge(1)], Annotated[str, Predicate(bool)]]
)
def test_a_hint_that_cannot_be_enforced_fails_early(hint):
    with pytest.raises(ToolConfigurationError):
        with_schema(attrs.make_class("Args", {"value": attrs.field(type=hint)}))


async def coroutine(args: Add):
    """Wait."""


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (lambda: {}, {"name": "a.b", "description": "D."}, "tool name"),
        (lambda: {}, {"name": "a"}, "description"),
        (lambda: {}, {"name": "a", "description": "d" * 1025}, "description"),
        (lambda args: {}, {"name": "a", "description": "D."}, "attrs class"),
        (coroutine, {}, "plain function"),
    ],
)
def test_a_bad_definition_fails_early(function, options, reason):
    with pytest.raises(ToolConfigurationError, match=reason):
        tool(function, **options)


def test_the_contract_check_passes_a_good_tool():
    assert check_tool(add, {"a": 1}, {"a": 1, "b": 2}) is None


@pytest.mark.parametrize("result", [{"a": b"x"}, {"a": float("nan")}, {"a": "\ud800"}, {1: 2}])
def test_the_contract_check_finds_a_result_that_is_not_json(result):
    with pytest.raises(AssertionError, match="JSON"):
        check_tool(with_schema(Add, lambda args: result), {"a": 1})


def test_the_contract_check_finds_a_lax_parser_and_a_missing_description():
    with pytest.raises(AssertionError, match="accepted"):
        check_tool(attrs.evolve(add, parse=lambda arguments: Add(1)), {"a": 1})
    with pytest.raises(AssertionError, match="no description"):
        check_tool(with_schema({"type": "object", "properties": {"a": {}}}), {})
