"""The OpenAI Agents SDK's `ShellTool` executor and `ApplyPatchEditor`, over a toolbox."""

import asyncio
from collections.abc import Callable

from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    apply_diff,
)

from toolcall_spi import Context, Toolbox, ToolError, present, render

from .commands import Commands, notes_of
from .files import Files

# The least that `present` accepts as a budget.
_MIN_BUDGET = 1000


class ShellRunner:
    """Runs a request's commands one after another. Their output shares the toolbox's budget."""

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self._commands, self._budget = Commands(box, context), box.budget

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        timeout = action.timeout_ms / 1000 if action.timeout_ms else None
        # The SDK would cut off the end of a longer output, which is where a failure is reported.
        total = min(self._budget, action.max_output_length or self._budget)
        budget = max(total // max(len(action.commands), 1), _MIN_BUDGET)
        outputs = []
        for command in action.commands:
            try:
                result = await self._commands.arun(command, timeout, raw=False)
            except ToolError as error:
                failed = ShellCallOutcome("exit", 1)
                outputs.append(ShellCommandOutput("", render(error, budget), failed, command))
                # Later commands may count on this one, which was refused or cancelled.
                break
            shown = present(result, budget).data
            outcome = ShellCallOutcome("exit", result["exit_code"])
            if result["timed_out"]:
                outcome = ShellCallOutcome("timeout")
            stderr = notes_of(shown) + shown.get("stderr", "")
            outputs.append(ShellCommandOutput(shown.get("stdout", ""), stderr, outcome, command))
        return ShellResult(outputs)


class PatchEditor:
    """Applies patches with the file tools. A refusal goes back to the model as a failed result."""

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self._files = Files(box, context)

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        """Make a file that does not exist yet."""
        return await _attempt(self._create, operation)

    async def update_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        """Patch a file as it reads with masks, and move it if the operation says so."""
        return await _attempt(self._update, operation)

    async def delete_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        """Delete a file, so that it can be undone."""
        return await _attempt(self._delete, operation)

    def _create(self, operation: ApplyPatchOperation) -> str:
        content = apply_diff("", operation.diff or "", mode="create")
        self._files.write(operation.path, content.encode(), "create_new")
        return f"Created {operation.path}."

    def _update(self, operation: ApplyPatchOperation) -> str:
        path = operation.path
        old = self._files.read_text(path)
        new = apply_diff(old, operation.diff) if operation.diff else old
        if not operation.move_to or operation.move_to == path:
            self._files.change(path, old, new)
            return f"Updated {path}."
        self._files.call("file_move", source=path, destination=operation.move_to)
        try:
            self._files.change(operation.move_to, old, new)
        except OSError as error:
            error.strerror = f"It was moved to {operation.move_to}, unchanged. {error.strerror}"
            raise
        return f"Updated {path} and moved it to {operation.move_to}."

    def _delete(self, operation: ApplyPatchOperation) -> str:
        self._files.call("file_delete", paths=[operation.path])
        return f"Deleted {operation.path}."


async def _attempt(
    action: Callable[[ApplyPatchOperation], str], operation: ApplyPatchOperation
) -> ApplyPatchResult:
    try:
        return ApplyPatchResult("completed", await asyncio.to_thread(action, operation))
    except OSError as error:
        return ApplyPatchResult("failed", f"{operation.path}: {error.strerror}")
    except ValueError as error:
        return ApplyPatchResult("failed", f"{operation.path}: The patch does not apply. {error}")
