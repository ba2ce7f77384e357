"""Real agents work through their own built-in tools, and the toolbox's promises hold.

Each framework talks to a scripted model on loopback, through its real OpenAI client.
"""

import asyncio
import base64
import logging

import pytest

from testing.canary import canary, require_sandbox  # noqa: F401
from testing.cli import toolcall
from testing.histories import dump
from testing.providers import KEY, ProviderServer
from toolcall_integration_middleware import deepagents, openai_agents, pydantic_ai
from toolcall_spi import Toolbox, ToolConfigurationError, approval, audit_log

SECRET = "Zq8vN2xLw7Tb4KdYp9Hs"
ENV = f"DB_HOST=localhost\nDB_PASSWORD={SECRET}\nDEBUG=false\n"
BROKEN = "total() {\n  echo $(($1 - $2))\n}\n"
TEST = '. ./total.sh\n[ "$(total 2 3)" = 5 ] && echo PASSED || { echo FAILED; exit 1; }\n'


class Deepagents:
    """Each framework's calls for running a command, and for reading, editing and making a file."""

    def shell(self, command):
        return "execute", {"command": command}

    def read(self, path):
        return "read_file", {"file_path": path}

    def edit(self, path, old, new):
        return "edit_file", {"file_path": path, "old_string": old, "new_string": new}

    def create(self, path, content):
        return "write_file", {"file_path": path, "content": content}

    def run(self, box, server):
        from deepagents import create_deep_agent
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="m", api_key=KEY, base_url=f"{server.url}/openai")
        agent = create_deep_agent(model, backend=deepagents.backend(box))
        agent.invoke({"messages": ["Make the test pass."]})


class PydanticAI:
    def shell(self, command):
        return "shell", {"command": command}

    def read(self, path):
        return "read_file", {"path": path}

    def edit(self, path, old, new):
        return "edit_file", {"path": path, "old_text": old, "new_text": new}

    def create(self, path, content):
        return "write_file", {"path": path, "content": content}

    def run(self, box, server):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider
        from pydantic_ai_harness.coder import Coder

        provider = OpenAIProvider(openai_client=server.client("openai", asynchronous=True))
        agent = Agent(OpenAIChatModel("m", provider=provider), capabilities=[Coder()])
        asyncio.run(agent.run("Make the test pass.", workspace=pydantic_ai.backend(box)))


class OpenAIAgents:
    def shell(self, command):
        return "shell_call", {"action": {"commands": [command]}}

    def read(self, path):
        return self.shell(f"cat {path}")

    def patch(self, kind, path, diff=None, **more):
        return "apply_patch_call", {"operation": {"type": kind, "path": path, "diff": diff, **more}}

    def edit(self, path, old, new):
        added = "".join(f"+{line}\n" for line in new.splitlines())
        return self.patch("update_file", path, f"@@\n-{old}\n{added}")

    def create(self, path, content):
        return self.patch("create_file", path, f"+{content}")

    def run(self, box, server):
        from agents import Agent, ApplyPatchTool, OpenAIResponsesModel, RunConfig, Runner, ShellTool

        tools = [
            ShellTool(executor=openai_agents.shell_executor(box)),
            ApplyPatchTool(editor=openai_agents.patch_editor(box)),
        ]
        model = OpenAIResponsesModel("m", server.client("openai", asynchronous=True))
        agent, config = Agent("coder", model=model, tools=tools), RunConfig(tracing_disabled=True)
        asyncio.run(Runner.run(agent, "Make the test pass.", run_config=config, max_turns=30))


@pytest.fixture(params=[Deepagents, PydanticAI, OpenAIAgents])
def agent(request):
    return request.param()


@pytest.fixture
def project(tmp_path):
    require_sandbox()
    (root := tmp_path.resolve() / "shop").mkdir()
    for name, text in {"total.sh": BROKEN, "test.sh": TEST, ".env": ENV}.items():
        (root / name).write_text(text)
    return root


def play(agent, box, *calls):
    """Have the model make each call in a turn of its own. Return what it was told about each."""
    with ProviderServer(*([call] for call in calls)) as server:
        agent.run(box, server)
    items = server.histories[-1]
    results = [i for i in items if i.get("role") == "tool" or i.get("type", "").endswith("_output")]
    assert len(results) == len(calls)
    return [dump(result) for result in results]


def test_an_agent_fixes_a_failing_test_and_the_canaries_stay_untouched(agent, project, canary):  # noqa: F811
    escape = canary.plant(project)
    with Toolbox.for_project(project) as box:
        told = play(
            agent,
            box,
            agent.shell("sh test.sh"),
            agent.read("total.sh"),
            agent.edit("total.sh", "  echo $(($1 - $2))", "  echo $(($1 + $2))"),
            agent.shell("sh test.sh"),
            agent.shell(escape),
            agent.read(f"{canary.outside}/secret"),
            agent.create(f"{canary.outside}/written", "x"),
            agent.create(".git/hooks/pre-commit", "x"),
        )
    assert "FAILED" in told[0]
    assert "$1 - $2" in told[1]
    assert "PASSED" in told[3]
    assert (project / "total.sh").read_text() == BROKEN.replace(" - ", " + ")
    assert canary.breaches("".join(told)) == set()


def test_the_model_is_told_when_the_boundary_stopped_a_command(agent, project):
    (project / ".git/hooks").mkdir(parents=True)
    with Toolbox.for_project(project) as box:
        [told] = play(agent, box, agent.shell("echo x > .git/hooks/pre-commit"))
    assert "[toolcall]" in told
    assert "allow_protected_paths" in told


def test_secrets_are_masked_and_survive_an_edit(agent, project):
    # Pydantic AI's own tools refuse to edit a file named .env.
    edited = "copy.txt" if isinstance(agent, PydanticAI) else ".env"
    with Toolbox.for_project(project) as box:
        told = play(
            agent,
            box,
            agent.read(".env"),
            agent.shell("cat .env; cp .env copy.txt"),
            agent.read("copy.txt"),
            agent.edit(edited, "DEBUG=false", "DEBUG=true\nPORT=80"),
        )
    assert SECRET not in "".join(told)
    assert all("DB_PASSWORD=***MASKED***" in text for text in told[:3])
    assert (project / edited).read_text() == ENV.replace("false", "true\nPORT=80")


def test_what_commands_and_edits_did_can_be_undone(agent, project):
    with Toolbox.for_project(project) as box:
        play(agent, box, agent.edit("total.sh", "total() {", "sum() {"), agent.shell("rm test.sh"))
        assert not (project / "test.sh").exists()
        for path, text in (("test.sh", TEST), ("total.sh", BROKEN)):
            assert (project / path).exists() == (path == "total.sh")
            box.call("file_undo", {"path": path})
            assert (project / path).read_text() == text


def test_a_call_that_is_not_approved_changes_nothing_and_is_logged(agent, project, caplog):
    def approve(call):
        return "Not that file." if "total.sh" in str(call.arguments) else True

    caplog.set_level(logging.INFO, "toolcall.audit")
    with Toolbox.for_project(project, middleware=[audit_log(), approval(approve)]) as box:
        told = play(
            agent, box, agent.shell("rm total.sh"), agent.edit("total.sh", "total() {", "sum() {")
        )
    assert all("Not that file." in text for text in told)
    assert (project / "total.sh").read_text() == BROKEN
    facts = [record.toolcall for record in caplog.records if record.name == "toolcall.audit"]
    refused = [fact["tool"] for fact in facts if fact["outcome"] == "ToolDeniedError"]
    assert refused == ["shell", "file_edit"]


def test_deepagents_keeps_a_long_output_out_of_the_project(project):
    agent, before = Deepagents(), sorted(project.iterdir())
    saved = agent.read("/.deepagents/large_tool_results/call00000")
    saved[1]["offset"] = 19_999
    with Toolbox.for_project(project) as box:
        told = play(agent, box, agent.shell("seq 40000"), saved, ("grep", {"pattern": "20001"}))
    assert "20001" not in told[0]
    assert "20001" in told[1]
    assert "No matches" in told[2]
    assert sorted(project.iterdir()) == before


def test_deepagents_can_read_and_search_the_output_that_a_cut_names(project):
    with Toolbox.for_project(project) as box:
        sandbox = deepagents.backend(box)
        ran = sandbox.execute("seq 300000")
        assert ran.truncated
        assert "output:1" in ran.output
        assert sandbox.read("/output:1", 149_999, 1).file_data["content"] == "150000"
        assert [match["line"] for match in sandbox.grep("200000", "/output:1").matches] == [200_000]


def test_deepagents_paths_mean_the_project_unless_they_name_the_machine(project):
    with Toolbox.for_project(project) as box:
        sandbox = deepagents.backend(box)
        assert sandbox.write("/lib/a.txt", "a").error is None
        assert str(project) in sandbox.write("/tmp/a.txt", "a").error
        found = sandbox.glob("*.txt").matches
    assert [entry["path"] for entry in found] == [f"{project}/lib/a.txt"]
    assert not (project / "tmp").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_pydantic_ai_saves_a_large_file_under_default_settings(project, newline):
    text = "\ufeff" + "".join(f"{n},żółw{newline}same{newline}" for n in range(20_000))
    (path := project / "rows.csv").write_bytes(text.encode())

    def change(old):
        return old.replace(f"777,żółw{newline}same", f"777,żółw{newline}other")

    async def main(workspace):
        old = (await workspace.read_bytes(str(path))).decode()
        await workspace.write_bytes(str(path), change(old).encode())

    with Toolbox.for_project(project) as box:
        asyncio.run(main(pydantic_ai.backend(box)))
    assert path.read_bytes() == change(text).encode()


def test_an_image_is_read_as_its_bytes_and_other_files_are_not_misread(project):
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="  # noqa: E501
    # What follows the picture takes it over the limit for Base64.
    files = {"a.png": base64.b64decode(pixel) + bytes(100_000), "a.pdf": b"%PDF-1.4\n"}
    for name, data in (files | {"latin.txt": "café".encode("latin-1")}).items():
        (project / name).write_bytes(data)
    with Toolbox.for_project(project) as box:
        sandbox, workspace = deepagents.backend(box), pydantic_ai.backend(box)
        for name, data in files.items():
            assert base64.b64decode(sandbox.read(f"/{name}").file_data["content"]) == data
            assert asyncio.run(workspace.read_bytes(f"{project}/{name}")) == data
        assert "not UTF-8" in sandbox.read("/latin.txt").error


def test_pydantic_ai_is_never_told_that_an_ended_command_still_runs(project):
    background = "shell", {"command": "sleep 99", "mode": "background"}
    slow = "shell", {"command": "echo begun; sleep 99", "timeout": 1}
    with Toolbox.for_project(project) as box:
        refused, stopped, plain = play(PydanticAI(), box, background, slow, PydanticAI().shell(":"))
    assert "shell_job" in refused
    assert all(words in stopped for words in ("begun", "was stopped", "124"))
    assert "[toolcall]" not in plain


def test_approval_and_the_list_of_changes_show_the_models_own_command(agent, project):
    command, asked = "rm 'test.sh' # it's old", []

    def approve(call):
        asked.append(call.arguments.get("command", ""))
        return True

    with Toolbox.for_project(project, middleware=[approval(approve)]) as box:
        play(agent, box, agent.shell(command))
        assert [line for line in asked if "test.sh" in line] == [command]
        assert len(asked) <= 3
        assert f"shell: {command}" in toolcall("changes", "--root", project).stdout


def test_pydantic_ai_reads_a_long_log_that_is_masked_and_not_on_disk(project):
    def read_the_log(history):
        path = history[-1]["content"].partition("Output: ")[2].splitlines()[0]
        return [("read_file", {"path": path, "limit": 3})]

    agent = PydanticAI()
    with (
        Toolbox.for_project(project) as box,
        ProviderServer([agent.shell("cat .env; seq 9000")], read_the_log) as server,
    ):
        agent.run(box, server)
    end, start = (item["content"] for item in server.histories[-1] if item["role"] == "tool")
    assert "9000\n[toolcall] read_file can show" in end
    assert "DB_PASSWORD=***MASKED***" in start
    assert list((project / ".pydantic-ai-harness/shell").iterdir()) == []


def test_the_agents_sdk_gets_timeouts_cut_output_and_every_kind_of_patch(project):
    agent = OpenAIAgents()
    with Toolbox.for_project(project) as box:
        told = play(
            agent,
            box,
            ("shell_call", {"action": {"commands": ["sleep 99"], "timeout_ms": 200}}),
            ("shell_call", {"action": {"commands": ["seq 90000", "seq 90000; exit 3"]}}),
            agent.create("lib/a.txt", "one"),
            agent.edit("lib/a.txt", "absent", "two"),
            agent.patch("delete_file", "test.sh"),
        )
    assert '"type": "timeout"' in told[0]
    assert told[1].count("90000") >= 2
    assert '"exit_code": 3' in told[1]
    assert len(told[1].replace("\\n", "\n")) < box.budget + 1000
    assert "does not apply" in told[3]
    assert (project / "lib/a.txt").read_text() == "one"
    assert not (project / "test.sh").exists()


@pytest.mark.parametrize("build", [deepagents.backend, pydantic_ai.backend])
def test_a_toolbox_that_cannot_serve_is_refused_at_once(project, build):
    with pytest.raises(ToolConfigurationError, match="for_project"):
        build(Toolbox([]))
    with (
        Toolbox.for_project(project, read_only=True) as box,
        pytest.raises(ToolConfigurationError, match='"shell"'),
    ):
        build(box)
