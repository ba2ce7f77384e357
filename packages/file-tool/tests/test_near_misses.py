"""A call that is nearly right is understood, or refused with the difference named."""

import json
import os

import pytest

from toolcall_spi import InvalidToolCallError, Toolbox

TOOLS = ["file_read", "file_write", "file_edit", "file_delete", "directory_delete"]


def test_values_that_say_nothing_are_left_out(shop):
    shop.put("a", "one\n")
    assert (
        shop.read("a", charset="", encoding="", offset=0, limit=0, column=0)["content"] == "one\n"
    )
    assert shop.read("a", encoding="base64", offset=1, column=1)["content"] == "b25lCg=="
    assert shop.write("b", mode="", encoding="")["ok"]
    assert shop.edit("a", "one", "", charset="")["ok"]
    assert shop.listed(path="", pattern="") == ["a", "b"]
    assert shop.found("new", path="", glob="") == [("b", 1, "new")]


def test_json_content_that_arrives_decoded_is_written_as_json(shop):
    assert shop.write("a.json", {"name": "é", "list": [1]})["ok"]
    assert shop.get("a.json").decode() == '{\n  "name": "é",\n  "list": [\n    1\n  ]\n}\n'
    assert shop.write("b.json", [])["ok"]
    assert shop.write("c.jsonl", {"a": 1})["ok"]
    assert (shop.get("b.json"), shop.get("c.jsonl")) == (b"[]\n", b'{"a": 1}\n')
    for path, content in [("a.py", ["line", "line"]), ("d.json", {"a": float("nan")})]:
        with pytest.raises(InvalidToolCallError):
            shop.write(path, content)


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("~/notes/a.md", "outside the project"),
        ("~", "outside the project"),
        ("~ann/a.md", "home folder"),
        ("$HOME/a.md", "not expanded"),
        ("${PWD}/a.md", "not expanded"),
        ("%USERPROFILE%\\a.md", "not expanded"),
        ("C:\\shop\\a.md", "Windows path"),
        ("c:/shop/a.md", "Windows path"),
        ("src\\new.md", "forward slashes"),
        ("src/my\\ notes.md", "nothing is escaped"),
        ("https://example.invalid/a.md", "URL"),
        ("file:///etc/a.md", "outside the project"),
        ("@/lib/a.ts", "import alias"),
        ('"new.md"', "quotes"),
        ("new.md\n", "white space"),
        ("src/*.md", "glob"),
        ("src/{a,b}.md", "glob"),
        ("src/n\u200bew.md", "U+200B ZERO WIDTH SPACE"),
    ],
)
def test_a_path_in_another_notation_is_never_made_literally(shop, path, said):
    shop.put("src/a.md")
    before = shop.tree()
    results = [shop.write(path), shop.move("src/a.md", path), shop.read(path), shop.delete(path)]
    results += [shop.edit(path, "a", "b"), shop.delete_folder(path), shop.undo(path)]
    assert all(said in result["message"] for result in results), results
    for call in (shop.listed, lambda path: shop.found("a", path=path)):
        with pytest.raises(InvalidToolCallError) as caught:
            call(path=path)
        assert said in str(caught.value)
    assert shop.tree() == before


def test_home_and_file_urls_that_lead_inside_are_understood(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.path.parent))
    assert shop.write("~/shop/my notes.md", "one")["ok"]
    assert shop.read((shop.path / "my notes.md").as_uri())["content"] == "one"
    assert os.listdir(shop.path) == ["my notes.md"]


@pytest.mark.parametrize(
    "path",
    [
        *("app/routes/$lang/$id.tsx", "$slug.tsx", "app/[id]/(shop)/@modal/page.tsx", "~$a.docx"),
        *("@types/a.d.ts", "notes:today.md", "100%.md", "it's.md", "می\u200cخواهم.md", "./~/a"),
        *("{{name}}/{id}.json", "./{a,b}", "./output:1"),
    ],
)
def test_names_that_people_really_use_are_made(shop, path):
    assert shop.write(path)["ok"]
    assert shop.get(path) == b"new"


def test_the_name_of_a_kept_output_is_not_made_a_file_that_no_read_would_find(shop):
    assert "'./output:1'" in shop.write("output:1")["message"]
    assert shop.tree() == {}


def test_a_read_of_a_directory_points_to_the_listing(shop):
    shop.put("src/a")
    assert "use file_list" in shop.read("src")["message"]


def test_an_odd_name_that_exists_is_taken_as_it_is(shop):
    shop.put("a\\b/c*"), shop.put(" lead")
    assert shop.read("a\\b/c*")["ok"]
    assert shop.write("a\\b/new")["ok"]
    assert shop.delete(" lead")["ok"]


@pytest.mark.parametrize(
    ("name", "sent", "said"),
    [
        (
            "Shot 9\u202fAM.png",
            "Shot 9 AM.png",
            "a space where the name has U+202F NARROW NO-BREAK",
        ),
        ("it\u2019s/a.md", "it's/a.md", "U+2019 RIGHT SINGLE QUOTATION MARK"),
        ("\u0441ode.py", "code.py", "U+0441 CYRILLIC SMALL LETTER ES"),
        ("a.md ", "a.md", "nothing where the name has a space"),
        ("a\u200b.md", "a.md", "U+200B"),
        ("my notes.md", "my%20notes.md", "Did you mean 'my notes.md'"),
        ("src/a.py", "src/a.py:12:3", "Did you mean 'src/a.py'"),
        ("src/a.py", "shop/src/a.py", "Did you mean 'src/a.py'"),
        ("src/a.py", "src\\a.py", "Did you mean 'src/a.py'"),
    ],
)
def test_a_name_that_just_misses_is_told_how(shop, name, sent, said):
    shop.put(name)
    results = [shop.read(sent), shop.edit(sent, "a", "b"), shop.delete(sent), shop.move(sent, "b")]
    assert all(said in result["message"] for result in results), results


def test_a_new_name_beside_its_lookalike_is_pointed_out(shop):
    shop.put("my\xa0notes/a.md")
    assert "U+00A0 NO-BREAK SPACE" in shop.write("my notes/b.md")["message"]
    assert "message" not in shop.write("other/b.md")


@pytest.mark.parametrize(
    ("text", "old", "said"),
    [
        ("a\nprice = 1\xa0000  # net\n", "1 000", "a space where line 2 has U+00A0 NO-BREAK SPACE"),
        ("say(\u201chi\u201d)\n", 'say("hi")', "U+201C LEFT DOUBLE QUOTATION MARK"),
        ("if a:\n\tgo()\n", "if a:\n    go()", "a space where line 2 has a tab"),
        ("if a: \n  go()\n", "if a:\n  go()", "nothing where line 1 has a space"),
        ("x = user\u200bname\n", "username", "U+200B ZERO WIDTH SPACE"),
        ("cafe\u0301 = 1\n", "café", "U+0301 COMBINING ACUTE ACCENT"),
        ("limit = 10\u201320\n", "10-20", "U+2013 EN DASH"),
    ],
)
def test_an_edit_that_just_misses_is_told_how(shop, text, old, said):
    shop.put("a", text)
    assert said in shop.edit("a", old, "x")["message"]


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_write_keeps_the_mark_and_the_encoding_that_a_read_hides(shop, codec):
    shop.configure(file_write={"allow_overwrite": True})
    shop.put("a", "\ufeffold\r\n".encode(codec))
    content = shop.read("a")["content"].replace("old", "żółw")
    assert "byte-order mark" in shop.write("a", content, mode="overwrite")["message"]
    assert "CRLF" in shop.write("a", "more\n", mode="append")["message"]
    assert shop.get("a") == "\ufeffżółw\r\nmore\r\n".encode(codec)
    assert "message" not in shop.write("a", "QQ==", mode="overwrite", encoding="base64")
    assert shop.get("a") == b"A"


@pytest.mark.parametrize(
    ("old", "content", "mode", "said", "new"),
    [
        (b"a\r\n", "b\n", "overwrite", "ended in CRLF, and now in LF", b"b\n"),
        (b"a\n", "b", "overwrite", "ended with a line end", b"b"),
        (b"caf\xe9\n", "é\n", "overwrite", "was not UTF-8", b"\xc3\xa9\n"),
        (b"caf\xe9\n", "é\n", "append", "mix two encodings", b"caf\xe9\n"),
        (b"a\rb\r", "c\n", "append", "end in CR", b"a\rb\rc\r"),
        (b"a\r", "\nb", "append", "", b"a\r\nb"),
        (b"a\nb", "c\n", "append", "continues that line", b"a\nbc\n"),
        (b"caf\xe9\n", "b\n", "append", "", b"caf\xe9\nb\n"),
        (b"a\n", "b\n", "overwrite", "", b"b\n"),
        (b"a", "\nb", "append", "", b"a\nb"),
    ],
)
def test_a_write_says_what_it_changed_of_the_form(shop, old, content, mode, said, new):
    shop.configure(file_write={"allow_overwrite": True})
    shop.put("a", old)
    message = shop.write("a", content, mode=mode).get("message", "")
    assert (said in message, bool(message), shop.get("a")) == (True, bool(said), new)


def test_a_write_says_that_it_cannot_tell_the_encoding_of_a_file_with_nul_bytes(shop):
    shop.configure(file_write={"allow_overwrite": True})
    for mode in ("append", "overwrite"):
        shop.put("a", "one\n".encode("utf-16-le"))
        assert "NUL bytes" in shop.write("a", "two", mode=mode)["message"]


def test_an_edit_that_changes_nothing_says_so(shop):
    shop.put("a", "one")
    assert "as it is" in shop.edit("a", "one", "one")["message"]


def test_a_hard_link_is_not_lost_in_silence(shop):
    for change in (lambda: shop.edit("a", "text", "x"), lambda: shop.write("a", mode="append")):
        os.link(shop.put("a"), shop.path / "b")
        assert "hard link, which keeps the old content" in change()["message"]
        assert shop.get("b") == b"text"
        (shop.path / "b").unlink()


def test_a_refusal_to_overwrite_says_what_to_do_instead(shop):
    shop.put("a")
    for mode in ("create_new", "overwrite"):
        message = shop.write("a", mode=mode)["message"]
        assert all(way in message for way in ("file_edit", "file_delete", '"append"'))
    shop.configure(file_write={"allow_overwrite": True})
    assert 'mode "overwrite"' in shop.write("a")["message"]


def test_a_schema_does_not_offer_what_is_turned_off(shop):
    def offered(config):
        with Toolbox.for_project(shop.path, config, only=TOOLS) as box:
            return json.dumps([definition.parameters for definition in box.definitions()])

    words = ('"overwrite"', "base64", "permanent")
    assert all(word in offered({"file_write": {"allow_overwrite": True}}) for word in words)
    off = {"allow_binary": False}
    strict = offered({"file_write": off, "file_read": off, "project": {"undo": False}})
    assert not any(word in strict for word in words)


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"pattern": "foo|bar"}, "set regex true"),
        ({"pattern": r"def \w+"}, "set regex true"),
        ({"pattern": r"foo\|bar", "regex": True}, "unlike in grep's"),
        ({"pattern": "/fo+/i", "regex": True}, "slashes"),
        ({"pattern": "foo(1)", "regex": True}, "leave regex out"),
        ({"pattern": "foo", "glob": "*.(js|py)"}, "The glob matches no file"),
        ({"pattern": "foo", "glob": r".*\.py$"}, "The glob matches no file"),
        ({"pattern": "nothing"}, ""),
    ],
)
def test_a_search_that_finds_nothing_points_to_the_notation(shop, args, said):
    shop.put("a.py", "foo(1)\n")
    result = shop.call("file_search", **args)
    assert result["matches"] == []
    assert (said in result.get("message", ""), "message" in result) == (True, bool(said))


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("!*.md", ["a.js", "my file.ts", "tests/b.js"]),
        ("!tests", ["a.js", "a.md", "my file.ts"]),
        ("!tests/**", ["a.js", "a.md", "my file.ts"]),
        ("*.js,*.ts", ["a.js", "my file.ts", "tests/b.js"]),
        ("*.{js,md} !tests/", ["a.js", "a.md"]),
        ("my file.*", ["my file.ts"]),
    ],
)
def test_globs_can_exclude_and_come_as_a_list(shop, glob, expected):
    for name in ("a.js", "a.md", "my file.ts", "tests/b.js", "tests/b.md"):
        shop.put(name)
    assert [path for path, *_ in shop.found("text", glob=glob)] == expected
    assert shop.listed(pattern="!*.{js,ts}") == ["tests", "a.md", "tests/b.md"]
