"""Which commands run, and what a refusal says."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testing.readme import assert_documented, blocks, run_examples
from toolcall_git_tool import git
from toolcall_git_tool._request import Changing, parse
from toolcall_git_tool._tool import GitArguments, GitSettings
from toolcall_git_tool._vocabulary import CHANGING
from toolcall_spi import InvalidToolCallError, Toolbox, ToolExecutionError, diagnose
from toolcall_spi.testing import check_tool

pytestmark = pytest.mark.needs("git")
README = Path(__file__).parents[1] / "README.md"


def test_the_readme_is_true(tmp_path):
    assert run_examples(README, tmp_path) == blocks(README, "text")[0]
    assert_documented(README, GitArguments, GitSettings)


def test_the_tool_keeps_the_contract(shop):
    check_tool(shop.box, {"command": "status", "cwd": "."})


def test_reading_commands_print_what_git_prints(shop):
    shop.person("tag", "-a", "-m", "First", "v1"), shop.person("branch", "topic")
    shop.commit({"app.js": "one\ntwo\n", "src/ü b.js": "x\n"})
    shop.put("app.js", "three\n"), shop.person("stash"), shop.put("app.js", "four\n")
    for command in [
        *("status -sb", "diff", "diff v1..HEAD --stat", "log --oneline --graph --all", "log -p"),
        *("show v1:app.js", "blame -s app.js", "branch", "branch -avv", "tag", "tag -n1"),
        *("stash list", "stash show -p", "stash show", "reflog -2", "describe", "rev-parse HEAD"),
        *("ls-files", "branch --contains v1", "diff --color=never --text", "shortlog -sn HEAD"),
    ]:
        assert shop.box.is_read_only("git", {"command": command})
        expected = shop.person("-c", "core.quotePath=false", *command.split())
        assert shop.ok(f"git {command}") == {"exit_code": 0, "stdout": expected, "stderr": ""}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("commit --amend -m x", "rewrite or drop history"),
        ("commit --amen -m x", "These options are"),
        ("rebase main", "rewrite or drop history"),
        ("reset --hard", "restore --staged"),
        ("reset HEAD~1", "revert"),
        ("branch -D topic", "rewrite or drop history"),
        ("checkout -B main v1", "rewrite or drop history"),
        ("checkout -f main", "throw away"),
        ("stash drop", "rewrite or drop history"),
        ("stash -a", "These options are"),
        ("reflog expire --all", "rewrite or drop history"),
        ("push origin main", "no network"),
        ("pull", "no network"),
        ("remote add origin x", "settings"),
        ("config core.hooksPath x", "settings"),
        ("-c core.hooksPath=x commit", "must come first"),
        ("-C .. status", "cwd"),
        ("merge -s evil topic", "These options are"),
        ("merge -- --strategy=evil", 'starts with "-"'),
        ("commit --author=x -m x", "user's own name"),
        ("commit -m", "needs a value"),
        ('commit -m "$(cat <<EOF\nx\nEOF\n)"', "message itself"),
        ("add . && git commit", "&&"),
        ("diff --word-d", "secret files"),
        ("log --output=x", "secret files"),
        ("update-index --add x", "These are"),
        ("init elsewhere", "cwd"),
        ("init", "already"),
        ("add --chmod=+x app.js", "own mode"),
        ("stash branch x", "list, show, push"),
        ("log --check", "secret files"),
    ],
)
def test_a_refusal_gives_the_reason(shop, command, reason):
    with pytest.raises(InvalidToolCallError, match=reason):
        shop.call(command)


WORDS = st.sampled_from(["--", "-am", "-m", "-b", "--amend", "-sx", "--exec=x", "pop"])


@given(
    st.sampled_from([*CHANGING, "checkout", "reset"]),
    st.lists(WORDS | st.text("-=amx", max_size=4), max_size=5),
)
def test_a_changing_command_has_only_listed_options(name, words):
    try:
        request = parse([name, *words], lambda word: "path" if word == "x" else "branch")
    except InvalidToolCallError:
        return
    if isinstance(request, Changing):
        allowed = CHANGING[request.name.split()[0]].replace("=", "").split()
        assert all(name in allowed for name, _ in request.options)
        assert request.takes_paths or all(w == "-" or w[:1] != "-" for w in request.operands)


def test_shortlog_needs_no_revision(shop):
    assert shop.ok("shortlog -sn")["stdout"].split() == ["1", "The", "Owner"]


def test_without_a_repository_the_model_is_told_to_make_one(tmp_path, open_shop):
    shop = open_shop(tmp_path / "new")
    with pytest.raises(InvalidToolCallError, match="init"):
        shop.call("status")
    shop.put("a.js"), shop.ok("init"), shop.ok("add ."), shop.ok("reset"), shop.ok("add a.js")
    shop.ok("commit -m First")
    assert shop.ok("branch -m trunk") == {"exit_code": 0, "stdout": "", "stderr": ""}
    assert shop.person("log", "--format=%s by %an%d") == "First by The Owner (HEAD -> trunk)\n"


def test_doctor_tells_whether_git_starts(shop, tmp_path):
    old = tmp_path / "tools/git"
    old.parent.mkdir()
    old.write_text("#!/bin/sh\necho 'unknown option: --config-env' >&2; exit 129\n")
    old.chmod(0o755)
    assert all(check.ok for check in diagnose(shop.path, factories=[git]))
    check = diagnose(shop.path, {"git": {"git_path": str(old)}}, factories=[git])[0]
    assert (check.ok, "2.31" in check.detail) == (False, True)


def test_a_call_that_takes_too_long_names_the_setting(shop):
    shop.person("config", "filter.slow.clean", "sleep 300")
    shop.put(".gitattributes", "* filter=slow\n"), shop.put("app.js", "two\n")
    with (
        Toolbox.for_project(shop.path, {"git": {"default_timeout": 1}}, factories=[git]) as box,
        pytest.raises(ToolExecutionError, match="default_timeout"),
    ):
        box.call("git", {"command": "diff"})
