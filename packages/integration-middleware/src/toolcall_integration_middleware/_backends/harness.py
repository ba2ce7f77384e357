"""Recognise the commands by which Pydantic AI Harness runs a model's shell call.

The harness starts each call as a detached process that writes a log in the project, and then reads
that log in Base64. Left alone, that would carry secrets past the masking, hide the toolbox's
notes, and report a process as running after the sandbox has ended it.
"""

import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic_ai.workspaces import WorkspaceCommand

_LOG_READ = re.compile(r"(.*; tail -c \+\d+ .+ \| head -c \d+) \| base64", re.DOTALL)

NO_BACKGROUND = (
    "In this sandbox a command ends with its call, so it cannot be left in the background. Run it "
    "in the foreground, or with shell_job if you have that tool."
)
_STOPPED = "The command was still running at its timeout, and was stopped."


class Launcher(NamedTuple):
    """A command that starts a model's call. `log` gets its output; it `waits` for it or not."""

    log: str
    waits: bool

    def command_line(self, argv: Sequence[str]) -> str:
        """Return a line that runs the launcher, and shows `shell` the log of a command that failed.

        `shell` reads a failure's output to tell whether the boundary was the cause.
        """
        show = f"tail -c 20000 {shlex.quote(self.log)} >&2"
        return f'{shlex.join(argv)}\nstatus=$?; [ "$status" = 0 ] || {show}; exit "$status"'


def log_read_as_text(line: str) -> str | None:
    """If a command line reads a log in Base64, return one that prints the same part as text."""
    match = _LOG_READ.fullmatch(line)
    return match[1] if match else None


def as_launcher(command: WorkspaceCommand) -> Launcher | None:
    """Return what a command launches, or None if it is not the harness's launcher."""
    script = "" if isinstance(command, str) or len(command) < 3 else command[2]
    if 'setsid sh -c "$wrapper"' not in script:
        return None
    # The script opens with assignments, and those that matter here come before the wrapper's text.
    words = shlex.split(script.partition(" wrapper=")[0])
    values = dict(word.split("=", 1) for word in words if "=" in word)
    if "dir" not in values:
        return None
    name = "output.log" if values.get("mode") == "combined" else "stderr.log"
    return Launcher(f"{values['dir']}/{name}", waits=bool(values.get("wait")))


def launch_result(result: dict[str, Any]) -> dict[str, Any]:
    """Return a launcher's result from `shell`, told as what happened to the model's command."""
    # `shell` says this of every command that holds `setsid`, as a launcher always does.
    notes = [note for note in result.get("notes", ()) if "left running" not in note]
    words = result["stdout"].split()
    if words[2:] == ["detached"]:
        return result | {"stdout": " ".join(words[:2]), "notes": [*notes, _STOPPED]}
    return result | {"notes": notes}
