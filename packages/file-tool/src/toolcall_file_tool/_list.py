"""`file_list`: a tree of names, or the paths that match a glob."""

import contextlib
import os
import stat
from typing import Annotated

import attrs
from annotated_types import Ge, Le, MaxLen

from toolcall_spi import Context, Outputs, Project, Tool, tool

from ._globs import SYNTAX, Globs
from ._results import Result, printable
from ._scope import Scope
from ._settings import FileSettings
from ._views import RowsView, entry_lines
from ._walk import INCLUDE_IGNORED, Walk, whole_call

# In a longer listing, sizes take more time than all the rest.
_MAX_SIZED = 1000


@attrs.define
class ListArguments:
    """What the model sends."""

    path: Annotated[str, "The directory."] = "."
    pattern: Annotated[
        str | None, MaxLen(1000), 'Glob from path: "*" is one level, "**/*.{js,ts}" any depth.'
    ] = None
    limit: Annotated[int, Ge(1), Le(100_000), "Most entries."] = 200
    sizes: Annotated[bool | None, "Show file sizes."] = None
    include_ignored: Annotated[bool, INCLUDE_IGNORED] = False

    def wants_sizes(self, count: int) -> bool:
        """Tell whether a listing with so many entries has sizes."""
        return min(count, self.limit) <= _MAX_SIZED if self.sizes is None else self.sizes


def create(settings: FileSettings, project: Project) -> Tool:
    """Build the tool."""
    scope = Scope("file_list", settings, project, "file_read")

    def file_list(args: ListArguments, context: Context) -> Result:
        globs = Globs(args.pattern, any_depth=False) if args.pattern else None
        with whole_call("file_list", args.path):
            walk = Walk(scope, args.path, globs)
            if not stat.S_ISDIR(walk.status.st_mode):
                scope.check(walk.start)
                kind = "file" if stat.S_ISREG(walk.status.st_mode) else "other"
                size = walk.status.st_size
                entry = {"path": printable(walk.start), "type": kind, "size_bytes": size}
                return {"entries": [entry], "truncated": False}
            return _result(_entries(walk, args, context), walk, args)

    return tool(
        file_list,
        description="List a directory tree, or find files by name with a glob.",
        view=RowsView("entries", entry_lines, project.shared(Outputs, Outputs), "[No entries.]"),
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )


def _entries(walk: Walk, args: ListArguments, context: Context) -> list[Result]:
    """Return the entries, until there are more than the limit."""
    only_folders = (args.pattern or "").endswith("/") and "!" not in (args.pattern or "")
    entries: list[Result] = []
    with contextlib.closing(walk.steps(context, include_ignored=args.include_ignored)) as steps:
        for prefix, folder, folders in steps:
            entries += [{"path": printable(prefix + n), "type": "directory"} for n in folders]
            if not only_folders:
                files = folder.files[: args.limit + 1]
                entries += _files(prefix, files, args.wants_sizes(len(entries) + len(files)))
            if len(entries) > args.limit:
                break
    return entries


def _files(prefix: str, files: list[os.DirEntry[str]], sizes: bool) -> list[Result]:
    entries = []
    for file in files:
        entry: Result = {"path": printable(prefix + file.name), "type": "file"}
        if not file.is_file(follow_symlinks=False):
            entry["type"] = "symlink" if file.is_symlink() else "other"
        elif sizes:
            try:
                entry["size_bytes"] = file.stat(follow_symlinks=False).st_size
            except FileNotFoundError:
                continue
            except PermissionError:
                pass
        entries.append(entry)
    return entries


def _result(entries: list[Result], walk: Walk, args: ListArguments) -> Result:
    truncated = len(entries) > args.limit
    notes = [str(walk.left_out)]
    if args.sizes is None and not args.wants_sizes(len(entries)):
        notes.append("A listing this long has no sizes unless you set sizes.")
        for entry in entries[:_MAX_SIZED]:
            entry.pop("size_bytes", None)
    if truncated:
        notes.append("There are more entries: narrow path or pattern, or raise limit.")
    elif args.pattern and not entries:
        notes.append(SYNTAX)
        if "/" not in args.pattern and not args.pattern.startswith("!"):
            notes.append(f'For any depth, the pattern is "**/{printable(args.pattern)}".')
    message = " ".join(notes).strip()
    result = {"entries": entries[: args.limit], "truncated": truncated}
    return result | {"message": message} if message else result
