import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testing.readme import assert_documented, run_examples
from toolcall_safe_path import (
    LockError,
    PathPolicy,
    Root,
    StateError,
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


def test_a_reservation_holds_up_only_those_who_touch_its_paths(root):
    def change(*paths):
        with root.batch(lambda: True, touching=paths):
            return True

    with root.reserve(["composer.json", "vendor"]), ThreadPoolExecutor() as pool:
        assert change("composer.json")
        assert pool.submit(change, "src/a.php", "vendors").result()
        for path in ("composer.json", "Vendor/a", "."):
            with pytest.raises(LockError, match=r"another change to '(composer.json|vendor)'"):
                pool.submit(change, path).result()
        with pytest.raises(LockError):
            pool.submit(root.reserve(["vendor"], timeout=0).__enter__).result()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(change, "vendor").result()


def test_a_reservation_holds_across_processes_and_dies_with_its_holder(root, project):
    argv = [sys.executable, "-c", HOLDER.replace("lock()", "reserve(['a'])"), project]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(LockError, match="change to 'a'"), root.reserve(["a"], timeout=0.05):
            pass
        holder.kill()
    with root.reserve(["a"], timeout=0):
        root.write("a", b"")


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


def test_the_readme_is_true(tmp_path):
    readme = Path(__file__).parents[1] / "README.md"
    assert run_examples(readme, tmp_path) in readme.read_text("utf-8")
    assert_documented(readme, PathPolicy)
