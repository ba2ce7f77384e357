"""No revision of a secret file is shown, and none is committed by accident."""

import os
import sys

import pytest

from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.needs("git")
KEY = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def past(shop):
    """A history with secret files that are long gone, so that no value of theirs is known."""
    filler = "".join(f"PLAIN_{n}=canary\n" for n in range(12))
    shop.commit({".env": f"{filler}A=canary\n", "my keys/ü.key": KEY, "app.js": "visible\n"})
    shop.person("switch", "-c", "topic")
    shop.commit({".env": f"{filler}A=canary-topic\n\ndiff --git a/x b/x\nB=canary"})
    shop.person("switch", "main")
    shop.commit({".env": f"{filler}A=canary-main\n"})
    shop.person("merge", "--no-commit", "-s", "ours", "topic")
    shop.commit({".env": f"{filler}A=canary-both\n", "app.js": "visible again\n"})
    shop.person("tag", "merged")
    shop.put(".env", "canary=stashed\n"), shop.person("stash")
    shop.person("rm", ".env", "my keys/ü.key"), shop.person("commit", "-m", "Remove")
    return shop


def test_no_patch_shows_a_line_of_a_secret_file(past):
    for command in [
        *("log -p --all", "log -p --all --graph", "log -p --all --graph --oneline --stat --cc"),
        *("log -p -m --format=%s -z", "log -p --no-prefix -R", "log -p -U0", "log -p -W", "show"),
        *("show merged -c", "diff merged", "diff topic...merged", "stash show -p", "reflog -p"),
        *("log -L1,13:.env merged", "stash list -p", "diff merged topic --text --patch-with-raw"),
    ]:
        assert "canary" in past.person(*command.split()), command
        assert "canary" not in str(past.ok(command)), command
    assert "+visible again" in past.ok("log -p --graph --cc")["stdout"]


def test_a_secret_file_is_not_shown_whole(past):
    past.put("src/a.js")
    blob = past.person("rev-parse", "merged:.env").strip()
    for command, cwd in [
        *[(f"show {name}", ".") for name in ("merged:.env", "'merged:my keys/ü.key'", blob[:8])],
        *[("show merged:../.env", "src"), ("blame merged -- .env", "."), ("show :0:.env", ".")],
        *[(f"diff {blob} HEAD:app.js", "."), ("diff merged:.env..topic:.env", ".")],
        ("show 'main@{12:00}:.env'", "."),
    ]:
        with pytest.raises(InvalidToolCallError, match=r"secret file|object id"):
            past.call(command, cwd=cwd)


def test_the_operator_can_allow_a_file(past, open_shop):
    allowed = open_shop(past.path, allow_secret_paths=[".env"])
    assert "A=canary-both" in allowed.ok("show merged:.env")["stdout"]
    assert "+A=canary-topic" in allowed.ok("show topic")["stdout"]


def test_a_token_in_a_remote_is_masked(shop):
    shop.person("remote", "add", "origin", "https://me:k7Hq2mZp9xW4@example.invalid/shop")
    assert "me:***MASKED***@" in shop.ok("remote -v")["stdout"]


def test_add_leaves_out_what_holds_a_secret(shop):
    shop.put(".env", "API_TOKEN=k7Hq2mZp9xW4\n"), shop.put("tls/server.key", KEY)
    shop.put(".env.example", "API_TOKEN=\n"), shop.put(".npmrc", "save-exact=true\n")
    for command in ("add -A", "add -f .env tls"):
        assert ".env, tls/server.key" in shop.ok(command)["notes"][0]
        assert shop.status() == ["A  .env.example", "A  .npmrc", "?? .env", "?? tls/server.key"]


def test_a_tracked_settings_file_takes_any_change_but_a_new_secret(shop):
    shop.commit({".env": "APP_SECRET=k7Hq2mZp9xW4\n"})
    shop.put(".env", "APP_SECRET=k7Hq2mZp9xW4\nPORT=3000\n")
    shop.ok("commit -am Port")
    shop.put(".env", "APP_SECRET=k7Hq2mZp9xW4\nPORT=3000\nAPI_TOKEN=Zq7xW2pLk9vB\n")
    for command in ("commit -am Token", "commit -m Token .env"):
        with pytest.raises(InvalidToolCallError, match="would add a secret"):
            shop.call(command)
    shop.person("add", ".env")
    with pytest.raises(InvalidToolCallError, match="would add a secret"):
        shop.call("commit -m Token")
    assert shop.person("log", "-1", "--format=%s") == "Port\n"


def test_a_check_for_whitespace_names_a_line_without_its_text(past):
    past.commit({".env": "A=1\n"}), past.put(".env", "A=canary \n")
    assert past.call("diff --check")["stdout"] == ".env:1: trailing whitespace.\n"


def test_a_folder_is_compared_only_under_its_own_path(past):
    with pytest.raises(InvalidToolCallError, match="-- FOLDER"):
        past.call("diff 'merged:my keys' 'topic:my keys'")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes such names")
def test_a_secret_is_left_out_whatever_its_name(shop):
    for name in ('ü "a"\t\\.key', os.fsdecode(b"caf\xe9.key")):
        shop.put(name, KEY)
    assert r"caf\xe9.key" in shop.ok("add .")["notes"][0]
    assert shop.person("ls-files") == "app.js\n"
