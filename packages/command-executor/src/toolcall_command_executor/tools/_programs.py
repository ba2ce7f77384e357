"""A folder's shared executor, and the bracket around one call."""

import contextlib
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from toolcall_safe_path import PathError, Report, Workspace
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Outputs,
    Project,
    ToolConfigurationError,
    ToolError,
    ToolExecutionError,
)

from .._command import Command, Outcome, StrPath
from .._errors import (
    CommandError,
    InvalidCommandError,
    ProgramNotFoundError,
    SandboxUnavailableError,
)
from .._executor import Executor
from .._explain import GIT_IS_ABOVE, GIT_IS_READ_ONLY, NO_ENGINE
from .._jobs import Jobs
from .._sandbox.policy import SandboxPolicy
from .._text import fit
from ..managers import PackageManagers

# The executor's notes that another tool can answer: that tool, and the advice to use it.
_ADVICE = {
    GIT_IS_READ_ONLY: ("git", "Use the git tool to stage, commit, branch, stash or merge."),
    GIT_IS_ABOVE: ("git", "The git tool works within the project's folder."),
    NO_ENGINE: ("docker_tool", "Use docker_tool for the project's Compose services."),
}


# The first base of these two says who can act. The tools' interfaces also promise the second.
class FolderError(InvalidToolCallError, ToolExecutionError):
    """The model named a folder that cannot be used."""


class SetupError(ToolConfigurationError, ToolExecutionError):
    """The root, the program or a sandbox is missing."""


@contextlib.contextmanager
def tool_errors() -> Iterator[None]:
    """Turn the executor's errors, and the system's, into those of a tool."""
    try:
        yield
    except InvalidCommandError as error:
        raise InvalidToolCallError(str(error)) from error
    except (ProgramNotFoundError, SandboxUnavailableError) as error:
        raise SetupError(str(error)) from error
    except CommandError as error:
        raise ToolExecutionError(str(error)) from error
    except OSError as error:
        # Only the reason, since the error's file name is a path of the host.
        raise ToolExecutionError(f"Could not run the command: {error.strerror or error}") from error


class Programs:
    """A folder's one executor and its jobs, which all the program tools of a toolbox share."""

    def __init__(self, project: Project, workspace: Workspace) -> None:
        self.project = project
        self.workspace = workspace
        self.root = workspace.root
        self.executor = Executor(workspace, project[SandboxPolicy], cache="cache")
        self.managers = PackageManagers(self.executor)
        self.outputs = project.shared(Outputs, Outputs)
        self.jobs = Jobs()

    @classmethod
    def shared(cls, project: Project, folder: StrPath, setting: str = "base_path") -> Self:
        """Return the toolbox's one object for a folder, or raise `SetupError` naming `setting`."""
        try:
            workspace = Workspace.shared(project, folder, setting)
        except PathError as error:
            raise SetupError(str(error)) from error
        return project.shared(("programs", workspace), lambda: cls(project, workspace))

    def folder(self, cwd: str) -> Path:
        """Return the real path of a `cwd` parameter, or raise `FolderError`."""
        label = f'cwd "{cwd:.200}"'
        try:
            folder = self.root.resolve(cwd or ".")
            status = self.root.stat(folder)
        except OSError as error:
            reason = error.strerror or error
            raise FolderError(f"{label} must be a folder inside the project. {reason}") from error
        if status is None or not stat.S_ISDIR(status.st_mode):
            raise FolderError(f"{label} is not an existing folder of the project.")
        return folder

    @contextlib.contextmanager
    def call(
        self, tool: str, summary: str, context: Context, *, changes: bool = True
    ) -> Iterator[ProgramCall]:
        """Bracket all that one call does, with its errors mapped as by `tool_errors`.

        With `changes`, what the call does to the project is recorded for undo. After the block,
        `ProgramCall.result` has the notes and changes. A `ToolError` gets them in its message.
        """
        call, report = ProgramCall(self, context), None
        bracket = self.workspace.changing(
            tool, summary, cancelled=context.cancelled, progress=context.progress
        )
        try:
            with tool_errors(), bracket if changes else contextlib.nullcontext() as report:
                try:
                    yield call
                finally:
                    if not changes:
                        call.notes += self.workspace.guard.take_notes()
        except ToolError as error:
            call.finish(report)
            error.args = ("\n".join([str(error), *call.sentences()]),)
            raise
        call.finish(report)

    def close(self) -> None:
        """Stop every job. The toolbox calls this."""
        try:
            self.jobs.close()
        finally:
            self.executor.close()


class ProgramCall:
    """One call of a program tool.

    Attributes:
        notes: Sentences for the model. Each run adds its outcome's, and the tool may add more.
        changes: After the call, the change's `id` with its paths, or None.
    """

    def __init__(self, programs: Programs, context: Context) -> None:
        self._programs = programs
        self._context = context
        self.notes: list[str] = []
        self.changes: dict[str, Any] | None = None

    def run(self, command: Command) -> Outcome:
        """Run a command with the caller's cancellation and progress, and keep what is cut."""
        outcome = self._programs.executor.run(
            self.keeping(command),
            cancelled=self._context.cancelled,
            progress=self._context.progress,
            ask=self._context.ask if self._context.can_ask else None,
        )
        self.notes += outcome.notes
        return outcome

    def keeping(self, command: Command) -> Command:
        """Return the command with the toolbox's store for output that has to be cut."""
        return attrs.evolve(command, keep=self._programs.outputs)

    def shown(self, text: str, limit: int) -> str:
        """Return a text that did not come from a run as a run would: masked, cut and kept."""
        return fit(self._programs.executor.redactor().redact(text), limit, self._programs.outputs)

    def result(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Return the tool's own fields, with `notes` and `changes` if there are any."""
        extra = {"notes": self._worded_notes(), "changes": self.changes}
        return {**fields, **{name: value for name, value in extra.items() if value}}

    def sentences(self) -> list[str]:
        """Return the notes and changes as text, for a call that ends with an error."""
        if not self.changes:
            return self._worded_notes()
        kinds = (kind for kind in ("added", "modified", "deleted") if self.changes.get(kind))
        listed = "; ".join(f"{kind} {', '.join(self.changes[kind][:10])}" for kind in kinds)
        return [*self._worded_notes(), f"It made change {self.changes['id']}: {listed}."]

    def finish(self, report: Report | None) -> None:
        """Take over what the workspace's bracket found. `Programs.call` does this."""
        if report is not None:
            self.notes += report.notes
            self.changes = report.changes

    def _worded_notes(self) -> list[str]:
        tools = self._programs.project.tools
        advised = {note: f"{note} {way}" for note, (tool, way) in _ADVICE.items() if tool in tools}
        return [advised.get(note, note) for note in dict.fromkeys(self.notes)]


def call_timeout(asked: float | None, default: int | None, cap: int | None) -> float | None:
    """Return a call's time limit, or raise `InvalidToolCallError` if it asks for more than `cap`.

    The operator's default is never out of reach, even if it is above the cap.
    """
    if asked is None:
        return default
    if cap is not None and default is not None and asked > max(cap, default):
        raise InvalidToolCallError(
            f"timeout can be at most {max(cap, default)} seconds. Start a longer command as a job "
            "and wait for it, or ask the operator to raise max_timeout."
        )
    return asked
