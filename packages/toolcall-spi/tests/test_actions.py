from typing import Annotated, Literal

import attrs
import pytest
from annotated_types import Ge, MinLen

from toolcall_spi import (
    Action,
    Actions,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    tool,
)
from toolcall_spi.testing import check_tool


@attrs.frozen
class Add:
    names: Annotated[tuple[str, ...], MinLen(1), "what to add"]
    check: Annotated[bool, "verify them"] = True


@attrs.frozen
class Show:
    names: Annotated[tuple[str, ...], "what to show"] = ()
    depth: Annotated[int, Ge(1), "levels"] = 2


@attrs.frozen
class Job:
    action: Literal["start", "stop", "list"]
    command: Annotated[str | None, "what to run"] = None
    job_id: Annotated[int | None, "from start"] = None
    quiet: Annotated[bool, "say less"] = False

    def __attrs_post_init__(self):
        if self.action == "start":
            self.command.split()


JOBS = {
    "start": Action(Job, needs="command", takes="quiet"),
    "stop": Action(Job, needs=["job_id"], takes=["quiet"]),
    "list": Action(Job, takes="quiet"),
}
OWN = Actions({"add": Add, "show": Show}, "Demo", key="operation")
SHARED = Actions(JOBS, "Job")


def refusal(parameters, **data):
    with pytest.raises(InvalidToolCallError) as caught:
        parameters.parse(data)
    return str(caught.value).splitlines()


def test_the_schema_is_flat_and_holds_only_the_rules_that_all_actions_share():
    assert OWN.schema["required"] == ["operation"]
    assert OWN.schema["properties"]["operation"]["enum"] == ["add", "show"]
    assert OWN.schema["properties"]["names"] == {
        "type": "array",
        "items": {"type": "string"},
        "description": "add (required): what to add; show: what to show",
    }


def test_a_call_becomes_the_class_of_its_action():
    assert OWN.parse({"operation": "add", "names": ["a"]}) == Add(("a",))
    assert SHARED.parse({"action": "stop", "job_id": 0}) == Job("stop", job_id=0)


def test_each_problem_names_its_action():
    assert refusal(OWN) == ['Demo tool call is missing required parameter "operation".']
    assert refusal(OWN, operation="x") == [
        'Unsupported Demo operation "x". Allowed operations: add, show.'
    ]
    assert refusal(OWN, operation="add", names=[], depth=3, chek=True) == [
        'Demo operation "add" has no parameter "depth", which belongs to show. '
        "It takes: names, check.",
        'Demo tool parameter "names" must not be empty.',
        'Demo tool has no parameter "chek". Did you mean "check"?',
    ]
    assert refusal(SHARED, action="start", command="", job_id=1) == [
        'Job action "start" has no parameter "job_id", which belongs to stop. '
        "It takes: command, quiet.",
        'Job action "start" needs "command".',
    ]


def test_a_blank_or_default_value_for_another_action_is_left_out():
    assert OWN.parse({"operation": "add", "names": ["a"], "depth": 2}) == Add(("a",))
    assert OWN.parse({"operation": "show", "check": True, "names": []}) == Show()
    assert SHARED.parse({"action": "list", "command": "", "job_id": 0}) == Job("list")
    assert "belongs to add" in refusal(OWN, operation="show", check=False)[0]


def test_descriptions_name_the_actions_unless_all_take_the_parameter():
    def described(parameters):
        return [m.get("description") for m in parameters.schema["properties"].values()][1:]

    labelled = ["start (required): what to run", "stop (required): from start", "say less"]
    assert described(SHARED) == labelled
    assert described(Actions(JOBS, "Job", label=False)) == ["what to run", "from start", "say less"]


def test_a_hidden_action_takes_its_parameters_along_and_still_parses():
    parameters = Actions(JOBS, "Job", hidden=["action=start"])
    assert parameters.schema["properties"]["action"]["enum"] == ["stop", "list"]
    assert "command" not in parameters.schema["properties"]
    assert parameters.parse({"action": "start", "command": "x"}).command == "x"


def test_a_wrong_table_is_the_authors_error():
    with pytest.raises(ToolConfigurationError, match='Job has no field "comand"'):
        Actions({"start": Action(Job, needs="comand")}, "Job")


def test_a_tool_made_of_actions_keeps_the_contract():
    made = tool(lambda args: {"got": repr(args)}, name="demo", description="D.", parameters=OWN)
    check_tool(Toolbox([made]), {"operation": "add", "names": ["a"]}, {"operation": "show"})
