import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.history import format1_project, tree_of
from testing.plugin import fault_rounds
from toolcall_safe_path import Root, state_folder
from toolcall_spi import InvalidToolCallError

PATHS = st.sampled_from(
    ["a", "run.sh", "link", "d", "d/b", "d/e", "d/e/c", "d/empty", "n", "n/m/o"]
)
CHANGES = st.one_of(
    st.tuples(
        st.sampled_from(["create_new", "overwrite", "append"]),
        PATHS,
        st.sampled_from(["", "x", "x\r\n"]),
    ),
    st.tuples(st.sampled_from(["edit", "delete", "delete_folder"]), PATHS, st.just("")),
    st.tuples(st.just("move"), PATHS, PATHS),
)


@settings(max_examples=fault_rounds(10) * 8)
@given(st.lists(CHANGES, min_size=4, max_size=20))
def test_any_changes_undone_in_reverse_restore_the_tree_with_its_modes(new_shop, changes):
    shop = new_shop()
    shop.configure(file_write={"allow_overwrite": True})
    (
        shop.put("a", b"\xffx"),
        shop.put("run.sh", "x").chmod(0o755),
        shop.put("d/b", "x\r\n").chmod(0o600),
    )
    shop.put("d/e/c", "x").parent.chmod(0o750), (shop.path / "d/empty").mkdir(0o700)
    (shop.path / "link").symlink_to("d/b"), (shop.path / "d/e/up").symlink_to("../../../out")
    done = []
    for action, path, other in changes:
        before = shop.tree()
        if action == "edit":
            result = shop.edit(path, "x", "xy", replace_all=True)
        elif action == "move":
            result = shop.move(path, other)
        elif action.startswith("delete"):
            result = getattr(shop, action)(path)
        else:
            result = shop.write(path, other, mode=action)
        if result["ok"]:
            done.append((path, before))
        else:
            assert shop.tree() == before
    shop.configure()  # as after a restart
    for path, before in reversed(done):
        result = shop.undo(path)
        assert result["ok"], result
        assert shop.tree() == before


def test_delete_create_again_and_undo_twice(shop):
    shop.put("a", "first")
    shop.delete("a"), shop.write("a", "second")
    assert [shop.undo("a")["status"] for _ in range(3)] == ["ok", "ok", "nothing_to_undo"]
    assert shop.get("a") == b"first"


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda shop: shop.edit("d/a", "text", "edited"), "d/a"),
        (lambda shop: shop.write("d/a", mode="append"), "d/a"),
        (lambda shop: shop.delete("d/a"), "d/a"),
        (lambda shop: (shop.delete("d/a"), shop.write("d/a")), "d/a"),
        (lambda shop: shop.delete_folder("d"), "d"),
        (lambda shop: shop.move("d/a", "b"), "b"),
    ],
)
def test_undo_never_destroys_newer_content(shop, change, path):
    shop.put("d/a"), shop.put("d/0")
    change(shop)
    shop.put("d/a", "typed by hand")
    before = shop.tree()
    assert shop.undo(path)["status"] == "conflict"
    assert shop.tree() == before


def test_undo_keeps_what_was_added_and_permissions_set_since(shop):
    shop.put("d/a"), shop.put("b")
    shop.delete_folder("d"), shop.edit("b", "text", "new")
    shop.put("d/later"), (shop.path / "b").chmod(0o600)
    assert shop.undo("d")["ok"]
    assert shop.undo("b")["ok"]
    assert (sorted(os.listdir(shop.path / "d")), shop.tree()["b"]) == (
        ["a", "later"],
        (0o100600, b"text"),
    )


def test_a_template_that_became_a_secret_goes_back_only_unchanged(shop):
    shop.put(".env.example", "KEY=")
    assert shop.move(".env.example", ".env")["ok"]
    assert shop.undo(".env")["ok"]
    assert shop.move(".env.example", ".env")["ok"]
    shop.put(".env", "KEY=hunter2")
    assert shop.undo(".env")["status"] == shop.undo(".env.example")["status"] == "secret"


def test_an_append_that_makes_a_file_equal_to_another_can_be_taken_back(shop):
    shop.write("other", "1\n2\n"), shop.put("a", "1\n")
    shop.write("a", "2\n", mode="append")
    assert shop.undo("a")["ok"]
    assert shop.get("a") == b"1\n"


def test_an_append_to_a_secret_can_be_taken_back(shop):
    shop.put(".env", "A=1\n")
    shop.write(".env", "B=2\n", mode="append")
    assert [shop.undo(".env")["ok"] for _ in range(2)] == [True, False]
    assert shop.get(".env") == b"A=1\n"


def test_undo_brings_nothing_back_into_a_protected_place(shop):
    shop.put("hooks/pre-commit"), shop.put("d/config"), shop.put(".git/HEAD")
    shop.delete_folder("hooks"), shop.delete("d/config"), (shop.path / "d").rmdir()
    shop.put(".git/config", "[core]\nhooksPath = hooks\n"), (shop.path / "d").symlink_to(".git")
    before = shop.tree()
    assert shop.undo("hooks")["status"] == "protected"
    assert not shop.undo("d/config")["ok"]
    assert shop.tree() == before


def test_a_change_too_large_to_keep_needs_permanent(shop):
    shop.configure(project={"undo_max_bytes": 20_000}, file_write={"allow_overwrite": True})
    shop.put("d/big", "y" + "x" * 30_000)
    before = shop.tree()
    for result in (
        shop.delete("d/big"),
        shop.delete_folder("d"),
        shop.edit("d/big", "y", "z"),
        shop.write("d/big", mode="overwrite"),
    ):
        assert (result["status"], "permanent" in result["message"]) == ("too_large", True)
    assert shop.tree() == before
    assert "cannot be undone" in shop.delete("d/big", permanent=True)["message"]
    assert shop.undo("d/big")["status"] == "not_kept"


def test_what_git_ignores_goes_without_being_kept(shop):
    shop.configure(project={"undo_max_bytes": 30_000})
    (
        shop.put(".gitignore", "node_modules/\ndist/\n"),
        shop.put("app/index.js"),
        shop.put("dist/small"),
    )
    shop.put("node_modules/a/big", "x" * 40_000), shop.put("app/node_modules/a/big", "x" * 40_000)
    for path in ("node_modules", "app"):
        result = shop.delete_folder(path)
        assert (result["ok"], "not kept" in result["message"]) == (True, True)
    assert "message" not in shop.delete_folder("dist")
    assert [shop.undo(path)["ok"] for path in ("node_modules", "app", "dist")] == [
        False,
        True,
        True,
    ]
    assert sorted(shop.tree()) == [".gitignore", "app", "app/index.js", "dist", "dist/small"]


def test_a_batch_does_not_push_its_own_versions_out(shop):
    shop.configure(project={"undo_max_total_bytes": 50_000})
    paths = [shop.put(name, "x" * 20_000).name for name in "abc"]
    assert [item["ok"] for item in shop.call("file_delete", paths=paths)["files"]] == [
        True,
        True,
        False,
    ]
    assert [shop.undo(path)["ok"] for path in "ab"] == [True, True]


def test_the_operator_can_turn_undo_off(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    shop.configure(project={"undo": False})
    os.truncate(shop.put("big"), 1 << 30)
    assert shop.delete("big")["ok"]
    assert "project setting undo" in shop.undo("big")["message"]
    assert os.listdir(state_folder()) == ["locks"]


def test_an_ignored_database_is_kept_and_one_too_large_is_refused(shop):
    shop.put(".gitignore", "*.sqlite\ncache/\n")
    for name in ("dev.sqlite", "cache/app.sqlite"):
        os.truncate(shop.put(name), 65 << 20)
    assert shop.delete("dev.sqlite") == {"path": "dev.sqlite", "ok": True, "status": "ok"}
    assert shop.undo("dev.sqlite")["ok"]
    assert (shop.path / "dev.sqlite").stat().st_size == 65 << 20
    shop.configure(project={"undo_max_bytes": 64 << 20})
    assert (
        shop.delete("dev.sqlite")["status"] == shop.delete_folder("cache")["status"] == "too_large"
    )


def test_build_output_and_large_batches_do_not_push_a_note_out(shop):
    shop.configure(project={"undo_max_total_bytes": 2_000_000})
    shop.put(".gitignore", "dist/\n"), shop.put("note"), shop.delete("note")
    for number in range(9):
        shop.put("dist/bundle.js", random.Random(number).randbytes(600_000))
        assert "message" not in shop.delete_folder("dist")
    for _ in range(2):
        paths = [shop.put(f"{number}").name for number in range(1000)]
        assert all(item["ok"] for item in shop.call("file_delete", paths=paths)["files"])
    assert shop.undo("note")["ok"]
    assert "undo_max_total_bytes" in shop.call("file_undo", change=2)["message"]


def test_one_call_is_one_change_and_its_undo_is_another(shop):
    files = [{"path": path, "content": "x", "mode": "append"} for path in ("d/a", "d/b", "d/a")]
    shop.call("file_write", files=files)
    written = shop.tree()
    result = shop.call("file_undo", change=1)
    assert (result["changes"]["deleted"], shop.tree()) == (["d/a", "d/b"], {})
    assert shop.call("file_undo", change=result["changes"]["id"])["ok"]
    assert shop.tree() == written
    assert "The latest is 3" in shop.call("file_undo", change=2**70)["message"]
    with pytest.raises(InvalidToolCallError, match="Give path, or change"):
        shop.call("file_undo")


def test_a_file_in_a_folder_that_was_moved_since_waits_for_that_move(shop):
    shop.write("d/a"), shop.move("d", "e")
    assert "'e' was changed later" in shop.undo("e/a")["message"]
    assert "'d' was changed later" in shop.undo("d/a")["message"]
    assert shop.call("file_undo", change=1)["ok"] is False
    assert [shop.undo(path)["ok"] for path in ("e", "d/a")] == [True, True]
    assert shop.tree() == {}


def test_a_move_that_the_person_has_followed_up_is_not_forced_back(shop):
    shop.put("d/a"), shop.put("b"), shop.put("c")
    shop.move("d/a", "a2"), shop.move("b", "b2"), shop.move("c", "c2")
    (shop.path / "d").rmdir(), shop.put("d")
    (shop.path / "b2").rename(shop.path / "b"), (shop.path / "c2").unlink()
    before = shop.tree()
    assert not shop.undo("a2")["ok"]
    assert "already as it was" in shop.undo("b2")["message"]
    assert "is gone there" in shop.undo("c2")["message"]
    assert shop.tree() == before


def test_a_secret_file_that_the_model_made_can_be_deleted_with_undo(shop):
    shop.write("src/mocks/auth.json", "{}"), shop.put("src/mocks/other.js")
    shop.put("src/node_modules/tls/test/server.key")
    before = shop.tree()
    assert shop.delete("src/mocks/auth.json")["ok"]
    assert shop.undo("src/mocks/auth.json")["ok"]
    assert shop.delete_folder("src")["ok"]
    assert shop.undo("src")["ok"]
    assert shop.tree() == before


@pytest.mark.parametrize("theirs", ["d/auth.json", "d/z/.env"])
def test_a_secret_file_that_the_person_made_or_filled_in_cannot_be_deleted(shop, theirs):
    shop.write("d/auth.json", "{}"), shop.put(theirs, '{"token": "hunter2"}')
    shop.write(theirs, "\n", mode="append")
    assert shop.delete(theirs)["status"] == shop.delete_folder("d")["status"] == "secret"


def test_a_secret_of_the_models_own_lifts_no_other_rule(shop):
    shop.write("d/auth.json", "{}"), shop.put("d/z/.git/HEAD")
    assert shop.delete_folder("d")["status"] in ("protected", "secret")
    shop.configure(file_delete={"deny_extensions": ["json"]})
    assert shop.delete("d/auth.json")["status"] == "extension_not_allowed"


def test_a_damaged_snapshot_of_the_first_release_does_not_block_the_others(shop):
    format1_project(shop.path)
    shop.configure(project={"undo_max_age_days": 1e6})
    store = state_folder("snapshots", "undo", Root(shop.path).key)
    [copy] = store.glob("*/files/app/index.js")
    copy.unlink()
    assert [shop.undo(path)["status"] for path in ("docs", "app")] == ["ok", "nothing_to_undo"]
    assert list(store.iterdir()) == [copy.parents[2]]


def test_all_that_the_first_release_kept_can_be_undone(shop):
    before = format1_project(shop.path)
    shop.configure(project={"undo_max_age_days": 1e6})
    assert shop.undo("big.bin")["status"] == "not_kept"
    assert "only what git ignores" in shop.undo("app")["message"]
    for path in (".env.local", "to/new.txt", "docs", ".env", "new/deep/a.txt", "run.sh", "run.sh"):
        assert shop.undo(path)["ok"], path
    after = {path: entry for path, entry in tree_of(shop.path).items() if "composer" not in path}
    assert after | {"composer.json": before["composer.json"]} == before
    assert shop.undo("run.sh")["status"] == "nothing_to_undo"
