"""file_search"""

import codecs
import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from typing import Annotated

import attrs
import webencodings
from annotated_types import Ge, Le, MaxLen, MinLen

from toolcall_safe_path import TooLargeError
from toolcall_spi import Context, InvalidToolCallError, Project, Tool, tool

from ._results import Result, explain, printable, stop_if
from ._scope import Scope
from ._settings import FileSettings
from ._text import clip
from ._tree import INCLUDE_IGNORED, LeftOut, compile_glob, visit, whole_call

MAX_BYTES = 64 << 20
MAX_SECONDS = 30
_MAX_PROGRAM = 20_000  # RE2's time is linear, times the size of the compiled pattern
_WINDOW = 1 << 18
_CR = ord("\r")  # finding a number is faster than finding bytes
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

Find = Callable[[bytes, int, int], int]


@attrs.define
class SearchArguments:
    pattern: Annotated[str, MinLen(1), MaxLen(1000), "Text within one line."]
    regex: Annotated[bool, "Take pattern as an RE2 regular expression."] = False
    ignore_case: Annotated[bool, "Ignore letter case."] = False
    path: Annotated[str, "A directory or file."] = "."
    glob: Annotated[str | None, MaxLen(1000), 'Only such files: "*.py", "src/**/*.ts".'] = None
    context: Annotated[int, Ge(0), Le(20), "Lines before and after."] = 0
    limit: Annotated[int, Ge(1), Le(10_000), "Most matches."] = 100
    include_ignored: Annotated[bool, INCLUDE_IGNORED] = False


class _OutOfTimeError(Exception):
    pass


def create(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_search", settings, project, "file_read")

    def file_search(args: SearchArguments, context: Context) -> Result:
        find, left_out = _finder(args), LeftOut()
        deadline = time.monotonic() + MAX_SECONDS
        matches: list[Result] = []
        unfinished = ""

        def pace() -> None:
            stop_if(context.cancelled)
            if time.monotonic() > deadline:
                raise _OutOfTimeError

        with whole_call("file_search", args.path):
            try:
                for path, data in _texts(scope, args, left_out, context):
                    pace()
                    if len(data) <= _WINDOW and find(data, 0, len(data)) < 0:
                        continue  # as most files do
                    for position in _positions(data, find, pace):
                        if len(matches) == args.limit:
                            unfinished = "There are more matches: narrow the search or raise limit."
                            break
                        matches.append(_match(path, data, *position, args.context))
                    if unfinished:
                        break
            except _OutOfTimeError:
                unfinished = f"The search stopped after {MAX_SECONDS} seconds: narrow it."
        message = f"{left_out} {unfinished}".strip()
        result = {"matches": matches, "truncated": bool(unfinished)}
        return result | {"message": message} if message else result

    return tool(
        file_search,
        description="Find the lines that contain a text or match a regex, like grep. "
        "Leaves out binary and secret files and what git ignores.",
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )


def _finder(args: SearchArguments) -> Find:
    if "\n" in args.pattern:
        raise InvalidToolCallError(
            "file_search matches one line at a time. Give one line as pattern, and use context."
        )
    pattern = args.pattern.encode("utf-8", "replace")
    if not (args.regex or args.ignore_case):
        return lambda data, start, end: data.find(pattern, start, end)

    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.case_sensitive = not args.ignore_case
    options.never_nl = options.never_capture = True
    options.log_errors = False
    try:
        compiled = re2.compile(b"(?m)" + (pattern if args.regex else re2.escape(pattern)), options)
    except re2.error as error:
        reason = error.args[0].decode("utf-8", "replace").replace("(?m)", "", 1)
        raise InvalidToolCallError(
            f"file_search cannot use the pattern: {reason}. RE2 has no look-around and no "
            "back-references. For literal text, leave regex out."
        ) from None
    if compiled.programsize > _MAX_PROGRAM:
        raise InvalidToolCallError("file_search needs a simpler pattern, with fewer repeats.")
    return lambda data, start, end: m.start() if (m := compiled.search(data, start, end)) else -1


def _texts(
    scope: Scope, args: SearchArguments, left_out: LeftOut, context: Context
) -> Iterator[tuple[str, bytes]]:
    """Yield each text file as UTF-8 with plain line ends."""
    needs_utf8 = not args.pattern.isascii()
    for path, data in _files(scope, args, left_out, context):
        if data.startswith(_MARKS):
            data = webencodings.decode(data, webencodings.UTF8)[0].encode()
        if 0 in data:
            left_out.add("binary", path, "")
            continue
        if needs_utf8 and data.decode("utf-8", "ignore").encode() != data:
            left_out.add("not_text", path, "")
        if _CR in data:
            data = data.replace(b"\r\n" if b"\n" in data else b"\r", b"\n")
        yield path, data


def _files(
    scope: Scope, args: SearchArguments, left_out: LeftOut, context: Context
) -> Iterator[tuple[str, bytes]]:
    root, glob = scope.root, compile_glob(args.glob, any_depth=True)
    start = root.relative(args.path or ".")
    if not ((found := root.stat(start)) and stat.S_ISDIR(found.st_mode)):
        yield start, root.read(args.path, MAX_BYTES)
        return
    open_in = root.opener()
    steps = visit(scope, start, glob, args.include_ignored, left_out, context)
    with contextlib.closing(steps):
        for prefix, folder, _ in steps:
            for entry in folder.files:
                if not entry.is_file(follow_symlinks=False):
                    left_out.add("not_a_file", prefix, entry.name)
                    continue
                try:
                    fd, size = open_in(folder, entry.name)
                    try:
                        if size > MAX_BYTES:
                            raise TooLargeError
                        data = os.read(fd, size)
                    finally:
                        os.close(fd)
                except OSError as error:
                    if (status := explain(error)[0]) == "io_error":
                        raise
                    left_out.add(status, prefix, entry.name)
                    continue
                yield prefix + entry.name, data


def _positions(data: bytes, find: Find, pace: Callable[[], None]) -> Iterator[tuple[int, int]]:
    """Yield the number of each matching line, and where its first match starts."""
    start, line, counted, size = 0, 1, 0, len(data)
    while start < size:
        pace()
        # A window ends with a line, and the last one before the final line end.
        end = _line_end(data, min(start + _WINDOW, size - 1))
        if (position := find(data, start, end)) >= 0:
            line, counted = line + data.count(b"\n", counted, position), position
            yield line, position
            end = _line_end(data, position)
        start = end + 1


def _line_end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return len(data) if end < 0 else end


def _match(path: str, data: bytes, line: int, position: int, context: int) -> Result:
    def show(start: int, end: int) -> str:
        return data[start:end].decode("utf-8", "backslashreplace")

    start, end = data.rfind(b"\n", 0, position) + 1, _line_end(data, position)
    text = clip(show(start, end), len(show(start, position)))
    match: Result = {"path": printable(path), "line": line, "text": text}
    if context:
        before: list[str] = []
        after: list[str] = []
        while start and len(before) < context:
            stop, start = start - 1, data.rfind(b"\n", 0, start - 1) + 1
            before.insert(0, clip(show(start, stop)))
        while end + 1 < len(data) and len(after) < context:
            begin, end = end + 1, _line_end(data, end + 1)
            after.append(clip(show(begin, end)))
        match |= {"before": before, "after": after}
    return match
