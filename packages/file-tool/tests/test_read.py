import base64
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_file_tool import _pages
from toolcall_spi import InvalidToolCallError

TEXT = "zażółć\r\n日本語 🙂\nend"


def test_one_bad_item_never_fails_its_batch(shop):
    (
        shop.put("a.txt", "File not found"),
        shop.put("folder/b"),
        shop.put("id_rsa"),
        shop.put("big", "x" * 65537),
    )
    os.mkfifo(shop.path / "pipe")
    paths = [
        "missing",
        "../x",
        "folder",
        "pipe",
        "id_rsa",
        "",
        "big",
        "a.txt/x",
        "n" * 300,
        "a.txt",
    ]
    *bad, good = shop.call("file_read", paths=paths)["files"]
    assert [item["status"] for item in bad] == [
        "not_found",
        "outside_root",
        "not_a_file",
        "not_a_file",
        "secret",
        "invalid_path",
        "too_large",
        "not_a_directory",
        "invalid_path",
    ]
    assert all(
        item.keys() == {"path", "ok", "status", "message"} and not item["ok"] for item in bad
    )
    assert "offset" in bad[6]["message"]
    assert good == {
        "path": "a.txt",
        "ok": True,
        "status": "ok",
        "content": "File not found",
        "size_bytes": 14,
    }


@pytest.mark.parametrize("paging", [{}, {"offset": 1}])
@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_with_a_byte_order_mark_just_reads(shop, codec, paging):
    shop.put("a", f"\ufeff{TEXT}".encode(codec))
    assert shop.read("a", **paging)["content"] == TEXT


@pytest.mark.parametrize("paging", [{}, {"offset": 1}])
@pytest.mark.parametrize(
    ("text", "charset"), [("café", "windows-1252"), ("日本語", "shift_jis"), ("plain", "utf-16le")]
)
def test_other_encodings_are_named_and_never_garbled(shop, text, charset, paging):
    shop.put("a", text.encode(charset))
    refused = shop.read("a", **paging)
    assert (refused["status"], "charset" in refused["message"]) == ("not_text", True)
    assert shop.read("a", charset=charset, **paging)["content"] == text


def test_arguments_that_cannot_work_are_explained(shop):
    with pytest.raises(InvalidToolCallError, match="windows-1252"):
        shop.read("a", charset="klingon")
    with pytest.raises(InvalidToolCallError, match="text"):
        shop.read("a", encoding="base64", offset=2)


def test_base64_and_its_settings(shop):
    shop.put("a", bytes(range(256)))
    assert base64.b64decode(shop.read("a", encoding="base64")["content"]) == bytes(range(256))
    shop.configure(file_read={"default_encoding": "base64"})
    assert base64.b64decode(shop.read("a")["content"]) == bytes(range(256))
    shop.configure(file_read={"allow_binary": False})
    assert "file_read.allow_binary" in shop.read("a", encoding="base64")["message"]


def test_pages_say_where_to_go_on(shop):
    shop.put("a", b"1\n2\n3\n\xff\n5")
    page = shop.read("a", offset=2, limit=2)
    assert (page["content"], page["next_offset"]) == ("2\n3\n", 4)
    assert shop.read("a", offset=4)["status"] == "not_text"
    assert shop.read("a", offset=5).keys() == {"path", "ok", "status", "content", "size_bytes"}
    assert shop.read("a", offset=6)["message"] == "The file ends at line 5."
    assert shop.read("a", column=3)["status"] == "out_of_range"


@given(
    st.text("ab\n\ré🙂", max_size=60),
    st.integers(4, 20),
    st.none() | st.integers(1, 4),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(1, 9),
)
def test_pages_add_up_to_the_file(new_shop, text, max_bytes, limit, codec, chunk):
    shop = new_shop()
    shop.configure(file_read={"max_file_size_bytes": max_bytes})
    shop.put("a", text.encode(codec))
    pages, page = [], {"next_offset": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pages, "_CHUNK", chunk)
        while "next_offset" in page:
            page = shop.read(
                "a", offset=page["next_offset"], column=page.get("next_column"), limit=limit
            )
            pages.append(page["content"])
    assert "".join(pages) == text
    assert all(len(p.encode()) <= max_bytes and p.count("\n") <= (limit or 99) for p in pages)


@pytest.mark.parametrize("codec", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_read_search_and_edit_count_lines_alike(shop, codec, end):
    shop.put("a", end.join("abcd").encode(codec))
    page = shop.read("a", offset=shop.found("b")[0][1], limit=2)
    assert (page["content"], page["next_offset"]) == (f"b{end}c{end}", 4)
    assert "@@ -1,4 +1,4 @@" in shop.edit("a", "b", "x")["diff"]


def test_a_progress_line_is_one_line(shop, monkeypatch):
    monkeypatch.setattr(_pages, "_CHUNK", 4)
    shop.put("a", "1%\r50%\r100%\ndone\n")
    assert shop.read("a", offset=2)["content"] == "done\n"


def test_ten_lines_of_a_2_gb_log_take_little_memory(shop):
    os.truncate(shop.put("log", "".join(f"line {n}\n" for n in range(1, 900_000))), 2 << 30)
    tracemalloc.start()
    page = shop.read("log", offset=800_000, limit=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (page["content"].split("\n")[0], page["next_offset"]) == ("line 800000", 800_010)
    assert peak < 8 << 20
    assert shop.read("log")["status"] == "too_large"


def test_another_spelling_of_the_name_is_found_or_offered(shop):
    shop.put("docs/Cafe\u0301.md")
    result = shop.read("docs/café.md")
    assert result["ok"] or "Cafe\u0301.md" in result["message"]
