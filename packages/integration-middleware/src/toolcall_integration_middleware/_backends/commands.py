"""Commands, run only through a toolbox's `shell` tool."""

from pathlib import Path
from typing import Any

from toolcall_spi import Context, Toolbox, ToolConfigurationError

from .._dispatch import ChildContext
from .files import project_root


class Commands:
    """Runs command lines with the toolbox's sandbox, masking, undo and middleware.

    Both methods return the result of `shell`, or raise `ToolError`. A `timeout` of None or 0 means
    the tool's default. With `raw`, the output is exactly what was printed, but for masks.
    """

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self._box, self._context, self._root = box, context, project_root(box)
        if not any(definition.name == "shell" for definition in box.definitions()):
            reason = box.left_out().get("shell", "Install toolcall-shell-tool, and include it.")
            raise ToolConfigurationError(f'A back end needs the tool "shell". {reason}')

    def run(self, command: str, timeout: float | None, *, raw: bool) -> dict[str, Any]:
        """Run a command in this thread."""
        context = _CommandContext(self._context, self._root)
        return self._box.call("shell", _arguments(command, timeout, raw), context=context)

    async def arun(self, command: str, timeout: float | None, *, raw: bool) -> dict[str, Any]:
        """Run a command that stops when the task is cancelled."""
        context = _CommandContext(self._context, self._root)
        return await self._box.acall("shell", _arguments(command, timeout, raw), context=context)


class _CommandContext(ChildContext):
    """Also stops a command once the project's folder is deleted, which a sandbox hides from it."""

    def __init__(self, parent: Context | None, root: Path) -> None:
        super().__init__(parent)
        self._root = root

    def cancelled(self) -> bool:
        return super().cancelled() or not self._root.is_dir()


def _arguments(command: str, timeout: float | None, raw: bool) -> dict[str, Any]:
    given = {"timeout": timeout, "raw": raw}
    return {"command": command} | {key: value for key, value in given.items() if value}


def output_of(result: dict[str, Any]) -> str:
    """Return a result's stdout, stderr and notes as one text, each starting on a new line."""
    output = ""
    for part in (result["stdout"], result["stderr"], notes_of(result)):
        needs_break = output and part and not output.endswith("\n")
        output += f"\n{part}" if needs_break else part
    return output


def notes_of(result: dict[str, Any]) -> str:
    """Return a result's notes as lines, marked so that they are not taken for the program's."""
    return "".join(f"[toolcall] {note}\n" for note in result.get("notes", ()))
