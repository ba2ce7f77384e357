"""File tools show and change files that hold secrets, and give none away."""

import base64
import codecs
import random

import pytest

from toolcall_safe_path.masking import MASK

SECRET = "Zq7xW2pLk9vB4nRt"
ENV = f"DB_HOST=db\nDB_PASSWORD={SECRET}\nAPI_KEY=\n"


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (".mcp.json", '{"mcpServers": {"a": {"env": {"TOKEN": "@"}}}}'),
        (".yarnrc.yml", 'npmAuthToken: "@"'),
        ("bootstrap/cache/config.php", "<?php return ['password' => '@'];"),
    ],
)
def test_a_token_in_an_ordinary_file_is_masked_by_read_and_search(shop, path, template):
    shop.put(".env", ENV if path.endswith(".php") else "")
    shop.put(path, template.replace("@", SECRET))
    shown = template.replace("@", MASK)
    assert shop.read(path)["content"] == shown
    assert shop.found(template[:5]) == [(path, 1, shown)]
    assert shop.found(SECRET[:6]) == []
    assert shop.read(path, encoding="base64")["status"] != "ok"
    for column in range(1, len(shown)):
        assert shop.read(path, offset=1, column=column)["content"] == shown[column - 1 :]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "codec"),
    [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")],
)
def test_an_env_file_is_read_edited_and_added_to_in_its_own_form(shop, mark, codec, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(codec)

    shop.put(".env", saved(f"API_KEY=\nDB_HOST=db\nDB_PASSWORD={SECRET}"))
    shown = shop.read(".env")["content"]
    assert shown.splitlines() == ["API_KEY=", "DB_HOST=db", f"DB_PASSWORD={MASK}"]
    edited = shop.edit(".env", f"db\nDB_PASSWORD={MASK}", f"mysql\nDB_PASSWORD={MASK}")
    assert SECRET not in edited["diff"]
    assert shop.edit(".env", "API_KEY=", "API_KEY=my-0wn-key")["status"] == "ok"
    assert shop.write(".env", "PORT=1", mode="append")["status"] == "ok"
    expected = f"API_KEY=my-0wn-key\nDB_HOST=mysql\nDB_PASSWORD={SECRET}\nPORT=1"
    assert shop.get(".env") == saved(expected)


def test_a_key_can_be_set_and_the_old_value_comes_back_with_undo(shop):
    shop.put(".env", ENV)
    assert shop.edit(".env", f"DB_PASSWORD={MASK}", "DB_PASSWORD=an0ther")["status"] == "ok"
    assert b"DB_PASSWORD=an0ther\n" in shop.get(".env")
    assert SECRET not in str(shop.undo(".env"))
    assert shop.get(".env") == ENV.encode()


def test_an_edit_that_spells_out_a_hidden_value_is_told_to_use_the_mask(shop):
    shop.put(".env", ENV)
    result = shop.edit(".env", f"DB_PASSWORD={SECRET}", "DB_PASSWORD=an0ther")
    assert "matched only by its mask" in result["message"]


@pytest.mark.parametrize(("path", "codec"), [(".env", "utf-8"), ("notes", "utf-16-le")])
def test_base64_of_a_secret_is_refused_with_the_way_to_read_it(shop, path, codec):
    shop.put(".env", ENV), shop.put(path, ENV.encode(codec))
    assert "Read it as text" in shop.read(path, encoding="base64")["message"]


def test_an_npmrc_without_a_token_is_read_as_it_is(shop):
    shop.put(".npmrc", text := "registry=https://r.test/\nlegacy-peer-deps=true\n")
    assert shop.read(".npmrc")["content"] == text


@pytest.mark.parametrize("path", [".env", "src/config.js"])
def test_the_mask_is_never_written_over_a_value(shop, path):
    shop.configure(file_write={"allow_overwrite": True})
    shop.put(".env", ENV)
    shop.put(path, ENV)
    before, shown = shop.tree(), shop.read(path)["content"]
    for result in (
        shop.write(path, shown, mode="overwrite"),
        shop.edit(path, "DB_HOST=db", f"DB_HOST={MASK}"),
        shop.edit(path, "MASKED", "x"),
    ):
        assert result["status"] != "ok"
        assert MASK in result["message"]
    assert shop.tree() == before


@pytest.mark.parametrize("path", [".env", "src/config.js"])
@pytest.mark.parametrize(
    "pattern",
    ["WORD=@", "WORD=(@|\\*)", "WORD=(@|$)", "WORD=(@|\\B)", "WORD=[^@]", "(?i)word=(@|.+masked)"],
)
def test_a_right_and_a_wrong_guess_get_the_same_answer(shop, path, pattern):
    def answers(first_letter):
        for name in (".env", path):
            shop.put(name, ENV.replace("Z", first_letter))
        found = shop.call("file_search", pattern=pattern.replace("@", "Z"), regex=True)
        return found, shop.edit(path, "DB_PASSWORD=Z", "x", dry_run=True)

    assert answers("Z") == answers("Y")


def test_a_key_file_stays_closed(shop):
    shop.put("deploy.pem", "closed")
    assert shop.read("deploy.pem")["status"] != "ok"
    assert shop.edit("deploy.pem", "closed", "x")["status"] != "ok"
    assert shop.found("closed") == []


def test_a_page_that_starts_inside_a_key_far_into_a_file_is_masked(shop):
    body = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(50)]
    key = ["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----"]
    # A file is read in blocks of 256 KiB, and this key spans the end of the third.
    filler = ["log line number"] * (3 * 2**18 // 16 - 100)
    shop.put("app.log", "\n".join([*filler, *key, "the end"]))
    for inside in (1, 25, 40, 50):
        page = shop.read("app.log", offset=len(filler) + 1 + inside)["content"]
        assert page.split("\n") == [MASK] * (51 - inside) + [key[-1], "the end"]
