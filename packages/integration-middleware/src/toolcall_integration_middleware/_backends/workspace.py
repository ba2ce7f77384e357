"""Pydantic AI's `WorkspaceBackend`, over a toolbox."""

import asyncio
import errno
import os
import shlex
import stat
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceError,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.protocol import validate_timeout

from toolcall_spi import Context, Toolbox, ToolError

from .commands import Commands, notes_of
from .files import Files
from .harness import JobLogs, as_launch


class ProjectWorkspace:
    """The project of a toolbox, with commands and files.

    Content is read and changed only by the toolbox's tools. What kind of entry a path inside the
    project is, its size, and where a link leads, are asked of the system directly.
    """

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self._files, self._commands = Files(box, context), Commands(box, context)
        self._root = self._files.root
        self._logs = JobLogs(self._root)
        self._ref: WorkspaceRef | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        """The project's identity, once the back end has been used."""
        return self._ref

    async def working_dir(self) -> str:
        """Return the project's folder."""
        self._attach()
        return str(self._root)

    def _attach(self) -> None:
        if not self._root.is_dir():
            raise WorkspaceUnavailableError(f"The project folder {self._root} is gone.")
        self._ref = WorkspaceRef(provider="toolcall", id=str(self._root))

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """Run a command in the sandbox. The toolbox's notes come first in `stderr`."""
        validate_timeout(timeout)
        if isinstance(command, str) != shell:
            raise TypeError("A string needs shell=True, and a list of arguments shell=False.")
        launch, piece_of_log = as_launch(command), self._logs.answer(command)
        if launch:
            return self._logs.finish(launch, await self._shell(launch.command, env, launch.timeout))
        if piece_of_log:
            return piece_of_log
        line = command if isinstance(command, str) else f"exec {shlex.join(command)}"
        result = await self._shell(line, env, timeout)
        # Callers parse the end of stderr, so nothing may be added there.
        stdout, stderr = result["stdout"], notes_of(result) + result["stderr"]
        if result["timed_out"]:
            raise WorkspaceTimeoutError("The command timed out.", stdout=stdout, stderr=stderr)
        if result.get("truncated"):
            message = "The command printed too much. Send its output to a file."
            limit = max(len(stdout), len(stderr))
            raise WorkspaceOutputLimitError(message, limit=limit, stdout=stdout, stderr=stderr)
        return CommandResult(exit_code=result["exit_code"], stdout=stdout, stderr=stderr)

    async def _shell(
        self, line: str, env: Mapping[str, str] | None, timeout: float | None
    ) -> dict[str, Any]:
        if env:
            variables = [f"{name}={value}" for name, value in env.items()]
            line = f"{shlex.join(['export', *variables])}\n{line}"
        self._attach()
        try:
            return await self._commands.arun(line, timeout, raw=True)
        except ToolError as error:
            raise WorkspaceError(str(error)) from error
        finally:
            # If the project is gone by now, that is the failure to report.
            self._attach()

    async def read_bytes(self, path: str) -> bytes:
        """Return a file's bytes, with secrets masked."""
        self._attach()
        if self._logs.covers(path):
            return self._logs.read(path)
        return await asyncio.to_thread(self._files.read_bytes, path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        """Save a file, making its folders."""
        self._attach()
        await asyncio.to_thread(self._files.save, path, data)

    async def realpath(self, path: str) -> str:
        """Follow the links in a path that starts inside the project. Others stay as written."""
        self._attach()
        if Path(path).is_relative_to(self._root):
            return os.path.realpath(path)
        return os.path.normpath(path)

    async def stat(self, path: str) -> FileEntry:
        """Describe what a path leads to. Nothing outside the project exists."""
        real = Path(await self.realpath(path))
        if self._root.is_relative_to(real):
            return FileEntry(name=os.path.basename(path), path=path, is_dir=True, size=None)
        if not real.is_relative_to(self._root):
            raise FileNotFoundError(errno.ENOENT, "It is outside the project.", path)
        if self._logs.covers(path):
            length = len(self._logs.read(path))
            return FileEntry(name=os.path.basename(path), path=path, is_dir=False, size=length)
        found = real.stat()
        size = found.st_size if stat.S_ISREG(found.st_mode) else None
        is_dir = stat.S_ISDIR(found.st_mode)
        return FileEntry(name=os.path.basename(path), path=path, is_dir=is_dir, size=size)

    async def exists(self, path: str) -> bool:
        """Whether a path leads to a file or folder of the project."""
        try:
            await self.stat(path)
        except OSError:
            return False
        return True

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        """List one folder, in order of name."""
        if not (await self.stat(path)).is_dir:
            raise NotADirectoryError(errno.ENOTDIR, "It is not a directory.", path)
        entries = []
        for child in await asyncio.to_thread(self._files.children, await self.realpath(path)):
            name = os.path.basename(child["path"])
            full, is_dir = os.path.join(path, name), child["type"] == "directory"
            if child["type"] == "symlink":
                is_dir = await self._is_dir(full)
            entries.append(
                FileEntry(name=name, path=full, is_dir=is_dir, size=child.get("size_bytes"))
            )
        return sorted(entries, key=lambda entry: entry.name)

    async def _is_dir(self, path: str) -> bool:
        return await self.exists(path) and (await self.stat(path)).is_dir

    async def make_dir(self, path: str) -> None:
        """Make a folder and those above it."""
        try:
            found = await self.stat(path)
        except FileNotFoundError:
            return await self._change(path, ["mkdir", "-p", "--", path])
        if not found.is_dir:
            raise FileExistsError(errno.EEXIST, "A file has that name.", path)
        return None

    async def remove(self, path: str) -> None:
        """Delete a file, a link or a tree, so that it can be undone."""
        self._attach()
        if self._root.is_relative_to(path):
            raise ValueError("The project's folder, and those above it, cannot be removed.")
        await asyncio.to_thread(self._files.remove, path)

    # Without these two, Pydantic AI would read each file and write it again, masks and all.
    async def move(self, src: str, dst: str) -> None:
        """Rename a file or a tree, replacing a file at `dst`."""
        await self.make_dir(os.path.dirname(dst))
        await self._change(dst, ["mv", "-f", "--", src, dst])

    async def copy(self, src: str, dst: str) -> None:
        """Copy a file or a tree beside `dst`, and rename the copy into place."""
        await self.make_dir(os.path.dirname(dst))
        partial = os.path.join(os.path.dirname(dst), f".copy-{uuid.uuid4().hex}")
        script = 'cp -RP -- "$1" "$3" && mv -f -- "$3" "$2" || { rm -rf -- "$3"; exit 1; }'
        await self._change(dst, ["sh", "-c", script, "sh", src, dst, partial])

    async def _change(self, path: str, argv: list[str]) -> None:
        """Run a command for what no file tool does, to a path that has to be in the project."""
        if not Path(await self.realpath(os.path.dirname(path))).is_relative_to(self._root):
            raise PermissionError(errno.EACCES, "It is outside the project.", path)
        result = await self.run(argv)
        if result.exit_code != 0:
            raise WorkspaceError(result.stderr.strip())
