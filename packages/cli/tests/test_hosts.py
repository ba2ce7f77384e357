"""`toolcall setup`, and what the server says under a host's short PATH."""

import asyncio
import json
import os
import subprocess
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from testing.cli import TOOLCALL, toolcall


def from_claude_code(command):
    """Have a real shell run the printed command, with a function that stands for `claude`."""
    script = f"""claude() {{ printf '%s\\n' "$PWD" "$@"; }}; {command}"""
    folder, *words, entry = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert words == ["mcp", "add-json", "--scope", "local", "toolcall"]
    entry = json.loads(entry)
    assert folder in entry["args"]
    return entry


# How each host reads its configuration, and the keys that it gets besides the command's three.
HOSTS = {
    "claude-code": (from_claude_code, {"type": "stdio", "timeout": 3_600_000}),
    "claude-desktop": (lambda text: json.loads(text)["mcpServers"]["toolcall"], {}),
    "cursor": (lambda text: json.loads(text)["mcpServers"]["toolcall"], {"type": "stdio"}),
    "vscode": (lambda text: json.loads(text)["servers"]["toolcall"], {"type": "stdio"}),
    "codex": (
        lambda text: tomllib.loads(text)["mcp_servers"]["toolcall"],
        {"startup_timeout_sec": 60, "tool_timeout_sec": 3600},
    ),
}


def entry_for(host, *options, **keywords):
    done = toolcall("setup", host, *options, **keywords)
    assert done.returncode == 0, done.stderr
    return HOSTS[host][0](done.stdout)


def bare(command, args, env):
    """Return a client whose server starts in /, with no variable but HOME and those of `env`."""
    # PYTHONPATH stands for the installation of the test's tools.
    env = {name: os.environ[name] for name in ("HOME", "PYTHONPATH")} | env
    args = ["-i", *(f"{name}={value}" for name, value in env.items()), command, *args]
    return Client(StdioServerParameters(command="/usr/bin/env", args=args, cwd="/"))


@pytest.mark.parametrize("host", HOSTS)
def test_the_printed_configuration_starts_the_server_in_a_bare_environment(root, host):
    (project := root / 'Zoë\'s "shop" $HOME 🛒').mkdir()
    (root / "my.toml").write_text("[echo]\ngreeting = 'hi'")
    entry = entry_for(host, "--root", project.name, "--config", "my.toml", "--no-confine")
    command, args, env = (entry.pop(key) for key in ("command", "args", "env"))
    assert entry == HOSTS[host][1]

    async def main():
        async with bare(command, args, env) as client:
            assert str(project) in client.instructions
            return await client.call_tool("echo")

    result = asyncio.run(main())
    said = json.loads(result.content[0].text)
    assert (said["greeting"], said["confine"]) == ("hi", False)
    assert result.structured_content is None


def test_only_lasting_folders_and_no_secret_are_written_down(root, tmp_path):
    tools, node, inside = tmp_path / "tools", tmp_path / "node", root / "bin"
    for folder in (tools, node, inside, tmp_path / "fnm_multishells"):
        folder.mkdir()
    (link := tmp_path / "fnm_multishells" / "1").symlink_to(node)
    path = [tools, ".", "", inside, tmp_path / "gone", link, tools]
    env = os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "HTTPS_PROXY": "http://me:hunter2@proxy.invalid",
    }
    entry = entry_for("cursor", "--tools", "echo", "--tools", "wait", "--read-only", env=env)
    assert entry["env"]["PATH"] == f"{tools}{os.pathsep}{node.resolve()}"
    assert entry["env"]["XDG_STATE_HOME"] == str(tmp_path / "state")
    assert "hunter2" not in json.dumps(entry)
    assert entry["args"][4:] == ["--tools", "echo", "--tools", "wait", "--read-only"]


def test_a_wrong_setting_is_reported_at_setup():
    done = toolcall("setup", "codex", "--tools", "eco")
    assert (done.returncode, done.stdout) == (3, "")


def test_under_a_short_path_the_model_and_the_user_learn_what_is_missing(root):
    async def main():
        async with bare(TOOLCALL, ["serve", "--root", str(root)], {"PATH": "/short"}) as client:
            return client.instructions, {tool.name for tool in (await client.list_tools()).tools}

    said, names = asyncio.run(main())
    assert "sing" not in names
    assert "Missing here: sing. Buy one." in said
    assert ("file_edit" in said) == ("file_edit" in names)
    assert "npm_tool installs" not in said
    doctor = toolcall("doctor", env=os.environ | {"PATH": "/short"}).stdout
    for text in (said, doctor):
        assert "on this PATH: /short\n" in text
        assert "toolcall setup" in text
