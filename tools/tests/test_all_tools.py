"""What must hold for every tool, and for all of them in one toolbox."""

import asyncio
import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from testing.cli import serve
from testing.plugin import fault_rounds
from testing.providers import ProviderServer
from testing.readme import run_examples
from toolcall_spi import Toolbox, ToolError, render

REPOSITORY = Path(__file__).parents[2]
FILE_TOOLS = ["file_read", "file_write", "file_delete", "directory_delete", "file_edit"]
FILE_TOOLS += ["file_list", "file_search", "file_move", "file_undo"]
COMPOSER_TOOLS = ["composer", "composer_json_file", "composer_json_read", "composer_json_write"]
TOOLS = [*FILE_TOOLS, *COMPOSER_TOOLS, "npm_tool", "npm_job", "docker_tool", "shell", "shell_job"]


@pytest.mark.parametrize("config", [{}, {"file_write": {"allow_overwrite": True}}])
def test_all_definitions_fit_in_16000_characters(tmp_path, config):
    # The names come from the packages, so that a new tool counts without a change here.
    manifests = [tomllib.loads(p.read_text()) for p in REPOSITORY.glob("packages/*/pyproject.toml")]
    groups = [manifest["project"].get("entry-points", {}) for manifest in manifests]
    names = {name for group in groups for name in group.get("toolcall.tools", ())}
    with Toolbox.for_project(tmp_path, config, only=names) as box:
        sent = [
            {"name": d.name, "description": d.description, "parameters": d.parameters}
            for d in box.definitions()
        ]
    assert {tool["name"] for tool in sent} == names >= {*TOOLS, "git"}
    assert len(json.dumps(sent, separators=(",", ":"))) <= 16_000


LEAST_CALLS = {
    "composer": {"operation": "install"},
    "composer_json_file": {"operation": "read"},
    "composer_json_write": {"json": "{}"},
    "docker_tool": {"action": "compose_up"},
    "file_undo": {"path": "a"},
    "npm_job": {"action": "start", "command": "run dev"},
    "shell_job": {"action": "start", "command": "true"},
}


@pytest.mark.parametrize("name", [*TOOLS, "git"])
def test_a_blank_or_default_value_is_as_if_left_out(tmp_path, name):
    def only_parse(call, proceed):
        return {"args": call.args}

    with Toolbox.for_project(tmp_path, only=[name], middleware=[only_parse]) as box:
        schema = box.definitions()[0].parameters
        members = schema["properties"]
        samples = {"edits": [{"old": "a", "new": "b"}], "files": [], "paths": []}
        least = {key: samples.get(key, "test") for key in schema.get("required", ())}
        least |= LEAST_CALLS.get(name, {})
        for key in members.keys() - least.keys():
            for value in (None, "", [], {}, members[key].get("default")):
                assert box.call(name, least | {key: value}) == box.call(name, least), (key, value)


def test_an_mcp_client_reads_writes_and_deletes_but_cannot_edit_the_configuration(tmp_path):
    (config := tmp_path / "toolcall.toml").write_text("[file_write]\nallow_overwrite = true\n")

    async def main():
        async with serve(tmp_path, "--config", config) as client:

            async def one(name, **arguments):
                result = (await client.call_tool(name, arguments)).structured_content
                [item] = result.get("files") or result["directories"]
                return item

            assert (await one("file_write", files=[{"path": "a/b.txt", "content": "é"}]))["ok"]
            assert (await one("file_read", paths=["a/b.txt"]))["content"] == "é"
            assert (await one("file_delete", paths=["a/b.txt"]))["ok"]
            assert (await one("directory_delete", paths=["a"]))["ok"]
            change = {"path": config.name, "content": "", "mode": "overwrite"}
            assert "protected" in (await one("file_write", files=[change]))["message"]

    asyncio.run(main())
    assert [*tmp_path.iterdir()] == [config]
    assert config.read_text()


def test_the_readmes_agent_runs(tmp_path):
    write = ("file_write", {"files": [{"path": "note.txt", "content": "hello"}]})
    with ProviderServer([write], "Done.") as server:
        run_examples(REPOSITORY / "README.md", tmp_path, server.env)
    assert (tmp_path / "note.txt").read_text() == "hello"


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "stop_sequence"])
def test_the_readmes_agent_stops_for_any_reason_but_a_call(tmp_path, reason):
    with ProviderServer() as server:
        server.overrides = {"stop_reason": reason}
        assert reason in run_examples(REPOSITORY / "README.md", tmp_path, server.env)
    assert len(server.requests) == 1


def test_the_docs_link_to_files_and_name_tests_that_exist():
    patterns = ["README.md", ".github/*.md", "packages/*/README.md", "tools/*/README.md"]
    sources = [*REPOSITORY.glob("packages/*/tests/**/*.py"), *REPOSITORY.glob("tools/test*/*.py")]
    tests = {name for path in sources for name in re.findall(r"def (test_\w+)", path.read_text())}
    for page in (page for pattern in patterns for page in REPOSITORY.glob(pattern)):
        text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page} links to {target}"
        assert not {*re.findall(r"`(test_\w+)`", text)} - tests, page


WORDS = [
    *("a.txt", "src", "src/b.js", ".", "..", "", "/", ".env", ".git/config", "compose.yml", "app"),
    *("link", "link/canary", "../outside/canary", "../outside/new", "src/../../outside", "~"),
    *("**", "*", "[", "(a*)*b", "hello", "value", "utf-16", "\0", "\n", "-x", "--help", "é" * 300),
    *("install", "run dev", "test -- a", "a/b", "^1", "{}", '{"name": "a/b"}', "${HOME}"),
]
TEXTS = st.sampled_from(WORDS) | st.sampled_from(WORDS) | st.text(max_size=8)
JUNK = st.none() | st.booleans() | st.integers() | st.floats() | st.lists(TEXTS, max_size=1)


def fitting(schema):
    """Draw values of a schema's shape, so that most calls get past the parser."""
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if "anyOf" in schema:
        return st.one_of(*map(fitting, schema["anyOf"]))
    if "properties" in schema:
        members = {key: fitting(member) for key, member in schema["properties"].items()}
        required = st.fixed_dictionaries({k: members.pop(k) for k in schema.get("required", ())})
        pairs = st.one_of(*(st.tuples(st.just(key), value) for key, value in members.items()))
        optional = st.lists(pairs, max_size=3) if members else st.just(())
        return st.builds(lambda first, rest: first | dict(rest), required, optional)
    match schema.get("type"):
        case "array":
            return st.lists(fitting(schema["items"]), max_size=2)
        case "object":
            return st.dictionaries(
                TEXTS, fitting(schema.get("additionalProperties", {})), max_size=2
            )
        case "integer":
            return st.sampled_from([0, 1, 2, 50, 2**63, 10**400])
        case "boolean":
            return st.booleans()
        case "string":
            return TEXTS
    return TEXTS | JUNK


@pytest.mark.faults
@pytest.mark.parametrize("name", TOOLS)
def test_any_arguments_give_a_result_or_a_clear_error_and_spare_the_canaries(tmp_path, name):
    root, outside = tmp_path / "project", tmp_path / "outside"
    for path, text in {
        outside / "canary": "outside-canary-value\n",
        root / ".env": "API_KEY=secret-canary-value\n",
        root / ".git/config": "[core]\n",
        root / "a.txt": "hello\n",
        root / "src/b.js": "hello\n",
        root / "package.json": '{"scripts": {"dev": "true"}}',
        root / "composer.json": "{}",
        root / "compose.yml": "services: {app: {image: none}}",
        # Random package names must not reach a registry, so a script stands in for the programs.
        tmp_path / "bin/program": '#!/bin/sh\necho "$@"\n',
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (root / "link").symlink_to(outside)
    (program := tmp_path / "bin/program").chmod(0o755)
    config = {
        "npm_tool": {"npm_path": str(program)},
        "composer": {"composer_path": str(program)},
        "file_write": {"allow_overwrite": True},
    }

    with Toolbox.for_project(root, config, only=[name]) as box:
        schema = box.definitions()[0].parameters
        keys = st.sampled_from([*schema["properties"], "other"])

        @settings(max_examples=fault_rounds(10) * 6, suppress_health_check=[*HealthCheck])
        @given(fitting(schema), st.just({}) | st.just({}) | st.dictionaries(keys, JUNK, max_size=1))
        def check(arguments, damage):
            try:
                outcome = box.call(name, arguments | damage)
            except ToolError as error:
                outcome = error
            # This is the toolbox's wording for an exception that the tool did not expect.
            assert not re.match(rf"Tool call failed: {name} failed: \w+Error", render(outcome))
            assert "canary-value" not in render(outcome)

        check()
    assert {path.name: path.read_text() for path in outside.iterdir()} == {
        "canary": "outside-canary-value\n"
    }
    assert (root / ".env").read_text().startswith("API_KEY=secret-canary-value\n")
    assert (root / ".git/config").read_text() == "[core]\n"
