"""The real git, confined, for the length of one call."""

import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path

from toolcall_command_executor import Command, Outcome, repository_outside
from toolcall_command_executor.tools import ProgramCall, Programs
from toolcall_safe_path import OutsideRootError
from toolcall_safe_path.tree import Repository
from toolcall_spi import InvalidToolCallError, ToolExecutionError

from . import _configuration

_MAX_OUTPUT_BYTES = 32_000_000
# In a git folder, these say what git runs or where it looks. `modules` holds submodules' own.
_ORDERS = ("config", "config.worktree", "hooks", "info", "commondir", "gitdir", "modules")
# What these bring into the work tree comes from a commit, so the repository vouches for it.
# `init` is among them so that the guard knows that no project code made the repository.
_CHECKING_OUT = ("cherry-pick", "init", "merge", "restore", "revert", "stash", "switch")


class Git:
    """Runs git in one folder of the project, with no network.

    Args:
        programs: The project's shared objects.
        call: The call that the runs belong to.
        program: The git program.
        folder: The working folder, which is an absolute path without links.
        timeout: The seconds that all the runs may take together, or None for no limit.

    Attributes:
        top: The top of the work tree. It is `folder` itself if there is no repository.
        notes: The sentences for the call's result.
    """

    def __init__(
        self,
        programs: Programs,
        call: ProgramCall,
        program: str,
        folder: Path,
        timeout: float | None,
    ) -> None:
        self.workspace = programs.workspace
        self.folder = folder
        self._root = programs.root
        self._call = call
        self.notes = call.notes
        self._program = program
        self._timeout = timeout
        self._start = time.monotonic()
        around = (p for p in (folder, *folder.parents) if p.is_relative_to(self._root.path))
        self.top = next((p for p in around if os.path.lexists(p / ".git")), folder)
        self.repository = Repository(str(self.top))

    def require_repository(self) -> None:
        """Raise `InvalidToolCallError` unless the folder lies in a work tree of the project."""
        if os.path.lexists(self.top / ".git"):
            return
        if any(os.path.lexists(above / ".git") for above in self._root.path.parents):
            raise InvalidToolCallError(
                "The project is only a part of its repository, and git would show the rest. "
                "The operator can choose the repository as the root."
            )
        raise InvalidToolCallError('There is no git repository here. "init" makes one.')

    def from_root(self, path: str) -> str:
        """Turn a path from the top of the work tree into one from the project's root."""
        return os.path.relpath(self.top / path, self._root.path)

    def is_protected(self, path: str) -> bool:
        """Tell whether a path from the top is protected. A link that leaves the root is not."""
        try:
            return self._root.is_protected(self.from_root(path))
        except OutsideRootError:
            return False

    def read(self, *words: str, stdin: str = "") -> Outcome:
        """Run a command that can write nothing. Its stdout is not masked."""
        return self._run(words, _configuration.for_reading(self.repository), stdin=stdin)

    def ask(self, *words: str) -> list[str]:
        """Return the fields that a reading command prints under -z, or raise if it fails."""
        outcome = self.read(*words)
        if not outcome.ok or outcome.truncated:
            raise ToolExecutionError(f"git {words[0]} failed: {outcome.stderr.strip()}")
        return outcome.stdout.split("\0")[:-1]

    def change(self, *words: str, stdin: str = "", unprotected: Sequence[str] = ()) -> Outcome:
        """Run a command that may write the work tree and the repository's data, and start nothing.

        It may also write the `unprotected` paths, from the top, although they are protected.
        """
        folders = self._git_folders()
        others = Path(self.repository.common, "worktrees").glob("*") if folders else ()
        frozen = [Path(folder, name) for folder in folders for name in _ORDERS]
        frozen += (other for other in map(Path.resolve, others) if other not in folders)
        wanted = [self.top / path for path in unprotected]
        mounts = self._root.protected().existing if wanted else ()
        opened = [mount for mount in mounts if any(p.is_relative_to(mount) for p in wanted)]
        return self._run(
            words,
            self._changing_settings,
            stdin=stdin,
            read_only=False,
            writable=[*folders, *opened],
            frozen=[path for path in frozen if path.exists()],
        )

    def _git_folders(self) -> list[Path]:
        """Return the repository's folders, as far as a pointer in the project can be believed."""
        named = (self.repository.common, self.repository.git_dir)
        folders = [Path(path).resolve() for path in named if os.path.isdir(path)]
        confirmed = repository_outside(str(self.top))
        # Otherwise a script could aim a `.git` of its own at any protected folder.
        allowed = Path(confirmed) if confirmed else self.top / ".git"
        return [folder for folder in dict.fromkeys(folders) if folder.is_relative_to(allowed)]

    @functools.cached_property
    def _changing_settings(self) -> dict[str, str]:
        nested = [(self._root.path / git).parent for git in self._root.repositories()]
        nested = [path for path in nested if self.top in path.parents]
        is_tracked = self._root.git_tracked(self.top) if nested else lambda path: False
        submodules = [path for path in nested if is_tracked(str(path.relative_to(self.top)))]
        inner = (path for path in nested if any(map(path.is_relative_to, submodules)))
        return _configuration.for_changing(
            self.repository, (Repository(str(path)) for path in inner), str(self._root.path)
        )

    def _run(
        self,
        words: Sequence[str],
        settings: dict[str, str],
        *,
        stdin: str,
        read_only: bool = True,
        writable: Sequence[Path] = (),
        frozen: Sequence[Path] = (),
    ) -> Outcome:
        options, env = _configuration.as_arguments(settings)
        if words[0] != "init":  # Neither a search upwards nor core.worktree can then mislead git.
            options += [f"--git-dir={self.top}/.git", f"--work-tree={self.top}"]
        spent = time.monotonic() - self._start
        outcome = self._call.run(
            Command(
                [self._program, "--no-pager", *options, *words],
                cwd=self.folder,
                env=env,
                stdin=stdin,
                timeout=self._timeout and max(self._timeout - spent, 0.001),
                home_files={".config/git/ignore": self.repository.users_excludes()},
                raw_stdout=True,
                max_output=_MAX_OUTPUT_BYTES,
                network=False,
                read_only=read_only,
                read_paths=self._git_folders(),
                writable=writable,
                frozen=frozen,
                checks_out=words[0] in _CHECKING_OUT and not read_only,
            )
        )
        if outcome.ending == "timeout":
            raise ToolExecutionError(
                f"git {words[0]} timed out after {self._timeout} s and was stopped. "
                "The operator can raise default_timeout."
            )
        if outcome.ending != "exited":
            raise ToolExecutionError(f"git {words[0]} was cancelled.")
        return outcome
