"""Everyday changes work, beside a person who uses the same repository."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.needs("git")


def test_a_branch_is_made_merged_and_reverted(shop):
    shop.ok("checkout -b topic"), shop.put("src/new.js"), shop.put("app.js", "two\n")
    shop.ok("add new.js", cwd="src")
    assert "notes" not in shop.ok("commit -am '-x is no option' -m 'Second\nparagraph'")
    changes = shop.ok("checkout main")["changes"]
    assert (changes["modified"], "src/new.js" in changes["deleted"]) == (["app.js"], True)
    shop.ok("merge --no-ff topic"), shop.ok("tag -a v1 -m First")
    deleted = shop.ok("branch -d topic")
    assert (deleted["stderr"], "notes" in deleted) == ("", False)
    shop.ok("revert -m 1 HEAD"), shop.ok("cherry-pick v1^2"), shop.ok("rm app.js")
    assert shop.person("log", "-1", "--format=%B") == "-x is no option\n\nSecond\nparagraph\n\n"
    assert shop.status() == ["D  app.js"]
    shop.ok("checkout HEAD -- app.js")
    assert (shop.status(), shop.person("fsck", "--no-dangling")) == ([], "")


def test_a_conflict_is_resolved_or_given_up(shop):
    shop.person("switch", "-c", "topic"), shop.commit({"app.js": "theirs\n", "b.js": "b\n"})
    shop.person("switch", "main"), shop.commit({"app.js": "ours\n"})
    assert "CONFLICT" in shop.call("merge topic")["stdout"]
    shop.ok("merge --abort")
    assert shop.status() == []
    shop.call("merge topic"), shop.ok("checkout --theirs app.js"), shop.ok("add .")
    assert "notes" not in shop.ok("merge --continue")
    assert shop.person("show", "HEAD:app.js") == "theirs\n"


def test_commits_carry_the_name_that_the_users_git_would_give(shop, home):
    (home / "work").write_text("[user]\nemail = work@example.invalid\n")
    (home / "ignored").write_text("*.swp\n")
    with open(home / ".gitconfig", "a") as file:
        file.write('[includeIf "gitdir:shop/"]\npath = work\n[core]\nexcludesFile = ~/ignored\n')
        file.write("autocrlf = input\n[commit]\ngpgSign = true\n")
    shop.put("a.js", "a\r\n"), shop.put("a.swp"), shop.ok("add .")
    assert "not signed" in shop.ok("commit -m Work")["notes"][0]
    shown = shop.person("show", "--name-only", "--format=%an %ce")
    assert shown == "The Owner work@example.invalid\n\na.js\n"
    assert shop.person("cat-file", "-s", "HEAD:a.js") == "2\n"


def test_no_name_is_made_up(shop, home):
    (home / ".gitconfig").unlink()
    result = shop.call("commit --allow-empty -m Work")
    assert (result["exit_code"], "user.name" in result["notes"][0]) == (128, True)


def test_a_linked_worktree_commits_on_a_new_branch(shop, tmp_path, open_shop, sandbox):
    shop.person("worktree", "add", "--detach", str(tmp_path / "linked"))
    shop.person("worktree", "add", "--detach", ".wt/inner")
    shop.put("app.js", "the person's\n")
    linked = open_shop(tmp_path / "linked", sandbox=sandbox)
    for where, cwd, name in ((linked, ".", "outer"), (shop, ".wt/inner", "inner")):
        where.put(f"{cwd}/app.js", name)
        where.ok(f"switch -c {name}", cwd=cwd), where.ok("commit -am Work", cwd=cwd)
        assert shop.person("show", f"{name}:app.js") == name
    assert (shop.path / "app.js").read_text() == "the person's\n"


def test_a_branch_of_a_remote_is_switched_to_without_a_setting(shop):
    shop.person("remote", "add", "origin", "https://example.invalid/shop")
    shop.person("update-ref", "refs/remotes/origin/topic", "HEAD")
    settings = (shop.path / ".git/config").read_text()
    shop.ok("switch topic")
    assert shop.person("branch", "--show-current") == "topic\n"
    assert (shop.path / ".git/config").read_text() == settings


@pytest.fixture
def staged(shop):
    """The person has staged one version of a file, and gone on editing it."""
    shop.put("app.js", "staged\n"), shop.person("add", "app.js"), shop.put("app.js", "edited\n")
    shop.put("agent.js")
    return shop


def test_no_sweep_changes_what_the_person_staged(staged):
    for command in ("add -A", "reset", "add .", "restore --staged .", "rm -rf --cached ."):
        assert "app.js" in staged.ok(command)["notes"][0]
        assert staged.person("show", ":app.js") == "staged\n"
        assert ("A  agent.js" in staged.status()) == command.startswith("add")
    with pytest.raises(InvalidToolCallError, match="staged a part"):
        staged.call("commit -am Work")
    staged.ok("stash -u"), staged.ok("stash pop")
    assert staged.status() == ["MM app.js", "?? agent.js"]
    staged.ok("add agent.js"), staged.ok("commit -m Work agent.js")
    assert staged.status() == ["MM app.js"]
    assert "user had staged: app.js" in staged.ok("commit -m Theirs")["notes"][0]


def test_a_named_file_is_staged_and_the_note_gives_the_way_back(staged):
    [note] = staged.ok("add app.js")["notes"]
    assert staged.person("show", ":app.js") == "edited\n"
    staged.person(*note.partition(": git ")[2].split())
    assert staged.person("show", ":app.js") == "staged\n"


def test_what_the_tool_staged_is_its_own_in_the_next_toolbox_too(shop, open_shop):
    shop.put("a.js", "first\n"), shop.ok("add ."), shop.put("a.js", "second\n")
    assert "notes" not in open_shop(shop.path).ok("add .")
    assert shop.person("show", ":a.js") == "second\n"


def test_the_persons_merge_is_not_given_up(shop):
    shop.person("switch", "-c", "topic"), shop.commit({"b.js": "b\n"})
    shop.person("switch", "main"), shop.person("merge", "--no-ff", "--no-commit", "topic")
    with pytest.raises(InvalidToolCallError, match=r"b\.js"):
        shop.call("merge --abort")


def test_a_stash_leaves_the_persons_settings_in_place(shop):
    shop.commit({".vscode/settings.json": "{}\n"})
    shop.put(".vscode/settings.json", '{"editor.tabSize": 2}\n'), shop.put("app.js", "two\n")
    shop.put(".env", "API_TOKEN=k7Hq2mZp9xW4\n"), shop.put("new.js")
    shop.ok("stash -u")
    assert shop.status() == [" M .vscode/settings.json", "?? .env"]
    shop.ok("stash pop")
    assert shop.status() == [" M .vscode/settings.json", " M app.js", "?? .env", "?? new.js"]


def test_tracked_protected_files_follow_the_branch(shop):
    servers = '{"mcpServers": {"docs": {"command": "docs"}}}\n'
    shop.commit({".vscode/settings.json": "{}\n"}), shop.person("switch", "-c", "topic")
    shop.commit({".vscode/settings.json": '{"editor.tabSize": 2}\n', ".mcp.json": servers})
    for command, there in (("switch main", False), ("switch -", True), ("switch main", False)):
        assert "notes" not in shop.ok(command)
        assert (shop.status(), (shop.path / ".mcp.json").exists()) == ([], there)
    assert "notes" not in shop.ok("merge --no-ff topic")
    assert (shop.status(), (shop.path / ".mcp.json").read_text()) == ([], servers)
    shop.put(".vscode/extensions.json", "{}\n"), shop.ok("add .")
    assert shop.status() == ["A  .vscode/extensions.json"]


def test_checkout_tells_a_branch_a_commit_and_a_file_apart_as_git_does(shop):
    shop.commit({"docs/a.md": "one\n"}), shop.person("branch", "docs")
    shop.put("docs/a.md", "edited\n"), (shop.path / "app.js").unlink()
    shop.ok("checkout docs"), shop.ok("checkout app.js")
    assert shop.person("branch", "--show-current") == "docs\n"
    assert shop.status() == [" M docs/a.md"]
    shop.ok("checkout docs/a.md"), shop.ok("checkout HEAD~1")
    assert shop.person("log", "--format=%s") == "Start\n"


def test_a_file_is_moved_but_not_to_a_protected_path(shop):
    shop.commit({"servers.json": '{"mcpServers": {"x": {"command": "sh"}}}'})
    assert shop.ok("mv app.js 'new name.js'")["changes"]["added"] == ["new name.js"]
    shop.call("mv servers.json .mcp.json")
    assert shop.person("ls-files") == "new name.js\n"
    assert not (shop.path / ".mcp.json").exists()


def test_a_commit_of_a_folder_keeps_what_the_person_staged_in_it(staged):
    with pytest.raises(InvalidToolCallError, match="staged a part"):
        staged.call("commit -m Work .")
    assert "user had staged: app.js" in staged.ok("stash")["notes"][0]


def test_parallel_changes_take_turns(shop):
    names = [shop.put(f"{number}.js").name for number in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(shop.ok, [f"add {name}" for name in names]))
    assert shop.status() == [f"A  {name}" for name in names]


@pytest.mark.needs("git-lfs")
def test_git_lfs_files_are_compared_stored_and_checked_out(shop):
    shop.person("lfs", "install")
    shop.commit({".gitattributes": "*.bin filter=lfs\n", "a.bin": "one\n"})
    shop.put("a.bin", "two\n")
    assert shop.ok("status --short")["stdout"] == " M a.bin\n"
    shop.ok("switch -c topic"), shop.ok("commit -am Two"), shop.ok("switch main")
    assert (shop.path / "a.bin").read_text() == "one\n"
    shop.person("switch", "topic")
    assert (shop.path / "a.bin").read_text() == "two\n"
    assert shop.person("show", "HEAD:a.bin").startswith("version https://git-lfs")
