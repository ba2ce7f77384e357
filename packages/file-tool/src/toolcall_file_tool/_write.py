"""file_write"""

import binascii
import functools
from typing import Annotated, Literal

import attrs
from annotated_types import MaxLen

from toolcall_spi import Context, Project, Tool, tool

from ._history import PERMANENT, History, change
from ._results import RefusalError, Result
from ._scope import Scope
from ._settings import Encoding, FileSettings


@attrs.define
class FileToWrite:
    path: str
    content: str
    encoding: Annotated[Encoding | None, "Normally text."] = None
    mode: Literal["create_new", "overwrite", "append"] = "create_new"


@attrs.define
class WriteArguments:
    files: Annotated[list[FileToWrite], MaxLen(1000), "Paths are relative to the project root."]
    permanent: Annotated[bool, PERMANENT] = False


def create(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_write", settings, project)
    root = scope.root
    use_edit = scope.mention("file_edit", "To change an existing file, use file_edit.")

    def write(item: FileToWrite, history: History) -> Result:
        if item.path.endswith("/"):
            raise RefusalError("invalid_path", "The path of a file does not end in a slash.")
        data = _content(scope, item)
        scope.require_size(len(data), "The content", 'Write it in parts, with mode "append".')
        try:
            root.write(item.path, data, item.mode, parents=True, dry_run=True)
        except FileExistsError:
            modes = '"overwrite" or "append"' if settings.allow_overwrite else '"append"'
            message = f"The file exists, so the mode must be {modes}.{use_edit}"
            raise RefusalError("already_exists", message) from None
        path, mode = root.relative(item.path), item.mode
        if mode == "overwrite" and not settings.allow_overwrite:
            if root.stat(path):
                raise RefusalError(
                    "overwrite_not_allowed",
                    f"The file exists, and overwriting is turned off.{use_edit} "
                    "The operator can allow it with file_write.allow_overwrite.",
                )
            mode = "create_new"  # one that appears just now is not replaced either
        made = scope.parents_for(path)
        with history.write(path, data, append=mode == "append", made=made) as fields:
            root.write(path, data, mode, parents=bool(made))
        return {"bytes_written": len(data), **fields}

    def file_write(args: WriteArguments, context: Context) -> Result:
        jobs = [(item.path, functools.partial(write, item)) for item in args.files]
        return {"files": change(scope, jobs, context, permanent=args.permanent)}

    can = (
        "Create, overwrite or append to files."
        if settings.allow_overwrite
        else ("Create files or append to them; overwriting is turned off.")
    )
    default = " Content is Base64 by default." if settings.default_encoding == "base64" else ""
    return tool(
        file_write,
        description=f"{can} At most {settings.max_file_size_bytes} bytes each.{default}{use_edit}",
        tags=("file", "write"),
        destructive=settings.allow_overwrite,
        open_world=False,
    )


def _content(scope: Scope, item: FileToWrite) -> bytes:
    if (item.encoding or scope.settings.default_encoding) == "text":
        try:
            return item.content.encode()
        except UnicodeEncodeError:
            raise RefusalError("invalid_content", "The content is not valid Unicode.") from None
    scope.require_binary()
    try:
        return binascii.a2b_base64("".join(item.content.split()), strict_mode=True)
    except ValueError as error:
        raise RefusalError("invalid_content", f"The content is not Base64: {error}.") from None
