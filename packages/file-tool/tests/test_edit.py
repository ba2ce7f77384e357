import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcall_file_tool._diff import Trace
from toolcall_file_tool._replace import Replacement, replacements
from toolcall_file_tool._results import RefusalError


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"x = 1", "1", r"$$5 $& \1", rb"x = $$5 $& \1"),
        (b"a\r\nb\nc\rd\r\n", "b", "B", b"a\r\nB\nc\rd\r\n"),
        (b"a\r\nb\r\n", "a\nb", "1\n2\n3", b"1\r\n2\r\n3\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "b", "1\n2", b"a\n1\r\n2\r\nc\n"),
        (b"a\rb\r", "a\nb", "1\n2\n3", b"1\r2\r3\r"),
        (b"a\nb\n", "a\r\nb", "1\r\n2", b"1\n2\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "1\n2\n3", b"1\r\n2\r\n3\r\n"),
        (b"a\r\nb\r\nc\r\n", "a\r\nb\nc", "1\n2", b"1\r\n2\r\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        ("\ufeffa\r\nb".encode("utf-16-be"), "a\n", "é\n", "\ufeffé\r\nb".encode("utf-16-be")),
        (b"caf\xe9 = one", "one", "two", b"caf\xe9 = two"),
    ],
)
def test_only_the_match_changes(shop, before, old, new, after):
    shop.put("a", before)
    assert shop.edit("a", old, new)["ok"]
    assert shop.get("a") == after


@settings(max_examples=500)
@given(st.text("ab\r\n", max_size=20), st.text("ab\n", min_size=1, max_size=3))
def test_matching_agrees_with_a_regular_expression(text, old):
    text += "\n"
    expected, count = re.subn(old.replace("\n", "\r?\n"), "X", text)
    if count:
        for start, end, new in reversed(replacements(text, old, "X", every=True)):
            text = text[:start] + new + text[end:]
        assert text == expected
    else:
        with pytest.raises(RefusalError):
            replacements(text, old, "X", every=True)


def test_an_edit_that_depends_on_the_encoding_asks_for_it(shop):
    shop.put("latin", b"caf\xe9 x"), shop.put("japanese", "表".encode("shift_jis"))
    assert "charset" in shop.edit("latin", "x", "ü")["message"]
    assert "charset" in shop.edit("japanese", "\\", "/")["message"]  # its second byte
    assert shop.edit("latin", "x", "日", charset="windows-1252")["status"] == "invalid_content"
    assert shop.edit("latin", "é x", "ü", charset="windows-1252")["ok"]
    assert shop.get("latin") == b"caf\xfc"


def test_edits_apply_in_order_and_all_or_none(shop):
    shop.put("a", "one\n")
    edits = [{"old": "one", "new": "two"}, {"old": "two", "new": "three"}]
    failed = shop.call("file_edit", path="a", edits=[*edits, {"old": "zzz", "new": ""}])
    assert (failed["status"], "edits[2]" in failed["message"]) == ("no_match", True)
    dry = shop.call("file_edit", path="a", edits=edits, dry_run=True)
    assert shop.get("a") == b"one\n"
    assert shop.call("file_edit", path="a", edits=edits)["diff"] == dry["diff"]
    assert dry["diff"] == "--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+three\n"


def test_several_matches_are_listed_by_line(shop):
    shop.put("a", "x\r\ny\r\nx\r\naaa")
    assert "lines 1, 3." in shop.edit("a", "x", "z")["message"]
    assert shop.edit("a", "aa", "z")["status"] == "ambiguous"
    assert shop.edit("a", "x", "z", replace_all=True)["ok"]
    assert shop.get("a") == b"z\r\ny\r\nz\r\naaa"


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        ("def total(items):\n  return sum(items)", "white space.*line 2:\ndef total"),
        ("return sum(item)", "line 3:\n\treturn sum"),
        ("cafe\u0301 = 1", "Unicode form.*line 4"),
        ("nothing like it", "nothing in it is close"),
    ],
)
def test_a_miss_shows_the_nearest_text(shop, old, expected):
    shop.put("a", "import os\ndef total(items):\n\treturn sum(items)\ncafé = 1\n")
    assert re.search(expected, shop.edit("a", old, "")["message"])


def test_large_files_give_small_diffs(shop):
    shop.put("lines", "".join(f"line {n};\n" for n in range(90_000)))
    diff = shop.edit("lines", ";", ":", replace_all=True)["diff"]
    assert (len(diff) < 8200, "cut" in diff, b";" in shop.get("lines")) == (True, True, False)
    shop.put("minified", "a" * 500_000 + "needle" + "b" * 500_000)
    diff = shop.edit("minified", "needle", "thread")["diff"]
    assert (len(diff) < 1000, "aneedleb" in diff, "athreadb" in diff) == (True, True, True)


def test_limits_are_refused(shop):
    (
        shop.put("huge", b"x" * ((16 << 20) + 1)),
        shop.put("small", "x" * 1000),
        shop.put("binary", b"x\0"),
    )
    assert shop.edit("huge", "x", "y")["status"] == "too_large"
    assert shop.edit("small", "x", "y" * 60_000, replace_all=True)["status"] == "too_large"
    assert shop.edit("binary", "x", "y")["status"] == "not_text"


@pytest.mark.needs("git")
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["a\n", "b\n", "\n", "X\n", "c\n" * 8, "X"]), max_size=25),
    st.sampled_from(["", "Y", "a\nb\n"]),
)
def test_git_can_apply_the_diff(new_shop, lines, new):
    shop, text = new_shop(), "X" + "".join(lines)
    shop.put("file", text)
    diff = shop.edit("file", "X", new, replace_all=True, dry_run=True)["diff"]
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn"], input=diff.encode(), cwd=shop.path, check=True
    )
    assert shop.get("file") == text.replace("X", new).encode()


def changed(diff):
    signs = [line[0] for line in diff.splitlines()[2:]]
    return signs.count("-"), signs.count("+")


def test_the_diff_is_the_true_one_among_repeated_lines(shop):
    shop.put("a.csv", "id,name\n" + "1,same\n" * 1000)
    assert changed(shop.edit("a.csv", "id,name", "id,title")["diff"]) == (1, 1)
    shop.put("b", "".join(f"line {n}\n" for n in range(1000)))
    added = "".join(f"new {n}\n" for n in range(600))
    assert changed(shop.edit("b", "line 70\n", f"line 70\n{added}")["diff"]) == (0, 600)
    result = shop.edit("a.csv", "same", "other", replace_all=True)
    whole = shop.read(re.search(r"output:\d+", result["diff"])[0])["content"]
    assert (result["replacements"], changed(whole)) == (1000, (1000, 1000))


def patched(text, diff):
    """Apply a unified diff strictly: each line must stand where its hunk says."""
    old, new, done = text.splitlines(keepends=True), [], 0
    for line in diff.replace("\n\\ No newline at end of file\n", "\0\n").splitlines(True)[2:]:
        if found := re.match(r"@@ -(\d+),(\d+) \+(\d+),(\d+)", line):
            start = int(found[1]) - (found[2] != "0")
            new, done = new + old[done:start], start
            assert len(new) == int(found[3]) - (found[4] != "0")
            continue
        content = line[1:].replace("\0\n", "")
        if line[0] != "+":
            assert old[done] == content
            done += 1
        new += [content] if line[0] != "-" else []
    return "".join(new + old[done:])


PIECES = st.lists(st.sampled_from(["a", "b", "\n", "a\n", "c\n" * 8]), max_size=6).map("".join)


@settings(max_examples=600)
@given(st.lists(PIECES, max_size=4).map("".join), st.data())
def test_the_diff_of_several_edits_leads_from_the_old_text_to_the_new(before, data):
    trace, text = Trace(before), before
    for _ in range(data.draw(st.integers(1, 3))):
        cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
        spans = [
            (start, end) for start, end in zip(cuts[::2], cuts[1::2], strict=False) if start < end
        ]
        found = [Replacement(start, end, data.draw(PIECES)) for start, end in spans]
        trace.record(found)
        for start, end, new in reversed(found):
            text = text[:start] + new + text[end:]
    assert patched(before, trace.unified("a", text)) == text
