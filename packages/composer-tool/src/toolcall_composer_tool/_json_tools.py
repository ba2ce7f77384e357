"""The three tools that read and write composer.json. They run no program."""

import json
from typing import Annotated, Any, Literal

import attrs

from toolcall_command_executor.tools import Programs
from toolcall_safe_path.masking import MASK, MaskError
from toolcall_spi import Context, InvalidToolCallError, Tool, tool

from . import _backups, _manifest
from ._errors import failing_as
from ._folder import Folder
from ._manifest import MANIFEST, Manifest, ManifestError


@attrs.frozen(kw_only=True)
class ReadArguments:
    """The parameters of composer_json_read."""

    cwd: Annotated[str, "Its folder."] = "."


@attrs.frozen(kw_only=True)
class WriteArguments(ReadArguments):
    """The parameters of composer_json_write."""

    json: Annotated[str | None, "Whole text. Send this or data."] = None
    data: Annotated[dict[str, Any] | None, "Whole object."] = None
    backup: Annotated[bool, "Keep a copy."] = True
    pretty: Annotated[bool | None, "Reformat."] = None

    def __attrs_post_init__(self) -> None:
        if self.json is None and self.data is None:
            raise ValueError(f'Writing {MANIFEST} needs the parameter "json" or "data".')


@attrs.frozen(kw_only=True)
class FileArguments(WriteArguments):
    """The parameters of composer_json_file."""

    operation: Literal["read", "write", "read_and_write"]

    def __attrs_post_init__(self) -> None:
        if self.operation != "read":
            super().__attrs_post_init__()
        elif self.json is not None or self.data is not None:
            raise ValueError('The operation "read" takes no "json" or "data". Use "write".')


def read_tool(programs: Programs) -> Tool:
    """Build composer_json_read."""
    return tool(
        lambda args: _read(programs, args),
        name="composer_json_read",
        description="Read composer.json as data and text, with its errors.",
        parameters=ReadArguments,
        tags=("composer", "php", "read"),
        read_only=True,
        open_world=False,
    )


def write_tool(programs: Programs) -> Tool:
    """Build composer_json_write."""
    return tool(
        lambda args, context: _write(programs, "composer_json_write", "write", args, context),
        name="composer_json_write",
        description="Validate and replace composer.json. It installs nothing: for dependencies, "
        "use composer's require and remove.",
        parameters=WriteArguments,
        tags=("composer", "php", "write"),
        idempotent=True,
        open_world=False,
    )


def file_tool(programs: Programs) -> Tool:
    """Build composer_json_file."""

    def run(args: FileArguments, context: Context) -> dict[str, Any]:
        if args.operation == "read":
            return _read(programs, args)
        return _write(programs, "composer_json_file", args.operation, args, context)

    return tool(
        run,
        name="composer_json_file",
        description="Read, or validate and replace, composer.json. read_and_write returns both "
        "versions.",
        tags=("composer", "php", "read", "write"),
        read_only=lambda args: args.operation == "read",
        idempotent=True,
        open_world=False,
    )


def _read(programs: Programs, args: ReadArguments) -> dict[str, Any]:
    folder = Folder.of(programs, args.cwd)
    with failing_as("read"):
        content = folder.manifest()
        if content is None:
            raise OSError(folder.others() or f"The project has no {MANIFEST}. Write one first.")
        text, encoding_problem = _manifest.decode(content)
        fields, problems = _shown(programs, folder, text)
    message = "\n".join(filter(None, [encoding_problem, *problems]))
    return _result("read", folder, fields | ({"error": message} if message else {}))


def _shown(programs: Programs, folder: Folder, text: str) -> tuple[dict[str, Any], list[str]]:
    """Return `data` and `raw` with their credentials masked, and what is wrong with the text."""
    raw = programs.workspace.secrets.mask(folder.file(MANIFEST), text)
    try:
        manifest = Manifest(raw)
    except ManifestError as error:
        return {"data": None, "raw": raw}, [str(error)]
    return {"data": manifest.data, "raw": raw}, manifest.problems()


def _write(
    programs: Programs, name: str, operation: str, args: WriteArguments, context: Context
) -> dict[str, Any]:
    folder = Folder.of(programs, args.cwd)
    root, path = folder.root, folder.file(MANIFEST)
    with (
        failing_as(operation),
        root.reserve([path, root.relative(path)], cancelled=context.cancelled),
        programs.call(name, path, context) as call,
    ):
        content = folder.manifest()
        view = programs.workspace.secrets.view(path, _manifest.decode(content or b"")[0])
        try:
            text = _content(args, view.text).text
            if MASK in text:  # A credential that a read showed masked keeps its value.
                text = _checked(view.replaced([(0, len(view.text), text)]).unmasked()).text
        except (ManifestError, MaskError) as error:
            raise InvalidToolCallError(f"Nothing was written.\n{error}") from None
        encoded = text.encode()
        root.write(path, encoded, dry_run=True)
        backup = _backups.keep_manifest(folder) if args.backup and content is not None else None
        root.write(path, encoded)
    fields: dict[str, Any] = {"bytes_written": len(encoded), "backup_path": backup and str(backup)}
    if operation == "read_and_write":
        fields |= _shown(programs, folder, text)[0]
        fields["previous_raw"] = None if content is None else view.text
    return call.result(_result(operation, folder, fields))


def _result(operation: str, folder: Folder, fields: dict[str, Any]) -> dict[str, Any]:
    path = folder.root.given / folder.file(MANIFEST)
    warning = "\n".join(_backups.interrupted(folder.root))
    result = {"operation": operation, "path": str(path), **fields}
    return result | {"warning": warning} if warning else result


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
