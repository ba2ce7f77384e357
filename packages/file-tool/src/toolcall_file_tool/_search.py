"""`file_search`: the lines, or the files, that hold a text or match a regular expression."""

import codecs
import contextlib
import os
import stat
import time
from collections.abc import Iterator
from typing import Annotated

import attrs
import webencodings
from annotated_types import Ge, Le, MaxLen, MinLen

from toolcall_safe_path import Folder, SecretPathError
from toolcall_safe_path.masking import MASK
from toolcall_spi import Context, Outputs, Project, Tool, tool

from ._globs import SYNTAX, Globs
from ._kept import kept_output
from ._results import Result, explain, printable, stop_if
from ._scope import Scope
from ._settings import FileSettings
from ._text import CLIP, clip
from ._views import RowsView, match_lines
from ._walk import INCLUDE_IGNORED, LeftOut, Walk, whole_call

MAX_BYTES = 64 << 20
MAX_SECONDS = 30
_WINDOW = 1 << 14  # So many characters are tested at once, before their lines are.
_FIRST_READ = 1 << 16  # A text file of this size or more is never ruled out by its first read.
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


@attrs.define
class SearchArguments:
    """What the model sends."""

    pattern: Annotated[str, MinLen(1), MaxLen(1000), "Literal text within one line."]
    regex: Annotated[bool, "Take pattern as a regex."] = False
    ignore_case: Annotated[bool, "Ignore letter case."] = False
    path: Annotated[str, "A directory or file."] = "."
    glob: Annotated[str | None, MaxLen(1000), 'E.g. "*.py", "src/**/*.ts", "!*.md".'] = None
    context: Annotated[int, Ge(0), Le(20), "Lines before and after."] = 0
    files_only: Annotated[bool, "Give only file names."] = False
    limit: Annotated[int, Ge(1), Le(10_000), "Most matches."] = 100
    include_ignored: Annotated[bool, INCLUDE_IGNORED] = False


class _UnfinishedError(Exception):
    """Ends a search early. Its message says why, for the model."""


class _Search:
    """One call."""

    def __init__(self, scope: Scope, args: SearchArguments, context: Context) -> None:
        from . import _matching  # Loading the engine would slow down every toolbox's start.

        self._scope = scope
        self._secrets = scope.workspace.secrets
        self._args = args
        self._context = context
        self._matcher = _matching.Matcher(
            args.pattern, regex=args.regex, ignore_case=args.ignore_case
        )
        self._hint = _matching.hint_for_no_match(args.pattern, regex=args.regex)
        self._deadline = time.monotonic() + MAX_SECONDS
        self._matches: list[Result] = []
        self._left_out = LeftOut()

    def run(self, outputs: Outputs) -> Result:
        path, unfinished = self._args.path, ""
        with whole_call("file_search", path):
            try:
                if Outputs.is_name(path):
                    self._add_matches(path, _with_lf(kept_output(outputs, path).decode()))
                else:
                    self._search_path(path)
            except _UnfinishedError as reason:
                unfinished = str(reason)
        if self._matches:  # Nearly every project has these, and they matter only to explain a miss.
            self._left_out.forget("binary", "not_a_file")
        hint = "" if self._matches or unfinished else self._hint
        message = " ".join(filter(None, [hint, str(self._left_out), unfinished]))
        result = {"matches": self._matches, "truncated": bool(unfinished)}
        return result | {"message": message} if message else result

    def _search_path(self, path: str) -> None:
        args, root = self._args, self._scope.root
        walk = Walk(self._scope, path, Globs(args.glob, any_depth=True) if args.glob else None)
        self._left_out = walk.left_out
        if not stat.S_ISDIR(walk.status.st_mode):
            data = self._secrets.opened(root, walk.path).read(walk.path, MAX_BYTES)
            text = self._secrets.mask(walk.path, self._decode(walk.start, data))
            self._add_matches(walk.start, text)
            return
        secret: dict[str, set[str]] = {}
        for secret_path in root.secret_files():
            folder_path, _, name = secret_path.rpartition("/")
            secret.setdefault(folder_path or ".", set()).add(name)
        has_files = False
        steps = walk.steps(self._context, include_ignored=args.include_ignored)
        with contextlib.closing(steps):
            for prefix, folder, _ in steps:
                has_files = has_files or bool(folder.files)
                named = secret.get(folder.path, set())
                for name in self._candidates(prefix, folder, named):
                    self._search_file(prefix + name, has_secret_name=name in named)
        if args.glob and not has_files:
            self._hint = f"The glob matches no file. {SYNTAX}"

    def _candidates(self, prefix: str, folder: Folder, secret: set[str]) -> Iterator[str]:
        """Yield the names of the files that one quick read cannot rule out.

        Most of a search's time is spent here, so no rule is checked. That is safe, because all
        that comes of these bytes is a second, checked reading of the file.
        """
        for count, entry in enumerate(folder.files):
            name = entry.name
            if not count % 64:
                self._pace()
            if not entry.is_file(follow_symlinks=False):
                self._left_out.add("not_a_file", prefix, name)
                continue
            try:
                file = os.open(name, _OPEN, dir_fd=folder.fd)
                try:
                    data = os.read(file, _FIRST_READ)
                finally:
                    os.close(file)
            except OSError:
                yield name
                continue
            if name in secret or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                yield name
            elif 0 in data:
                self._left_out.add("binary", prefix, name)
            elif len(data) == _FIRST_READ or self._may_match(data):
                yield name

    def _may_match(self, data: bytes) -> bool:
        """Tell whether a line may match, if possible without the cost of decoding the bytes."""
        args = self._args
        if 13 not in data and data.isascii():  # 13 is CR, and a number is found faster than bytes.
            return self._matcher.in_text(data)
        if not args.pattern.isascii():
            return True  # If the file is not UTF-8, the result must say so.
        if args.regex or args.ignore_case or "\r" in args.pattern:
            return self._matcher.in_text(_text_of(data))
        return args.pattern.encode() in data

    def _search_file(self, path: str, *, has_secret_name: bool) -> None:
        root = self._scope.root
        try:
            data = (self._secrets.opened(root, path) if has_secret_name else root).read(
                path, MAX_BYTES
            )
        except OSError as error:
            status = explain(error)[0]
            if status == "io_error":
                raise
            # Another secret, such as a hard link to one, gets here only if its text may match.
            if has_secret_name or not isinstance(error, SecretPathError):
                self._left_out.add(status, path, "")
            return
        text = self._decode(path, data)
        if has_secret_name:
            self._add_matches(path, self._secrets.mask(path, text))
        elif any(self._matching_lines(text)):
            masked = self._secrets.mask(path, text)
            self._add_matches(path, masked, beside_masks=masked != text)

    def _decode(self, path: str, data: bytes) -> str:
        """Return a file's text with LF line ends, or nothing for a binary file."""
        text = _text_of(data)
        if "\0" in text:
            self._left_out.add("binary", path, "")
            return ""
        if not self._args.pattern.isascii() and text.count("\ufffd") > data.count(b"\xef\xbf\xbd"):
            self._left_out.add("not_text", path, "")
        return text

    def _add_matches(self, path: str, text: str, *, beside_masks: bool = False) -> None:
        matcher, args = self._matcher, self._args
        for number, start, line in self._matching_lines(text):
            if beside_masks and MASK in line and not matcher.beside_masks(line):
                continue
            if len(self._matches) == args.limit:
                raise _UnfinishedError("There are more matches: narrow the search or raise limit.")
            match: Result = {"path": printable(path)}
            self._matches.append(match)
            if args.files_only:
                return
            around = matcher.end_of_match(line) if len(line) > CLIP else 0
            match |= {"line": number, "text": clip(line, around)}
            if args.context:
                match |= _context(text, start, start + len(line), args.context)

    def _matching_lines(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the number, the position and the text of each line that matches."""
        start, number = 0, 1
        while start < len(text):
            self._pace()
            # A window ends with a line, and the last one before the final line end.
            end = _line_end(text, min(start + _WINDOW, len(text) - 1))
            window = text[start:end]
            if self._matcher.in_text(window):
                for index, line in enumerate(window.split("\n")):
                    if self._matcher.in_line(line):
                        yield number + index, start, line
                    start += len(line) + 1
            start, number = end + 1, number + window.count("\n") + 1

    def _pace(self) -> None:
        stop_if(self._context.cancelled)
        if time.monotonic() > self._deadline:
            raise _UnfinishedError(f"The search stopped after {MAX_SECONDS} seconds: narrow it.")


def _text_of(data: bytes) -> str:
    return _with_lf(webencodings.decode(data, webencodings.UTF8, "replace")[0])


def _with_lf(text: str) -> str:
    return text.replace("\r\n" if "\n" in text else "\r", "\n") if "\r" in text else text


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _context(text: str, start: int, end: int, count: int) -> Result:
    """Return up to `count` lines before and after the line `text[start:end]`."""
    before: list[str] = []
    after: list[str] = []
    while start and len(before) < count:
        stop, start = start - 1, text.rfind("\n", 0, start - 1) + 1
        before.insert(0, clip(text[start:stop]))
    while end + 1 < len(text) and len(after) < count:
        begin, end = end + 1, _line_end(text, end + 1)
        after.append(clip(text[begin:end]))
    return {"before": before, "after": after}


def create(settings: FileSettings, project: Project) -> Tool:
    """Build the tool."""
    scope = Scope("file_search", settings, project, "file_read")
    outputs = project.shared(Outputs, Outputs)
    outputs.add_reader("file_search")

    def file_search(args: SearchArguments, context: Context) -> Result:
        return _Search(scope, args, context).run(outputs)

    return tool(
        file_search,
        description="Find the lines that hold a text or match a regex, like ripgrep.",
        view=RowsView("matches", match_lines, outputs, "[No matches.]"),
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )
