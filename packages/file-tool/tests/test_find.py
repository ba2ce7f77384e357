import json
import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcall_file_tool import _matching, _search
from toolcall_safe_path.masking import MASK
from toolcall_spi import InvalidToolCallError

FILES = ["a.py", "b.md", "src/a.py", "src/deep/[id].ts", "src/deep/c.js"]


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True).stdout


def assert_lists_as_git_does(shop):
    theirs = git(shop.path, "ls-files", "-zco", "--exclude-standard").decode()
    entries = shop.call("file_list", limit=9999)["entries"]
    assert sorted(e["path"] for e in entries if e["type"] != "directory") == sorted(
        theirs.split("\0")[:-1]
    )


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, ["src", "a.py", "b.md", "src/deep", *FILES[2:]]),
        ({"pattern": "*"}, ["src", "a.py", "b.md"]),
        ({"pattern": "*.py"}, ["a.py"]),
        ({"pattern": "**/*.py"}, ["a.py", "src/a.py"]),
        ({"pattern": "./src/**/*.{js,ts}"}, FILES[3:]),
        ({"pattern": "**/"}, ["src", "src/deep"]),
        ({"pattern": r"*/*/\[id\].ts"}, [FILES[3]]),
        ({"pattern": "**/[id].ts"}, [FILES[3]]),
        ({"pattern": "?.[a-p]y", "path": "src"}, ["src/a.py"]),
        ({"path": "a.py"}, ["a.py"]),
    ],
)
def test_globs_and_order(shop, args, expected):
    for name in reversed([*FILES, ".git/HEAD"]):
        shop.put(name)
    assert shop.listed(**args) == expected


def test_entries_and_their_limit(shop):
    shop.put("a", "123"), os.mkfifo(shop.path / "b"), (shop.path / "c").symlink_to("..")
    entries = [
        {"path": "a", "type": "file", "size_bytes": 3},
        {"path": "b", "type": "other"},
        {"path": "c", "type": "symlink"},
    ]
    assert shop.call("file_list", limit=3) == {"entries": entries, "truncated": False}
    cut = shop.call("file_list", limit=1, sizes=False)
    assert (cut["entries"], cut["truncated"]) == ([{"path": "a", "type": "file"}], True)
    for args in (
        {"path": "c"},
        {"path": "missing"},
        {"pattern": "../*"},
        {"pattern": "/etc/*"},
        {"pattern": "{a,b}" * 20},
    ):
        with pytest.raises(InvalidToolCallError):
            shop.listed(**args)


def test_ignored_files_are_left_out_and_the_result_says_so(shop):
    shop.put(".gitignore", "*.log\nnode_modules/\n"), shop.put("node_modules/a/index.js")
    for number in range(2500):
        shop.put(f"{number}.log")
    for result in (shop.call("file_list"), shop.call("file_search", pattern="text")):
        assert "2501 ignored by git (set include_ignored): node_modules/" in result["message"]
    assert shop.listed() == [".gitignore"]
    assert len(shop.found("text", include_ignored=True, limit=9999)) == 2501
    assert shop.listed(path="node_modules/a") == ["node_modules/a/index.js"]


NAMES = ["a", "b", "ab", "a.c", "#a", "!a", "a ", "[", "-"]
PIECES = [
    *"ab/*?! ",
    "/",
    "**",
    "/**/",
    "***",
    ".c",
    "[ab]",
    "[!a]",
    "[]-b]",
    "[[:alpha:]]",
    "[",
    "#",
    "\\",
]
RULE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
# Against its manual, git lets `a**/` cross folders, and it treats `**\\/` in a way of its own.
RULES = st.lists(RULE.filter(lambda rule: not re.search(r"[^/*]\*\*|\*\*\\", rule)), max_size=5)


@pytest.fixture(scope="module")
def repository(new_shop):
    shop = new_shop()
    git(shop.path, "init")
    for folder in ["", "a/", "a/a/", "a/a/b/", "b/"]:
        for name in NAMES:
            if f"{folder}{name}" not in ("a", "b", "a/a", "a/a/b"):
                shop.put(folder + name)
    return shop


@pytest.mark.needs("git")
@settings(max_examples=400)
@given(RULES, RULES, RULES, st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n"]))
def test_ignore_rules_agree_with_git(repository, top, nested, local, mark, end):
    repository.put(".gitignore", mark + end.join(top))
    repository.put("a/.gitignore", end.join(nested))
    repository.put(".git/info/exclude", end.join(local))
    assert_lists_as_git_does(repository)


@pytest.mark.needs("git")
def test_rules_from_above_the_root_apply(shop):
    above = shop.path.parent
    git(above, "init")
    (above / "mine").write_text("*.swp\n")
    git(above, "config", "core.excludesFile", str(above / "mine"))
    (above / ".gitignore").write_text("/shop/dist\n/top\n*.log\n")
    for name in ("dist/a", "top", "a.log", "keep.log", "a.swp"):
        shop.put(name)
    shop.put(".gitignore", "!keep.log")
    assert shop.listed() == [".gitignore", "keep.log", "top"]
    assert_lists_as_git_does(shop)


@pytest.mark.needs("git")
def test_what_git_tracks_is_never_ignored(shop):
    tracked = ["a.log", "dist/deep/kept.js", "src/b.log"]
    for name in (*tracked, "c.log", "dist/a.js", "dist/deep/b.js", "dist/new/c.js", "out/a"):
        shop.put(name)
    shop.put(".gitignore", "*.log\ndist/\nout/\n!b.js\n")
    git(shop.path, "init"), git(shop.path, "add", "--force", *tracked)
    assert_lists_as_git_does(shop)
    assert [path for path, *_ in shop.found("text")] == tracked
    git(shop.path, "rm", "--cached", "a.log")
    assert_lists_as_git_does(shop)
    shop.put("inner/.gitignore", "*.tmp"), shop.put("inner/a.tmp"), shop.put("inner/b.tmp")
    git(shop.path / "inner", "init"), git(shop.path / "inner", "add", "--force", "a.tmp")
    assert shop.listed(pattern="**/*.tmp") == ["inner/a.tmp"]


@pytest.mark.needs("git")
def test_a_tracked_file_is_not_deleted_as_ignored(shop):
    shop.configure(project={"undo_max_bytes": 50_000})
    shop.put(".gitignore", "dist/\n*.bin\n"), shop.put("dist/kept.js")
    shop.put("dist/built.js", "x" * 60_000), shop.put("model.bin", "x" * 60_000)
    git(shop.path, "init"), git(shop.path, "add", "--force", "dist/kept.js", "model.bin")
    assert shop.delete("model.bin")["status"] == "too_large"
    assert shop.delete_folder("dist")["status"] == "too_large"


def test_search_hides_gits_settings_and_what_a_secret_link_leads_to(shop):
    shop.put(".git/config"), shop.put("config/local"), shop.put("config/other")
    (shop.path / ".env").symlink_to("config/local")
    assert shop.found("text") + shop.found("text", path=".git") == [("config/other", 1, "text")]


def test_a_long_listing_has_sizes_only_when_asked(shop):
    for number in range(1001):
        shop.put(f"{number % 2}/{number}.txt")

    def sized(**args):
        result = shop.call("file_list", pattern="**/*.txt", **args)
        return sum("size_bytes" in e for e in result["entries"]), "sizes" in result.get(
            "message", ""
        )

    assert sized(limit=1000) == (1000, False)
    assert sized(limit=2000) == (0, True)
    assert sized(limit=2000, sizes=True) == (1001, False)


def test_no_pattern_hangs(shop):
    shop.put("a/" * 40 + "a" * 200, "a" * 100_000)
    shop.put(".gitignore", "*a" * 30 + "b\n" + "**/a/" * 30 + "b\n")
    assert shop.listed(pattern="**/" * 30 + "*a" * 30 + "b") == []
    assert shop.found("(a+)+$b|(a*)*c", regex=True) == []
    assert len(shop.found("aaa")) == 1


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("pattern", "args", "lines"),
    [
        ("a.c", {}, [1]),
        ("^a.c$", {"regex": True}, [1, 2]),
        ("żÓŁ(", {"ignore_case": True}, [4]),
        ("^$", {"regex": True}, [3]),
        (r"c\s+a", {"regex": True}, []),
    ],
)
def test_search_is_the_same_however_the_file_was_saved(shop, codec, end, pattern, args, lines):
    text = ["a.c", "abc", "", "Żół(", ""]
    shop.put("f", end.join(text).encode(codec))
    assert shop.found(pattern, **args) == [("f", n, text[n - 1]) for n in lines]


@given(
    st.text("ab\n", max_size=30),
    st.sampled_from(["a", "^b", "a$", "^$", "b*", "ab"]),
    st.integers(0, 2),
    st.integers(0, 6),
)
def test_lines_and_context_agree_with_a_plain_loop(repository, text, pattern, context, window):
    repository.put("searched", text)
    lines = text.splitlines()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_search, "_WINDOW", window)
        result = repository.call(
            "file_search", pattern=pattern, regex=True, path="searched", context=context
        )
    assert [
        (m["line"], m.get("before", []), m["text"], m.get("after", [])) for m in result["matches"]
    ] == [
        (n + 1, lines[max(0, n - context) : n], line, lines[n + 1 : n + 1 + context])
        for n, line in enumerate(lines)
        if re.search(pattern, line)
    ]


def test_search_says_what_it_left_out(shop):
    shop.put("image", b"\0caf\xc3\xa9"), shop.put("id_rsa", "café"), shop.put("old", b"caf\xe9")
    shop.put("z.min.js", "x" * 9000 + "café" + "y" * 9000), os.mkfifo(shop.path / "pipe")
    os.truncate(shop.put("huge", "text" * 20_000), 1 << 30)
    result = shop.call("file_search", pattern="café")
    [match] = result["matches"]
    assert ("xcaféy" in match["text"], len(match["text"]) < 400) == (True, True)
    missed = shop.call("file_search", pattern="thé")
    for name in ("id_rsa", "old", "huge", "image", "pipe"):
        assert f": {name}" in missed["message"]
        assert (f": {name}" in result["message"]) == (name not in ("image", "pipe"))


def test_search_glob_and_limits(shop, monkeypatch):
    for name in FILES:
        shop.put(name)
    assert [path for path, *_ in shop.found("text", glob="*.py")] == ["a.py", "src/a.py"]
    assert [path for path, *_ in shop.found("text", glob="src/*")] == ["src/a.py"]
    assert [shop.call("file_search", pattern="text", limit=n)["truncated"] for n in (4, 5)] == [
        True,
        False,
    ]
    for pattern in ("(", "(?<=a)b", "a\nb", r"\pL{900}"):
        with pytest.raises(InvalidToolCallError):
            shop.found(pattern, regex=True)
    monkeypatch.setattr(_search, "MAX_SECONDS", -1)
    assert "stopped" in shop.call("file_search", pattern="text")["message"]


def test_a_name_that_is_not_utf8_still_gives_strict_json(shop):
    try:
        shop.put(os.fsdecode(b"caf\xe9"))
    except OSError:
        pytest.skip("this file system has no such names")
    assert (
        json.dumps([shop.listed(), shop.found("text")], ensure_ascii=False).encode().count(b"xe9")
        == 2
    )


def test_dependencies_are_left_out_without_a_gitignore(shop):
    installed = ["node_modules/a/index.js", "env/lib/a.py", "libs/acme/a.php", "__pycache__/a"]
    for name in (*installed, "env/pyvenv.cfg", "src/vendor/own.js"):
        shop.put(name)
    shop.put("libs/composer/installed.json", '{"packages": []}')
    own = ["env/pyvenv.cfg", "src/vendor/own.js"]
    result = shop.call("file_search", pattern="text", files_only=True)
    assert result["matches"] == [{"path": path} for path in own]
    assert "4 installed or generated (set include_ignored)" in result["message"]
    assert shop.listed(pattern="**/*.*") == own
    assert len(shop.found("text", include_ignored=True)) == 6
    assert shop.listed(path="node_modules") == ["node_modules/a", installed[0]]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        (r"f\(\) {", [1]),
        (r"\Qf() {\E$", [1]),
        (r"\A\w+\z", [2]),
        (r"^\p{L}{4}$", [2]),
        ("(?-m)^ż", [2]),
    ],
)
def test_the_usual_regex_dialects_work(shop, pattern, lines):
    shop.put("a", "f() {\nżółw\n}\n")
    assert [line for _, line, _ in shop.found(pattern, regex=True)] == lines


ATOMS = ["a", "=", " ", ".", ".*", r"\b", r"\B", "^", "$", r"\w", r"\W", "|", "[^=]", "M", r"\*"]


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(ATOMS), min_size=1, max_size=4).map("".join),
    st.lists(st.text("a= ", max_size=3), min_size=2, max_size=3),
    st.text("ab=", min_size=1, max_size=3),
)
def test_a_match_beside_a_mask_holds_for_every_value(pattern, parts, value):
    """Otherwise the files that a search skips unmasked would give a value away, bit by bit."""
    matcher = _matching.Matcher(pattern, regex=True, ignore_case=False)
    if matcher.beside_masks(MASK.join(parts)):
        assert matcher.in_line(value.join(parts))


def test_a_search_finds_the_words_beside_a_secret_and_no_guess_at_it(shop):
    shop.put(".env", "API_KEY=k7Hq2mZp9xW4\n"), shop.put("src/a.js", "use('k7Hq2mZp9xW4', 1)\n")
    assert shop.found("use(", path="src") == [("src/a.js", 1, f"use('{MASK}', 1)")]
    for guess in ("k7", "k8"):
        assert shop.found(f"'{guess}|MASKED|'.{{12}}'", regex=True, path="src") == []
