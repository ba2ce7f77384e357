"""`git`: its definition, its settings and its factory."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import attrs
from annotated_types import Ge, MinLen

from toolcall_command_executor.tools import Programs, program_factory, split_command
from toolcall_spi import Check, Context, Tool, ToolError, tool

from ._changing import change
from ._git import Git
from ._reading import read
from ._request import Changing, is_reading, parse

_DESCRIPTION = (
    "Run one git command, with no shell or network: status, diff, log, show, blame, init, add, "
    "commit, branch, switch, restore, stash, merge. Hooks are skipped; history is never rewritten."
)


@attrs.frozen(kw_only=True)
class GitSettings:
    """The settings of `git`."""

    base_path: Annotated[Path, "The project's root."]
    git_path: Annotated[str, MinLen(1), "The git program: a name on PATH, or a path."] = "git"
    default_timeout: Annotated[int | None, Ge(1), "Seconds that a call may take."] = 120
    max_output_length: Annotated[int, Ge(100), "Characters kept of each stream."] = 30_000


@attrs.frozen
class GitArguments:
    """The parameters of `git`."""

    command: Annotated[str, "Without \"git\", e.g. commit -m 'Fix VAT'."]
    cwd: Annotated[str, "Folder in the project."] = "."


def _create(settings: GitSettings, programs: Programs) -> Tool:
    # Calls that change a repository take turns. Otherwise one could commit what another has
    # staged and not yet checked, or fail on git's own lock.
    turn = threading.Lock()

    def run(args: GitArguments, context: Context) -> dict[str, Any]:
        words = split_command(args.command, "git", "status")
        with contextlib.nullcontext() if is_reading(words) else turn:
            return run_words(words, args, context)

    def run_words(words: list[str], args: GitArguments, context: Context) -> dict[str, Any]:
        folder, changes = programs.folder(args.cwd), not is_reading(words)
        # Taken before the bracket, in which the guard judges all that has changed so far.
        programs.workspace.index.refresh(quick=not changes)
        since = programs.workspace.index.mark()
        with programs.call("git", f"git {args.command}", context, changes=changes) as call:
            git = Git(programs, call, settings.git_path, folder, settings.default_timeout)
            request = parse(words, git.kind_of)
            if isinstance(request, Changing):
                outcome = change(git, request, since)
            else:
                if request.name != "version":
                    git.require_repository()
                outcome = read(git, request)
            fields = {
                "exit_code": outcome.exit_code,
                "stdout": call.shown(outcome.stdout, settings.max_output_length),
                "stderr": call.shown(outcome.stderr, settings.max_output_length),
            }
        return call.result(fields)

    def read_only(args: GitArguments) -> bool:
        try:
            return is_reading(split_command(args.command, "git", "status"))
        except ToolError:
            return False

    return tool(
        run,
        name="git",
        description=_DESCRIPTION,
        tags=("git",),
        read_only=read_only,
        open_world=False,
    )


def _checks(settings: GitSettings, programs: Programs) -> Iterator[Check]:
    try:
        result = _create(settings, programs).run(GitArguments("version"), Context())
    except ToolError as error:
        yield Check("git", False, str(error))
        return
    if result["exit_code"] == 0:
        yield Check("git", True, result["stdout"].strip())
    else:
        reason = result["stderr"].partition("\n")[0]
        yield Check("git", False, f"git does not start. It must be 2.31 or later. {reason}")


git = program_factory(
    "git", GitSettings, _create, program="git_path", install="Install git", checks=_checks
)
