"""What undo costs a call, beside a shadow git that takes a snapshot before and after it."""

import functools
import itertools
import os
import shutil
import subprocess
import time

import trees
from harness import OURS, Row

from toolcall_safe_path import Report, Workspace

SHADOW = "shadow git"


class ShadowGit:
    """A repository outside the project, as the checkpoints of agent hosts use."""

    def __init__(self, folder, tree):
        self._tree = tree
        self._env = os.environ | {"GIT_DIR": str(folder), "GIT_WORK_TREE": str(tree)}
        self._git("init", "-q")

    def snapshot(self):
        self._git("add", "-A")
        return self._git("write-tree").strip()

    def changed(self, before, after):
        return self._git("diff-tree", "-r", "--name-only", before, after).splitlines()

    def _git(self, *args):
        options = {"cwd": self._tree, "env": self._env, "capture_output": True, "text": True}
        return subprocess.run(["git", "-c", "gc.auto=0", *args], check=True, **options).stdout


def rows(work):
    os.environ["XDG_STATE_HOME"] = str(work / "state")
    for size in trees.SIZES:
        tree = trees.copy(size, work / size)
        yield from _rows_of(size, tree, work)
        shutil.rmtree(tree)


def _rows_of(size, tree, work):
    counter = itertools.count()

    def change_one_file():
        (tree / "package.json").write_text(f'{{"version": "{next(counter)}"}}')

    def open_and_call():
        """Return the seconds that a new workspace's first call spends on undo."""
        with Workspace(tree) as workspace:
            workspace.index.refresh()  # Every guard needs the index, with or without undo.
            return _seconds(lambda: _call(workspace, lambda: None))

    def ours_first():
        shutil.rmtree(work / "state", ignore_errors=True)
        return open_and_call()

    def shadow_first():
        shutil.rmtree(work / "first.git", ignore_errors=True)
        return _seconds(ShadowGit(work / "first.git", tree).snapshot)

    timed_here = {"cost": float, "answer": lambda name, seconds: None}
    first = {OURS: _median(ours_first), SHADOW: _median(shadow_first)}
    yield Row(f"The first call that keeps a tree, {size}", first, {SHADOW: 2}, **timed_here)

    shadow = ShadowGit(work / "first.git", tree)
    later = {OURS: _median(open_and_call), SHADOW: _median(lambda: _seconds(shadow.snapshot))}
    yield Row(f"The first call of a later toolbox, {size}", later, **timed_here)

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
            pause=0.3,
        )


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


def _median(measure):
    return lambda: sorted(measure() for _ in range(3))[1]
