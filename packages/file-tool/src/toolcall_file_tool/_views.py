"""The file tools' results as plain text, and how each is cut to a budget.

Each class is a `View` of toolcall-spi.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from toolcall_spi import Outputs

from ._pages import Wanted, first_lines, way_on
from ._text import clip, line_end_of

Data = Mapping[str, Any]

# A smaller part of a file is not worth showing, unless nothing comes before it.
_LEAST_PART = 500


def _with_message(lines: list[str], data: Data) -> str:
    return "\n".join([*lines, f"[{data['message']}]"] if "message" in data else lines)


def _one_line(path: str) -> str:
    """Return a path in which a line end cannot pass for the start of another entry."""
    return repr(path) if "\n" in path or "\r" in path else path


@attrs.frozen
class ReadView:
    """Each file under a heading, as `head` prints several."""

    default_encoding: str
    fields = ("files", "message")

    def text(self, data: Data, arguments: Data) -> str:
        parts = [self._file(item) for item in data["files"]]
        return _with_message(parts, data) or "[No paths were given.]"

    def _file(self, item: Data) -> str:
        heading = f"==> {_one_line(clip(item['path']))} <==\n"
        if not item["ok"]:
            return f"{heading}[{item['status']}: {item['message']}]"
        if "media_type" in item:
            label = f"Image {item['image']}" if "image" in item else item["message"]
            return f"{heading}[{label}: {item['media_type']}, {item['width']} x {item['height']}]"
        text: str = heading + (item["content"] or "[The file is empty.]")
        if "next_offset" not in item:
            return text
        column = f" and column {item['next_column']}" if "next_column" in item else ""
        way = f"[There is more. Continue with offset {item['next_offset']}{column}.]"
        return text + (way if text.endswith("\n") else f"\n{way}")

    def shorten(self, data: Data, arguments: Data, room: int) -> Data:
        files, shown = data["files"], list[Data]()
        for item in files:
            room -= len(item["path"]) + len(item.get("message", "")) + 10
            size = len(item.get("content", ""))
            if size > room and shown and (room < _LEAST_PART or self._is_base64(arguments)):
                break
            shown.append(item if size <= room else self._cut(item, arguments, room))
            room -= size
        if len(shown) == len(files):
            return {**data, "files": shown}
        message = (
            f"The result is full. Read the last {len(files) - len(shown)} of the paths in another "
            f"call, from {files[len(shown)]['path'][:100]!r} on."
        )
        return {"files": shown, "message": message}

    def _is_base64(self, arguments: Data) -> bool:
        is_paged = arguments.get("offset") is not None or arguments.get("limit")
        default = "text" if is_paged else self.default_encoding
        return (arguments.get("encoding") or default) == "base64"

    def _cut(self, item: Data, arguments: Data, room: int) -> Data:
        if "content" not in item:
            return {**item, "path": clip(item["path"])}
        if self._is_base64(arguments):
            message = "Its Base64 does not fit in a result (project setting max_result_length)."
            return {"path": item["path"], "ok": False, "status": "too_large", "message": message}
        line, column = (int(arguments.get(key) or 1) for key in ("offset", "column"))
        wanted = Wanted(line, column, None, max(room, 4))
        end = "\n" if "next_column" in item else line_end_of(item["content"])
        page = first_lines(item["content"], wanted, end)
        if page == item["content"]:
            return item
        kept = {key: value for key, value in item.items() if key != "next_column"}
        message = "The result is full. Continue with next_offset, and next_column if given."
        return kept | {"content": page, "message": message} | way_on(page, wanted, end)


@attrs.frozen
class RowsView:
    """A list of rows, each as plain lines. If it is cut, all of it is kept in `outputs`.

    `lines` words the rows, given the call's arguments. `nothing` stands for an empty list.
    """

    key: str
    lines: Callable[[Sequence[Data], Data], Iterator[str]]
    outputs: Outputs
    nothing: str

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.key, "truncated", "message")

    def text(self, data: Data, arguments: Data) -> str:
        lines = [*self.lines(data[self.key], arguments)]
        return _with_message(lines or ([] if data.get("truncated") else [self.nothing]), data)

    def shorten(self, data: Data, arguments: Data, room: int) -> Data:
        rows, count = data[self.key], 0

        def size(some: Sequence[Data]) -> int:
            return sum(len(line) + 1 for line in self.lines(some, arguments))

        for row in rows:
            # A row may share lines of context with the one before it.
            before = rows[max(0, count - 1) : count]
            room -= size([*before, row]) - size(before)
            if room < 0:
                break
            count += 1
        if count == len(rows):
            return data
        name = self.outputs.keep(self.text(data, arguments) + "\n")
        advice = f"{self.outputs.advice(name)}, or ask for less." if name else "Ask for less."
        cut = f"The result is full, and {len(rows) - count} more are left out. {advice}"
        message = f"{cut} {clip(data.get('message', ''))}".strip()
        return {self.key: rows[:count], "truncated": True, "message": message}


def entry_lines(entries: Sequence[Data], arguments: Data) -> Iterator[str]:
    """Word a listing as `ls -F` does. Sizes would add a quarter, so they come only on request."""
    marks = {"directory": "/", "symlink": "@", "other": "|"}
    for entry in entries:
        sized = arguments.get("sizes") and "size_bytes" in entry
        size = f" ({entry['size_bytes']} bytes)" if sized else ""
        yield _one_line(entry["path"]) + marks.get(entry["type"], "") + size


def match_lines(matches: Sequence[Data], arguments: Data) -> Iterator[str]:
    """Word matches as `grep -n` does, with each line once where their context overlaps."""
    last_path, last_line = None, 0
    for index, match in enumerate(matches):
        path = _one_line(match["path"])
        if "line" not in match:
            yield path
            continue
        line, before, after = match["line"], match.get("before", []), match.get("after", [])
        if path != last_path:
            last_line = -1
        if "before" in match and index and line - len(before) > last_line + 1:
            yield "--"
        following = matches[index + 1] if index + 1 < len(matches) else None
        if following and following["path"] == match["path"]:
            after = after[: following["line"] - line - 1]
        for number, text in enumerate([*before, match["text"], *after], line - len(before)):
            if number > last_line:
                sign = ":" if number == line else "-"
                yield f"{path}{sign}{number}{sign}{text}"
        last_path, last_line = path, line + len(after)


def item_lines(items: Sequence[Data], arguments: Data) -> Iterator[str]:
    """Word the outcome for each path of a batch."""
    for item in items:
        size = f", {item['bytes_written']} bytes" if "bytes_written" in item else ""
        message = f". {item['message']}" if "message" in item else ""
        yield f"{_one_line(item['path'])}: {item['status']}{size}{message}"


def items_view(key: str, outputs: Outputs) -> RowsView:
    """Return the view of a batch whose items stand under `key`."""
    return RowsView(key, item_lines, outputs, "[No paths were given.]")
