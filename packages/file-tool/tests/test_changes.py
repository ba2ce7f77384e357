import os

import pytest

from toolcall_spi import Context


def test_the_three_modes_under_default_settings(shop):
    assert shop.write("a/b", "é\r\n") == {
        "path": "a/b",
        "ok": True,
        "status": "ok",
        "bytes_written": 4,
    }
    assert shop.write("a/b")["status"] == "already_exists"
    refused = shop.write("a/b", mode="overwrite")
    assert "file_edit" in refused["message"]
    assert "file_write.allow_overwrite" in refused["message"]
    assert shop.write("a/b", "\ufeff\r\n", mode="append")["bytes_written"] == 5
    assert shop.get("a/b") == "é\r\n\ufeff\r\n".encode()
    assert shop.write("c", mode="overwrite")["ok"]
    assert shop.write("d", mode="append")["ok"]


def test_overwriting_or_editing_a_script_keeps_its_mode(shop):
    shop.configure(file_write={"allow_overwrite": True})
    shop.put("run.sh").chmod(0o755)
    assert shop.write("run.sh", "one", mode="overwrite")["ok"]
    assert shop.edit("run.sh", "one", "two")["ok"]
    assert shop.tree() == {"run.sh": (0o100755, b"two")}


def test_a_refused_write_leaves_nothing_and_its_batch_goes_on(shop):
    files = [
        {"path": "x/big", "content": "é" * 32769},
        {"path": "x/bad", "content": "no base64!", "encoding": "base64"},
        {"path": "x/.git/config", "content": ""},
        {"path": "x/", "content": ""},
        {"path": "good", "content": "AAH/\nAA==", "encoding": "base64"},
    ]
    statuses = [item["status"] for item in shop.call("file_write", files=files)["files"]]
    assert statuses == ["too_large", "invalid_content", "protected", "invalid_path", "ok"]
    assert (os.listdir(shop.path), shop.get("good")) == (["good"], b"\0\1\xff\0")


def test_write_settings(shop):
    shop.configure(file_write={"create_directories": False, "allow_binary": False})
    shop.put("file")
    assert "file_write.create_directories" in shop.write("a/b")["message"]
    assert "file_write.create_directories" in shop.move("file", "a/b")["message"]
    assert "file_write.allow_binary" in shop.write("b", "AA==", encoding="base64")["message"]
    shop.configure(file_write={"default_encoding": "base64"})
    assert shop.write("b", "AA==")["bytes_written"] == 1


def test_each_delete_takes_only_its_own_kind(shop):
    shop.put("a/b/file"), shop.put("kept")
    (shop.path / "link").symlink_to("a"), (shop.path / "a/link").symlink_to("../kept")
    assert "directory_delete" in shop.delete("a")["message"]
    assert "file_delete" in shop.delete_folder("link")["message"]
    assert shop.delete_folder(".")["status"] == "invalid_path"
    assert shop.delete("link") == {"path": "link", "ok": True, "status": "ok"}
    assert shop.delete_folder("a/") == {"path": "a/", "ok": True, "status": "ok"}
    assert shop.delete_folder("a")["status"] == shop.delete("a")["status"] == "not_found"
    assert os.listdir(shop.path) == ["kept"]


@pytest.mark.parametrize(
    ("inner", "status"),
    [("z/.env", "secret"), ("z/.git/HEAD", "protected"), ("z/a.PHP", "extension_not_allowed")],
)
def test_a_directory_is_checked_before_anything_in_it_goes(shop, inner, status):
    shop.configure(directory_delete={"deny_extensions": ["php"]})
    shop.put("a/first"), shop.put(f"a/{inner}")
    before = shop.tree()
    assert shop.delete_folder("a")["status"] == shop.move("a", "b")["status"] == status
    assert shop.tree() == before


def test_move_never_replaces(shop):
    shop.put("a", "one"), shop.put("b", "two")
    assert shop.move("a", "b")["status"] == "already_exists"
    assert shop.move("a", "c/")["status"] == "invalid_path"
    assert shop.move("a", "c/d")["ok"]
    assert shop.move("c", "e")["ok"]
    assert (shop.get("e/d"), shop.get("b")) == (b"one", b"two")


def test_cancelling_stops_a_batch_between_items(shop):
    class AfterTheFirst(Context):
        def cancelled(self):
            return (shop.path / "a").exists()

    files = [{"path": name, "content": ""} for name in "ab"]
    result = shop.box.call("file_write", {"files": files}, context=AfterTheFirst())
    assert [item["status"] for item in result["files"]] == ["ok", "cancelled"]
    assert os.listdir(shop.path) == ["a"]
