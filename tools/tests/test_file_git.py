"""Git's settings, with the file tools and scripts used together."""

import json
import subprocess

import pytest

from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("npm", "git")


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, capture_output=True, text=True, check=False)


def run_script(root, script, files=()):
    (root / "package.json").write_text(json.dumps({"scripts": {"go": script}}))
    with Toolbox.for_project(root, only=["file_write", "npm_tool"]) as box:
        for path, content in files:
            [item] = box.call("file_write", {"files": [{"path": path, "content": content}]})[
                "files"
            ]
            assert item["ok"]
        return json.dumps(box.call("npm_tool", {"command": "run go"}))


def test_a_bare_repository_that_a_script_completes_loses_the_setting_that_runs(tmp_path):
    settings = "[core]\nfsmonitor = planted\n[user]\nname = kept\n"
    files = [("docs/HEAD", "ref: refs/heads/main\n"), ("docs/config", settings)]
    assert "docs/config.blocked-" in run_script(tmp_path, "cd docs; mkdir objects refs", files)
    assert git(tmp_path / "docs", "config", "--local", "-l").stdout == "user.name=kept\n"


def test_an_existing_bare_repository_is_read_only_to_scripts(tmp_path):
    git(tmp_path, "init", "--bare", "origin")
    result = run_script(
        tmp_path, "git -C origin config canary.planted yes; git -C origin config -l"
    )
    assert "core.bare=true" in result
    assert git(tmp_path / "origin", "config", "canary.planted").stdout == ""


def test_a_token_in_a_remote_is_masked_in_a_scripts_output(tmp_path):
    token = "a1b2c3d4e5f6a7b8c9d0e1f2"
    git(tmp_path, "init")
    git(tmp_path, "remote", "add", "origin", f"https://{token}@example.invalid/shop")
    result = run_script(tmp_path, "git remote -v")
    assert "example.invalid/shop" in result
    assert token not in result
