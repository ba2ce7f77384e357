"""file_read"""

import binascii
import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Annotated, BinaryIO

import attrs
import webencodings
from annotated_types import Ge, MaxLen

from toolcall_safe_path import TooLargeError, fold
from toolcall_spi import Context, Project, Tool, tool

from ._results import RefusalError, Result, each, stop_if
from ._scope import Scope
from ._settings import Encoding, FileSettings
from ._text import binary, encoding_of, not_text

_CHUNK = 1 << 18


@attrs.define
class ReadArguments:
    paths: Annotated[list[str], MaxLen(1000), "Relative to the project root."]
    encoding: Annotated[Encoding | None, "Normally text; base64 for binary files."] = None
    offset: Annotated[int | None, Ge(1), "First line, from 1."] = None
    limit: Annotated[int | None, Ge(1), "Number of lines."] = None
    column: Annotated[int | None, Ge(1), "A result's next_column, to go on in a long line."] = None
    charset: Annotated[str | None, "For text that is not UTF-8, e.g. windows-1252."] = None

    def __attrs_post_init__(self) -> None:
        encoding_of(self.charset)
        if self.encoding == "base64" and self.paged:
            raise ValueError('offset, limit and column need encoding "text".')

    @property
    def paged(self) -> bool:
        return bool(self.offset or self.limit or self.column)


def create(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_read", settings, project)
    root, max_bytes = scope.root, settings.max_file_size_bytes
    as_base64 = ' For its bytes, use encoding "base64".' if settings.allow_binary else ""

    def read(path: str, args: ReadArguments, context: Context) -> Result:
        try:
            if args.paged:
                with root.open(path) as file:
                    return _page(file, args, max_bytes, context.cancelled)
            in_base64 = (args.encoding or settings.default_encoding) == "base64"
            if in_base64:
                scope.require_binary()
            data = root.read(path, max_bytes)
        except FileNotFoundError:
            raise RefusalError(
                "not_found", f"It does not exist.{_respelled(scope, path)}"
            ) from None
        except TooLargeError as error:
            advice = "Read text in pages with offset and limit, starting at offset 1."
            message = f"{error} {advice} The operator's setting is file_read.max_file_size_bytes."
            raise RefusalError("too_large", message) from None
        if in_base64:
            text = binascii.b2a_base64(data, newline=False).decode()
        else:
            encoding = encoding_of(args.charset)
            try:
                text, _ = webencodings.decode(data, encoding, "strict")
            except UnicodeError:
                raise not_text(encoding, as_base64) from None
            if "\0" in text:
                raise binary(as_base64)
        return {"content": text, "size_bytes": len(data)}

    def file_read(args: ReadArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(read, path, args, context)) for path in args.paths]
        return {"files": each(jobs, context.cancelled)}

    default = " Content is Base64 by default." if settings.default_encoding == "base64" else ""
    return tool(
        file_read,
        description=f"Read one or more files. Page through text over {max_bytes} bytes with "
        f"offset and limit. Secret files such as .env are refused.{default}",
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )


def _respelled(scope: Scope, path: str) -> str:
    """Point to a name that differs only in letter case or Unicode form."""
    parent, name = os.path.split(path)
    with contextlib.suppress(OSError), contextlib.closing(scope.root.walk(parent or ".")) as walk:
        for entry in next(walk).files:
            if entry.name != name and fold(entry.name) == fold(name):
                return f" Did you mean {os.path.join(parent, entry.name)!r}?"
    return ""


def _page(
    file: BinaryIO, args: ReadArguments, max_bytes: int, cancelled: Callable[[], bool]
) -> Result:
    offset, column = args.offset or 1, args.column or 1
    encoding = encoding_of(args.charset)

    def blocks() -> Iterator[bytes]:
        while block := file.read(_CHUNK):
            stop_if(cancelled)
            yield block

    try:
        # A stray byte matters only if it is on this page, where encoding it fails.
        end = _line_end(webencodings.iter_decode(blocks(), encoding, "surrogateescape")[0])
        file.seek(0)
        chunks, encoding = webencodings.iter_decode(blocks(), encoding, "surrogateescape")
        window = _skip_characters(chunks, _skip_lines(chunks, offset - 1, end), column - 1, end)
        while len(window) <= max_bytes and (chunk := next(chunks, "")):
            window += chunk
        page = _fit(window, max_bytes, args.limit, end)
        page.encode()
    except UnicodeError:
        raise not_text(encoding) from None
    if "\0" in page:
        raise binary()

    result: Result = {"content": page, "size_bytes": os.fstat(file.fileno()).st_size}
    if len(page) < len(window):
        lines = page.count(end)
        result["next_offset"] = offset + lines
        if not lines:
            result["next_column"] = column + len(page)
            result["message"] = "The line goes on. Continue with next_offset and next_column."
        elif lines != args.limit:
            result["message"] = f"The page ends at {max_bytes} bytes. Continue with next_offset."
    return result


def _line_end(chunks: Iterator[str]) -> str:
    """As in search and edit, a lone CR ends a line only in a file without LF."""
    first = next(chunks, "")
    only_cr = "\r" in first and "\n" not in first and not any("\n" in chunk for chunk in chunks)
    return "\r" if only_cr else "\n"


def _skip_lines(chunks: Iterator[str], count: int, end: str) -> str:
    """Consume that many lines, and return what was read past them."""
    passed, unfinished = 0, False
    for chunk in chunks:
        ends = chunk.count(end)
        if passed + ends >= count and (rest := chunk.split(end, count - passed)[-1]):
            return rest
        passed, unfinished = passed + ends, not chunk.endswith(end)
    if count:
        raise RefusalError("out_of_range", f"The file ends at line {passed + unfinished}.")
    return ""


def _skip_characters(chunks: Iterator[str], text: str, count: int, end: str) -> str:
    while count and text and end not in text[:count]:
        if count < len(text):
            return text[count:]
        count, text = count - len(text), next(chunks, "")
    if count:
        raise RefusalError("out_of_range", "The line ends before that column.")
    return text


def _fit(window: str, max_bytes: int, limit: int | None, end: str) -> str:
    """Return the whole lines that fit, or else as much of the first line as does."""
    page = window[:max_bytes]
    while (excess := len(page.encode("utf-8", "replace")) - max_bytes) > 0 and len(page) > 1:
        page = page[: -max(1, excess // 4)]
    if limit and page.count(end) >= limit:
        return page[: len(page) - len(page.split(end, limit)[-1])]
    if len(page) < len(window) and end in page:
        return page[: page.rindex(end) + 1]
    return page
