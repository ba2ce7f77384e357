"""No tool undercuts another."""

import json
import os
from pathlib import Path

import pytest

from testing.readme import assert_documented, run_examples
from toolcall_file_tool import (
    FileSettings,
    UndoPolicy,
    _delete,
    _edit,
    _list,
    _move,
    _read,
    _search,
    _undo,
    _write,
)
from toolcall_spi import InvalidToolCallError, Toolbox, ToolConfigurationError
from toolcall_spi.testing import check_tool


@pytest.mark.parametrize(
    ("rules", "allowed", "refused"),
    [
        (
            {"deny_extensions": ["php", ".GZ", "*.htaccess"]},
            ["a.phps", "php", "a.php.txt"],
            ["a.PHP", "a.php.", "a.tar.gz", ".htaccess"],
        ),
        ({"deny_extensions": ["tar.gz"]}, ["a.gz"], ["a.tar.gz"]),
        (
            {"allow_extensions": ["md", "txt", "php"], "deny_extensions": ["php", "js"]},
            ["a.md", "a.TXT"],
            ["a.php", "a.js", "Makefile", ".bashrc", "a.md/b"],
        ),
        ({"allow_extensions": [""]}, ["Makefile"], ["a.md"]),
        ({"allow_extensions": []}, [], ["a.md"]),
    ],
)
def test_extension_rules(shop, rules, allowed, refused):
    shop.configure(file_read=rules, file_write=rules, file_delete=rules)
    for name in allowed:
        assert [act(name)["ok"] for act in (shop.write, shop.read, shop.delete)] == [True] * 3
    for name in refused:
        assert shop.write(name)["status"] == "extension_not_allowed"
        shop.put(name)
        assert shop.read(name)["status"] == shop.delete(name)["status"] == "extension_not_allowed"


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("id_rsa", {}),
        ("a.php", {"file_read": {"deny_extensions": ["php"]}}),
        ("a.txt", {"file_read": {"base_dir": "docs"}}),
    ],
)
def test_what_cannot_be_read_is_hidden_by_every_tool(shop, name, config):
    shop.put(f"x/{name}", "TOKEN=hunter2\n"), shop.put("docs/open.txt", "TOKEN=open\n")
    (shop.path / "docs/link.txt").symlink_to(f"../x/{name}")
    shop.configure(**config)
    before = shop.tree()
    for path in (f"x/{name}", "docs/link.txt"):
        results = [shop.read(path), shop.read(path, offset=1), shop.read(path, encoding="base64")]
        results += [
            shop.edit(path, old, "x", dry_run=dry)
            for old in ("TOKEN", "TOKEN=hunter3")
            for dry in (True, False)
        ]
        assert not any(result["ok"] for result in results)
        assert "hunter2" not in json.dumps(results)
        with pytest.raises(InvalidToolCallError):
            shop.found("TOKEN", path=path)
    assert not shop.move(f"x/{name}", "docs/plain.txt")["ok"]
    assert not shop.move("x", "docs/x")["ok"]
    assert shop.found("TOKEN", include_ignored=True) == [("docs/open.txt", 1, "TOKEN=open")]
    assert shop.tree() == before


def test_a_listing_keeps_to_what_file_read_may_reach(shop):
    for name in ("top.md", "private/a.md", "docs/a.md", "docs/a.php"):
        shop.put(name)
    shop.configure(file_read={"base_dir": "docs", "deny_extensions": ["php"]})
    assert shop.listed() == ["docs", "docs/a.md"]
    with pytest.raises(InvalidToolCallError, match=r"file_read\.base_dir"):
        shop.listed(path="private")


def test_a_hard_link_to_a_secret_is_not_searched_or_laundered_through_undo(shop):
    os.link(shop.put(".env", "TOKEN=hunter2"), shop.path / "notes")
    assert shop.found("TOKEN") == [(".env", 1, "TOKEN=***MASKED***")]
    assert shop.delete("notes")["status"] == "secret"


def test_new_tools_obey_the_rules_for_writing_and_deleting(shop):
    shop.put("a.php"), shop.put("gone.php"), shop.put("b/keep.sql"), shop.put("c.txt")
    assert shop.delete("gone.php")["ok"]
    assert shop.write("new.sql")["ok"]
    shop.configure(
        file_write={"deny_extensions": ["php"], "max_file_size_bytes": 9},
        file_delete={"deny_extensions": ["sql"]},
    )
    before = shop.tree()
    for result, setting in [
        (shop.edit("a.php", "text", "x"), "file_write.deny_extensions"),
        (shop.edit("c.txt", "text", "x" * 10), "file_write.max_file_size_bytes"),
        (shop.move("c.txt", "c.php"), "file_write.deny_extensions"),
        (shop.undo("gone.php"), "file_write.deny_extensions"),
        (shop.move("b/keep.sql", "keep.txt"), "file_delete.deny_extensions"),
        (shop.delete_folder("b"), "file_delete.deny_extensions"),
        (shop.undo("new.sql"), "file_delete.deny_extensions"),
    ]:
        assert setting in result["message"]
    assert shop.tree() == before
    assert shop.edit("c.txt", "text", "x")["ok"]


def test_the_project_table_reaches_every_tool(shop):
    shop.put(".env", "A=1"), shop.put("deploy.sh")
    shop.configure(project={"allow_secret_paths": [".env"], "protected_paths": ["deploy.sh"]})
    assert shop.found("A=") == [(".env", 1, "A=1")]
    for result in (
        shop.edit("deploy.sh", "text", ""),
        shop.edit("deploy.sh", "text", "", dry_run=True),
        shop.delete("deploy.sh"),
        shop.move("deploy.sh", "x"),
    ):
        assert result["status"] == "protected"


@pytest.mark.parametrize(
    "bad",
    [
        {"base_dir": "/no/such/folder"},
        {"max_file_size_bytes": 0},
        {"deny_extensions": ["php,js"]},
        {"allow_binary": False, "default_encoding": "base64"},
    ],
)
def test_bad_settings_fail_when_the_toolbox_is_built(bad):
    with pytest.raises(ToolConfigurationError, match="file_read"):
        Toolbox.from_config({"file_read": bad})


def test_every_tool_keeps_the_contract_and_takes_all_eight_settings(shop):
    examples = {
        "file_write": {"files": [{"path": "d/a", "content": "one"}]},
        "file_read": {"paths": ["d/a"], "offset": 1},
        "file_edit": {"path": "d/a", "edits": [{"old": "one", "new": "two"}]},
        "file_list": {"pattern": "**"},
        "file_search": {"pattern": "two", "context": 1},
        "file_move": {"source": "d/a", "destination": "d/b"},
        "file_delete": {"paths": ["d/b"]},
        "directory_delete": {"paths": ["d"]},
        "file_undo": {"path": "d"},
    }
    settings = {
        "base_dir": str(shop.path),
        "allow_extensions": None,
        "deny_extensions": None,
        "allow_binary": True,
        "default_encoding": "text",
        "max_file_size_bytes": 65536,
        "allow_overwrite": False,
        "create_directories": True,
    }
    box = Toolbox.from_config(dict.fromkeys(examples, settings))
    for name, example in examples.items():
        check_tool(box, example, name=name)
    assert list(shop.tree()) == ["d"]
    assert box.is_read_only("file_edit", {**examples["file_edit"], "dry_run": True})
    sent = [
        {"name": d.name, "description": d.description, "parameters": d.parameters}
        for d in box.definitions()
    ]
    assert len(json.dumps(sent, separators=(",", ":"))) <= 6800


def test_the_readme_is_true(tmp_path):
    readme = Path(__file__).parents[1] / "README.md"
    assert run_examples(readme, tmp_path) in readme.read_text("utf-8")
    assert_documented(
        readme,
        FileSettings,
        UndoPolicy,
        _read.ReadArguments,
        _write.WriteArguments,
        _write.FileToWrite,
        _delete.DeleteArguments,
        _edit.EditArguments,
        _edit.Edit,
        _list.ListArguments,
        _search.SearchArguments,
        _move.MoveArguments,
        _undo.UndoArguments,
    )
