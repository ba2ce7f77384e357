"""The wording that the interface gives every unexpected failure."""

import contextlib
from collections.abc import Iterator, Sequence

from toolcall_command_executor.tools import tool_errors
from toolcall_spi import ToolExecutionError


@contextlib.contextmanager
def failing_as(operation: str, notes: Sequence[str] = ()) -> Iterator[None]:
    """Make each `ToolExecutionError` name the operation, and end with the notes by then."""
    try:
        with tool_errors():
            yield
    except ToolExecutionError as error:
        reason = str(error).removeprefix("Could not run the command: ")
        error.args = ("\n".join([f'Composer operation "{operation}" failed: {reason}', *notes]),)
        raise
