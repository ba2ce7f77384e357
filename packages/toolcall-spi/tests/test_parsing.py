import enum
import json
from typing import Annotated, Any, Literal

import attrs
import jsonschema
import pytest
from annotated_types import Ge, Gt, Le, Len, Lt, MaxLen, MinLen
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds
from toolcall_spi import (
    InvalidToolCallError,
    Parameters,
    Toolbox,
    ToolConfigurationError,
    ToolExecutionError,
    tool,
)


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


@attrs.define
class Item:
    path: Annotated[str, Len(1, 4)]
    mode: Literal["a", "b"] = "a"


@attrs.define
class Everything:
    text: str
    count: Annotated[int, Ge(0), Le(5)] = 1
    ratio: Annotated[float, Gt(0), Lt(2)] = 1.0
    flag: bool = False
    level: Literal[0, 1] = 0
    colour: Colour = Colour.RED
    items: Annotated[list[Item], MaxLen(2)] = attrs.Factory(list)
    names: tuple[str, ...] = ()
    pairs: dict[str, str] | None = None
    either: Annotated[str | list[str], MinLen(1)] = "x"
    limit: Annotated[int, Ge(1)] | None = 3
    data: dict[str, Any] = attrs.field(factory=dict, kw_only=True)


PARAMETERS = Parameters(Everything, "Demo")


def message(**arguments):
    with pytest.raises(InvalidToolCallError) as caught:
        PARAMETERS.parse({"text": "t", **arguments})
    return str(caught.value)


SCALARS = st.sampled_from(
    [None, True, False, -1, 0, 1, 2, 6, 0.0, 1.0, 1.5, "", "a", "red", "false", "1", "żółty", "é"]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["path", "mode", "other"]), inner, max_size=2)
    ),
    max_leaves=4,
)
KEYS = st.sampled_from([*PARAMETERS.schema["properties"], "unknown"])


def without_near_misses(data):
    """Leave out what says nothing. No generated string holds an array or an object."""
    data = {k: v for k, v in data.items() if v is not None or k in ("text", "limit", "unknown")}
    data = {k: v for k, v in data.items() if v not in ("", [], {}) or k in ("text", "unknown")}
    for item in data["items"] if isinstance(data.get("items"), list) else ():
        if isinstance(item, dict) and item.get("mode", "a") in (None, "", [], {}):
            del item["mode"]
    return data


@settings(max_examples=fault_rounds(10) * 150)
@given(st.dictionaries(KEYS, VALUES, max_size=2), st.booleans())
def test_the_parser_and_jsonschema_agree(data, with_text):
    data = without_near_misses({"text": "t", **data} if with_text else data)
    try:
        PARAMETERS.parse(data)
        accepted = True
    except InvalidToolCallError:
        accepted = False
    assert accepted == jsonschema.Draft202012Validator(PARAMETERS.schema).is_valid(data)


def test_values_become_their_types():
    given = {
        "colour": "blue",
        "items": [{"path": "é"}],
        "names": ["n"],
        "count": 2.0,
        "limit": None,
    }
    parsed = PARAMETERS.parse({"text": "t", **given})
    assert parsed == Everything(
        "t", 2, colour=Colour.BLUE, items=[Item("é")], names=("n",), limit=None
    )
    assert (type(parsed.colour), type(parsed.count)) == (Colour, int)


@pytest.mark.parametrize(
    ("key", "value", "ending"),
    [
        ("flag", "false", "must be a boolean, got string."),
        ("flag", 1, "must be a boolean, got int."),
        ("count", True, "must be an integer, got bool."),
        ("level", True, "must be an integer, got bool."),
        ("count", 3.9, "must be an integer, got float."),
        ("text", None, "must be a string, got null."),
        ("colour", 7, "must be a string, got int."),
        ("names", "abc", "must be an array, got string."),
        ("either", 3, "must be a string or an array, got int."),
        ("count", 9, "must be at most 5, got 9."),
        ("limit", 0, "must be at least 1, got 0."),
    ],
)
def test_nothing_is_coerced(key, value, ending):
    assert message(**{key: value}) == f'Demo tool parameter "{key}" {ending}'


def test_every_problem_is_reported_at_once_with_its_place():
    assert message(colour="green", items=[{"pth": "a"}], Flag=True).splitlines() == [
        'Unsupported Demo colour "green". Allowed colours: red, blue.',
        'Demo tool call is missing required parameter "items[0].path".',
        'Demo tool has no parameter "items[0].pth". Did you mean "path"?',
        'Demo tool has no parameter "Flag". Did you mean "flag"?',
    ]


def test_a_flood_of_problems_is_cut_short():
    lines = message(names=[1] * 50_000).splitlines()
    assert (len(lines), lines[-1]) == (21, "There are more problems than these.")


def test_an_array_or_object_sent_as_text_is_decoded():
    parsed = PARAMETERS.parse({"text": "t", "names": '["a.txt"]', "items": ['{"path": "a"}']})
    assert (parsed.names, parsed.items) == (("a.txt",), [Item("a")])


def test_a_string_parameter_is_never_decoded():
    parsed = PARAMETERS.parse({"text": '["a"]', "either": '["b"]', "flag": None})
    assert (parsed.text, parsed.either) == ('["a"]', '["b"]')


def test_null_for_an_optional_parameter_is_leaving_it_out():
    nulls = {"count": None, "colour": None, "items": [{"path": "a", "mode": None}]}
    parsed = PARAMETERS.parse({"text": "t", "data": {"kept": None}, **nulls})
    assert parsed == Everything("t", items=[Item("a")], data={"kept": None})


def test_a_blank_optional_parameter_is_left_out_at_any_depth():
    blanks = {"either": [], "colour": "", "count": "", "pairs": {}, "names": "[]"}
    parsed = PARAMETERS.parse({"text": "", "items": [{"path": "a", "mode": ""}], **blanks})
    assert parsed == Everything("", items=[Item("a")])
    assert message(items=[{"path": ""}]).endswith('"items[0].path" must not be empty.')


def test_a_least_length_of_zero_gives_a_blank_its_meaning():
    @attrs.define
    class Join:
        start: str = "<"
        separator: Annotated[str, MinLen(0)] = ","

    assert Parameters(Join, "Demo").parse({"start": "", "separator": ""}) == Join("<", "")


def test_what_is_hidden_is_not_offered_but_reaches_the_tool():
    parameters = Parameters(Everything, "Demo", hidden=["flag", "items.mode=b"])
    offered = parameters.schema["properties"]
    assert "flag" not in offered
    assert offered["items"]["items"]["properties"]["mode"]["enum"] == ["a"]
    assert parameters.parse({"text": "t", "flag": True, "count": None}).flag
    for entry in ("text", "flg", "items.mode=c"):
        with pytest.raises(ToolConfigurationError, match=entry):
            Parameters(Everything, "Demo", hidden=[entry])


@pytest.mark.parametrize("bug", [KeyError, TypeError, AttributeError])
def test_a_bug_in_the_authors_check_is_not_the_models_error(bug):
    @attrs.define
    class Buggy:
        def __attrs_post_init__(self):
            raise bug("oops")

    @attrs.define
    class Outer:
        inner: Buggy | str

    box = Toolbox([tool(lambda args: {}, name="demo", description="D.", parameters=Outer)])
    with pytest.raises(ToolExecutionError, match=f"demo failed: {bug.__name__}") as caught:
        box.call("demo", {"inner": {}})
    assert type(caught.value.__cause__) is bug


def test_a_combination_is_checked_in_code_under_a_flat_schema():
    @attrs.define
    class OneOf:
        this: str | None = None
        that: str | None = None

        def __attrs_post_init__(self):
            if (self.this is None) == (self.that is None):
                raise ValueError('Send either "this" or "that".')

    parameters = Parameters(OneOf, "Demo")
    assert parameters.schema["properties"] == {
        "this": {"type": "string"},
        "that": {"type": "string"},
    }
    assert parameters.parse({"this": "a"}).this == "a"
    with pytest.raises(InvalidToolCallError, match=r'^Send either "this" or "that"\.$'):
        parameters.parse({})


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


@pytest.fixture
def box():
    return Toolbox(
        [tool(lambda args: {"ok": 1}, name="demo", description="D.", parameters=Everything)]
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (lambda: '{"text": "a', "not valid JSON"),
        (lambda: "[1]", "must be a JSON object, got array"),
        (lambda: 5, "must be a JSON object, got int"),
        (lambda: '{"text": "a", "text": "b"}', '"text" appears twice'),
        (lambda: '{"text": "a", "ratio": NaN}', "nan is not a JSON number"),
        (lambda: '{"text": "\\ud800"}', "surrogate"),
        (lambda: '{"text": "a", "\\ud800": 1}', "surrogate"),
        (lambda: '{"count": ' + "9" * 5000 + "}", "not valid JSON"),
        (lambda: '{"data": ' + "[" * 500_000, "64 levels|not valid JSON"),
        (lambda: {"text": "a", "data": nested(5000)}, "64 levels"),
        (lambda: json.dumps({"text": "a" * 2**24}), "longer than 16,777,216"),
        (lambda: {"text": "a" * (2**24 + 1)}, "longer than 16,777,216"),
        (lambda: {"text": "a", "names": ["a"] * 100_001}, "more than 100,000"),
        (lambda: {"text": b"a"}, "bytes is not JSON"),
        (lambda: {"text": "a", "data": {1: 2}}, "key that is not a string"),
    ],
)
def test_unusable_arguments_are_refused(box, arguments, reason):
    with pytest.raises(InvalidToolCallError, match=reason) as caught:
        box.call("demo", arguments())
    assert len(str(caught.value).encode()) < 300


def test_large_arguments_within_the_limits_pass(box):
    arguments = {"text": "a" * 2**23, "names": ["a"] * 100_000, "data": nested(60)}
    assert box.call("demo", arguments) == box.call("demo", json.dumps(arguments)) == {"ok": 1}
