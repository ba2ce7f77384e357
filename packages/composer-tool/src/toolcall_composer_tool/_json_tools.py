"""The three tools that read and write composer.json. They run no program."""

import json
from typing import Annotated, Any, Literal

import attrs

from toolcall_safe_path import Root
from toolcall_spi import Context, InvalidToolCallError, Tool, ToolExecutionError, tool

from . import _backups, _manifest
from ._manifest import MANIFEST, Manifest, ManifestError


@attrs.frozen(kw_only=True)
class WriteArguments:
    json: Annotated[str | None, "The whole file as text. Send this or data."] = None
    data: Annotated[dict[str, Any] | None, "The whole file as an object."] = None
    backup: Annotated[bool, "Keep a copy of the old file."] = True
    pretty: Annotated[
        bool | None, "true: Composer's layout. Default: json as sent, data as the file was."
    ] = None

    def __attrs_post_init__(self) -> None:
        if self.json is None and self.data is None:
            raise ValueError(f'Writing {MANIFEST} needs the parameter "json" or "data".')


@attrs.frozen(kw_only=True)
class FileArguments(WriteArguments):
    operation: Literal["read", "write", "read_and_write"]

    def __attrs_post_init__(self) -> None:
        if self.operation != "read":
            super().__attrs_post_init__()
        elif self.json is not None or self.data is not None:
            raise ValueError('The operation "read" takes no "json" or "data". Use "write".')


def read_tool(root: Root) -> Tool:
    return tool(
        lambda: _call(root, "read", FileArguments(operation="read"), Context()),
        name="composer_json_read",
        description="Read composer.json as data and raw text. A broken one comes with its error.",
        tags=("composer", "php", "read"),
        read_only=True,
        open_world=False,
    )


def write_tool(root: Root) -> Tool:
    return tool(
        lambda args, context: _call(root, "write", args, context),
        name="composer_json_write",
        description="Validate and replace the whole of composer.json. It installs nothing: to "
        "change dependencies, prefer the composer tool's require and remove.",
        parameters=WriteArguments,
        tags=("composer", "php", "write"),
        idempotent=True,
        open_world=False,
    )


def file_tool(root: Root) -> Tool:
    return tool(
        lambda args, context: _call(root, args.operation, args, context),
        name="composer_json_file",
        description="Read composer.json, or validate and replace the whole of it. read_and_write "
        "writes, and returns the new and the previous content.",
        parameters=FileArguments,
        tags=("composer", "php", "read", "write"),
        read_only=lambda args: args.operation == "read",
        idempotent=True,
        open_world=False,
    )


def _call(root: Root, operation: str, args: WriteArguments, context: Context) -> dict[str, Any]:
    result: dict[str, Any] = {"operation": operation, "path": str(root.given / MANIFEST)}
    try:
        if operation == "read":
            result |= _read(root)
        else:
            result |= _write(root, args, context, echo=operation == "read_and_write")
    except OSError as error:
        reason = error.strerror or str(error)
        raise ToolExecutionError(f'Composer operation "{operation}" failed: {reason}') from error
    if notes := _backups.interrupted(root):
        result["warning"] = "\n".join(notes)
    return result


def _read(root: Root) -> dict[str, Any]:
    content = _manifest.load(root)
    if content is None:
        raise FileNotFoundError(f"The project has no {MANIFEST}. Write one first.")
    text, encoding_problem = _manifest.decode(content)
    try:
        manifest = Manifest(text)
        data, problems = manifest.data, manifest.problems()
    except ManifestError as error:
        data, problems = None, [str(error)]
    message = "\n".join(filter(None, [encoding_problem, *problems]))
    return {"data": data, "raw": text} | ({"error": message} if message else {})


def _write(root: Root, args: WriteArguments, context: Context, *, echo: bool) -> dict[str, Any]:
    with root.lock(cancelled=context.cancelled):
        content = _manifest.load(root)
        previous = None if content is None else _manifest.decode(content)[0]
        try:
            new = _content(args, previous or "")
        except ManifestError as error:
            raise InvalidToolCallError(f"Nothing was written.\n{error}") from None
        encoded = new.text.encode()
        root.write(MANIFEST, encoded, dry_run=True)
        backup = _backups.keep_manifest(root) if args.backup and content is not None else None
        root.write(MANIFEST, encoded)
    result: dict[str, Any] = {"bytes_written": len(encoded), "backup_path": backup and str(backup)}
    if echo:
        result |= {"data": new.data, "raw": new.text, "previous_raw": previous}
    return result


def _content(args: WriteArguments, previous: str) -> Manifest:
    """Return the text to write, checked."""
    data = None if args.data is None else _whole_numbers(args.data)
    if args.json is not None:
        manifest = _checked(args.json.removeprefix("\ufeff"))
        if data is not None and _canonical(data) != _canonical(_whole_numbers(manifest.data)):
            raise ManifestError('"json" and "data" disagree. Send only one of them.')
        return _checked(_manifest.pretty(manifest.data)) if args.pretty else manifest
    assert data is not None
    if args.pretty is False:
        return _checked(_manifest.compact(data))
    return _checked(_manifest.pretty(data, like="" if args.pretty else previous))


def _checked(text: str) -> Manifest:
    if len(text.encode()) > _manifest.MAX_BYTES:
        raise ManifestError(_manifest.TOO_LARGE)
    manifest = Manifest(text)
    if problems := manifest.problems():
        raise ManifestError("\n".join(problems))
    return manifest


def _whole_numbers(data: dict[str, Any]) -> Any:
    """Write 600.0 as 600, as PHP does. Some models send every number as a float."""

    def number(text: str) -> float:
        value = float(text)
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    return json.loads(json.dumps(data), parse_float=number)


def _canonical(data: Any) -> str:
    # Compared as text, because Python holds `true` and `1` to be equal.
    return json.dumps(data, sort_keys=True)
