"""Whose work a change is, with a person, jobs and other calls in the same folder."""

import subprocess
import sys

import pytest

from toolcall_safe_path.history import Doubt, UndoError

KILLED = """
import os, sys
from toolcall_safe_path import Workspace
with Workspace(sys.argv[1]).changing("shell", "rm a"):
    os.unlink(f"{sys.argv[1]}/a")
    os.kill(os.getpid(), 9)
"""


def listed(shop):
    """Return each change's doubt and paths, oldest first."""
    changes = reversed(shop.history.changes())
    return [(c.doubt, [step.path for step in shop.history.steps(c.id)]) for c in changes]


def write(shop, path, text):
    with (
        shop.workspace.root.lock(),
        shop.history.recording("file_write", path) as recording,
        recording.write(path, text.encode()),
    ):
        shop.workspace.root.write(path, text.encode())


def test_the_persons_edits_between_calls_are_no_change_and_are_what_comes_back(start, put):
    put("a", "first")
    start().call("true")
    put("a", "second"), put("mine")
    shop = start()
    shop.call("touch b"), put("a", "third"), shop.call("rm a")
    assert listed(shop) == [(None, ["b"]), (None, ["a"])]
    shop.undo()
    assert shop.text("a") == "third"


def test_what_changes_between_calls_while_a_job_runs_is_a_change_of_its_own(shop, put):
    put("a", "old")
    lease = shop.workspace.background("npm run dev")
    put("a", "generated")
    [note] = shop.call("touch b").notes
    assert note == "Between calls, a job, a container or the person changed 'a' (change 1)."
    put("last"), lease.close(), lease.close(), put("mine"), shop.call("true")
    assert listed(shop) == [(Doubt.BACKGROUND, ["a"]), (None, ["b"]), (Doubt.BACKGROUND, ["last"])]
    assert shop.history.change(1).summary == "npm run dev"
    shop.undo(1)
    assert shop.text("a") == "old"


def test_a_jobs_logs_and_caches_make_no_change(shop, put):
    put(".gitignore", "*.log"), put("storage/framework/views/.gitignore", "*\n!.gitignore\n")
    with shop.workspace.background("npm run dev"):
        put("dev.log"), put("storage/framework/views/3f2a.php")
        assert (shop.call("true").notes, listed(shop)) == ([], [])


def test_what_may_be_the_persons_is_undone_only_by_its_number(shop, put):
    with shop.workspace.background("npm run dev"):
        write(shop, "a", "the agent's"), write(shop, "b", "the agent's"), put("a", "the person's")
        with pytest.raises(UndoError, match=r"number 3.*the person's own work"):
            shop.undo(path="a")
        assert shop.undo().change.id == 2
    assert (list(shop.tree()), shop.text("a")) == (["a"], "the person's")


def test_a_write_or_an_undo_during_a_call_is_no_part_of_that_call(start, put):
    put("a", "0")
    one, other = start(), start()
    with one.workspace.changing("shell", "a script") as report:
        one.sh("touch early")
        write(other, "a", "1"), write(one, "b", "1"), other.undo(path="b")
        one.sh("touch late")
    assert (report.changes["added"], report.changes["modified"]) == (["early", "late"], [])
    one.undo(report.changes["id"])
    assert (list(one.tree()), one.text("a")) == (["a"], "1")


def test_a_call_is_not_undone_over_a_write_that_came_between_two_of_its_own(shop, put):
    put("a", "0")
    with shop.workspace.changing("shell", "a script") as report:
        put("a", "1"), write(shop, "a", "2"), put("a", "3")
    with pytest.raises(UndoError, match="'a' has changed since"):
        shop.undo(report.changes["id"])
    steps_back = [shop.undo(path="a") and shop.text("a") for _ in range(3)]
    assert steps_back == ["2", "1", "0"]


def test_calls_that_overlap_each_get_their_own_stretch_and_say_so(start):
    one, other = start(), start()
    with one.workspace.changing("shell", "slow") as slow:
        one.sh("touch early; touch passing")
        quick = other.call("touch middle")
        one.sh("touch late; rm passing")
    assert (slow.changes["added"], quick.changes["added"]) == (["early", "late"], ["middle"])
    assert "may be its work" in quick.notes[0]
    assert "may be listed under change 2" in slow.notes[0]


def test_what_another_toolbox_saw_come_and_go_is_not_taken_for_an_earlier_version(start):
    one, other = start(), start()
    one.call("true"), other.call("echo theirs > a"), one.sh("rm a")
    assert one.call("echo ours > a").changes["added"] == ["a"]


def test_the_work_of_a_killed_host_is_recorded_by_the_next(start, project, put):
    put("a", "precious")
    assert subprocess.run([sys.executable, "-c", KILLED, project], check=False).returncode == -9
    shop = start()
    assert shop.call("true").changes is None
    assert listed(shop) == [(Doubt.INTERRUPTED, ["a"])]
    with pytest.raises(UndoError, match="after a call was killed"):
        shop.undo()
    shop.undo(1)
    assert shop.text("a") == "precious"


def test_packages_that_were_seen_half_installed_are_no_part_of_the_call(shop, put):
    with shop.workspace.changing("composer", "install") as report:
        put("vendor/acme/log/Log.php"), put("composer.lock")
        write(shop, "a", "meanwhile")
        put("vendor/composer/installed.json", '{"packages": []}')
    assert report.changes["added"] == ["composer.lock"]
