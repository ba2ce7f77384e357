"""The real git, confined, for the length of one call."""

import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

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


class Difference(NamedTuple):
    """Two versions of a file, each as a mode and an object id. A missing one is all zeros."""

    old: str
    new: str

    @property
    def is_addition(self) -> bool:
        return self.old.startswith("000000")

    @property
    def is_deletion(self) -> bool:
        return self.new.startswith("000000")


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
        is_part: The top lies above the root, so the project is only a part of the work tree.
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
        self.top = self._find_top()
        self.is_part = self.top in self._root.path.parents
        self.repository = Repository(str(self.top))

    def _find_top(self) -> Path:
        around = (self.folder, *self.folder.parents)
        top = next((path for path in around if os.path.lexists(path / ".git")), self.folder)
        # A repository above that tracks nothing here, such as one of dotfiles, does not count.
        is_above = top in self._root.path.parents
        if is_above and not any(map(self._root.git_tracked(), os.listdir(self._root.path))):
            return self.folder
        return top

    def require_repository(self) -> None:
        """Raise `InvalidToolCallError` unless the folder lies in a work tree of the project."""
        if os.path.lexists(self.top / ".git"):
            return
        if any(os.path.lexists(above / ".git") for above in self._root.path.parents):
            raise InvalidToolCallError(
                "A repository above the project's root tracks none of its files. The operator can "
                'choose that repository as the root, or "init" makes one for the project alone.'
            )
        raise InvalidToolCallError('There is no git repository here. "init" makes one.')

    def from_root(self, path: str) -> str:
        """Turn a path from the top of the work tree into one from the project's root."""
        return os.path.relpath(self.top / path, self._root.path)

    def is_outside(self, path: str) -> bool:
        """Tell whether a path, absolute or from the top, lies outside the project's root."""
        return self.from_root(path).split("/")[0] == ".."

    def is_protected(self, path: str) -> bool:
        """Tell whether a path from the top is protected. A link that leaves the root is not."""
        try:
            return self._root.is_protected(self.from_root(path))
        except OutsideRootError:
            return False

    def kind_of(self, word: str) -> Literal["branch", "commit", "path"] | None:
        """Tell what a word names, in the order in which `git checkout` tries them."""
        if word in ("-", "HEAD") or self.branch_ref(word):
            return "branch"
        if self.commit_id(word):
            return "commit"
        is_path = os.path.lexists(self.folder / word) or self.read("ls-files", "--", word).stdout
        return "path" if is_path else None

    def branch_ref(self, name: str) -> str | None:
        """Return the full name of a branch, which git also looks for among those of the remotes."""
        patterns = (f"refs/heads/{name}", f"refs/remotes/*/{name}")
        found = self.read("for-each-ref", "--format=%(refname)", *patterns).stdout.split()
        return next((ref for ref in found if ref.endswith(f"/{name}")), None)

    def commit_id(self, revision: str) -> str | None:
        """Return the object id of the commit that a revision names, if it names one."""
        found = self.read("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")
        return found.stdout.strip() if found.ok else None

    def differences(self, *words: str) -> dict[str, Difference]:
        """Return what `git diff` finds with these words, by path. Conflicts are left out."""
        # Quoted names are plain ASCII, so one that is not valid UTF-8 arrives whole.
        listing = ("diff", "--raw", "--no-renames", "--no-abbrev", "--diff-filter=u")
        lines = self.ask(*listing, "--ignore-submodules=none", *words, quoted=True)
        found = {}
        for line in lines:
            fields, _, name = line.removeprefix(":").partition("\t")
            old_mode, new_mode, old_id, new_id, _ = fields.split()
            found[_unquoted(name)] = Difference(f"{old_mode} {old_id}", f"{new_mode} {new_id}")
        return found

    def read(self, *words: str, stdin: str = "") -> Outcome:
        """Run a command that can write nothing. Its stdout is not masked."""
        return self._run(words, _configuration.for_reading(self.repository), stdin=stdin)

    def ask(self, *words: str, quoted: bool = False) -> list[str]:
        """Return the fields that a reading command prints under -z, or raise if it fails.

        With `quoted`, return its lines, in which git quotes each unusual name as C would.
        """
        quoting = {"core.quotePath": str(quoted)}
        outcome = self._run(words, _configuration.for_reading(self.repository) | quoting, stdin="")
        if not outcome.ok or outcome.truncated:
            raise ToolExecutionError(f"git {words[0]} failed: {outcome.stderr.strip()}")
        return outcome.stdout.split("\n" if quoted else "\0")[:-1]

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

    def _rest_of_work_tree(self, read_only: bool) -> list[Path]:
        """Return what a run may read of the work tree above the root.

        A reading run takes any option and runs the project's filters, so it gets only git's rules.
        """
        if not self.is_part:
            return []
        if not read_only:
            return [self.top]
        above = (path for path in self._root.path.parents if path.is_relative_to(self.top))
        rules = [folder / name for folder in above for name in (".gitignore", ".gitattributes")]
        return [self.top / ".git", *(path for path in rules if not path.is_symlink())]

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
                read_paths=[*self._git_folders(), *self._rest_of_work_tree(read_only)],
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


def _unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    return os.fsdecode(name[1:-1].encode().decode("unicode_escape").encode("latin-1"))
