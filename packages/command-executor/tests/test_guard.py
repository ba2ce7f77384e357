"""Nothing is planted for the host to run."""

import os
import subprocess

import pytest

from toolcall_command_executor import Command, Executor
from toolcall_safe_path import PathPolicy, Root


def run(executor, script):
    return executor.run(Command(["sh", "-c", script]))


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("name", [".git/config", ".mcp.json", ".vscode/tasks.json", "a/.git/HEAD"])
def test_an_existing_protected_path_is_read_only(confined, project, name):
    write(project / name, "old")
    top = name.rpartition("/")[0] or name
    outcome = run(
        confined,
        f"cat {name}; echo x > {name}; ln {name} h && echo x > h; mv {top} b; rm -rf {top}",
    )
    assert outcome.stdout == "old"
    assert not any("aside" in note for note in outcome.notes)
    assert (project / name).read_text() == "old"


@pytest.mark.parametrize("name", [".git", ".envrc", ".claude", "deep/er/.git"])
def test_a_new_protected_path_is_moved_aside_and_reported(executor, project, name):
    (note,) = run(executor, f"mkdir -p deep/er; echo planted > {name}").notes
    assert not (project / name).exists()
    (moved,) = project.glob(f"{name}.blocked-*")
    assert moved.read_text() == "planted\n"
    assert moved.name in note
    assert "allow_protected_paths" in note


@pytest.mark.parametrize("mode", ["500", "000"])
def test_that_holds_after_a_stop_and_in_a_closed_folder(executor, project, mode):
    script = f"mkdir .vscode; chmod {mode} .; echo ready; sleep 300"
    process = executor.start(Command(["sh", "-c", script]))
    assert process.wait_for("ready")
    assert len(process.stop().notes) == 1
    assert not (project / ".vscode").exists()


def test_a_sweep_acts_while_the_program_runs_and_not_afterwards(executor, project):
    process = executor.start(Command(["sh", "-c", "mkdir .vscode; echo ready; sleep 300"]))
    with process:
        assert process.wait_for("ready")
        assert [note.split()[0] for note in process.sweep()] == [".vscode"]
        assert not (project / ".vscode").exists()
        assert process.stop().notes == ()
    (project / ".vscode").mkdir()
    assert process.sweep() == ()
    assert (project / ".vscode").exists()


def test_many_new_paths_are_all_moved_and_briefly_reported(plain, project):
    notes = run(plain, "mkdir -p " + " ".join(f"{n}/.git" for n in range(30))).notes
    assert (len(notes), notes[-1]) == (11, "There were 20 more protected paths.")
    assert list(project.glob("*/.git")) == []


def test_a_dependency_may_have_a_git_folder(executor):
    record = """echo '{"packages": []}' >libs/composer/installed.json"""
    outcome = run(executor, f"mkdir -p libs/a/.git libs/composer node_modules/b/.git; {record}")
    assert (outcome.ok, outcome.notes) == (True, ())


def test_the_operator_can_allow_a_protected_path(project, policy):
    write(project / ".idea/old")
    root = Root(project, PathPolicy(allow_protected_paths=(".vscode", ".idea", "a/.git")))
    outcome = run(Executor(root, policy), "mkdir -p .vscode a/.git && touch .idea/new")
    assert (outcome.ok, outcome.notes) == (True, ())


def test_a_protected_link_is_put_back(confined, project):
    write(project / "config/claude/settings.json", "old")
    (project / ".claude").symlink_to("config/claude")
    outcome = run(confined, "echo x > .claude/settings.json; rm .claude && mkdir .claude")
    assert os.readlink(project / ".claude") == "config/claude"
    assert (project / ".claude/settings.json").read_text() == "old"
    assert outcome.notes or not outcome.ok


@pytest.mark.parametrize("swap", ["mkdir -p tools/hooks", "mkdir -p e/hooks; ln -s e tools"])
def test_hooks_cannot_be_replaced_by_renaming_the_folder_above(confined, project, swap):
    write(project / ".git/config", "[core]\nhooksPath = tools/hooks\n")
    write(project / "tools/hooks/lint")
    run(confined, f"mv tools old; {swap}; touch tools/hooks/pre-commit")
    assert not (project / "tools/hooks/pre-commit").exists()


def test_a_repository_that_only_moved_is_left_alone(executor, project):
    write(project / "a/.git/HEAD")
    assert run(executor, "mv a b").notes == ()
    assert len(list(project.glob("*/.git/HEAD"))) == 1


@pytest.mark.parametrize("hooks", ["../src", "."])
def test_a_planted_repository_cannot_hide_or_get_other_folders_moved(executor, project, hooks):
    write(project / "src/main.js")
    script = f"mkdir -p a/.git; printf '[core]\\nhooksPath = {hooks}\\n' > a/.git/config"
    assert len(run(executor, script).notes) == 1
    assert not (project / "a/.git").exists()
    assert sorted(os.listdir(project)) == ["a", "src"]


def test_what_the_user_saves_meanwhile_stays(plain, project):
    write(project / ".mcp.json", "old")
    guard = plain.guard()
    assert guard.paths == (project / ".mcp.json",)
    write(project / "saved", "new")
    (project / "saved").replace(project / ".mcp.json")
    write(project / ".idea/run.xml")
    assert [note.split()[0] for note in guard.finish()] == [".idea"]
    assert (project / ".mcp.json").read_text() == "new"


@pytest.mark.needs("git")
def test_git_works_inside_and_sees_no_trace_of_the_sandbox(confined, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    status = ["git", "status", "--porcelain", "--ignored"]
    inside = confined.run(Command(status))
    assert (inside.ok, inside.stdout) == (True, "")
    assert subprocess.check_output(status, cwd=project) == b""
