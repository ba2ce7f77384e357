"""A root that is one folder of a larger repository: git works there, and leaves the rest alone."""

import pytest

from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.needs("git")


@pytest.fixture
def web(shop, open_shop):
    """One package of a monorepo, while the person works on another."""
    shop.commit({"apps/web/a.js": "one\n", "api/b.js": "canary\n", ".gitignore": "dist\n"}, "Both")
    shop.commit({"api/b.js": "canary 2\n"}, "Elsewhere")
    shop.put("api/b.js", "canary 3\n"), shop.put("api/new.js"), shop.put("apps/web/dist/out.js")
    shop.put("apps/web/a.js", "two\n")
    return open_shop(shop.path / "apps/web")


def test_reading_covers_the_project(web):
    assert web.ok("status --short")["stdout"] == " M a.js\n"
    assert web.ok("diff --name-only")["stdout"] == "apps/web/a.js\n"
    assert "+two" in web.ok("diff a.js")["stdout"]
    assert web.ok("log --format=%s")["stdout"] == "Both\n"
    assert "+one" in web.ok("show HEAD~1")["stdout"]
    assert web.ok("show HEAD:./a.js")["stdout"] == "one\n"


def test_no_content_of_the_rest_is_shown(web, shop):
    for command in ("show", "show HEAD~1", "log -p --full-diff", "status -vv", "show --no-prefix"):
        assert "canary" not in str(web.ok(command)), command
    for command in (
        *("show HEAD:api/b.js", "blame HEAD ../../api/b.js", "diff :/", "log -p -- ../../api"),
        *(f"diff {shop.path}/api/b.js /dev/null", "add ../../api", "restore ':(top)api'"),
    ):
        with pytest.raises(InvalidToolCallError, match="choose the repository as the root"):
            web.call(command)
    with pytest.raises(InvalidToolCallError, match="status"):
        web.call("describe --always --dirty")
    assert "canary" not in str(web.call("log -L1,1:../../api/b.js"))


def test_sweeps_cover_the_project(web, shop):
    rest = [" M api/b.js", "?? api/new.js"]
    web.ok("switch -c topic"), web.ok("commit -am Two"), web.put("c.js")
    web.ok("add -A"), web.ok("reset"), web.ok("stash -u")
    assert shop.status() == rest
    web.ok("stash pop"), web.ok("add -A"), web.ok("commit -m New")
    web.ok("switch main"), web.ok("merge topic")
    assert shop.status() == rest
    assert shop.person("diff", "--name-only", "HEAD~2", "HEAD") == "apps/web/a.js\napps/web/c.js\n"


def test_what_would_change_the_rest_is_refused(web, shop):
    shop.person("add", "api/new.js"), web.ok("add .")
    for command in ("commit -m Work", "switch --detach HEAD~1", "revert HEAD"):
        with pytest.raises(InvalidToolCallError, match="outside the project's root"):
            web.call(command)
    web.ok("stash"), web.ok("stash pop"), web.ok("commit -m Work .")
    assert shop.status() == [" M api/b.js", "A  api/new.js"]


def test_a_part_of_a_linked_worktree_works_too(web, shop, tmp_path, open_shop):
    shop.person("worktree", "add", "-b", "topic", str(tmp_path / "linked"))
    linked = open_shop(tmp_path / "linked/apps/web")
    linked.put("a.js", "linked\n"), linked.ok("commit -am Linked")
    assert shop.person("show", "topic:apps/web/a.js") == "linked\n"


def test_a_repository_above_that_tracks_nothing_here_is_not_used(shop, open_shop):
    new = open_shop(shop.path / "new")
    new.put("a.js")
    with pytest.raises(InvalidToolCallError, match="tracks none of its files"):
        new.call("add .")
    new.ok("init"), new.ok("add .")
    assert shop.person("ls-files") == "app.js\n"
