"""Whom the guard takes a change for, given what each watched program could reach."""

import errno
import os
import subprocess
import sys
import time

import pytest

from testing.person import PLANTED, Person, eventually, live_files_with, servers
from toolcall_safe_path import PathPolicy, Root, Workspace
from toolcall_safe_path._git.index_file import entries_in
from toolcall_safe_path.protection import Writer

pytestmark = pytest.mark.needs("git")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has mounts")


@pytest.fixture
def person(project):
    return Person(project).start_project()


@pytest.fixture
def guard(root, person):
    with Workspace(root) as workspace:
        yield workspace.guard


def names(notes):
    return [note.split()[0] for note in notes]


def test_what_changes_while_nothing_runs_is_the_persons(guard, person):
    guard.watch().finish()
    person.write(".envrc", "mine")
    assert guard.watch().finish() == ()


def test_so_is_what_changes_through_a_hard_link_outside(guard, project, tmp_path):
    (tmp_path / "mine.json").hardlink_to(project / ".mcp.json")
    guard.watch().finish()
    (tmp_path / "mine.json").write_text(servers("mine"))
    assert guard.watch().finish() == ()


def test_a_writer_answers_only_for_its_own_folders(guard, person, project):
    watch = guard.watch(Writer(folders=[project / "data"]))
    person.write(".envrc", "mine"), person.write("data/.envrc", PLANTED)
    assert names(watch.finish()) == ["data/.envrc"]


def test_by_names_a_replaced_file_stays_out_of_reach(guard, person, project):
    watch = guard.watch(Writer(confinement="names"))
    (project / ".mcp.json").unlink()
    person.write(".mcp.json", servers("mine"))
    assert watch.finish() == ()


def test_with_no_sandbox_a_branch_still_brings_its_files(guard, person, project):
    watch = guard.watch(Writer(confinement="none"))
    person.git("switch", "-q", "tools")
    person.write(".git/hooks/pre-push", PLANTED)
    assert (watch.paths, names(watch.finish())) == ((), [".git/hooks/pre-push"])


def test_in_an_exposed_repository_commits_stay_and_programs_are_put_back(guard, person, project):
    hook = person.write(".git/hooks/pre-push", "#!/bin/sh\ntrue\n")
    watch = guard.watch(Writer(exposed=[project / ".git"]))
    person.commit({"a.txt": "a", ".envrc": PLANTED})
    person.git("config", "user.name", "Kept"), person.git("config", "core.pager", PLANTED)
    hook.write_text(PLANTED)
    assert sorted(names(watch.finish())) == [".envrc", ".git/config", ".git/hooks/pre-push"]
    assert (hook.read_text(), os.access(hook, os.X_OK)) == ("#!/bin/sh\ntrue\n", True)
    assert "Kept" in (project / ".git/config").read_text()
    assert "a.txt" in person.git("ls-tree", "HEAD")
    assert live_files_with(PLANTED, project) == []


def test_an_exposed_file_that_is_removed_is_reported_and_kept(guard, project, caplog):
    watch = guard.watch(Writer(read_only=[]))
    (project / ".mcp.json").unlink()
    assert names(watch.finish()) == [".mcp.json"]
    with open(caplog.messages[0].partition("A copy: ")[2]) as copy:
        assert copy.read() == servers("main-server")


def test_a_file_written_in_two_steps_gets_its_earlier_text_back(guard, project, monkeypatch):
    monkeypatch.setattr("toolcall_safe_path.protection._review.patience.WRITING_SECONDS", 600)
    with guard.watch(Writer(read_only=[])), open(project / ".mcp.json", "w") as file:
        assert guard.take_notes() == []
        file.write(servers(PLANTED))
    assert (project / ".mcp.json").read_text() == servers("main-server")


@on_linux
def test_a_write_after_the_persons_save_is_not_taken_for_theirs(guard, person, project):
    watch = guard.watch()
    with guard._lock:  # The guard's thread is too slow this time.
        person.save_by_rename(".mcp.json", servers("mine"))
        person.write(".mcp.json", "broken")
    assert names(watch.finish()) == [".mcp.json"]
    assert (project / ".mcp.json").read_text() == servers("main-server")


def job_with_mounts(guard):
    """Watch a job for which every new mount succeeds."""
    watch = guard.watch(Writer(background=True))
    watch.attach(lambda paths: [])
    return watch


@on_linux
@pytest.mark.parametrize("can_mount", [True, False])
def test_a_save_stays_at_whichever_step_the_guard_looks(guard, project, can_mount):
    watch = job_with_mounts(guard) if can_mount else guard.watch(Writer(background=True))
    path = project / ".mcp.json"
    path.rename(project / ".mcp.json~")
    assert guard.take_notes() == []
    with path.open("w") as file:
        assert guard.take_notes() == []
        file.write(servers("mine"))
        file.flush()
        assert guard.take_notes() == []
    assert watch.finish() == ()
    assert path.read_text() == servers("mine")


@on_linux
def test_a_harmless_change_just_before_a_first_mount_needs_no_note(guard, person):
    def mount(paths):
        if any(path.endswith(".vscode") for path in paths):
            person.write(".vscode/settings.json", '{"a": 2}')
        return []

    watch = guard.watch(Writer(background=True))
    watch.attach(mount)
    with guard._lock:
        person.write(".vscode/settings.json", '{"a": 1}')
        assert guard.take_notes() == []
        person.git("switch", "-q", "tools")
    assert watch.sweep() == watch.finish() == ()


@on_linux
def test_a_save_vouches_for_no_later_write_through_a_hard_link(guard, person, project):
    watch = guard.watch(Writer(background=True))
    person.save_by_rename(".mcp.json", servers("mine"))
    assert guard.take_notes() == []
    (project / "node_modules").mkdir()
    (project / "node_modules/a").hardlink_to(project / ".mcp.json")
    person.write("node_modules/a", servers(PLANTED))
    assert names(watch.finish()) == [".mcp.json"]
    assert (project / ".mcp.json").read_text() == servers("mine")


@on_linux
def test_a_save_vouches_for_no_file_in_another_folder_of_the_same_name(guard, person, project):
    person.write("web/.envrc", "old")
    watch = job_with_mounts(guard)
    with guard._lock:
        person.save_by_rename("web/.envrc", "mine")
        (project / "web").rename(project / "node_modules")
        person.write("web/.envrc", PLANTED)
    assert names(watch.finish()) == ["web/.envrc"]


@pytest.mark.faults
def test_what_is_written_while_the_queues_overflow_is_judged(guard, person, project, flood):
    watch = job_with_mounts(guard)
    with guard._lock:
        person.save_by_rename(".mcp.json", servers("mine"))
        flood()
        person.write(".mcp.json", servers(PLANTED)), person.write("new/deep/.envrc", PLANTED)
        person.git("worktree", "add", ".wt/a", "tools")
    assert sorted(names(watch.finish())) == [".mcp.json", "new/deep/.envrc"]
    assert live_files_with(PLANTED, project) == []
    assert person.git("status", "--short", cwd=".wt/a") == ""


def test_the_limit_on_mounts_is_told_once(guard, person, caplog):
    for number in range(100):
        person.write(f"apps/{number}/.envrc", "mine")
    with guard.watch(Writer(background=True)) as job:
        assert (len(job.paths), job.sweep()) == (103, ())
    with guard.watch() as command:
        assert len(command.paths) == 64
        assert "Only the 64 protected paths" in command.sweep()[0]
    assert guard.watch().finish() == ()
    assert len(caplog.messages) == 1


@on_linux
def test_the_limit_on_later_mounts_is_told_too(guard, person, caplog):
    watch = job_with_mounts(guard)
    for number in range(400):
        person.write(f"{number}.blocked-0123abcd", "")
    assert "Only the 320 protected paths" in watch.finish()[0]


def test_a_write_through_a_hard_link_is_found_past_any_number_of_files(guard, person, project):
    for number in range(300):
        person.write(f"apps/{number}/.envrc", "mine")
    deepest = person.write("apps/z/y/.envrc", "mine")
    (project / "node_modules").mkdir()
    with guard.watch():
        (project / "node_modules/a").hardlink_to(deepest)
        person.write("node_modules/a", PLANTED).unlink()
    assert deepest.read_text() == "mine"


def test_the_operator_is_told_of_a_protected_folder_that_is_not_compared(project, put, caplog):
    for number in range(501):
        put(f"docs/{number}")
    with Workspace(Root(project, PathPolicy(protected_paths=["docs"]))) as workspace:
        assert workspace.guard.paths() == (project / "docs",)
    assert "docs of protected_paths is too large to compare" in caplog.text


def test_a_file_that_fills_the_gap_of_a_deleted_one_is_judged(guard, person, project):
    watch = guard.watch()
    (project / ".mcp.json").unlink()
    person.write(".mcp.json", servers(PLANTED))
    assert names(watch.finish()) == [".mcp.json"]


@on_linux
def test_a_stash_from_before_comes_back(person, root):
    person.write(".mcp.json", servers("mine")), person.git("stash", "-q")
    with Workspace(root) as workspace:
        watch = workspace.guard.watch()
        with workspace.guard._lock:
            person.git("stash", "pop", "-q")
        assert watch.finish() == ()


def test_the_guard_waits_for_a_checkout_to_write_its_index(guard, person, project):
    watch = guard.watch(Writer(background=True))
    lock = person.write(".git/index.lock", "")
    person.write(".envrc", "mine")
    assert guard.take_notes() == []
    with guard._lock:
        lock.unlink(), person.git("add", ".envrc")
    assert watch.finish() == ()


def test_a_lock_that_git_left_behind_is_not_waited_for_long(guard, person, monkeypatch):
    monkeypatch.setattr("toolcall_safe_path.protection._review.patience._GIT_SECONDS", 0.1)
    watch = guard.watch()
    person.write(".git/index.lock", ""), person.write(".envrc", PLANTED)
    assert names(watch.finish()) == [".envrc"]


def test_a_checkout_with_other_line_ends_is_vouched_for(guard, person, project):
    watch = guard.watch()
    person.git("-c", "core.autocrlf=true", "switch", "-q", "tools")
    assert watch.finish() == ()
    assert b"\r\n" in (project / "apps/web/.envrc").read_bytes()


def test_a_hook_manager_that_the_person_installs_keeps_its_hooks(guard, person):
    watch = guard.watch()
    with guard._lock:
        person.git("config", "core.hooksPath", ".githooks")
        person.write(".githooks/pre-commit", "mine")
    assert watch.finish() == ()


def test_a_repository_forged_earlier_vouches_for_nothing_later(guard, person, project):
    with guard.watch():
        person.git("init", "-q", "-b", "main", "a")
        person.commit({"a.txt": ""}, cwd="a"), person.git("switch", "-qc", "b", cwd="a")
        person.commit({".envrc": PLANTED}, cwd="a")
    with guard.watch():
        eventually(lambda: person.write("a/.envrc", PLANTED).stat().st_ctime_ns > written(project))
    with guard.watch(Writer(exposed=[project / "a/.git"], git="checkout", cwd=project / "a")):
        person.git("restore", ".envrc", cwd="a")
    assert live_files_with(PLANTED, project) == []


def written(project):
    return (project / "a/.git/index").stat().st_ctime_ns


def test_what_the_model_stages_for_a_protected_path_vouches_for_nothing(guard, person, project):
    blob = person.git("hash-object", "-w", person.write("a.txt", PLANTED)).strip()
    with guard.watch(Writer(exposed=[project / ".git"], git="data")):
        person.git("update-index", "--add", "--cacheinfo", f"100644,{blob},.envrc")
    with guard.watch(Writer(exposed=[project / ".git"], git="checkout")):
        person.git("restore", ".envrc")
    assert not (project / ".envrc").exists()


@on_linux
def test_a_clone_that_is_still_being_made_becomes_read_only_and_vouches(guard, project, tmp_path):
    (tmp_path / "upstream").mkdir()
    upstream = Person(tmp_path / "upstream")
    upstream.git("init", "-q"), upstream.commit({".envrc": "theirs"})
    mounted = []
    watch = guard.watch(Writer(background=True))
    watch.attach(lambda paths: mounted.extend(paths) or [])
    slow = f"until [ -e {tmp_path}/go ]; do sleep 0.01; done; git-upload-pack"
    command = ["git", "clone", "-q", "-u", slow, f"file://{upstream.root}"]
    with subprocess.Popen(command, cwd=project):
        try:
            eventually(lambda: f"{project}/upstream/.git" in mounted)
        finally:
            (tmp_path / "go").touch()
    assert watch.finish() == ()
    assert (project / "upstream/.envrc").read_text() == "theirs"


def test_what_comes_after_the_last_container_is_the_persons(guard, person):
    ends = [None]
    watch = guard.watch(Writer(background=True, ended=lambda: ends[0]))
    with guard._lock:
        made_ns = ends[0] = person.write("a/.envrc", PLANTED).stat().st_ctime_ns
        eventually(lambda: person.write(".envrc", "mine").stat().st_ctime_ns > made_ns)
    assert names(watch.finish()) == ["a/.envrc"]


def test_containers_that_outlive_a_toolbox_are_judged_by_the_next(root, person, monkeypatch):
    monkeypatch.setattr("toolcall_safe_path.protection._review.recovery._LAST_MOMENTS_NS", -(10**9))
    stack = Writer(background=True, ended=lambda: None)
    with Workspace(root) as workspace:
        workspace.guard.watch(stack)
    person.write(".envrc", PLANTED)
    with Workspace(root) as workspace:
        assert workspace.guard.take_notes() == []
        assert names(workspace.guard.watch(stack).finish()) == [".envrc"]
    person.write(".envrc", "mine")
    with Workspace(root) as workspace:
        assert workspace.guard.watch(stack).finish() == ()


def test_a_file_that_cannot_be_renamed_is_reported(guard, person, monkeypatch, caplog):
    def refuse(*names):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("toolcall_safe_path._access.writing.move", refuse)
    watch = guard.watch()
    person.write(".envrc", PLANTED)
    [note] = watch.finish()
    assert "Tell the user to remove it" in note
    assert "could not be set aside (Operation not permitted)" in caplog.text


def test_the_guard_works_without_a_state_folder(root, person, tmp_path, monkeypatch, caplog):
    closed = str(Person(tmp_path).write("a-file", ""))
    monkeypatch.setenv("XDG_STATE_HOME", closed), monkeypatch.setenv("TMPDIR", closed)
    with Workspace(root) as workspace:
        watch = workspace.guard.watch()
        person.write(".envrc", PLANTED)
        assert names(watch.finish()) == [".envrc"]
    assert "without a lasting record" in caplog.messages[0]


def test_a_watch_leaves_no_descriptor_open(guard, person):
    def watch():
        with guard.watch():
            person.save_by_rename(".mcp.json", f'{{"at": {time.time()}}}')
        return len(os.listdir("/dev/fd"))

    assert watch() >= max(watch() for _ in range(5))


@pytest.mark.parametrize("objects", ["sha1", "sha256"])
@pytest.mark.parametrize("options", [[], ["--index-version", "4"], ["--split-index"]])
def test_the_blobs_in_an_index_agree_with_git(project, git, put, objects, options):
    for number in range(100):
        put(f"a/{number}", str(number))
    git("init", f"--object-format={objects}"), git("config", "splitIndex.maxPercentChange", "100")
    git("add", "."), git("update-index", *options)
    put("a/7", "changed"), put("a/70", "changed too"), put("b", "new")
    git("rm", "-qf", "a/3"), git("add", ".")
    rows = (line.split() for line in git("ls-files", "--stage").stdout.decode().splitlines())
    ours = entries_in(f"{project}/.git", 32 if objects == "sha256" else 20)
    assert {path: entry.blob.hex() for path, entry in ours.items()} == {r[3]: r[1] for r in rows}
    assert ours["b"].ctime_ns // 10**9 == int((project / "b").stat().st_ctime)
