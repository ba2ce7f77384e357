"""shell: one command line, its result and its limits."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testing.cli import wait_until
from testing.readme import assert_documented, blocks, run_examples
from toolcall_shell_tool import shell, shell_job
from toolcall_shell_tool._settings import ShellJobSettings, ShellSettings
from toolcall_shell_tool._tool import ShellArguments
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolExecutionError,
    diagnose,
)
from toolcall_spi.testing import check_tool

README = Path(__file__).parents[1] / "README.md"
NO_SANDBOX = {"sandbox": "bubblewrap" if sys.platform == "darwin" else "sandbox-exec"}


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_the_contract(box):
    check_tool(box, {"command": "true"}, name="shell")
    check_tool(box, {"action": "list"}, name="shell_job")


def test_the_readme_is_true(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))
    assert_documented(README, ShellSettings, ShellJobSettings, ShellArguments)


def test_a_result_has_both_streams_and_the_exit_code(sh):
    assert sh("echo 'a b' | tr a-z A-Z; echo 'ошибка' >&2; exit 3") == {
        "exit_code": 3,
        "stdout": "A B\n",
        "stderr": "ошибка\n",
        "timed_out": False,
    }


@pytest.mark.parametrize(
    "command",
    ["\ufeffecho ok", "cat <<'END'\nok\nEND", "cat; echo ok", f": {'x' * 100_000}; echo ok"],
)
def test_command_lines_as_people_write_them(sh, command):
    assert sh(command)["stdout"] == "ok\n"


def test_a_leading_hyphen_is_no_option_of_the_shell(sh):
    assert sh("--version")["exit_code"] == 127


def test_changes_are_reported(sh, root):
    (root / "old").write_text("1")
    (root / "kept").write_text("1")
    changes = sh("rm old; echo 2 >> kept; echo 3 > new")["changes"]
    assert [changes[kind] for kind in ("added", "modified", "deleted")] == [
        ["new"],
        ["kept"],
        ["old"],
    ]
    assert "changes" not in sh("cat kept")


def test_secrets_are_masked_and_paths_are_true(sh, root):
    (root / ".env").write_text("API_KEY=k7Hq2mZp9xW4\n")
    for raw in (False, True):
        assert sh("cat .env; pwd", raw=raw)["stdout"] == f"API_KEY=***MASKED***\n{root}\n"


def test_raw_output_is_exact(sh):
    command = r"printf '\033[1ma\033[0m\r\nb\rc\377'"
    assert sh(command)["stdout"] == "a\nc\ufffd"
    assert sh(command, raw=True)["stdout"] == "\x1b[1ma\x1b[0m\r\nb\rc\ufffd"
    assert sh("seq 100000", raw=True)["stdout"].count("\n") == 100_000
    assert sh("seq 300000", raw=True)["truncated"]


def test_the_projects_own_programs_are_on_the_path(sh, root):
    program(root / "node_modules/.bin/lint", "echo outer")
    program(root / "node_modules/.bin/pack", "echo pack")
    program(root / "web/node_modules/.bin/lint", "echo inner")
    program(root / "vendor/bin/pint", "echo pint")
    program(root / "web/tools/bin/stan", "echo stan")
    (root / "web/composer.json").write_text(json.dumps({"config": {"vendor-dir": "tools"}}))
    program(root / "venv/bin/pytest", "echo $VIRTUAL_ENV")
    (root / "venv/pyvenv.cfg").touch()
    shown = sh("lint; pack; pint; stan; pytest", cwd="web")["stdout"]
    assert shown.split() == ["inner", "pack", "pint", "stan", str(root / "venv")]


def test_the_projects_bash_is_not_the_shell(sh, root, monkeypatch):
    program(root / "node_modules/.bin/bash", "echo project")
    monkeypatch.setenv("PATH", f"{root}/node_modules/.bin:{os.environ['PATH']}")
    assert sh("echo ok")["stdout"] == "ok\n"


def test_a_timeout_is_a_result_with_the_output_so_far(sh):
    result = sh("trap 'exit 0' TERM; echo started; sleep 300 & wait", timeout=1.5)
    assert (result["timed_out"], result["exit_code"]) == (True, 124)
    assert "shell_job" in result["notes"][0]


def test_a_timeout_is_capped_by_the_operator(make_box):
    box = make_box(shell={"default_timeout": 20, "max_timeout": 30})
    assert box.call("shell", {"command": "true", "timeout": 30})["exit_code"] == 0
    with pytest.raises(InvalidToolCallError, match=r"at most 30 .*max_timeout"):
        box.call("shell", {"command": "true", "timeout": 31})


def test_a_cancelled_call_says_what_it_changed(box, root):
    context = Context()
    with ThreadPoolExecutor() as pool:
        arguments = {"command": "touch begun; sleep 300"}
        call = pool.submit(box.call, "shell", arguments, context=context)
        wait_until((root / "begun").exists)
        context.cancel()
        with pytest.raises(ToolExecutionError, match=r"(?s)cancelled.*added begun"):
            call.result()


def test_a_server_left_in_the_background_is_pointed_to_the_job_tool(sh):
    assert "shell_job" in sh("sleep 300 &")["notes"][0]
    assert "notes" not in sh("true && true 2>&1; true & wait")


def test_runners_are_told_that_nobody_is_there(sh):
    assert sh("echo $CI $GIT_TERMINAL_PROMPT $PAGER")["stdout"] == "true 0 cat\n"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"command": " \n"}, "empty"),
        ({"command": "a\0b"}, "NUL"),
        ({"command": "я" * 70_000}, "file"),
        ({"command": "true", "cwd": ".."}, "cwd"),
        ({"command": "true", "cwd": "missing"}, "cwd"),
        ({"command": "true", "timeout": -1}, "timeout"),
    ],
)
def test_bad_calls(box, arguments, reason):
    with pytest.raises(InvalidToolCallError, match=reason):
        box.call("shell", arguments)


@pytest.mark.parametrize("call", [("shell", {}), ("shell_job", {"action": "start"})])
def test_without_a_sandbox_nothing_runs(make_box, root, call):
    with pytest.raises(ToolConfigurationError, match="confine"):
        make_box(project=NO_SANDBOX).call(call[0], {"command": "touch ran", **call[1]})
    assert not (root / "ran").exists()


def test_another_shell_can_be_chosen_and_a_mistyped_one_is_reported(make_box, root):
    assert (
        make_box(shell={"shell_path": "sh"})
        .call("shell", {"command": "echo $0"})["stdout"]
        .endswith("/sh\n")
    )
    config = {"shell": {"shell_path": "/bin/bsah"}}
    with pytest.raises(ToolConfigurationError, match="bsah"):
        make_box(**config).call("shell", {"command": "true"})
    [check] = diagnose(root, config, factories=[shell, shell_job])
    assert not check.ok
    assert "shell_path" in check.detail


def test_doctor_finds_the_shell_and_the_sandbox(root):
    checks = diagnose(root, factories=[shell, shell_job])
    assert {check.name: check.ok for check in checks} == {"shell": True, "sandbox": True}


def test_a_root_from_the_home_folder(root):
    box = Toolbox.from_config({"shell": {"base_path": "~/code/shop"}}, factories=[shell])
    assert box.call("shell", {"command": "pwd"})["stdout"] == f"{root}\n"
    box.close()
