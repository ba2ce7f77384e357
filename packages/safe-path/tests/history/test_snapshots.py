"""Snapshots that a caller takes and restores by itself."""

import os
import time

import pytest

from testing.history import format1_project, tree_of
from toolcall_safe_path import (
    InvalidPathError,
    PathPolicy,
    ProtectedPathError,
    Root,
    SecretPathError,
    Snapshots,
    StateError,
    TooLargeError,
    state_folder,
)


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


def test_old_snapshots_go_with_their_copies_but_only_in_their_own_project(
    root, outside, put, monkeypatch
):
    put("file")
    old = [Snapshots(root, "age").take(["file"]), Snapshots(Root(outside), "age").take(["canary"])]
    folders = [snapshot.folder for snapshot in old]
    later = time.time_ns() + 15 * 86400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert list(Snapshots(root, "age")) == []
    Snapshots(root, "age").take(["file"])
    assert [folder.exists() for folder in folders] == [False, True]


def test_a_snapshot_of_the_whole_root_never_rewinds_git(root, project, put, git):
    put("a", "old"), put("d/empty/file").unlink(), git("init", "-q")
    before = tree_of(project)
    snapshot = Snapshots(root, "test").take(["."])
    put("a", "new"), (project / "d/empty").rmdir(), git("checkout", "-qb", "topic"), git("add", "a")
    repository = tree_of(project / ".git")
    snapshot.restore()
    assert (tree_of(project), tree_of(project / ".git")) == (before, repository)


def test_the_backups_of_the_first_release_open_whole_and_stay_where_they_were(project, root):
    before = format1_project(project)
    [backup] = Snapshots(root, "composer-json", max_age_days=1e6)
    [interrupted] = Snapshots(root, "composer-change", max_age_days=1e6)
    assert interrupted.paths == ("composer.json", "composer.lock")
    assert backup.folder.parent.parent == state_folder("snapshots", "composer-json", root.key)
    assert (backup.folder / "composer.json").read_bytes() == before["composer.json"][1]
    backup.restore()
    assert tree_of(project)["composer.json"] == before["composer.json"]
    backup.discard()
    assert list(Snapshots(root, "composer-json", max_age_days=1e6)) == []


def test_a_snapshot_folder_of_an_unknown_format_is_named(root):
    home = state_folder("snapshots", "test", root.key, f"{time.time_ns():020}-8192")
    (home / "snapshot.json").write_text('{"format": 7}')
    with pytest.raises(StateError, match="newer release"):
        list(Snapshots(root, "test"))
