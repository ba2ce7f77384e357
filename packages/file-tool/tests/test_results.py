"""What a model is shown: plain text, images, and one budget with a way to go on."""

import base64
import json
import os
import re
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcall_spi import Toolbox, present, render

SOURCE = 'print("a\\tb")\n\tpath = r"C:\\x"\n'
GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
WEBP = base64.b64decode("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
JPEG = base64.b64decode(
    "/9j/2wBDAAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
    "AQH/wAALCAABAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAP/EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8A"
    "P//Z"
)


def png(width, height):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x80" * width) * height, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


def shown(shop, tool, **args):
    return render(shop.box.call(tool, args))


def test_files_listings_and_matches_read_as_plain_text(shop):
    shop.put("src/a.py", SOURCE), shop.put("empty", ""), (shop.path / "link").symlink_to("src")
    assert shown(shop, "file_read", paths=["src/a.py", "empty", "gone"]) == (
        f"==> src/a.py <==\n{SOURCE}\n==> empty <==\n[The file is empty.]\n"
        "==> gone <==\n[not_found: It does not exist.]"
    )
    assert shown(shop, "file_list") == "src/\nempty\nlink@\nsrc/a.py"
    assert shown(shop, "file_list", path="src", sizes=True) == f"src/a.py ({len(SOURCE)} bytes)"
    assert shown(shop, "file_search", pattern="C:", path="src") == 'src/a.py:2:\tpath = r"C:\\x"'
    assert shown(shop, "file_search", pattern="a", path="src", files_only=True) == "src/a.py"
    assert shown(shop, "file_search", pattern="zzz", path="src") == "[No matches.]"
    edit = shown(shop, "file_edit", path="src/a.py", edits=[{"old": "a\\tb", "new": "c"}])
    assert '\n-print("a\\tb")\n+print("c")\n' in edit
    assert shown(shop, "file_write", files=[{"path": "b", "content": "é"}]) == "b: ok, 2 bytes"


def test_context_is_shown_once_as_grep_shows_it(shop):
    shop.put("a", "x\n2\nx\nx\n5\n6\n7\nx\n"), shop.put("b", "1\nx\n")
    assert shown(shop, "file_search", pattern="x", context=1).split("\n") == [
        *("a:1:x", "a-2-2", "a:3:x", "a:4:x", "a-5-5", "--", "a-7-7", "a:8:x"),
        *("--", "b-1-1", "b:2:x"),
    ]


def test_matches_that_share_their_context_still_fill_the_budget(shop):
    shop.put("a", "a line that matches\n" * 5000)
    seen = shown(shop, "file_search", pattern="matches", context=10, limit=5000)
    assert 40_000 < len(seen) <= shop.box.budget


def test_thirty_files_are_cut_for_a_model_and_whole_for_a_program(shop):
    text = "".join(f"line {n}\n" for n in range(1, 6000))
    paths = [shop.put(f"{n}.txt", text).name for n in range(30)]
    result = shop.box.call("file_read", {"paths": paths})
    assert [item["content"] for item in result["files"]] == [text] * 30
    seen = render(result)
    assert 40_000 < len(seen) <= shop.box.budget
    last, following = re.search(r"line (\d+)\n\[There is more.* offset (\d+)", seen).groups()
    assert int(following) == int(last) + 1
    assert "last 29 of the paths in another call, from '1.txt' on" in seen


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["a\n", '"\\' * 900, "é🙂" * 200, "\r\n", "b" * 90 + "\n"]), max_size=12
    ),
    st.sampled_from([700, 65536]),
)
def test_a_model_that_goes_on_as_told_sees_the_whole_file(new_shop, pieces, max_bytes):
    shop, text = new_shop(), "".join(pieces)
    shop.configure(
        project={"max_result_length": 1000}, file_read={"max_file_size_bytes": max_bytes}
    )
    shop.put("a", text)
    pages, page = [], {"next_offset": 1}
    while "next_offset" in page:
        where = {"offset": page["next_offset"], "column": page.get("next_column")}
        [page] = present(shop.box.call("file_read", {"paths": ["a"], **where})).data["files"]
        pages.append(page["content"])
    assert "".join(pages) == text


@pytest.fixture(scope="module")
def crowded(new_shop):
    shop = new_shop()
    for number in range(150):
        shop.put(f"{'long' * 30}/{number}.txt", f'"hit" {"é" * number * 3}\n' * 20)
    shop.put("binary", bytes(range(256)) * 200), shop.put("picture.png", png(300, 300))
    return shop


FILES = st.sampled_from([f"{'long' * 30}/149.txt", "binary", "picture.png", "gone", "n" * 5000])
PATHS = st.builds(list.__mul__, st.lists(FILES, max_size=3), st.sampled_from([1, 20]))
CALLS = st.one_of(
    st.tuples(
        st.just("file_read"),
        st.fixed_dictionaries({"paths": PATHS}, optional={"encoding": st.just("base64")}),
    ),
    st.tuples(st.just("file_list"), st.fixed_dictionaries({"sizes": st.booleans()})),
    st.tuples(
        st.just("file_search"),
        st.fixed_dictionaries(
            {"pattern": st.just("hit"), "context": st.integers(0, 20), "files_only": st.booleans()}
        ),
    ),
    st.just(("file_delete", {"paths": ["n" * 5000, *["gone"] * 300]})),
    st.just(
        (
            "file_edit",
            {
                "path": f"{'long' * 30}/149.txt",
                "edits": [{"old": "hit", "new": "\\", "replace_all": True}],
                "dry_run": True,
            },
        )
    ),
)


@settings(max_examples=60)
@given(CALLS, st.integers(1000, 50_000))
def test_no_result_passes_the_budget(crowded, call, budget):
    seen = present(crowded.box.call(*call), budget)
    assert len(seen.text) <= budget
    assert len(json.dumps(seen.data, ensure_ascii=False, separators=(",", ":"))) <= budget


def test_what_a_cut_left_out_can_be_paged_and_searched(shop):
    shop.configure(project={"max_result_length": 1000})
    shop.put("log", "".join(f"test {n} {'FAIL' if n == 1500 else 'ok'}\n" for n in range(1, 3001)))
    seen = shown(shop, "file_search", pattern="test", limit=5000)
    name = re.search(r"give file_read or file_search the path (output:\d+)", seen)[1]
    (shop.path / "log").unlink()
    assert shop.found("FAIL", path=name) == [(name, 1500, "log:1500:test 1500 FAIL")]
    assert shop.read(name, offset=3000)["content"] == "log:3000:test 3000 ok\n"
    assert "Continue with offset" in shown(shop, "file_read", paths=[name])
    assert "Run the command again" in shop.read("output:99")["message"]


def test_a_cut_names_no_output_that_no_tool_could_read(shop):
    for number in range(300):
        shop.put(f"file-{number}")
    config = {"project": {"max_result_length": 1000}}
    with Toolbox.for_project(shop.path, config, only=["file_list"]) as box:
        seen = render(box.call("file_list"))
    assert ("Ask for less" in seen, "output:" in seen) == (True, False)


def test_base64_is_never_cut_short(shop):
    shop.put("a", os.urandom(60_000))
    assert "[too_large:" in shown(shop, "file_read", paths=["a"], encoding="base64")


@pytest.mark.parametrize("args", [{}, {"encoding": "text", "offset": 1, "limit": 2000}])
@pytest.mark.parametrize(
    ("kind", "data"),
    [("png", png(400, 300)), ("gif", GIF), ("webp", WEBP), ("jpeg", JPEG)],
    ids=len,
)
def test_an_image_reaches_the_model_as_an_image(shop, kind, data, args):
    shop.put("picture", data)
    seen = present(shop.box.call("file_read", {"paths": ["picture"], **args}))
    [image] = seen.images
    assert (image.media_type, base64.b64decode(image.base64)) == (f"image/{kind}", data)
    assert seen.text.startswith(f"==> picture <==\n[Image 1: image/{kind}, ")
    shop.put("picture", data[:-3])
    assert "damaged" in shop.read("picture")["message"]


def test_an_image_that_an_api_would_refuse_is_not_sent(shop):
    shop.put("wide", png(8001, 1)), shop.put("heavy", png(2000, 2000)), shop.put("ok", png(1, 1))
    assert [shop.read(name)["status"] for name in ("wide", "heavy")] == ["too_large"] * 2
    assert "media_type" not in shop.read("wide", encoding="base64")
    assert shop.read("ok", encoding="base64")["media_type"] == "image/png"
    shop.configure(file_read={"max_image_bytes": 10})
    assert "file_read.max_image_bytes" in shop.read("ok")["message"]
    shop.configure(file_read={"allow_binary": False})
    assert shop.read("ok")["status"] == "not_text"


def test_text_that_starts_like_an_image_is_text(shop):
    shop.put("notes", "GIF89a is the newer of the two signatures.\n")
    assert shop.read("notes")["content"].startswith("GIF89a is")
