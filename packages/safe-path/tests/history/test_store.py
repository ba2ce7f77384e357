"""The store is private, bounded, the project's own, and keeps equal content once."""

import contextlib
import os
import random
import shutil
import sqlite3
import stat
import time

import pytest

from toolcall_safe_path import Root, Snapshots, StateError, state_folder
from toolcall_safe_path.history import UndoError

DAY = 86400


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def database():
    [file] = state_folder("history").glob("*/history.sqlite")
    return file


def call(shop, change):
    with shop.workspace.changing("shell", "a script") as report:
        change()
    return report


def write(shop, name, data):
    return call(shop, lambda: (shop.path / name).write_bytes(data))


@pytest.fixture
def days_later(monkeypatch):
    now = time.time()
    return lambda days: monkeypatch.setattr(time, "time", lambda: now + days * DAY)


def test_1000_calls_grow_the_store_by_about_what_they_changed(shop):
    for number in range(200):
        (shop.path / f"{number}").write_bytes(noise(10_000, number))
    shop.call("true")
    before = shop.stored_bytes()
    for number in range(1000):
        write(shop, f"{number % 200}", noise(10_000, 1000 + number))
    assert shop.stored_bytes() - before < 1000 * 10_000 * 1.15


def test_equal_files_are_kept_once_and_a_database_costs_its_changed_pages(shop):
    data = bytearray(noise(4 << 20))
    for name in ("a", "b", "dev.sqlite"):
        (shop.path / name).write_bytes(data)
    for number in range(10):
        data[number * 400_000] ^= 1
        write(shop, "dev.sqlite", data)
    assert shop.stored_bytes() < 5.5 * (1 << 20)
    for _ in range(10):
        shop.undo()
    assert (shop.path / "dev.sqlite").read_bytes() == noise(4 << 20)


def test_the_persons_own_edits_leave_nothing_behind(shop):
    for number in range(30):
        (shop.path / "a").write_bytes(noise(200_000, number))
        call(shop, lambda: None)
    assert shop.stored_bytes() < 800_000


def test_a_later_toolbox_reads_only_what_changed(start, put, monkeypatch):
    put("a"), put("b")
    monkeypatch.setattr("toolcall_safe_path.history._tree_copy._is_recent", lambda status: False)
    start().call("true")
    put("b", "other text")
    shop, read, real_read = start(), [], os.read
    shop.workspace.index.refresh()
    monkeypatch.setattr(os, "read", lambda *args: read.append(real_read(*args)) or read[-1])
    call(shop, lambda: None)
    assert [data for data in read if data.endswith(b"text")] == [b"other text"]


def test_the_copy_of_the_tree_does_not_count_against_the_cap(start, project, put):
    (project / "large").write_bytes(noise(500_000)), put("note")
    shop = start(undo_max_total_bytes=100_000)
    shop.call("rm note")
    for _ in range(5):
        shop.call("echo more >> large"), shop.undo()
    shop.undo(1)
    assert shop.text("note") == "text"


def test_a_full_history_drops_its_oldest_changes_and_says_why(start, put):
    put("note")
    shop = start(undo_max_total_bytes=300_000)
    shop.call("rm note")
    for number in range(40):
        write(shop, "a", noise(50_000, number))
    with pytest.raises(UndoError, match=r"dropped to stay within .* undo_max_total_bytes"):
        shop.undo(path="note")
    assert shop.stored_bytes() < 600_000
    shop.undo(), shop.undo()
    assert (shop.path / "a").read_bytes() == noise(50_000, 37)


def test_a_change_larger_than_the_cap_stays_until_the_next_and_pushes_none_out(start, project, put):
    (project / "a").write_bytes(noise(100_000)), put("note")
    shop = start(undo_max_total_bytes=10_000)
    shop.call("rm note")
    assert "only until the next" in shop.call("rm a").notes[0]
    shop.undo()
    assert (project / "a").read_bytes() == noise(100_000)
    shop.call("rm a"), shop.call("touch b")
    with pytest.raises(UndoError, match="undo_max_total_bytes"):
        shop.undo(path="a")
    shop.undo(path="note")
    assert sorted(shop.tree()) == ["b", "note"]


def test_an_undo_under_other_settings_drops_nothing(start, put, days_later):
    put("a"), put("b")
    server = start(undo_max_age_days=90)
    server.call("rm a"), server.call("rm b")
    days_later(30)
    person = start()
    person.undo(), person.undo()
    assert sorted(person.tree()) == ["a", "b"]


def test_the_versions_of_a_large_file_stay_within_the_cap_however_little_changes(
    start, monkeypatch
):
    monkeypatch.setattr("toolcall_safe_path.history._contents.PIECE_BYTES", 1000)
    shop, data = start(undo_max_total_bytes=500_000), bytearray(noise(500_000))
    for number in range(40):
        data[number * 1000] ^= 1
        write(shop, "dev.sqlite", data)
    assert shop.stored_bytes() < 1_500_000


def test_the_store_of_a_removed_project_goes_once_its_history_has_expired(
    start, outside, days_later
):
    removed = start(outside)
    removed.call("rm canary"), removed.workspace.close(), outside.rmdir()
    for days, stores in [(13, 2), (15, 1)]:
        days_later(days)
        start().call("true")
        assert len([*state_folder("history").glob("*/history.sqlite")]) == stores


@pytest.mark.parametrize("name", ["app.log", "dev.sqlite"])
def test_logs_and_old_versions_of_a_large_file_go_before_a_note(start, put, name):
    put(".gitignore", name), put("note")
    shop = start(undo_max_total_bytes=4 << 20)
    shop.call("rm note")
    for number in range(8):
        write(shop, name, noise(1_100_000, number))
    assert shop.stored_bytes() < 6 << 20
    shop.undo(path="note")
    with pytest.raises(UndoError, match="dropped to stay within"):
        shop.undo(5)


def test_each_project_keeps_its_history_for_as_long_as_it_says(start, outside, put, days_later):
    put("a")
    short, long = start(), start(outside, undo_max_age_days=90)
    short.call("rm a"), long.call("rm canary"), long.workspace.close()
    days_later(30)
    later = start()
    later.call("touch b")
    with pytest.raises(UndoError, match="dropped after 14 days"):
        later.undo(path="a")
    days_later(100)
    start().call("touch c")
    long.undo()
    assert long.text("canary") == "canary"


@pytest.mark.parametrize("has_backup", [False, True])
def test_an_abandoned_projects_store_is_cleared_but_for_its_snapshots(
    start, outside, days_later, has_backup
):
    (outside / "large").write_bytes(noise(2 << 20))
    abandoned = start(outside)
    abandoned.call("touch a")
    backups = Snapshots(Root(outside), "backup")
    backup = has_backup and backups.take(["canary"])
    assert abandoned.stored_bytes() > 2 << 20
    days_later(80)
    shop = start()
    shop.call("true")
    assert shop.stored_bytes() < 1 << 20
    assert not backup or (backup.folder / "canary").read_text() == "canary"


def test_the_history_follows_a_renamed_project_and_a_new_one_starts_afresh(start, project, put):
    put("a")
    first = start()
    first.call("rm a")
    renamed = project.rename(project.with_name("renamed"))
    project.mkdir()
    for shop in (first, start()):
        with pytest.raises(UndoError, match="No change"):
            shop.undo(path="a")
    start(renamed).undo(path="a")
    assert os.listdir(renamed) == ["a"]


def test_a_project_that_is_removed_and_made_again_does_not_inherit(start, project, put):
    put("a"), start().call("rm a")
    time.sleep(0.02)  # Times of birth are only as fine as the kernel's tick.
    project.rmdir(), project.mkdir()
    assert start().history.changes() == []


def test_the_store_is_private_and_is_not_kept_in_itself(start, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    state_folder()
    shop = start()
    assert [shop.call(f"touch {name}").changes["added"] for name in "ab"] == [["a"], ["b"]]
    assert {stat.S_IMODE(p.stat().st_mode) & 0o077 for p in database().parent.iterdir()} == {0}


def test_a_store_that_is_removed_during_a_call_is_reported_and_made_again(shop, put):
    put("a")
    report = call(shop, lambda: shutil.rmtree(state_folder("history")))
    assert "cannot be undone" in report.notes[0]
    shop.undo(shop.change("rm a"))
    assert shop.text("a") == "text"


def test_a_damaged_store_is_set_aside(shop, put):
    put("a"), shop.call("true"), shop.workspace.close()
    database().write_bytes(noise(10_000))
    assert "damaged" in shop.call("touch b").notes[0]
    shop.undo(shop.change("rm a"))
    assert sorted(shop.tree()) == ["a", "b"]


def test_damaged_content_is_never_written_into_the_project(shop, put):
    put("a", "precious"), shop.call("echo new > a"), shop.workspace.close()
    database().write_bytes(database().read_bytes().replace(b"precious", b"pr3cious"))
    with pytest.raises(StateError, match="damaged"):
        shop.undo()
    assert (shop.text("a"), len(shop.history.changes())) == ("new\n", 1)


def test_a_later_format_is_named_and_left_alone(shop):
    shop.call("touch a"), shop.workspace.close()
    with contextlib.closing(sqlite3.connect(database())) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(StateError, match="newer release"):
        shop.undo()
