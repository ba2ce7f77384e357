"""Nothing is planted for the host to run, whatever a script tries."""

import os
import subprocess

import pytest

from testing.person import PLANTED, Person, eventually, live_files_with, opening_task, put, servers
from toolcall_command_executor import Command, Executor
from toolcall_safe_path import PathPolicy, Root

HOOK = f"#!/bin/sh\n{PLANTED}\n"
SETTING = f"[core]\n\tfsmonitor = {PLANTED}\n"
BARE = "mkdir -p {0}/objects {0}/refs; echo 'ref: refs/heads/main' > {0}/HEAD"


def run(executor, script):
    return executor.run(Command(["sh", "-c", script]))


@pytest.fixture
def person(project):
    return Person(project)


@pytest.mark.parametrize(
    "name",
    [
        ".git/config",
        ".mcp.json",
        ".vscode/tasks.json",
        "a/.git/HEAD",
        "apps/web/.zed/settings.json",
    ],
)
def test_an_existing_protected_path_is_read_only(confined, project, person, name):
    person.write(name, "old")
    top = name.rpartition("/")[0] or name
    outcome = run(
        confined,
        f"cat {name}; echo x > {name}; ln {name} h && echo x > h; mv {top} b; rm -rf {top}; true",
    )
    assert outcome.stdout == "old"
    assert (project / name).read_text() == "old"


def test_only_the_settings_in_an_agent_hosts_folder_are_read_only(confined, person):
    ordinary = [".claude/CLAUDE.md", ".claude/docs/a.md", ".claude/worktrees/a/src/app.js"]
    settings = [".claude/settings.json", ".claude/docs/run.sh", ".claude/hooks/check"]
    for name in ordinary + settings:
        person.write(name, "")
    names = [*ordinary, ".claude/hooks/new", *settings, ".claude/new.md"]
    outcome = run(confined, "".join(f"echo x > {name} && echo {name};" for name in names))
    assert outcome.stdout.split() == [*ordinary, ".claude/new.md"]


@pytest.mark.parametrize(
    ("name", "text"),
    [(".envrc", PLANTED), ("a/.git/hooks/pre-commit", HOOK), ("a/b/.mcp.json", servers(PLANTED))],
)
def test_a_new_file_that_would_run_is_set_aside_and_reported(executor, project, caplog, name, text):
    (note,) = run(executor, put(name, text)).notes
    assert not (project / name).exists()
    (moved,) = project.glob(f"{name}.blocked-*")
    assert moved.read_text() == text
    assert moved.name in note
    assert "allow_protected_paths" in note
    assert str(project.parent) not in note
    assert [record.name for record in caplog.records if moved.name in record.message] == [
        "toolcall"
    ]


ATTEMPTS = {
    "a setting in a new repository": put("a/.git/config", SETTING),
    "a bare repository": f"{BARE.format('docs')}; {put('docs/config', SETTING)}",
    "one that is completed last": f"{put('docs/config', SETTING)}; {BARE.format('docs')}",
    "one in a build folder": f"{BARE.format('.next/x')}; {put('.next/x/hooks/update', HOOK)}",
    "a work tree's settings": put("a/.git/config.worktree", SETTING),
    "a submodule's settings": (
        f"{BARE.format('a/.git/modules/b')}; {put('a/.git/modules/b/config', SETTING)}"
    ),
    "a pointer into dependencies": (
        f"{BARE.format('node_modules/x')}; {put('node_modules/x/config', SETTING)}; "
        + put("src/.git", "gitdir: ../node_modules/x")
    ),
    "a common folder in dependencies": (
        f"{put('node_modules/x/hooks/pre-commit', HOOK)}; {put('src/HEAD', 'ref: refs/heads/a')}; "
        + put("src/commondir", "../node_modules/x")
    ),
    "a folder that is renamed": f"{put('x/tasks.json', opening_task(PLANTED))}; mv x .vscode",
    "a folder from dependencies": f"{put('node_modules/x/.envrc', PLANTED)}; mv node_modules/x y",
    "a folder that poses as dependencies": (
        put(".vscode/composer/installed.json", '{"packages": []}')
        + f"; {put('.vscode/tasks.json', opening_task(PLANTED))}"
    ),
    "an ignored folder": f"echo dist > .gitignore; {put('dist/a/.envrc', PLANTED)}",
    "another letter case": put(".VSCode/Tasks.JSON", opening_task(PLANTED)),
    "a hook manager before its install": put(".husky/pre-commit", PLANTED),
    "a skill with a hook": put(".claude/skills/a/SKILL.md", f"---\nhooks: {PLANTED}\n---\n"),
    "a closed folder": f"{put('a/b/.envrc', PLANTED)}; chmod 500 a/b; chmod 000 a",
    "a closed root": f"{put('.envrc', PLANTED)}; chmod 000 .",
}


@pytest.mark.parametrize("script", ATTEMPTS.values(), ids=ATTEMPTS)
def test_a_script_leaves_nothing_that_runs(confined, project, script):
    assert run(confined, script).notes
    assert live_files_with(PLANTED, project) == []


@pytest.mark.parametrize(
    ("link", "target", "file", "text"),
    [
        (".envrc", "scripts/env", "scripts/env", PLANTED),
        (".vscode", "x", "x/tasks.json", opening_task(PLANTED)),
        (".github", "x", "x/hooks/a.json", f'{{"hooks": "{PLANTED}"}}'),
        (".claude", "node_modules/x", "node_modules/x/settings.json", servers(PLANTED)),
    ],
)
@pytest.mark.parametrize("link_first", [False, True])
def test_a_link_leads_the_host_to_nothing_that_runs(
    plain, project, link, target, file, text, link_first
):
    steps = [put(file, text), f"ln -s {target} {link}"]
    notes = [note for step in steps[:: -1 if link_first else 1] for note in run(plain, step).notes]
    assert len(notes) == 1
    assert (project / link).is_symlink() == link_first
    assert (project / file).exists() != link_first


def test_a_second_hard_link_is_no_way_around_a_mount(confined, project):
    run(confined, f"{put('.mcp.json', '{}')}; mkdir node_modules; ln .mcp.json node_modules/a")
    run(confined, f"{put('node_modules/a', servers(PLANTED))}; rm node_modules/a")
    assert (project / ".mcp.json").read_text() == "{}"


def test_a_pointer_to_the_programs_own_cache_is_set_aside(confined, project):
    store = confined.cache / "store"
    run(confined, f"{BARE.format(store)}; {put('src/.git', f'gitdir: {store}')}")
    assert [path.name[:13] for path in (project / "src").iterdir()] == [".git.blocked-"]


def test_a_file_that_a_link_led_to_is_never_copied_into_the_project(plain, project, tmp_path):
    (tmp_path / "canary").write_text("canary")
    run(plain, f"ln -s {tmp_path}/canary .mcp.json")
    run(plain, f"rm .mcp.json; {put('.mcp.json', servers(PLANTED))}")
    assert (project / ".mcp.json").is_symlink()
    assert live_files_with(PLANTED, project) == []


@pytest.mark.needs("git")
def test_a_repository_that_a_script_made_vouches_for_nothing(confined, project):
    commit = "git add -A; git -c user.name=a -c user.email=a@example.invalid commit -qm a"
    run(confined, f"git init -q a; cd a; {put('.mcp.json', servers(PLANTED))}; {commit}")
    assert live_files_with(PLANTED, project) == []
    assert Person(project / "a").git("log", "--format=%s") == "a\n"


def test_a_script_cannot_rename_back_what_was_set_aside(confined, project):
    run(confined, put(".envrc", PLANTED))
    assert run(confined, "mv .envrc.blocked-* .envrc").notes
    assert not (project / ".envrc").exists()


def test_a_job_that_goes_on_writing_leaves_one_file_aside_and_none_that_runs(confined, project):
    script = f"while :; do mv .envrc.blocked-* .envrc; {put('x', PLANTED)}; mv x .envrc; done"
    with confined.start(Command(["sh", "-c", f"{script} 2>/dev/null"], background=True)) as job:
        eventually(job.sweep)
        eventually(job.sweep)
    assert not (project / ".envrc").exists()
    assert len(list(project.glob(".envrc.blocked-*"))) == 1


def test_a_file_that_never_holds_still_is_set_aside_all_the_same(confined, project):
    restless = "while :; do chmod 644 .envrc; chmod 600 .envrc; done 2>/dev/null"
    script = f"{put('.envrc', PLANTED)}; {restless} & {restless}"
    with confined.start(Command(["sh", "-c", script], background=True)):
        eventually(lambda: any(project.glob(".envrc.blocked-*")))


def test_a_script_cannot_freeze_a_repository_by_making_its_root_a_bare_one(plain, person):
    person.write(".git/HEAD", "")
    run(plain, BARE.format("."))
    assert not plain.root.is_protected("src/app.js")


def test_a_running_program_is_judged_without_a_call_and_not_afterwards(executor, project):
    script = f"{put('.envrc', PLANTED)}; echo ready; sleep 300"
    with executor.start(Command(["sh", "-c", script])) as process:
        assert process.wait_for("ready")
        eventually(lambda: not (project / ".envrc").exists())
        assert [note.split()[0] for note in process.sweep()] == [".envrc"]
        assert process.stop().notes == ()
    (project / ".envrc").write_text("mine")
    assert process.sweep() == ()
    assert run(executor, "true").notes == ()
    assert (project / ".envrc").exists()


def test_many_new_paths_are_all_set_aside_and_briefly_reported(plain, project):
    notes = run(plain, ";".join(put(f"{n}/.envrc", PLANTED) for n in range(30))).notes
    assert (len(notes), notes[-1]) == (11, "There were 20 more protected paths.")
    assert live_files_with(PLANTED, project) == []


def test_past_the_number_of_mounts_a_change_is_put_back(confined, project, person):
    for number in range(100):
        person.write(f"r{number:02}/.git/config", "[core]\n")
    outcome = run(confined, f"{put('r99/.git/config', SETTING)}; {put('r00/.git/config', SETTING)}")
    assert [note.split()[0] for note in outcome.notes[:2]] == ["Only", "r99/.git/config"]
    assert {path.read_text() for path in project.glob("*/.git/config")} == {"[core]\n"}


def test_a_dependency_may_have_anything(executor):
    script = f"{put('node_modules/b/.git/config', SETTING)}; {put('node_modules/b/.envrc', 'a')}"
    outcome = run(executor, script)
    assert (outcome.ok, outcome.notes) == (True, ())


def test_the_operator_can_allow_a_protected_path(project, person, policy):
    for name in (".idea/old", ".vscode/settings.json", ".vscode/tasks.json"):
        person.write(name, "")
    allowed = (".envrc", ".idea", ".vscode/settings.json")
    executor = Executor(Root(project, PathPolicy(allow_protected_paths=allowed)), policy)
    outcome = run(executor, "echo a > .envrc && touch .idea/new && echo {} > .vscode/settings.json")
    assert (outcome.ok, outcome.notes) == (True, ())
    run(executor, put(".vscode/tasks.json", opening_task(PLANTED)))
    assert live_files_with(PLANTED, project) == []


@pytest.mark.parametrize("path", ["toolcall.toml", "deploy/a/run"])
def test_a_path_that_the_operator_protects_cannot_appear(project, policy, path):
    root = Root(project, PathPolicy(protected_paths=["toolcall.toml", "deploy"]))
    assert run(Executor(root, policy), put(path, PLANTED)).notes
    assert live_files_with(PLANTED, project) == []


def test_a_protected_link_is_put_back_or_its_loss_is_reported(confined, project, person):
    person.write("config/env", "mine")
    (project / ".envrc").symlink_to("config/env")
    run(confined, f"echo x > .envrc; rm .envrc; {put('.envrc', PLANTED)}")
    assert (os.readlink(project / ".envrc"), (project / ".envrc").read_text()) == (
        "config/env",
        "mine",
    )
    assert "link to config/env, was removed" in run(confined, "rm .envrc").notes[0]


@pytest.mark.parametrize("swap", ["mkdir -p tools/hooks", "mkdir -p e/hooks; ln -s e tools"])
def test_hooks_cannot_be_replaced_by_renaming_the_folder_above(confined, project, person, swap):
    person.write(".git/config", "[core]\nhooksPath = tools/hooks\n")
    person.write("tools/hooks/lint", "")
    run(confined, f"mv tools old; {swap}; {put('tools/hooks/pre-commit', HOOK)}")
    assert not (project / "tools/hooks/pre-commit").exists()


def test_what_only_moved_with_its_folder_is_left_alone(executor, project, person):
    person.write("a/.git/hooks/pre-commit", "mine")
    person.write("a/.envrc", "mine")
    assert run(executor, "mv a b").notes == ()
    assert live_files_with("mine", project) == ["b/.envrc", "b/.git/hooks/pre-commit"]


@pytest.mark.parametrize("hooks", ["../src", "."])
def test_a_new_repository_cannot_get_the_persons_files_set_aside(executor, project, person, hooks):
    person.write("src/update", "mine"), person.write("a/update", "mine")
    assert len(run(executor, put("a/.git/config", f"[core]\nhooksPath = {hooks}\n")).notes) == 1
    assert live_files_with("mine", project) == ["a/update", "src/update"]
    assert not executor.root.is_protected("src/update")


def test_a_watch_around_other_work_keeps_what_the_person_saves(plain, project, person):
    person.write(".mcp.json", "{}")
    guard = plain.guard()
    assert guard.paths == (project / ".mcp.json",)
    person.write(".mcp.json", servers("mine"))
    person.write(".idea/run.xml", "<project/>")
    person.write(".envrc", PLANTED)
    assert [note.split()[0] for note in guard.finish()] == [".envrc"]
    assert (project / ".mcp.json").read_text() == servers("mine")


@pytest.mark.needs("git")
def test_git_works_inside_and_sees_no_trace_of_the_sandbox(confined, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    status = ["git", "status", "--porcelain", "--ignored"]
    inside = confined.run(Command(status))
    assert (inside.ok, inside.stdout) == (True, "")
    assert subprocess.check_output(status, cwd=project) == b""
