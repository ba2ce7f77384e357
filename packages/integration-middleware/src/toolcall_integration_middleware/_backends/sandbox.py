"""deepagents' `SandboxBackendProtocol`, over a toolbox.

Results and error texts have the words that deepagents' own back ends use, since its prompts and
its test suite rely on them.
"""

import base64
import os
import re
from pathlib import Path
from typing import Any

from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from deepagents.backends.sandbox import MAX_BINARY_BYTES
from deepagents.backends.utils import compile_grep_include_glob

from toolcall_spi import Context, Toolbox, ToolError, render

from .commands import Commands, output_of
from .files import MAX_ENTRIES, Files, status_of

# The most matches that one `file_search` call gives.
_MAX_MATCHES = 10_000
# The name under which the toolbox keeps a program's output that it had to cut.
_KEPT_OUTPUT = re.compile(r"output:\d+")

# What is said first for a status of the file tools.
_PHRASES = {
    "not_found": "file not found",
    "no_match": "string not found",
    "ambiguous": "multiple matches",
}
_EXISTS = (
    "it already exists. Change it with edit_file, or delete it first. The operator can let "
    "write_file replace files with file_write.allow_overwrite."
)
_TRANSFER_ERRORS = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
}


class ProjectSandbox(SandboxBackendProtocol):
    """The project of a toolbox. Failures are returned in each result, and are not raised."""

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self._files, self._commands = Files(box, context), Commands(box, context)
        self.root = self._files.root
        known = (Path("/tmp"), Path(os.path.expanduser("~")), self.root)
        self._machine_folders = {top for folder in known for top in folder.parts[1:2]}

    @property
    def id(self) -> str:
        """A name that is the same for every back end of one project."""
        return f"toolcall:{self.root}"

    def _locate(self, path: str) -> str:
        """Return the path for the file tools, given one from deepagents.

        deepagents puts a slash before each relative path, so "/lib/a.py" has to mean the project's
        lib/a.py. A path that starts as the temporary folder, the home folder or the root does, such
        as "/tmp/a", keeps its meaning and is refused, unless the project has such a top folder.
        """
        if _KEPT_OUTPUT.fullmatch(os.path.basename(path)):
            return os.path.basename(path)
        if Path(path).is_relative_to(self.root):
            return os.path.normpath(path)
        inner = path.lstrip("/")
        top = inner.partition("/")[0]
        if path != inner and top in self._machine_folders and not os.path.lexists(self.root / top):
            return path
        return os.path.normpath(self.root / inner)

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Run a command line in the sandbox."""
        try:
            return _response(self._commands.run(command, timeout, raw=True))
        except ToolError as error:
            return ExecuteResponse(render(error), exit_code=1)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """As `execute`. Cancelling the task stops the command."""
        try:
            return _response(await self._commands.arun(command, timeout, raw=True))
        except ToolError as error:
            return ExecuteResponse(render(error), exit_code=1)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        """Return lines of a text file with its secrets masked, or the whole of another file."""
        if limit <= 0:
            empty: Any = {"content": "", "encoding": "utf-8"}
            return ReadResult(file_data=empty, no_lines_requested=True)
        path = self._locate(file_path)
        try:
            # deepagents takes a PDF's content for Base64, even if it would pass for text.
            if path.lower().endswith(".pdf"):
                return _binary(file_path, self._files.read_bytes(path))
            return self._read_lines(file_path, path, max(offset, 0), limit)
        except OSError as error:
            return ReadResult(error=self._explain(file_path, error))

    def _read_lines(self, file_path: str, path: str, offset: int, limit: int) -> ReadResult:
        try:
            page = self._files.read_page(path, offset=offset + 1, limit=limit)
        except OSError as error:
            if status_of(error) != "not_text":
                raise
            data = self._files.read_bytes(path)
            if b"\0" not in data:
                message = "It is not UTF-8. Read it with a command, such as iconv."
                raise OSError(error.errno, message) from None
            return _binary(file_path, data)
        text = page["content"].replace("\r\n", "\n").removesuffix("\n")
        if not page["content"]:
            return ReadResult(file_data={"content": "", "encoding": "utf-8"})
        if "next_column" in page:
            text += " [The line is cut here.]"
        end = offset + text.count("\n") + 1
        is_last = "next_offset" not in page
        return ReadResult(
            file_data={"content": text, "encoding": "utf-8"},
            start_line=offset + 1,
            end_line=end,
            total_lines=end if is_last else None,
            next_offset=None if is_last else end,
        )

    def write(self, file_path: str, content: str) -> WriteResult:
        """Make a file. One that exists is replaced only under `file_write.allow_overwrite`."""
        data = content.encode(errors="replace")
        try:
            self._files.write(self._locate(file_path), data, "overwrite")
        except OSError as error:
            return WriteResult(error=self._explain(file_path, error))
        return WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        """Replace literal text."""
        edit = {"old": old_string, "new": new_string, "replace_all": replace_all}
        path = self._files.shortened(self._locate(file_path))
        try:
            result = self._files.call("file_edit", path=path, edits=[edit])
        except OSError as error:
            return EditResult(error=self._explain(file_path, error))
        return EditResult(path=file_path, occurrences=result["replacements"])

    def delete(self, file_path: str) -> DeleteResult:
        """Delete a file or a tree, so that it can be undone."""
        try:
            self._files.remove(self._locate(file_path))
        except OSError as error:
            return DeleteResult(error=self._explain(file_path, error))
        return DeleteResult(path=file_path)

    def ls(self, path: str) -> LsResult:
        """List one folder, with absolute paths."""
        try:
            children = self._files.children(self._locate(path))
        except OSError as error:
            return LsResult(error=self._explain(path, error))
        return LsResult(
            entries=[_info(str(self.root / child["path"]), child) for child in children]
        )

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        """Find what git does not ignore. Below a folder other than the root, paths start there."""
        base = self._locate(path or "/")
        try:
            matches = compile_grep_include_glob(pattern)
            glob = pattern.lstrip("/") if "/" in pattern else f"**/{pattern}"
            listing = self._files.call("file_list", path=base, pattern=glob, limit=MAX_ENTRIES)
        except OSError as error:
            return GlobResult(error=self._explain(path or "/", error))
        except ValueError as error:
            return GlobResult(error=str(error))
        found = []
        for entry in listing["entries"]:
            full = str(self.root / entry["path"])
            below = os.path.relpath(full, base)
            if matches(below):
                found.append(_info(full if base == str(self.root) else below, entry))
        cut = listing["truncated"]
        return GlobResult(matches=found, truncated=cut, truncation_reason="budget" if cut else None)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
        ignore_case: bool = False,
    ) -> GrepResult:
        """Find literal text in the files that git does not ignore."""
        try:
            result = self._files.call(
                "file_search",
                pattern=pattern,
                path=self._locate(path or "/"),
                glob=glob,
                ignore_case=ignore_case,
                limit=min(max_count or _MAX_MATCHES, _MAX_MATCHES),
            )
        except OSError as error:
            return GrepResult(error=self._explain(path or "/", error))
        matches: list[GrepMatch] = [
            {"path": str(self.root / match["path"]), "line": match["line"], "text": match["text"]}
            for match in result["matches"]
        ]
        return GrepResult(matches=matches, truncated=result["truncated"])

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        """Save each file. Paths must be absolute."""
        responses = []
        for path, data in files:
            response = FileUploadResponse(
                path, error=None if os.path.isabs(path) else "invalid_path"
            )
            try:
                if response.error is None:
                    self._files.save(self._locate(path), data)
            except OSError as error:
                response.error = _TRANSFER_ERRORS.get(type(error), error.strerror)
            responses.append(response)
        return responses

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        """Return each file's bytes, with secrets masked. Paths must be absolute."""
        responses = []
        for path in paths:
            response = FileDownloadResponse(
                path, error=None if os.path.isabs(path) else "invalid_path"
            )
            try:
                if response.error is None:
                    response.content = self._files.read_bytes(self._locate(path))
            except OSError as error:
                response.error = _TRANSFER_ERRORS.get(type(error), error.strerror)
            responses.append(response)
        return responses

    def _explain(self, path: str, error: OSError) -> str:
        """Word a refusal for a model that knows deepagents' tools, and not the toolbox's."""
        status = status_of(error) or ""
        message = _EXISTS if status == "overwrite_not_allowed" else error.strerror or ""
        if status == "outside_root":
            message += f" The project is {self.root}."
        elif status == "not_kept":
            message += " This tool has no such option, so ask the user."
        phrase = f"{_PHRASES[status]}. " if status in _PHRASES else ""
        return f"'{path}': {phrase}{message}"


def _binary(file_path: str, data: bytes) -> ReadResult:
    if len(data) > MAX_BINARY_BYTES:
        reason = f"Binary file exceeds maximum preview size of {MAX_BINARY_BYTES} bytes"
        return ReadResult(error=f"File '{file_path}': {reason}")
    return ReadResult(file_data={"content": base64.b64encode(data).decode(), "encoding": "base64"})


def _response(result: dict[str, Any]) -> ExecuteResponse:
    truncated = bool(result.get("truncated"))
    return ExecuteResponse(output_of(result), result["exit_code"], truncated=truncated)


def _info(path: str, entry: dict[str, Any]) -> FileInfo:
    info: FileInfo = {"path": path, "is_dir": entry["type"] == "directory"}
    if "size_bytes" in entry:
        info["size"] = entry["size_bytes"]
    return info
