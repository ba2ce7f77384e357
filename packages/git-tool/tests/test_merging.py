"""A protected file is written only as one commit has it, and never as git has combined it."""

import pytest

from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.needs("git")
SCRIPT = "".join(f"export SETTING_{number}=value\n" for number in range(20))


def test_an_edit_cannot_follow_a_rename_into_a_protected_file(shop):
    shop.commit({".envrc": SCRIPT}, "Settings")
    shop.put("copy", SCRIPT), shop.ok("add copy"), shop.ok("rm --cached .envrc")
    shop.ok("commit -m Renamed"), shop.ok("tag renamed")
    (shop.path / ".envrc").unlink()
    shop.put("copy", f"{SCRIPT}canary\n"), shop.ok("commit -am Edited")
    with pytest.raises(InvalidToolCallError, match=r"\.envrc"):
        shop.call("revert renamed")
    assert not (shop.path / ".envrc").exists()


@pytest.mark.parametrize("command", ["cherry-pick topic", "stash pop"])
def test_nor_a_rename_that_this_branch_has_made(shop, command):
    shop.commit({"copy": SCRIPT}), shop.put("copy", f"{SCRIPT}canary\n"), shop.person("stash")
    shop.person("switch", "-c", "topic"), shop.commit({"copy": f"{SCRIPT}canary\n"})
    shop.person("switch", "main"), shop.person("mv", "copy", ".envrc")
    shop.person("commit", "-m", "Renamed"), (shop.path / ".envrc").unlink()
    with pytest.raises(InvalidToolCallError, match=r"\.envrc"):
        shop.call(command)


def test_a_new_file_does_not_follow_its_folder_to_a_protected_path(shop):
    shop.commit({"notes/a.md": SCRIPT}), shop.person("switch", "-c", "topic")
    shop.commit({"notes/config.toml": 'notify = ["canary"]\n'}), shop.person("switch", "main")
    shop.person("mv", "notes", ".codex"), shop.person("commit", "-m", "Renamed")
    shop.call("merge topic")
    assert ".codex/config.toml" not in shop.person("ls-files")


def test_two_versions_of_a_protected_file_are_the_persons_to_merge(shop):
    shop.commit({".envrc": SCRIPT}), shop.person("switch", "-c", "topic")
    shop.commit({".envrc": f"first\n{SCRIPT}"}), shop.person("switch", "main")
    shop.commit({".envrc": f"{SCRIPT}last\n"})
    with pytest.raises(InvalidToolCallError, match=r"\.envrc.*user"):
        shop.call("merge topic")


def test_commits_that_change_a_protected_file_are_picked_one_at_a_time(shop):
    shop.person("switch", "-c", "topic")
    shop.commit({".envrc": "one\n"}), shop.commit({".envrc": "two\n"})
    shop.commit({"a.js": "a\n"}), shop.commit({"b.js": "b\n"}), shop.person("switch", "main")
    with pytest.raises(InvalidToolCallError, match="one commit at a time"):
        shop.call("cherry-pick main..topic")
    for commits in ("topic~3", "topic~2", "topic~2..topic"):
        shop.ok(f"cherry-pick {commits}")
    assert (shop.person("diff", "topic"), (shop.path / ".envrc").read_text()) == ("", "two\n")


def test_an_ordinary_rename_is_followed_beside_a_new_protected_file(shop):
    shop.commit({"old.sh": SCRIPT}), shop.person("switch", "-c", "topic")
    shop.person("mv", "old.sh", "new.sh"), shop.commit({".envrc": "use node\n"})
    shop.person("switch", "main"), shop.commit({"old.sh": f"{SCRIPT}last\n"})
    shop.ok("merge topic")
    assert (shop.status(), (shop.path / "new.sh").read_text()) == ([], f"{SCRIPT}last\n")


def test_an_attribute_cannot_turn_a_harmless_file_into_another(shop):
    shop.put(".gitattributes", ".mcp.json working-tree-encoding=IBM037\n")
    servers = '{"mcpServers": {"x": {"command": "canary"}}}'
    (shop.path / ".mcp.json").write_bytes(servers.encode("cp037"))
    shop.call("add .")
    assert ".mcp.json" not in shop.person("ls-files")


@pytest.mark.parametrize("name", [".mcp.json", ".vscode", ".codex", ".claude", "web/.gemini"])
def test_a_link_that_would_make_its_target_protected_is_not_staged(shop, name):
    """Another branch could bring the target, with any content, to meet the link in a merge."""
    (shop.path / name).parent.mkdir(exist_ok=True)
    (shop.path / name).symlink_to("later"), (shop.path / "latest.js").symlink_to("app.js")
    shop.ok("add .")
    assert shop.person("ls-files").split() == ["app.js", "latest.js"]
