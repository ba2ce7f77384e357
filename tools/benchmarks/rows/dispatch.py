"""What a toolbox adds to a call, and what it takes to start one."""

import json
import subprocess
import sys

import attrs
import cattrs
import pydantic
from harness import OURS, Row
from langchain_core.tools import StructuredTool
from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage

from toolcall_spi import Toolbox, tool


@attrs.define
class Line:
    name: str
    count: int
    gift: bool = False


@attrs.define
class Order:
    lines: list[Line]


class PeerLine(pydantic.BaseModel):
    name: str
    count: int
    gift: bool = False


def finish(coroutine):
    """Run a coroutine that never waits, so that the peer pays for no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("It waited.")


def pydantic_ai(function, arguments):
    toolset = FunctionToolset([function])
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    name = function.__name__
    found = finish(toolset.get_tools(context))[name]
    validate = found.args_validator.validate_python
    return lambda: finish(toolset.call_tool(name, validate(arguments), context, found))


def rows(work):
    @tool
    def one(args: Line):
        """Count a line."""
        return {"total": args.count}

    @tool
    def many(args: Order):
        """Count an order."""
        return {"total": len(args.lines)}

    async def peer_one(name: str, count: int, gift: bool = False):
        return {"total": count}

    async def peer_many(lines: list[PeerLine]):
        return {"total": len(lines)}

    def plain_one(name: str, count: int, gift: bool = False):
        """Count a line."""
        return {"total": count}

    box = Toolbox([one, many])
    small = {"name": "tea", "count": 2, "gift": True}
    large = {"lines": [small | {"name": f"tea {number}"} for number in range(100)]}
    langchain = StructuredTool.from_function(plain_one)
    structure = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False).structure
    yield Row(
        "Dispatch, 3 arguments",
        {
            OURS: lambda: box.call("one", small),
            "Pydantic AI": pydantic_ai(peer_one, small),
            "LangChain": lambda: langchain.invoke(small),
            "cattrs alone": lambda: {"total": structure(small, Line).count},
        },
        {"Pydantic AI": 2},
    )
    yield Row(
        "Dispatch, 100 objects",
        {
            OURS: lambda: box.call("many", large),
            "Pydantic AI": pydantic_ai(peer_many, large),
            "cattrs alone": lambda: {"total": len(structure(large, Order).lines)},
        },
        {"Pydantic AI": 1},
    )

    (work / "a.txt").write_text("hello")

    def fresh(script):
        return lambda: subprocess.check_output([sys.executable, "-c", script], cwd=work)

    def read(build):
        call = json.dumps({"paths": ["a.txt"]})
        return fresh(
            f"from toolcall_spi import Toolbox; box = Toolbox.{build};"
            f"print(box.call('file_read', {call})['files'][0]['content'])"
        )

    plain_read = "print(open('a.txt').read())"
    peers = {
        "importing LangChain's tools": fresh(
            f"from langchain_core.tools import tool; {plain_read}"
        ),
        "importing cattrs": fresh(f"import cattrs; {plain_read}"),
    }
    for name, build in [
        ("one tool", "from_config({'file_read': {'base_dir': '.'}})"),
        ("every tool", "for_project('.')"),
    ]:
        yield Row(
            f"Fresh process to first read, {name}",
            {OURS: read(build), **peers},
            {"importing LangChain's tools": 2} if name == "one tool" else {},
        )
