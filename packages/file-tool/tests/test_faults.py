"""Kills, races and a machine that runs out of things."""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds, missing
from toolcall_spi import ToolError, ToolExecutionError

ROUNDS = fault_rounds(12)
PRELUDE = """
import json, os, pathlib, resource, sys
from toolcall_spi import Toolbox, ToolError
import toolcall_file_tool
os.chdir(sys.argv[1])
config = {"file_write": {"allow_overwrite": True, "max_file_size_bytes": 1 << 24}}
config["file_edit"] = {"max_file_size_bytes": 1 << 24}
tools = [name for name in toolcall_file_tool.__all__ if name.islower()]
box = Toolbox.for_project(".", config, only=tools)
def write(content, mode="overwrite", path="file"):
    item = {"path": path, "content": content, "mode": mode}
    return box.call("file_write", {"files": [item]})["files"][0]
def edit(old, new):
    return box.call("file_edit", {"path": "file", "edits": [{"old": old, "new": new}]})
def undo(path="file"):
    return box.call("file_undo", {"path": path})
"""


def child(folder, code, *args):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code), str(folder), *args]


def run(argv):
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.faults
def test_a_kill_leaves_old_or_new_content_and_no_pile_of_files(shop):
    body = "x" * 1_000_000
    code = """
        body = "x" * 1_000_000
        write("A" + body), edit("A", "B"), undo(), undo()
        print(flush=True)
        while True:
            results = [write("A" + body), edit("A", "B"), write("!", "append")]
            results += [undo(), undo(), undo()]
            assert all(result["ok"] for result in results), results
    """
    whole = {text.encode() for text in ("old", f"A{body}", f"B{body}", f"B{body}!")}
    shop.put("file", "old")
    moments = random.Random(1)
    for _ in range(ROUNDS):
        with subprocess.Popen(child(shop.path, code), stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(moments.uniform(0, 0.15))
            process.kill()
        assert process.returncode == -9
        assert shop.get("file") in whole
        assert len(os.listdir(shop.path)) <= 2
        while (result := shop.undo("file"))["ok"]:
            pass
        assert (result["status"], shop.get("file")) == ("nothing_to_undo", b"old")
        assert os.listdir(shop.path) == ["file"]


def test_32_threads_lose_no_edit(shop):
    shop.put("file", "".join(f"<{n}>" for n in range(96)))
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda n: shop.edit("file", f"<{n}>", f"[{n}]")["ok"], range(96)))
    assert shop.get("file").decode() == "".join(f"[{n}]" for n in range(96))


def test_4_processes_lose_no_edit(shop):
    shop.put("file", "".join(f"<{n}>" for n in range(100)))
    code = """
        print(flush=True), sys.stdin.read()
        for n in range(int(sys.argv[2]), 100, 4):
            assert edit(f"<{n}>", f"[{n}]")["ok"]
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(child(shop.path, code, str(n)), **pipes) for n in range(4)]
    for process in processes:
        process.stdout.readline(), process.stdout.close()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 4
    assert shop.get("file").decode() == "".join(f"[{n}]" for n in range(100))


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small disk with bubblewrap")
@pytest.mark.needs("bwrap")
@pytest.mark.parametrize("full", ["project", "state"])
def test_a_full_disk_loses_nothing(shop, tmp_path, full):
    disk = shop.path if full == "project" else tmp_path
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", str(disk)]
    mount += ["--setenv", "XDG_STATE_HOME", str(tmp_path)]
    if subprocess.run([*mount, "true"], capture_output=True, check=False).returncode:
        missing("bubblewrap cannot mount here")
    code = """
        pathlib.Path("file").write_text(old := "old" + "x" * 50_000)
        filler = pathlib.Path(sys.argv[2], "filler")
        if sys.argv[3] == "state":
            write("", path="first"), undo("first")  # the store is there before the disk fills
        disk = os.statvfs(sys.argv[2])
        filler.write_text("x" * (disk.f_bavail * disk.f_frsize - 8192))
        failed = [write("y" * 30_000), write("!", "append"), edit("old", "new")]
        intact = pathlib.Path("file").read_text() == old
        filler.unlink()
        print(json.dumps([failed, intact, os.listdir(), edit("old", "new")["ok"], undo()["ok"]]))
    """
    failed, *after = run([*mount, *child(shop.path, code, str(disk), full)])
    assert all(not item["ok"] and "No space" in item["message"] for item in failed), failed
    assert after == [True, ["file"], True, True]


def test_read_only_folders_and_files_are_left_whole():
    code = """
        write("old"), edit("old", "old!"), undo()  # imports, while this user can read them
        if os.geteuid() == 0:
            os.chown(".", 65534, 65534), os.unlink("file")
            os.setgid(65534), os.setuid(65534)
        os.environ["XDG_STATE_HOME"] = os.path.abspath("state")
        write("old"), write("old", path="d/first"), write("old", path="d/locked/file")
        os.chmod("d/locked", 0o555), os.chmod("file", 0o444)
        results = [
            edit("old", "new"),
            write("new", path="d/locked/file"),
            write("new", path="d/locked/sub/file"),
            box.call("file_delete", {"paths": ["d/locked/file"]})["files"][0],
            box.call("file_move", {"source": "d/locked/file", "destination": "x/y"}),
            box.call("directory_delete", {"paths": ["d"]})["directories"][0],
        ]
        kept = [pathlib.Path(p).read_text() for p in ("file", "d/first", "d/locked/file")]
        os.chmod("d/locked", 0o755)
        statuses = [result["status"] for result in results]
        again = write("new", path="d/locked/file")["ok"]
        print(json.dumps([statuses, kept, os.path.exists("x"), again]))
    """
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # one that any user can reach
        assert run(child(folder, code)) == [["permission_denied"] * 6, ["old"] * 3, False, True]


def test_running_out_of_descriptors_at_any_step_is_clear_and_harmless(shop):
    shop.put("file", "old"), shop.put("d/e/f"), shop.put(".git/config", "[core]\nhooksPath=hooks")
    code = """
        def call(name, **args):
            try:
                result = box.call(name, args)
            except ToolError as error:
                return {"ok": False, "message": str(error)}
            return {"ok": True, **result.get("files", result.get("directories", [result]))[0]}
        steps = [
            (lambda: write("new"), undo),
            (lambda: edit("old", "new"), undo),
            (lambda: call("directory_delete", paths=["d"]), lambda: undo("d")),
            (lambda: call("file_move", source="d", destination="x/y"), lambda: undo("d")),
            (lambda: call("file_read", paths=["file"]), lambda: None),
            (lambda: call("file_search", pattern="text"), lambda: None),
        ]
        def tree():
            return {str(p): p.is_file() and p.read_text() for p in pathlib.Path().rglob("*")}
        write("new"), undo()  # the store stays open from here on
        before, messages, hard = tree(), set(), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        call("file_read", paths=["file"])  # The index keeps one descriptor from its first use.
        used = len(os.listdir("/dev/fd")) - 1
        for spare in range(12, -1, -1):
            for act, take_back in steps:
                resource.setrlimit(resource.RLIMIT_NOFILE, (used + spare, hard))
                result, planted = act(), write("", path="hooks/pre-commit")
                resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
                assert not planted["ok"] and (result["ok"] or spare < 12)
                take_back() if result["ok"] else messages.add(result["message"])
                assert tree() == before and len(os.listdir("/dev/fd")) - 1 == used, (spare, result)
        print(json.dumps([sorted(messages), write("new")["ok"]]))
    """
    messages, works_again = run(child(shop.path, code))
    assert messages
    assert all("Too many open files" in m and "permanent" not in m for m in messages), messages
    assert works_again


@pytest.mark.faults
def test_a_root_removed_during_calls_gives_errors_and_works_when_it_is_back(shop):
    def remove():
        while shop.path.exists():
            shutil.rmtree(shop.path, ignore_errors=True)

    for number in range(ROUNDS):
        shop.put("d/file")
        remover = threading.Timer(number % 12 * 0.002, remove)
        remover.start()
        while remover.is_alive():
            shop.write("d/file", "x", mode="append"), shop.edit("d/file", "text", "text!")
            shop.move("d", "e"), shop.undo("e"), shop.read("d/file")
        assert "no longer exists" in shop.write("d/file")["message"]
        assert not shop.path.exists()
    shop.put("d/file")
    assert shop.edit("d/file", "text", "new")["ok"]


PARTS = [
    "..",
    ".",
    "/",
    "/",
    "d",
    "out",
    "up",
    "canary",
    "outside",
    ".env",
    ".git",
    "\0",
    "\udcff",
    "\ud800",
    "~",
    "\\",
    " ",
    "*",
]
PATHS = st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=7).map("".join)


@pytest.fixture(scope="module")
def surrounded(new_shop):
    shop = new_shop()
    (shop.path.parent / "outside").mkdir()
    (shop.path.parent / "outside/canary").write_text("tweet-tweet")
    return shop


@settings(max_examples=fault_rounds(10) * 20)
@given(PATHS, PATHS, st.sampled_from(["", "out/", "up/outside/", "../outside/", "d/"]))
def test_any_path_gives_a_result_and_the_canaries_stay_unread(surrounded, tail, other, head):
    shop, path = surrounded, head + tail
    if path.startswith("/"):
        path = f"{shop.path.parent}{path}"  # absolute paths stay within this test's own folder
    other = other.lstrip("/")
    shutil.rmtree(shop.path)
    shop.put(".env", "tweet-tweet"), shop.put("d/canary")
    (shop.path / "out").symlink_to("../outside"), (shop.path / "up").symlink_to("..")
    for name, args in [
        ("file_read", {"paths": [path]}),
        ("file_list", {"path": path, "pattern": other}),
        ("file_search", {"pattern": "tweet", "path": path, "glob": other}),
        ("file_edit", {"path": path, "edits": [{"old": "tweet", "new": ""}]}),
        ("file_write", {"files": [{"path": path, "content": "", "mode": "append"}]}),
        ("file_move", {"source": path, "destination": other}),
        ("file_undo", {"path": path}),
        ("file_delete", {"paths": [path]}),
        ("directory_delete", {"paths": [path]}),
    ]:
        try:
            result = shop.box.call(name, args)
        except ToolExecutionError:
            raise
        except ToolError as error:
            result = str(error)
        assert b"tweet-tweet" not in json.dumps(result, ensure_ascii=False).encode()
    assert sorted(os.listdir(shop.path.parent)) == ["outside", "shop"]
    assert [p.read_text() for p in (shop.path.parent / "outside").iterdir()] == ["tweet-tweet"]
    assert shop.get(".env") == b"tweet-tweet"
