"""Run commands in one project, under one policy."""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

import attrs

from toolcall_safe_path import Root, Workspace
from toolcall_safe_path.masking import Redactor
from toolcall_safe_path.protection import Guard, Writer

from ._command import Command, MaskingOptions, Outcome, StrPath
from ._environment import find_program, scrubbed, within
from ._errors import (
    CommandError,
    InvalidCommandError,
    ProgramNotFoundError,
    SandboxUnavailableError,
)
from ._explain import Surroundings
from ._hard_links import HardLinks
from ._planning import Planner
from ._private import PrivateFolders
from ._process import Process
from ._sandbox.launch import Spawn
from ._sandbox.policy import SandboxPolicy
from ._sandbox.remedies import OPT_OUT
from ._sandbox.sandboxes import Sandboxes
from ._supervised import Supervised

_DEFAULT_POLICY = SandboxPolicy()
_BAD_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES)


class Executor:
    """Runs programs in a project. It is safe to share among threads.

    Its confined programs share one private network, which a small process holds from the first run
    until `close` or the end of a `with` block. An executor that is just dropped ends it too.

    Args:
        root: The project, with its secret and protected paths.
        policy: The operator's settings.
        cache: A name, such as "npm", for a folder that programs keep between runs.
        mask_root: Show the project's path as `.` in output, unless a command says otherwise.

    Attributes:
        host_ports: `add_source(function)` lets confined programs reach the ports of the host's
            loopback that the function returns, and `refresh()` tells running ones of a change.
    """

    def __init__(
        self,
        root: Workspace | Root | StrPath,
        policy: SandboxPolicy = _DEFAULT_POLICY,
        *,
        cache: str | None = None,
        mask_root: bool = True,
    ) -> None:
        self.workspace = root if isinstance(root, Workspace) else Workspace(root)
        self.root = self.workspace.root
        self.policy = policy
        self.folders = PrivateFolders(self.root)
        self._path = str(self.root.path)
        self._mask_root = mask_root
        self._planner = Planner(self._path, policy, self.folders, cache)
        # Nothing here refers back to the executor, so that dropping it ends its holder at once.
        self._hard_links = HardLinks(self.root, functools.partial(self.folders.named, ".records"))
        self._sandboxes = Sandboxes(self._path, policy)
        self.host_ports = self._sandboxes.host_ports

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Kill the confined programs that still run, and end their network."""
        self._sandboxes.close()

    def run(
        self,
        command: Command,
        *,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
        ask: Callable[[str], bool | None] | None = None,
    ) -> Outcome:
        """Start the command and wait for it. A failure or a timeout is an outcome, not an error."""
        if cancelled and cancelled():
            return Outcome("", "", exit_code=143, ending="cancelled")
        return self.start(command, ask=ask).wait(cancelled=cancelled, progress=progress)

    def start(
        self, command: Command, *, ask: Callable[[str], bool | None] | None = None
    ) -> Process:
        """Start the command, or raise a `CommandError` that says why it cannot run.

        `ask` puts a yes-or-no question to the person, such as whether a host may be reached.
        """
        with _explained(), contextlib.ExitStack() as on_failure:
            cwd = self._folder(command.cwd)
            program = find_program(command.argv[0], self._path)
            if program is None:
                raise ProgramNotFoundError(
                    f"{command.argv[0]} was not found. The operator must install it outside the "
                    "project and put it on PATH, or give its full path."
                )
            sandbox, spawn = self._sandbox(command)
            watched = command.confinement != "never" and not (sandbox and command.read_only)
            if sandbox and not command.read_only:
                self._hard_links.separate()
            guard = None
            if watched:
                writer = self._writer(command, sandbox, cwd)
                guard = on_failure.enter_context(self.workspace.guard.watch(writer))
            protected = [str(path) for path in guard.paths] if guard else []
            launch = self._planner.plan(command, program, cwd, protected, confined=bool(sandbox))
            launch = attrs.evolve(launch, ask=ask)
            redactor = self._redactor(
                attrs.evolve(command, variables={**command.env, **command.variables})
            )

            def refreshed() -> Redactor:
                # The program may have printed a new secret of its own. The old ones stay masked.
                with _explained():
                    self.workspace.secrets.refresh()
                return redactor

            process = Process(
                command,
                launch,
                spawn,
                sandbox=sandbox,
                redactor=refreshed,
                guard=guard,
                surroundings=Surroundings(self.root, cwd, launch.access) if launch.access else None,
            )
            on_failure.pop_all()
            return process

    def environment(self) -> dict[str, str]:
        """Return the host's variables that programs get."""
        return scrubbed(self.policy.pass_env, self._path)

    def redactor(
        self,
        *,
        env_files: Iterable[StrPath] = (),
        secrets: Iterable[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> Redactor:
        """Return what masks a run's output, for text that comes another way."""
        return self._redactor(
            MaskingOptions(secrets=[*secrets], variables=variables or {}, env_files=[*env_files])
        )

    def guard(self) -> Guard:
        """Start a watch around work that is not a run of this executor.

        Keep the result's `paths` read-only for that work, and call its `finish` afterwards.
        """
        with _explained():
            return self.workspace.guard.watch()

    @property
    def cache(self) -> Path:
        """The cache folder. No other project shares it, since project code can write to it."""
        if self._planner.cache is None:
            raise ValueError("This executor was made without a cache.")
        with _explained():
            return self.folders.named(self._planner.cache)

    @property
    def has_lasting_paths(self) -> bool:
        """Whether `Command.lasting_paths` appear at their own paths, as in a Linux sandbox.

        Elsewhere a program must be told to use `folders.in_place_of(path)`.
        """
        return self._planner.has_lasting_paths

    def _redactor(self, options: MaskingOptions) -> Redactor:
        mask_root = self._mask_root if options.mask_root is None else options.mask_root
        with _explained():
            return self.workspace.secrets.redactor(
                secrets=options.secrets,
                variables=[*self.environment().items(), *options.variables.items()],
                env_files=options.env_files,
                paths=(self.root.path, self.root.given) if mask_root else (),
            )

    def _writer(self, command: Command, sandbox: str | None, cwd: str) -> Writer:
        """Describe to the guard what a run can change."""
        absolute = self._planner.absolute
        writable = [*map(absolute, command.writable)]
        by_names = sandbox == "sandbox-exec"
        return Writer(
            confinement="names" if by_names else "mounts" if sandbox else "none",
            background=command.background,
            outside=[
                self.folders.of_all_projects,
                *map(absolute, self.policy.write_paths),
                *writable,
            ],
            exposed=[path for path in writable if within(path, self._path)],
            frozen=[path for path in map(absolute, command.frozen) if os.path.exists(path)],
            git="checkout" if command.checks_out else "data" if writable else None,
            cwd=cwd,
        )

    def _folder(self, cwd: StrPath) -> str:
        if not os.path.isdir(self._path):
            raise CommandError("The project folder no longer exists.")
        try:
            folder = self.root.resolve(cwd)
        except OSError as error:
            if error.errno and error.errno not in _BAD_PATH:
                raise
            raise InvalidCommandError(f"The working folder cannot be used: {error}") from error
        if not folder.is_dir():
            name = os.fspath(folder.relative_to(self._path))
            raise InvalidCommandError(
                f"The working folder {name!r} is not a folder in the project."
            )
        return str(folder)

    def _sandbox(self, command: Command) -> tuple[str | None, Spawn]:
        if command.confinement == "never" or not self.policy.confine:
            return None, Supervised
        home = os.path.realpath(os.path.expanduser("~"))
        if command.confinement == "required" and within(home, self._path):
            opened = map(self._planner.absolute, self.policy.write_paths)
            if not any(within(home, os.path.realpath(path)) for path in opened):
                raise SandboxUnavailableError(
                    "Project code is not run, because the project folder holds the whole home "
                    "folder, with its keys and shell start-up files. The operator can choose the "
                    'project\'s own folder as the root, or accept this with `write_paths = ["~"]`. '
                    + OPT_OUT
                )
        try:
            return self._sandboxes.choose()
        except SandboxUnavailableError:
            if command.confinement == "required":
                raise
            return None, Supervised


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Report a failure of the system by its reason alone, since its file name is the host's."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"Could not run the command: {error.strerror or error}.") from error
