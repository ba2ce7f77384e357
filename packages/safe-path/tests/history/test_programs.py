"""What a program changes during a call is reported, and can be taken back."""

import os

import pytest

from toolcall_safe_path import LockError, PathPolicy, Report, Root, Workspace
from toolcall_safe_path.history import UndoError


@pytest.fixture(params=["watched", "polled"])
def app(request, shop, put, git, monkeypatch):
    """A repository with committed, uncommitted, ignored and generated files."""
    if request.param == "polled":  # As on macOS.
        monkeypatch.setattr("toolcall_safe_path.tree._events._LOCAL_FILE_SYSTEMS", ())
    put(".gitignore", ".env\nnode_modules/\ndist/\nuploads/\n*.sqlite\n*.log\n")
    put("src/a.js", "a\r\n").chmod(0o755), put(".env.example", "KEY=\n")
    git("init", "-q"), git("add", "-A")
    put(".env", "KEY=k7Hq2mZp9xW4\n").chmod(0o600), put("src/draft.js"), put("uploads/cat.png")
    put("dev.sqlite"), put("dist/data.sqlite"), put("dist/out.js"), put("node_modules/p/index.js")
    shop.sh("mkdir -m 700 src/empty; ln -s a.js src/link")
    return shop


def without(tree, *prefixes):
    return {path: entry for path, entry in tree.items() if not path.startswith(prefixes)}


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf src .env",
        "cp .env.example .env",
        "echo src >> .gitignore; rm -r src",
        "mv src lib; chmod 640 lib/a.js",
        "rm -r src; echo file > src",
        "rm dev.sqlite; mkdir -p dev.sqlite/a; ln -s .. dev.sqlite/a/up",
        "rm -r src; ln -s uploads src",
        "ln -sf draft.js src/link; chmod 644 src/a.js; chmod 750 src/empty",
        "chmod 444 src/a.js; chmod 555 src",
        "printf x > \"$(printf 'src/new\\nline')\"; mkdir -p one/two",
    ],
)
def test_one_undo_takes_a_script_back_exactly_and_can_itself_be_undone(app, script):
    before = app.tree()
    change = app.change(script)
    after = app.tree()
    undone = app.undo(change)
    assert app.tree() == before
    redone = app.undo(undone.changes["id"])
    assert app.tree() == after
    app.undo(redone.changes["id"])
    assert app.tree() == before
    with pytest.raises(UndoError, match="already been undone"):
        app.undo(change)


def test_git_clean_is_reported_and_all_that_no_program_can_rebuild_comes_back(app):
    before = app.tree()
    report = app.call("git clean -qfdx")
    assert report.changes == {
        "id": 1,
        "added": [],
        "modified": [],
        "deleted": [
            *(".env", "dev.sqlite", "dist/data.sqlite", "src/draft.js", "src/empty/", "src/link"),
            *("uploads/cat.png", "node_modules/"),
        ],
    }
    message = app.undo(1).message
    assert app.tree() == without(before, "node_modules", "dist/out.js")
    assert "'node_modules' (dependencies, which are not kept: install them again)" in message
    assert "'dist' (build output" in message


def test_a_call_that_changes_nothing_of_the_projects_own_reports_nothing(app):
    script = "touch src/a.js; cp src/a.js t; mv t src/a.js; echo x | tee dist/x node_modules/p/x"
    report = app.call(f"{script}; git add -A; mkfifo pipe")
    assert (report.changes, report.notes, app.history.changes()) == (None, [], [])


def test_build_output_is_not_new_because_a_script_stopped_ignoring_it(app):
    assert app.call("rm .gitignore").changes["added"] == []
    app.undo()
    assert app.text("dist/out.js") == "text"


@pytest.mark.parametrize("has_git", [True, False])
def test_the_ignore_rules_from_before_the_call_decide_what_is_kept(shop, put, git, has_git):
    if has_git:
        git("init", "-q")
    shop.call("mkdir build; echo mine > build/release.sh")
    before = shop.tree()
    shop.undo(shop.change("echo build > .gitignore; echo broken > build/release.sh"))
    assert shop.tree() == before
    shop.undo(shop.change("echo build > .gitignore; rm -r build"))
    assert shop.tree() == before


def test_a_large_log_is_not_read_for_each_call_and_its_loss_is_told(app, put):
    os.truncate(put("server.log"), 9 << 20)
    assert app.call("echo more >> server.log").notes == []
    [note] = app.call("rm server.log").notes
    assert "cannot bring back 'server.log' (an ignored log or cache of more than 8 MiB)" in note
    assert app.stored_bytes() < 1 << 20


def test_a_nested_repository_is_kept_although_the_outer_one_ignores_it(app, put):
    put("uploads/lib/a.txt"), app.sh("git init -q uploads/lib")
    before = app.tree()
    app.undo(app.change("rm uploads/lib/a.txt"))
    assert app.tree() == before


def test_a_change_through_one_hard_link_is_found_under_the_other(shop, put):
    os.link(put("a"), shop.path / "b")
    assert shop.call("echo new > a").changes["modified"] == ["a", "b"]


def test_a_name_that_is_not_utf8_is_reported_and_restored(shop):
    try:
        (shop.path / os.fsdecode(b"caf\xe9")).write_text("old")
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    before = shop.tree()
    assert shop.call("rm caf*").changes["deleted"] == ["caf\\xe9"]
    shop.undo()
    assert shop.tree() == before


def test_the_lists_are_bounded_and_the_undo_is_not(shop):
    changes = shop.call("for n in $(seq 100); do echo $n > $n; done").changes
    assert (len(changes["added"]), changes["more"]) == (30, 70)
    shop.undo(changes["id"])
    assert shop.tree() == {}


def test_in_a_long_list_a_whole_folder_stands_for_its_files(shop, put):
    for number in range(40):
        put(f"lang/{number % 2}/{number}")
    put("notes/a"), put("src/a"), put("src/b")
    changes = shop.call("mv lang languages; rm -r notes src/a").changes
    assert (changes["added"], changes["deleted"]) == (["languages/"], ["lang/", "notes/", "src/a"])
    assert "more" not in changes


def test_undo_refuses_by_name_what_has_changed_since_and_writes_nothing(shop, put):
    put("a"), put("b"), put("c"), put("d")
    change = shop.change("echo x | tee a b d new; rm c")
    shop.sh("echo mine | tee b c new; rm d")
    before = shop.tree()
    with pytest.raises(UndoError, match="'b', 'c', 'd', 'new' have changed since"):
        shop.undo(change)
    assert shop.tree() == before
    assert "Left alone" in shop.undo(change, skip_changed=True).message
    assert shop.tree() == before | {"a": (before["a"][0], b"text")}


def test_permissions_that_were_changed_again_are_a_conflict(shop, put):
    put("a").chmod(0o644)
    change = shop.change("chmod 755 a")
    shop.sh("chmod 600 a")
    with pytest.raises(UndoError, match=f"'a' has changed since change {change}"):
        shop.undo(change)


def test_a_file_in_the_place_of_a_build_folder_goes_although_the_folder_cannot_return(app):
    message = app.undo(app.change("rm -r node_modules; echo x > node_modules")).message
    assert "cannot bring back 'node_modules'" in message
    assert "node_modules" not in app.tree()


def test_a_fifo_in_a_files_place_is_left_alone(shop, put):
    put("a")
    change = shop.change("rm a")
    shop.sh("mkfifo a")
    with pytest.raises(UndoError, match="'a' has changed since"):
        shop.undo(change)


def test_a_new_folder_stays_if_it_has_been_put_to_use(shop, put):
    change = shop.change("mkdir new; touch new/a")
    put("new/mine")
    assert "'new'" in shop.undo(change).message
    assert sorted(shop.tree()) == ["new", "new/mine"]


def test_undo_never_writes_through_a_link_that_took_a_folders_place(shop, put, outside):
    put("d/a"), put("d/b")
    change = shop.change("rm d/a")
    shop.sh(f"rm -r d; ln -s {outside} d")
    with pytest.raises(OSError, match=r"changed since|outside"):
        shop.undo(change)
    assert os.listdir(outside) == ["canary"]


def test_a_log_that_has_grown_does_not_block_an_undo(app):
    change = app.change("echo bad > src/a.js; echo one > app.log")
    app.sh("echo two >> app.log")
    app.undo(change)
    assert (app.text("src/a.js"), app.text("app.log")) == ("a\n", "one\ntwo\n")


def test_a_path_takes_back_only_its_part_and_then_goes_further_back(shop, put):
    put("d/a", "0"), put("d/b", "0").parent.chmod(0o750)
    shop.change("printf 1 | tee d/a d/b"), shop.change("rm -r d")
    shop.undo(path="d/a")
    assert (shop.tree()["d"][0], os.listdir(shop.path / "d")) == (0o40750, ["a"])
    shop.undo(path="d/a"), shop.undo(path="d")
    assert (shop.text("d/a"), shop.text("d/b")) == ("0", "1")
    with pytest.raises(UndoError, match="No change of this path"):
        shop.undo(path="d/a")


def test_a_protected_path_is_never_restored(project, put):
    put("deploy.sh", "old"), put("a", "old")
    with Workspace(Root(project, PathPolicy(protected_paths=["deploy.sh"]))) as workspace:
        with workspace.history.around(Report("shell", "a script")):
            put("deploy.sh", "the person's"), put("a", "new")
        assert "as protected: 'deploy.sh'" in workspace.history.undo().message
    assert [(project / name).read_text() for name in ("deploy.sh", "a")] == ["the person's", "old"]


def test_a_second_name_of_a_secret_does_not_come_back_as_an_ordinary_file(shop, put):
    os.link(put(".env", "KEY=k7Hq2mZp9xW4"), shop.path / "notes")
    assert "hard link to a secret" in shop.call("rm notes").notes[0]
    with pytest.raises(UndoError):
        shop.undo()
    shop.undo(shop.change("ln .env new"))
    assert list(shop.tree()) == [".env"]


def test_undoing_an_install_says_that_another_is_needed(shop, put):
    put("package.json", "{}")
    message = shop.undo(shop.change("echo 1 | tee package.json package-lock.json")).message
    assert "run an install to match 'package-lock.json', 'package.json'" in message


@pytest.mark.parametrize("setting", ["undo_max_bytes", "undo_max_tree_bytes"])
def test_the_loss_of_what_was_too_large_is_reported_and_not_made_worse(start, put, setting):
    put("big", "x" * 20_000), put("small")
    shop = start(**{setting: 10_000})
    assert shop.call("true").notes == []
    [note] = shop.call("mv big renamed; rm small").notes
    assert "Undo cannot bring back 'big'" in note
    assert setting in note
    assert "Left alone: 'renamed'" in shop.undo().message
    assert sorted(shop.tree()) == ["renamed", "small"]


def test_an_ignored_data_set_leaves_room_for_the_sources(start, put):
    put(".gitignore", "data/\n.env"), put("src/a", "a" * 5000), put("web/.env", "A=1" * 2000)
    for number in range(100):
        put(f"data/{number}", f"{number:1000}")
    shop = start(undo_max_tree_bytes=50_000)
    assert shop.call("rm -r src web").notes == []


def test_on_a_disk_that_is_nearly_full_only_sources_and_secrets_are_kept(shop, put, monkeypatch):
    put(".gitignore", "data/\n.env"), put("src/a"), put(".env"), put("data/set")
    monkeypatch.setattr("toolcall_safe_path.history._tree_copy._SPARE_DISK_BYTES", 1 << 60)
    [note] = shop.call("rm -r src data .env").notes
    assert "cannot bring back 'data/set' (no room on the disk" in note


def test_a_name_that_changes_only_its_case_comes_back(shop, put):
    put("Readme.md"), put("Src/a")
    before = shop.tree()
    shop.undo(shop.change("mv Readme.md x; mv x README.md; mv Src x; mv x src"))
    assert shop.tree() == before


def test_a_file_is_kept_once_the_limit_has_been_raised(start, put):
    put("big", "x" * 20_000)
    start(undo_max_bytes=10_000).call("true")
    shop = start()
    shop.undo(shop.change("rm big"))
    assert len(shop.text("big")) == 20_000


def test_a_call_that_fails_is_recorded_all_the_same(shop, put):
    put("a")
    with pytest.raises(KeyboardInterrupt), shop.workspace.changing("shell", "rm a") as report:  # noqa: PT012
        shop.sh("rm a")
        raise KeyboardInterrupt
    assert report.changes["deleted"] == ["a"]


def test_the_first_copy_reports_progress_and_goes_on_after_a_cancel(shop, put, monkeypatch):
    monkeypatch.setattr("toolcall_safe_path.history._tree_copy._BATCH_PATHS", 10)
    monkeypatch.setattr("toolcall_safe_path.history._tree_copy._PROGRESS_SECONDS", -1)
    for number in range(50):
        put(f"{number}", f"{number}")
    before, lines = shop.tree(), []
    with pytest.raises(LockError, match="Cancelled"):
        shop.call("rm *", progress=lines.append, cancelled=lambda: len(lines) == 2)
    assert (lines[-1], shop.tree()) == ("Keeping the project's files for undo: 20 of 50", before)
    shop.call("rm *", progress=lines.append)
    assert lines[2].endswith("10 of 20")
    shop.undo()
    assert shop.tree() == before


def test_with_undo_off_nothing_is_stored(start, tmp_path):
    assert start(undo=False).call("touch a").changes is None
    assert list(tmp_path.glob("state/**/*.sqlite")) == []
