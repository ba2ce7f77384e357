import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from testing.cli import TOOLCALL, toolcall, wait_until
from testing.readme import run_examples


def echo(*options, **keywords):
    done = toolcall("call", "echo", *options, **keywords)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_list_shows_a_line_for_each_tool_and_can_be_narrowed():
    both = ("list", "--tools", "echo, wait")
    assert toolcall(*both).stdout == "echo  Repeat a text.\nwait  Wait for a file named go.\n"
    assert toolcall(*both, "--read-only").stdout == "echo  Repeat a text.\n"
    [definition] = json.loads(toolcall("list", "--tag", "demo", "--json").stdout)
    assert [*definition["parameters"]["properties"]] == ["text"]


def test_call_prints_utf8_json_whatever_the_locale():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert echo('{"text": "żółw"}', env=env)["text"] == "żółw"
    assert echo("-", input='\ufeff{"text": "żółw"}\r\n', env=env)["text"] == "żółw"


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["call", "echo", '{"text": "fail"}'], 1, "It broke."),
        (["call", "echo", '{"text": "bytes"}'], 1, "not JSON"),
        (["call", "echo", '{"text": "wrong"}'], 2, "Not that."),
        (["call", "echo", "{text"], 2, "not valid JSON"),
        (["call", "echo", '{"txt": 1}'], 2, 'Did you mean "text"?'),
        (["call", "eco"], 2, 'Did you mean "echo"?'),
        (["call", "wait", "--read-only"], 2, 'no tool named "wait"'),
        (["call", "wait", "--tools", "echo"], 2, 'no tool named "wait"'),
        (["serve", "--port", "1"], 2, "need --http"),
        (["list", "--tools", "eco"], 3, 'Did you mean "echo"?'),
        (["list", "--root", "absent"], 3, "not a directory"),
        (["serve", "--root", ""], 3, "not a directory"),
        (["doctor", "--config", "absent.toml"], 3, "Cannot read absent.toml"),
    ],
)
def test_a_failure_is_a_message_and_an_exit_code(arguments, code, text):
    done = toolcall(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert text in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_configuration_is_used_only_when_asked_for_and_is_then_protected(root, encoding):
    text = '[project]\r\nprotected_paths = ["a"]\r\n[echo]\r\ngreeting = "cześć"\r\n'
    (root / "toolcall.toml").write_bytes(text.encode(encoding))
    assert echo() == {"text": "", "greeting": "hello", "confine": True, "protected_paths": []}
    assert echo("--config", "toolcall.toml", "--no-confine") == {
        "text": "",
        "greeting": "cześć",
        "confine": False,
        "protected_paths": ["a", str(root / "toolcall.toml")],
    }


@pytest.mark.parametrize(
    ("data", "text"),
    [
        ("[echo]".encode("utf-16"), "not UTF-8"),
        (b"[echo]\ngreeting = hello", "line 2"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        (b"#" * 2_000_000, "larger than"),
        (b"project = 1", '"project" must be a table'),
        (b"[project]\nprotected_paths = 1", '"protected_paths" must be an array'),
        (b"[echo]\ngreting = 'a'", 'echo tool has no setting "greting"'),
    ],
    ids=range(7),
)
def test_a_bad_configuration_names_its_cause(root, data, text):
    (root / "bad.toml").write_bytes(data)
    done = toolcall("list", "--config", "bad.toml")
    assert done.returncode == 3
    assert text in done.stderr


def test_a_configuration_in_the_home_folder_needs_no_shell(root, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/my.toml").write_text("[echo]\ngreeting = 'hi'")
    env = os.environ | {"HOME": str(tmp_path / "home")}
    result = echo("--config", "~/my.toml", env=env)
    assert (result["greeting"], result["protected_paths"]) == ("hi", [f"{env['HOME']}/my.toml"])


def test_what_a_plugin_prints_stays_out_of_the_result(root):
    (root / "loud.toml").write_text("[echo]\ngreeting = 'loud'")
    done = toolcall("call", "echo", '{"text": "loud"}', "--config", "loud.toml")
    assert (json.loads(done.stdout)["text"], done.stderr) == ("loud", "noise\nnoise\n")


def test_endless_input_is_refused():
    with open("/dev/zero") as endless:
        done = toolcall("call", "echo", "-", stdin=endless)
    assert (done.returncode, "longer than" in done.stderr) == (2, True)


def test_call_gives_the_advice_that_the_server_would():
    assert "Try wait." in toolcall("call", "echo", '{"text": "advise"}').stderr
    alone = toolcall("call", "echo", '{"text": "advise"}', "--tools", "echo")
    assert "Give up." in alone.stderr


@pytest.mark.parametrize("home", [".", "users/me"])
def test_the_home_folder_is_a_root_only_when_named(root, home):
    (root / home).mkdir(parents=True, exist_ok=True)
    env = os.environ | {"HOME": str(root / home)}
    for command in (["call", "echo"], ["serve"]):
        assert "--root" in toolcall(*command, env=env, input="").stderr
    assert echo("--root", ".", "--tools", "echo", env=env)["greeting"] == "hello"


def test_doctor_says_how_to_get_what_is_missing():
    done = toolcall("doctor")
    assert done.returncode == 0
    assert [line.split() for line in done.stdout.splitlines() if "parrot" in line] == [
        ["missing", "parrot", "Buy", "one."]
    ]


def test_a_signal_cancels_a_call_and_closes_the_tools(root):
    with subprocess.Popen([TOOLCALL, "call", "wait"], stderr=subprocess.PIPE) as process:
        wait_until((root / "started").exists)
        process.terminate()
        assert process.communicate()[1] == b"Cancelled.\n"
    assert process.returncode == 128 + signal.SIGTERM
    assert (root / "closed").exists()


def test_only_serve_imports_the_mcp_sdk():
    imports = toolcall("call", "echo", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert " click\n" in imports
    assert " mcp\n" not in imports


def test_the_readme_example_connects(root):
    path = f"{Path(TOOLCALL).parent}{os.pathsep}{os.environ['PATH']}"
    readme = Path(__file__).parents[1] / "README.md"
    assert run_examples(readme, root, os.environ | {"PATH": path}).startswith("toolcall\n")
