"""file_list"""

import errno
import os
import stat
from typing import Annotated

import attrs
from annotated_types import Ge, Le, MaxLen

from toolcall_spi import Context, Project, Tool, tool

from ._results import Result, printable
from ._scope import Scope
from ._settings import FileSettings
from ._tree import INCLUDE_IGNORED, LeftOut, compile_glob, visit, whole_call

_SHORT = 1000  # in a longer listing, sizes take more time than all the rest


@attrs.define
class ListArguments:
    path: Annotated[str, "The directory."] = "."
    pattern: Annotated[
        str | None, MaxLen(1000), 'Glob from path: "*" is one level, "**/*.{js,ts}" any depth.'
    ] = None
    limit: Annotated[int, Ge(1), Le(100_000), "Most entries."] = 200
    sizes: Annotated[bool | None, f"Give file sizes. Default: for up to {_SHORT} entries."] = None
    include_ignored: Annotated[bool, INCLUDE_IGNORED] = False

    def wants_sizes(self, count: int) -> bool:
        return min(count, self.limit) <= _SHORT if self.sizes is None else self.sizes


def create(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_list", settings, project, "file_read")

    def file_list(args: ListArguments, context: Context) -> Result:
        glob, left_out = compile_glob(args.pattern), LeftOut()
        only_folders = (args.pattern or "").endswith("/")
        entries: list[Result] = []
        with whole_call("file_list", args.path):
            start = scope.root.relative(args.path or ".")
            found = scope.root.stat(start)
            if found is None:
                raise FileNotFoundError(errno.ENOENT, "")
            if not stat.S_ISDIR(found.st_mode):
                scope.check(start)
                kind = "file" if stat.S_ISREG(found.st_mode) else "other"
                entry: Result = {
                    "path": printable(start),
                    "type": kind,
                    "size_bytes": found.st_size,
                }
                return {"entries": [entry], "truncated": False}
            for prefix, folder, folders in visit(
                scope, start, glob, args.include_ignored, left_out, context
            ):
                entries += [{"path": printable(prefix + n), "type": "directory"} for n in folders]
                if not only_folders:
                    files = folder.files[: args.limit + 1]
                    entries += _files(prefix, files, args.wants_sizes(len(entries) + len(files)))
                if len(entries) > args.limit:
                    break
        truncated = len(entries) > args.limit
        notes = [str(left_out)]
        if args.sizes is None and not args.wants_sizes(len(entries)):
            notes.append("A listing this long has no sizes unless you set sizes.")
            for entry in entries[:_SHORT]:
                entry.pop("size_bytes", None)
        if truncated:
            notes.append("There are more entries: narrow path or pattern, or raise limit.")
        elif not entries and args.pattern and "/" not in args.pattern:
            notes.append(f'For any depth, the pattern is "**/{printable(args.pattern)}".')
        message = " ".join(notes).strip()
        result = {"entries": entries[: args.limit], "truncated": truncated}
        return result | {"message": message} if message else result

    return tool(
        file_list,
        description="List a directory tree, or find files by name with a glob. "
        "Leaves out what git ignores.",
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )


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
