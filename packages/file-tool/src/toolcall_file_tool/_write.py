"""`file_write`: create, overwrite or append to files."""

import binascii
import functools
import json
from typing import Annotated, Any, Literal

import attrs
from annotated_types import MaxLen

from toolcall_safe_path import Root
from toolcall_spi import Context, Outputs, Parameters, Project, Tool, tool

from . import _form
from ._history import PERMANENT, Recorder, change, hidden_without_undo
from ._paths import Lookalikes, understand
from ._results import RefusalError, Result
from ._scope import Scope
from ._settings import Encoding, FileSettings
from ._views import items_view

# Of a larger file, only the start is read to learn its form.
_MAX_OLD_BYTES = 16 << 20
_JSON_ENDINGS = (".json", ".jsonc", ".json5", ".geojson", ".yaml", ".yml")


@attrs.define
class FileToWrite:
    """One item of a call."""

    path: str
    content: str
    encoding: Encoding | None = None
    mode: Literal["create_new", "overwrite", "append"] = "create_new"


@attrs.define
class WriteArguments:
    """What the model sends."""

    files: Annotated[list[FileToWrite], MaxLen(1000), "Paths are relative to the project root."]
    permanent: Annotated[bool, PERMANENT] = False


class _WriteParameters(Parameters[WriteArguments]):
    """Also takes JSON content that a client has decoded on the way, as some do to any text."""

    def parse(self, data: Any) -> WriteArguments:
        if isinstance(data.get("files"), list):
            data = {**data, "files": [_with_text_content(item) for item in data["files"]]}
        return super().parse(data)


def _with_text_content(item: Any) -> Any:
    content = item.get("content") if isinstance(item, dict) else None
    # Under another name, an array is more likely to be a list of lines.
    is_json_array = isinstance(content, list) and str(item.get("path")).endswith(_JSON_ENDINGS)
    if not (isinstance(content, dict) or is_json_array):
        return item
    one_line = str(item.get("path")).endswith((".jsonl", ".ndjson"))
    try:
        text = json.dumps(
            content, indent=None if one_line else 2, ensure_ascii=False, allow_nan=False
        )
    except TypeError, ValueError, RecursionError:
        return item  # The parser says what is wrong with it.
    return {**item, "content": f"{text}\n", "encoding": "text"}


class _Writer:
    def __init__(self, settings: FileSettings, project: Project) -> None:
        self._settings = settings
        self._scope = Scope("file_write", settings, project)
        self._secrets = self._scope.workspace.secrets

    def run(self, args: WriteArguments, context: Context) -> Result:
        write = functools.partial(self._write, Lookalikes(self._scope))
        jobs = [(item.path, functools.partial(write, item)) for item in args.files]
        return {"files": change(self._scope, jobs, context, permanent=args.permanent)}

    def _write(self, lookalikes: Lookalikes, item: FileToWrite, recorder: Recorder) -> Result:
        given = understand(self._scope, item.path)
        if given.endswith("/"):
            raise RefusalError("invalid_path", "The path of a file does not end in a slash.")
        is_text = (item.encoding or self._settings.default_encoding) == "text"
        data = item.content.encode() if is_text else self._decode_base64(item.content)
        self._scope.require_size(len(data), "The content", 'Write it in parts, with mode "append".')
        root = self._secrets.opened(self._scope.root, given)
        try:
            root.write(given, data, item.mode, parents=True, dry_run=True)
        except FileExistsError:
            raise RefusalError("already_exists", f"The file exists.{self._instead()}") from None
        path, mode = root.relative(given), item.mode
        status = root.stat(path)
        if mode == "overwrite" and not self._settings.allow_overwrite:
            if status:
                raise RefusalError(
                    "overwrite_not_allowed",
                    f"The file exists, and overwriting is turned off.{self._instead()} "
                    "The operator can allow it with file_write.allow_overwrite.",
                )
            mode = "create_new"  # A file that appears just now is not replaced either.

        if status:
            data, notes = self._fit(root, given, item.content if is_text else data, mode)
            notes += _form.links_note(status.st_nlink)
        else:
            data, notes = self._secrets.checked_write(given, None, data, mode)
            notes.append(lookalikes.note(path))
        made = self._scope.parents_for(path)
        with recorder.write(path, data, append=mode == "append", made=made) as fields:
            root.write(path, data, mode, parents=bool(made))
        message = " ".join(filter(None, [*notes, fields.get("message")]))
        return {"bytes_written": len(data), **fields} | ({"message": message} if message else {})

    def _fit(self, root: Root, path: str, content: str | bytes, mode: str) -> _form.Fitted:
        """Return the bytes for a file that exists. Those that came as Base64 stay as they are."""
        try:
            # The old content is not shown, so the rules for reading do not apply.
            with root.trusted.open(path) as file:
                old = file.read(_MAX_OLD_BYTES)
        except PermissionError:
            old = b""
        if isinstance(content, bytes):
            return _form.Fitted(*self._secrets.checked_write(path, old, content, mode))
        fitted = (_form.appending if mode == "append" else _form.replacing)(old, content)
        data, notes = self._secrets.checked_write(path, old, fitted.data, mode)
        # In a secret file a line end was put between. Elsewhere, a long line may come in parts.
        may_join = mode == "append" and data == fitted.data and len(old) < _MAX_OLD_BYTES
        if may_join and _form.joins_last_line(old, content):
            notes.append("Its last line had no line end, so the content continues that line.")
        return _form.Fitted(data, fitted.notes + notes)

    def _decode_base64(self, content: str) -> bytes:
        self._scope.require_binary()
        try:
            return binascii.a2b_base64("".join(content.split()), strict_mode=True)
        except ValueError as error:
            raise RefusalError("invalid_content", f"The content is not Base64: {error}.") from None

    def _instead(self) -> str:
        """Say how a file that exists can be changed, with the tools that the model has."""
        mention = self._scope.mention
        replace = mention("file_delete", "To replace it whole, use file_delete first.")
        if self._settings.allow_overwrite:
            replace = ' To replace it whole, send mode "overwrite".'
        edit = mention("file_edit", "To change a part of it, use file_edit.")
        return f'{edit}{replace} To add to it, send mode "append".'


def create(settings: FileSettings, project: Project) -> Tool:
    """Build the tool."""
    offered = {
        "files.mode=overwrite": settings.allow_overwrite,
        "files.encoding": settings.allow_binary,
    }
    hidden = [name for name, is_on in offered.items() if not is_on] + hidden_without_undo(project)
    verbs = "Create, overwrite" if settings.allow_overwrite else "Create"
    default = " Content is Base64 by default." if settings.default_encoding == "base64" else ""
    edit = " To change one, use file_edit." if "file_edit" in project.tools else ""
    return tool(
        _Writer(settings, project).run,
        name="file_write",
        description=f"{verbs} or append to files, up to {settings.max_file_size_bytes} bytes "
        f"each.{default}{edit}",
        parameters=_WriteParameters(WriteArguments, "file_write", hidden=hidden),
        view=items_view("files", project.shared(Outputs, Outputs)),
        tags=("file", "write"),
        destructive=settings.allow_overwrite,
        open_world=False,
    )
