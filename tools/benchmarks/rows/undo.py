"""What undo costs a call, beside a shadow git that takes a snapshot before and after it.

Our side is the history's bracket around a call. That includes each refresh of the index, but not
its first scan, which a toolbox also makes with undo off. The shadow git keeps no ignored file.
"""

import functools
import itertools
import os
import shutil
import statistics
import subprocess
import time

import trees
from harness import OURS, Row

from toolcall_safe_path import Report, Workspace
from toolcall_spi import Toolbox

SHADOW = "shadow git"
_TIMED_HERE = {"cost": float, "answer": lambda name, seconds: None}


class ShadowGit:
    """A repository outside the project, as the checkpoints of agent hosts use."""

    def __init__(self, folder, tree):
        self._tree = tree
        self._env = os.environ | {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(tree)}
        self.git("init", "-q")

    def snapshot(self):
        self.git("add", "-A")
        return self.git("write-tree").strip()

    def changed(self, before, after):
        return self.git("diff-tree", "-r", "--name-only", before, after).splitlines()

    def git(self, *args):
        options = {"cwd": self._tree, "env": self._env, "capture_output": True, "text": True}
        return subprocess.run(["git", "-c", "gc.auto=0", *args], check=True, **options).stdout


def rows(work):
    os.environ["XDG_STATE_HOME"] = str(work / "state")
    for size in trees.SIZES:
        tree = trees.copy(size, work / size)
        os.sync()  # Or whoever goes first would wait for the copy to reach the disk.
        yield from _beside_shadow_git(size, tree, work)
        if size == "5k":
            yield from _many_files(tree, ShadowGit(work / "shadow.git", tree))


def _beside_shadow_git(size, tree, work):
    counter = itertools.count()

    def change_one_file():
        (tree / "package.json").write_text(f'{{"version": "{next(counter)}"}}')

    def open_and_call():
        with Workspace(tree) as workspace:
            workspace.index.refresh()
            return _seconds(lambda: _call(workspace, lambda: None))

    def ours_first():
        shutil.rmtree(work / "state", ignore_errors=True)
        return open_and_call()

    def shadow_first():
        shutil.rmtree(work / "shadow.git", ignore_errors=True)
        return _seconds(ShadowGit(work / "shadow.git", tree).snapshot)

    samples = 3 if size == "5k" else 1
    first = {OURS: _median(ours_first, samples), SHADOW: _median(shadow_first, samples)}
    yield Row(f"The first call that keeps a tree, {size}", first, {SHADOW: 2}, **_TIMED_HERE)

    shadow = ShadowGit(work / "shadow.git", tree)
    later = {OURS: open_and_call, SHADOW: lambda: _seconds(shadow.snapshot)}
    later = {name: _median(measure, samples) for name, measure in later.items()}
    yield Row(f"The first call of a later toolbox, {size}", later, **_TIMED_HERE)

    def with_shadow():
        before = shadow.snapshot()
        change_one_file()
        return before, shadow.snapshot()

    with Workspace(tree) as workspace:
        yield Row(
            f"What undo adds to a call that changes one file, {size}",
            {OURS: functools.partial(_call, workspace, change_one_file), SHADOW: with_shadow},
            targets={SHADOW: 5},
            answer=lambda name, got: got["modified"] if name == OURS else shadow.changed(*got),
            rounds=9,
            pause=0.3,
        )


def _many_files(tree, shadow):
    """Yield rows for file calls that touch many files, with every guard on."""
    counter = itertools.count()

    def new_files():
        folder = f"generated/{next(counter)}"
        return [{"path": f"{folder}/{n}.js", "content": f"// {folder} {n}\n"} for n in range(500)]

    def ours_write():
        assert all(file["ok"] for file in box.call("file_write", {"files": new_files()})["files"])

    def shadow_write():
        shadow.snapshot()
        for file in new_files():
            (tree / file["path"]).parent.mkdir(parents=True, exist_ok=True)
            (tree / file["path"]).write_text(file["content"])
        shadow.snapshot()

    def ours_delete():
        assert box.call("directory_delete", {"paths": ["django"]})["directories"][0]["ok"]
        assert box.call("file_undo", {"path": "django"})["ok"]

    def shadow_delete():
        before = shadow.snapshot()
        shutil.rmtree(tree / "django")
        shadow.snapshot()
        shadow.git("checkout", before, "--", "django")

    with Toolbox.for_project(tree) as box:
        for name, contenders in {
            "Delete a folder of 3,660 files, and undo that": (ours_delete, shadow_delete),
            "Write 500 new files in one call, with undo": (ours_write, shadow_write),
        }.items():
            yield Row(name, dict(zip((OURS, SHADOW), contenders, strict=True)), rounds=3, pause=0.1)


def _call(workspace, work):
    report = Report("shell", "a command")
    with workspace.history.around(report):
        work()
    assert not report.notes, report.notes
    return report.changes


def _seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _median(measure, samples):
    return lambda: statistics.median(measure() for _ in range(samples))
