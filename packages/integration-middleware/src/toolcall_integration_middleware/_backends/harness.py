"""Stand in for the job machinery of Pydantic AI Harness's `shell` tool.

The harness wraps a model's command in a long launcher script, which starts it detached with a log
in the project. It then polls that log with further commands, which print pieces of it in Base64.
Run as they are, these would carry secrets past the masking, and show approval and the list of
changes a script in place of the command. So the back end runs only the model's own command, keeps
its masked output in memory as the log, and answers the harness's reads from there.
"""

import base64
import errno
import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_ai.workspaces import CommandResult, WorkspaceCommand, WorkspaceError

from .commands import output_of

_LOG_READ = re.compile(r"test -f .*; tail -c \+(\d+) (.+) \| head -c (\d+) \| base64", re.DOTALL)
# The harness tells the model to `kill` this process id, so it is one that no process can have.
_HANDLE = "2147483647 -"
_MAX_LOGS = 32
# The harness shows a model this much of a log's end.
_SHOWN_BYTES = 16_000

_NO_BACKGROUND = (
    "In this sandbox a command ends with its call, so it cannot be left in the background. Run it "
    "in the foreground, or with shell_job if you have that tool."
)
_LONG_LOG = (
    "read_file can show the rest of this log, but commands cannot see it. To search a long output, "
    "send it to a file."
)


class Launch(NamedTuple):
    """What a launcher script was to do: run `command` for up to `timeout` seconds, into `log`."""

    command: str
    timeout: float
    log: str


def as_launch(command: WorkspaceCommand) -> Launch | None:
    """Return what a command launches, or None if it is not the harness's launcher.

    Raises `WorkspaceError` if it would leave the model's command running in the background.
    """
    match command:
        case ["sh", "-c", script, "sh", line] if 'setsid sh -c "$wrapper"' in script:
            # The script opens with assignments, and those that matter come before `wrapper`.
            words = shlex.split(script.partition(" wrapper=")[0])
            values = dict(word.split("=", 1) for word in words if "=" in word)
            if not values.get("wait"):
                raise WorkspaceError(_NO_BACKGROUND)
            return Launch(line, float(values["wait"]), f"{values['dir']}/output.log")
    return None


class JobLogs:
    """The logs of the latest launches, under the paths at which the harness expects them."""

    def __init__(self, root: Path) -> None:
        self._folder = root / ".pydantic-ai-harness" / "shell"
        self._logs: dict[str, bytes] = {}

    def covers(self, path: str) -> bool:
        """Whether a path lies in a job's folder, of which nothing is on disk."""
        return Path(path).parent.parent == self._folder

    def read(self, path: str) -> bytes:
        """Return a log, or raise `FileNotFoundError`."""
        if path not in self._logs:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return self._logs[path]

    def finish(self, launch: Launch, result: dict[str, Any]) -> CommandResult:
        """Keep a result of `shell` as the launch's log, and return what the launcher would have."""
        log = output_of(result).encode(errors="replace")
        if len(log) > _SHOWN_BYTES:
            noted = result | {"notes": [*result.get("notes", ()), _LONG_LOG]}
            log = output_of(noted).encode(errors="replace")
        self._logs[launch.log] = log
        if len(self._logs) > _MAX_LOGS:
            del self._logs[next(iter(self._logs))]
        return CommandResult(exit_code=result["exit_code"], stdout=_HANDLE, stderr="")

    def answer(self, command: WorkspaceCommand) -> CommandResult | None:
        """Return what a command that reads a piece of a log would print, or None for any other."""
        match = _LOG_READ.fullmatch(command) if isinstance(command, str) else None
        if match is None:
            return None
        start, [path], length = int(match[1]) - 1, shlex.split(match[2]), int(match[3])
        piece = self._logs.get(path, b"")[start : start + length]
        return CommandResult(exit_code=0, stdout=base64.b64encode(piece).decode(), stderr="")
