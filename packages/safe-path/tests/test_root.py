import contextlib
import errno
import gc
import os
import shutil
import stat
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds
from toolcall_safe_path import (
    InvalidPathError,
    NotAFileError,
    OutsideRootError,
    Root,
    TooLargeError,
)
from toolcall_safe_path._access import reading, system, writing


@pytest.fixture(autouse=True, params=["newest calls", "portable calls"])
def kernel(request, monkeypatch):
    """Each case also runs as on a system without openat2 and renameat2."""
    if request.param == "portable calls":
        monkeypatch.setattr(reading, "linkless_opener", lambda: lambda path: -1)
        monkeypatch.setattr(system, "_exclusive_rename", lambda: lambda *args: errno.ENOSYS)


def operations(root, path):
    return [
        lambda: root.read(path),
        lambda: root.write(path, b"changed"),
        lambda: root.write(path, b"changed", "append", parents=True),
        lambda: root.resolve(path),
        lambda: root.move(path, "taken"),
        lambda: root.move("file", path),
        lambda: root.make_folder(path),
        lambda: list(root.walk(path)),
        lambda: root.delete(path),
        lambda: root.delete_folder(path),
    ]


@pytest.mark.parametrize(
    "path",
    [
        "../outside/canary",
        "{outside}/canary",
        "a/../../outside/canary",
        "abs/canary",
        "rel/canary",
        "missing/../rel/canary",
        "{project}/../outside/canary",
        "{project}-twin/canary",
        "..",
    ],
)
def test_no_operation_leaves_the_root(root, project, outside, put, path):
    put("a/file"), put("file")
    (project / "abs").symlink_to(outside)
    (project / "rel").symlink_to("../outside")
    for operation in operations(root, path.format(outside=outside, project=project)):
        with pytest.raises(OutsideRootError) as caught:
            operation()
        assert str(project.parent) not in str(caught.value)
    assert [(p.name, p.read_text()) for p in outside.iterdir()] == [("canary", "canary")]


def test_a_dangling_link_creates_nothing_outside(root, project, outside):
    (project / "link").symlink_to(outside / "new")
    with pytest.raises(OutsideRootError):
        root.write("link", b"x", "create_new")
    root.delete("link")
    assert os.listdir(outside) == ["canary"]


@pytest.mark.parametrize("target", ["a/file", "{project}/a/file", "../shop/a/file", "b/../a/file"])
def test_links_that_stay_inside_work(root, project, put, target):
    put("a/file"), put("b/other")
    (project / "link").symlink_to(target.format(project=project))
    root.write("link", b"new")
    assert root.read("link") == (project / "a/file").read_bytes() == b"new"
    assert (project / "link").is_symlink()


def test_a_root_that_is_a_link_works_under_both_spellings(project, put, tmp_path):
    put("file")
    (tmp_path / "alias").symlink_to(project)
    root = Root(tmp_path / "alias")
    assert (root.path, root.given) == (project, tmp_path / "alias")
    assert root.read(tmp_path / "alias/file") == root.read(project / "file") == b"text"


@settings(
    max_examples=fault_rounds(10) * 30, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.lists(st.sampled_from(["a", "b", "..", ".", "", "up", "deep", "out", "new"]), max_size=7))
def test_resolution_agrees_with_realpath(root, project, outside, parts):
    if not (project / "a").exists():
        (project / "a/b").mkdir(parents=True)
        (project / "a/b/up").symlink_to("..")
        (project / "deep").symlink_to(project / "a/b")
        (project / "a/out").symlink_to(outside)
    path = "./" + "/".join(parts)
    try:
        assert str(root.resolve(path)) == os.path.realpath(project / path)
    except OutsideRootError:
        steps = [os.path.realpath(project.joinpath(*parts[: n + 1])) for n in range(len(parts))]
        assert any(not f"{step}/".startswith(f"{project}/") for step in steps)


def read_met(root, folder):
    with open(root.opener()(folder, "canary")[0], "rb") as file:
        return file.read()


SWAPPER = """
import os, sys
os.chdir(sys.argv[1])
while True:
    for name in ("real", "link"):
        try:
            os.rename(name, "swapped")
            os.rename("swapped", name)
        except OSError:
            pass
"""


def test_swapping_a_folder_for_an_outside_link_never_escapes(root, project, outside, put):
    put("real/canary", "inside")
    (project / "link").symlink_to(outside)
    (outside / "victim").write_text("canary")
    actions = [
        lambda: root.read("swapped/canary"),
        lambda: root.read("./swapped/canary"),
        lambda: root.write("swapped/victim", b"inside"),
        lambda: root.delete("swapped/victim"),
        lambda: b"".join(read_met(root, f) for f in root.walk("swapped") if f.files),
    ]
    seen, refused, done = set(), 0, 0
    with subprocess.Popen([sys.executable, "-c", SWAPPER, project]) as swapper:
        try:
            while done < 10_000 or not (refused and b"inside" in seen):
                try:
                    seen.add(actions[done % len(actions)]())
                except OutsideRootError:
                    refused += 1
                except OSError:
                    pass
                done += 1
        finally:
            swapper.kill()
    assert b"canary" not in seen
    assert {p.name: p.read_text() for p in outside.iterdir()} == {
        "canary": "canary",
        "victim": "canary",
    }


@pytest.mark.parametrize("path", ["", "a\0b", "\ud800", "x" * 5000, "a/" * 200 + "b"], ids=range(5))
def test_text_that_is_no_path_is_refused(root, path):
    with pytest.raises(InvalidPathError):
        root.read(path)


def test_a_circle_of_links_ends(root, project):
    (project / "a").symlink_to("b")
    (project / "b").symlink_to("a")
    with pytest.raises(OSError, match="symbolic links"):
        root.read("a")


def test_a_fifo_is_refused_without_blocking(root, project):
    os.mkfifo(project / "pipe")
    for operation in operations(root, "pipe")[:3]:
        with pytest.raises(NotAFileError):
            operation()


def test_read_keeps_to_its_limit(root, put):
    put("file", "12345"), put("empty", "")
    assert (root.read("file", 5), root.read("empty", 5)) == (b"12345", b"")
    with pytest.raises(TooLargeError):
        root.read("file", 4)


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_write_keeps_permissions_and_owner(root, put, mode):
    script = put("run.sh")
    script.chmod(0o755)
    owner = 1234 if os.geteuid() == 0 else os.geteuid()
    os.chown(script, owner, -1)
    root.write("run.sh", b"!", mode)
    assert (stat.S_IMODE(script.stat().st_mode), script.stat().st_uid) == (0o755, owner)
    assert script.read_text() == {"overwrite": "!", "append": "text!"}[mode]


def test_a_write_does_not_reach_through_a_hard_link(root, project, outside):
    os.link(outside / "canary", project / "twin")
    root.write("twin", b"!", "append")
    assert (outside / "canary").read_text() == "canary"


def test_create_new_loses_to_a_file_that_appears_meanwhile(root, project, put):
    def chunks():
        put("file", "theirs")
        yield b"ours"

    with pytest.raises(FileExistsError):
        root.write("file", chunks(), "create_new")
    assert [(p.name, p.read_text()) for p in project.iterdir()] == [("file", "theirs")]


@pytest.mark.parametrize("path", ["file", "new/folder/file"])
def test_a_failed_write_leaves_no_trace(root, project, put, path):
    def chunks():
        yield b"half"
        raise OSError(errno.ENOSPC, "full")

    put("file")
    with pytest.raises(OSError, match="full"):
        root.write(path, chunks(), parents=True)
    assert [(p.name, p.read_text()) for p in project.iterdir()] == [("file", "text")]


def test_the_next_change_clears_what_a_killed_write_left(root, project, put):
    put("a/file")
    code = (
        "import os, sys; from toolcall_safe_path import Root;"
        "Root(sys.argv[1]).write('a/file', (os._exit(9) for _ in 'x'))"
    )
    assert subprocess.run([sys.executable, "-c", code, project], check=False).returncode == 9
    assert len(os.listdir(project / "a")) == 2
    root.write("elsewhere", b"")
    assert os.listdir(project / "a") == ["file"]


def test_delete_folder_follows_no_link(root, project, outside, put):
    put("a/b/file")
    (project / "a/b/link").symlink_to(outside)
    (project / "link").symlink_to("a")
    with pytest.raises(NotADirectoryError):
        root.delete_folder("link")
    root.delete_folder("a")
    assert (os.listdir(project), os.listdir(outside)) == (["link"], ["canary"])


@pytest.mark.parametrize("path", [".", "a/..", "./", "../shop", "{project}"])
def test_the_root_is_never_deleted_or_moved(root, project, put, path):
    put("a/file")
    with pytest.raises(InvalidPathError):
        root.delete_folder(path.format(project=project))
    with pytest.raises(InvalidPathError):
        root.move(path.format(project=project), "b")


def test_move_replaces_nothing(root, project, put):
    put("a/file", "one"), put("b", "two"), (project / "empty").mkdir()
    for source, destination in [("a/file", "b"), ("a", "empty"), ("b", "b")]:
        with pytest.raises(FileExistsError):
            root.move(source, destination)
    with pytest.raises(InvalidPathError, match="into itself"):
        root.move("a", "a/c/d", parents=True)
    assert (root.read("a/file"), root.read("b")) == (b"one", b"two")


def test_a_folder_moves_where_only_files_can_be_renamed(root, project, put, monkeypatch):
    def like_overlayfs(source_fd, source, *target):
        if stat.S_ISDIR(os.lstat(source, dir_fd=source_fd).st_mode):
            raise OSError(errno.EXDEV, "")
        system.rename_new(source_fd, source, *target)

    monkeypatch.setattr(writing, "rename_new", like_overlayfs)
    put("a/b/file").parent.chmod(0o750)
    root.move("a", "c")
    assert (os.listdir(project), root.read("c/b/file")) == (["c"], b"text")
    assert stat.S_IMODE((project / "c/b").stat().st_mode) == 0o750


def test_a_root_that_is_made_again_works_again(root, project, put):
    shutil.rmtree(project)
    with pytest.raises(InvalidPathError, match="no longer exists"):
        root.write("file", b"", parents=True)
    put("file")
    assert root.read("file") == b"text"


def test_no_operation_leaks_a_descriptor(root, project, put):
    put("a/file"), put("file"), put(".env"), (project / "out").symlink_to("..")
    root.index.refresh(), gc.collect()
    before = len(os.listdir("/dev/fd"))
    for path in ["a/file/x", "out/x", ".env", ".git/x", "no/such", "a/file", "a"]:
        for operation in operations(root, path):
            with contextlib.suppress(OSError):
                operation()
    assert len(os.listdir("/dev/fd")) == before
