import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testing.readme import assert_documented, run_examples
from toolcall_safe_path import (
    InvalidPathError,
    LockError,
    PathPolicy,
    ProtectedPathError,
    Root,
    SecretPathError,
    Snapshots,
    StateError,
    TooLargeError,
    state_folder,
)

HOLDER = """
import sys
from toolcall_safe_path import Root
with Root(sys.argv[1]).lock():
    print(flush=True)
    sys.stdin.read()
"""


def test_the_lock_holds_across_processes_and_dies_with_its_holder(root, project):
    argv = [sys.executable, "-c", HOLDER, project]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(LockError, match="still running"), root.lock(timeout=0.05):
            pass
        with pytest.raises(LockError, match="Cancelled"), root.lock(1e6, lambda: True):
            pass
        holder.kill()
    with root.lock(timeout=0):
        assert os.listdir(project) == []


def test_the_lock_is_reentrant_only_in_its_own_thread(root, project):
    with root.lock(), ThreadPoolExecutor() as pool:
        Root(project).write("file", b"text")
        with pytest.raises(LockError):
            pool.submit(root.lock(timeout=0).__enter__).result()
        assert pool.submit(root.read, "file").result() == b"text"


def test_the_state_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "toolcall").mkdir(0o755)
    assert stat.S_IMODE(state_folder("a").parent.stat().st_mode) == 0o700


def test_without_a_usable_home_the_spare_folder_must_be_our_own(tmp_path, outside, monkeypatch):
    (tmp_path / "toolcall").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    spare = state_folder()
    assert spare == tmp_path / f"toolcall-{os.geteuid()}"
    spare.rmdir()
    spare.symlink_to(outside)
    with pytest.raises(StateError, match="XDG_STATE_HOME"):
        state_folder()


def test_a_snapshot_restores_files_and_absence_in_a_later_run(root, project, put):
    put("composer.json", "old").chmod(0o640)
    Snapshots(root, "test").take(["composer.json", "composer.lock"], {"why": "update"})
    put("composer.json", "new").chmod(0o666), put("composer.lock")
    [snapshot] = Snapshots(Root(project), "test")
    assert (snapshot.note, (snapshot.folder / "composer.json").read_text()) == (
        {"why": "update"},
        "old",
    )
    snapshot.restore()
    assert [(p.name, p.read_text(), p.stat().st_mode & 0o777) for p in project.iterdir()] == [
        ("composer.json", "old", 0o640)
    ]
    snapshot.discard()
    assert list(Snapshots(root, "test")) == []


def test_restore_writes_through_nothing_that_was_swapped_in(root, project, put):
    put("one"), put("two"), put("a/three"), put(".git/config", "git")
    snapshots = Snapshots(root, "test")
    top, nested = snapshots.take(["one", "two"]), snapshots.take(["a/three"])
    root.delete("one"), root.delete("two"), root.delete_folder("a")
    (
        (project / "one").symlink_to(".git/config"),
        put("two/theirs"),
        (project / "a").symlink_to(".git"),
    )
    top.restore()
    with pytest.raises(InvalidPathError):
        nested.restore()
    assert (root.read("one"), root.read("two"), root.trusted.read(".git/config")) == (
        b"text",
        b"text",
        b"git",
    )
    assert os.listdir(project / ".git") == ["config"]
    assert len(list(project.glob("two.blocked-*/theirs"))) == 1


def test_restore_refuses_what_has_become_protected(root, project, put):
    put("hooks/a"), put("hooks/pre-commit")
    Snapshots(root, "test").take(["hooks"])
    root.delete_folder("hooks")
    [snapshot] = Snapshots(Root(project, PathPolicy(protected_paths=["hooks/pre-commit"])), "test")
    with pytest.raises(ProtectedPathError):
        snapshot.restore()
    assert os.listdir(project) == []


def test_a_hard_link_to_a_secret_is_not_copied(root, project, put):
    os.link(put(".env"), project / "notes")
    with pytest.raises(SecretPathError):
        Snapshots(root, "test").take(["notes"])


@pytest.mark.parametrize("cap", [{"max_count": 2}, {"max_total_bytes": 30_000}])
def test_the_oldest_snapshots_go_first(root, put, cap):
    put("file", "x" * 10_000)
    snapshots = Snapshots(root, "test", **cap)
    for number in range(4):
        snapshots.take(["file"], {"number": number})
    assert [snapshot.note["number"] for snapshot in snapshots] == [3, 2]


def test_a_discarded_snapshot_pushes_none_out(root):
    snapshots = Snapshots(root, "test", max_count=1)
    kept = snapshots.take([])
    with snapshots.batch():
        snapshots.take([]).discard()
    assert list(snapshots) == [kept]


def test_size_is_checked_before_anything_is_copied(root, put):
    put("file", "x" * 10_000)
    with pytest.raises(TooLargeError):
        Snapshots(root, "test", max_bytes=9000).take(["file"])
    assert list(Snapshots(root, "test")) == []


def test_the_readme_is_true(tmp_path):
    readme = Path(__file__).parents[1] / "README.md"
    assert run_examples(readme, tmp_path) in readme.read_text("utf-8")
    assert_documented(readme, PathPolicy)
