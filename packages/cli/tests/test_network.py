"""The operator allows a host on the command line, and the person by answering a question."""

import asyncio
import json
import sys

import pytest
from mcp import MCPError, types

from testing.cli import serve, toolcall
from testing.distribution import install
from testing.network import PRIVATE, lan, web, web_server  # noqa: F401

ASKER = '''
    import attrs
    from toolcall_spi import Factory, tool

    @attrs.frozen
    class Nothing:
        pass

    def create(settings, project):
        @tool
        def ask(args: Nothing, context):
            """Ask four questions."""
            with open("runs", "a") as file:
                file.write("x")
            return {"can": context.can_ask, "answers": [context.ask(q) for q in "abcd"]}
        return ask

    ask = Factory("ask", Nothing, create)
'''
ANSWERS = {
    "a": types.ElicitResult(action="accept", content={"yes": True}),
    "b": types.ElicitResult(action="accept", content={}),
    "c": types.ElicitResult(action="decline"),
    "d": types.ElicitResult(action="cancel"),
}


@pytest.fixture
def asker(root, tmp_path):
    install(tmp_path / "site", "asker", ASKER, ask="ask")


@pytest.mark.usefixtures("asker")
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_only_a_ticked_box_is_a_yes_and_the_tool_runs_once(root, mode):
    async def answer(context, params):
        return ANSWERS[params.message]

    async def main():
        async with serve(root, "--tools", "ask", mode=mode, elicitation_callback=answer) as client:
            return (await client.call_tool("ask")).structured_content

    assert asyncio.run(main()) == {"can": True, "answers": [True, False, False, None]}
    assert (root / "runs").read_text() == "x"


@pytest.mark.usefixtures("asker")
def test_a_host_without_elicitation_is_not_asked_and_a_stale_answer_runs_nothing(root):
    async def main():
        async with serve(root, "--tools", "ask") as client:
            with pytest.raises(MCPError, match="is over"):
                await client.session.call_tool("ask", request_state="stale")
            return (await client.call_tool("ask")).structured_content

    assert asyncio.run(main()) == {"can": False, "answers": [None] * 4}
    assert (root / "runs").read_text() == "x"


@pytest.mark.needs("curl")
def test_the_option_adds_to_the_files_hosts(root, tmp_path, web):  # noqa: F811
    pytest.importorskip("toolcall_shell_tool")
    with web_server(tmp_path / "other") as other:
        (tmp_path / "a.toml").write_text(f'[project]\nallow_network = ["localhost:{web.port}"]')
        call = json.dumps({"command": f"curl -s localhost:{{{web.port},{other.port}}}/hello"})
        options = ["--config", tmp_path / "a.toml", "--allow-network"]
        done = toolcall("call", "shell", call, *options, f"a.test,localhost:{other.port}")
    assert json.loads(done.stdout)["stdout"] == "hellohello"
    wrong = toolcall("call", "shell", call, *options, "https://a.test/")
    assert wrong.returncode == 3
    assert "Write host, host:port" in wrong.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
@pytest.mark.needs("curl")
@pytest.mark.usefixtures("lan")
def test_the_person_is_asked_once_about_a_host(root, tmp_path):
    pytest.importorskip("toolcall_shell_tool")
    questions = []

    async def answer(context, params):
        questions.append(params.message)
        return ANSWERS["a"]

    async def main(call):
        async with serve(root, "--tools", "shell", elicitation_callback=answer) as client:
            results = [await client.call_tool("shell", call) for _ in range(2)]
            return [result.structured_content["stdout"] for result in results]

    with web_server(tmp_path / "web", PRIVATE) as server:
        host = f"{PRIVATE}:{server.port}"
        assert asyncio.run(main({"command": f"curl -s {host}/hello"})) == ["hello"] * 2
    assert [host in question for question in questions] == [True]
