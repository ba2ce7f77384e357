"""Run commands in one project, under one policy."""

import contextlib
import errno
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from toolcall_safe_path import Root, StateError, Workspace, state_folder
from toolcall_safe_path.masking import Redactor
from toolcall_safe_path.protection import Guard

from ._command import Command, Outcome, StrPath
from ._environment import find_program, inside, scrubbed, within
from ._errors import (
    CommandError,
    InvalidCommandError,
    ProgramNotFoundError,
    SandboxUnavailableError,
)
from ._process import Process
from ._sandbox import choice
from ._sandbox.launch import Access, Launch, Spawn
from ._sandbox.policy import SandboxPolicy
from ._supervised import Supervised
from ._toolchain import find_toolchain, system_paths, system_secrets

_DEFAULT_POLICY = SandboxPolicy()
_BAD_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES)


class Executor:
    """Runs programs in a project. It holds nothing open, and is safe to share among threads.

    Args:
        root: The project, with its secret and protected paths.
        policy: The operator's settings.
        cache: A name, such as "npm", for a folder that programs keep between runs.
        mask_root: Show the project's path as `.` in output.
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
        self._path = str(self.root.path)
        self._cache_name = cache
        self._masked_paths = (self.root.path, self.root.given) if mask_root else ()

    def run(
        self,
        command: Command,
        *,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Outcome:
        """Start the command and wait for it. A failure or a timeout is an outcome, not an error."""
        if cancelled and cancelled():
            return Outcome("", "", exit_code=143, ending="cancelled")
        return self.start(command).wait(cancelled=cancelled, progress=progress)

    def start(self, command: Command) -> Process:
        """Start the command, or raise a `CommandError` that says why it cannot run."""
        with _explained():
            cwd = self._folder(command.cwd)
            program = find_program(command.argv[0], self._path)
            if program is None:
                raise ProgramNotFoundError(
                    f"{command.argv[0]} was not found. The operator must install it outside the "
                    "project and put it on PATH, or give its full path."
                )
            sandbox, spawn = self._sandbox(command)
            watched = command.confinement != "never" and not (sandbox and command.read_only)
            guard = self.guard() if watched else None
            launch = self._launch(command, program, cwd, guard, confined=sandbox is not None)
            redactor = self.redactor(
                env_files=command.env_files,
                secrets=command.secrets,
                variables={**command.env, **command.variables},
            )

        def refreshed() -> Redactor:
            # The program may have written a new secret and printed it. The old ones stay masked.
            with _explained():
                self.workspace.secrets.refresh()
            return redactor

        finish = guard.finish if guard else tuple
        return Process(command, launch, spawn, sandbox=sandbox, redactor=refreshed, finish=finish)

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
        with _explained():
            return self.workspace.secrets.redactor(
                secrets=secrets,
                variables=[*self.environment().items(), *(variables or {}).items()],
                env_files=env_files,
                paths=self._masked_paths,
            )

    def guard(self) -> Guard:
        """Start watching for new protected paths, around work that is not a confined run."""
        with _explained():
            return Guard(self.root)

    @property
    def cache(self) -> Path:
        """The cache folder. No other project shares it, since project code can write to it."""
        if self._cache_name is None:
            raise ValueError("This executor was made without a cache.")
        folder = self._caches / self.root.key / self._cache_name
        with _explained():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    @functools.cached_property
    def _caches(self) -> Path:
        # Never below the project, whose code could swap a folder on the way for a link.
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        if os.path.isabs(base) and not inside(folder := f"{base}/toolcall", self._path):
            with contextlib.suppress(OSError):
                os.makedirs(folder, 0o700, exist_ok=True)
                if os.stat(folder).st_uid == os.geteuid() and os.access(folder, os.W_OK):
                    return Path(folder).resolve()
        with _explained():
            spare = tempfile.mkdtemp(prefix="toolcall-cache-")
        weakref.finalize(self, shutil.rmtree, spare, ignore_errors=True)
        return Path(spare).resolve()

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
            opened = (self._absolute(path) for path in self.policy.write_paths)
            if not any(within(home, os.path.realpath(path)) for path in opened):
                raise SandboxUnavailableError(
                    "Project code is not run, because the project folder holds the whole home "
                    "folder, with its keys and shell start-up files. The operator can choose the "
                    'project\'s own folder as the root, or accept this with `write_paths = ["~"]`. '
                    + choice.OPT_OUT
                )
        try:
            return choice.choose(self.policy, self._path)
        except SandboxUnavailableError:
            if command.confinement == "required":
                raise
            return None, Supervised

    def _launch(
        self, command: Command, program: str, cwd: str, guard: Guard | None, *, confined: bool
    ) -> Launch:
        argv, env = [program, *command.argv[1:]], self.environment()
        real_home = command.confinement == "never" or (not confined and "HOME" in env)
        if real_home and not command.home_files:
            env = {"HOME": os.path.expanduser("~"), **env, **command.env}
            return Launch(argv=argv, cwd=cwd, env=env)
        for private in ("HOME", "TMPDIR"):
            env.pop(private, None)
        tools = find_toolchain(program, env, self._path)
        env, links, cache = tools.env | env, dict(tools.home_links), []
        if self._cache_name is not None:
            cache = [str(self.cache)]
            env["XDG_CACHE_HOME"] = links[".cache"] = cache[0]
        access = None
        if confined:
            read = self._outside((*self.policy.read_paths, *command.read_paths))
            hidden = map(os.path.realpath, self._outside(command.hidden_paths))
            access = Access(
                root=self._path,
                root_writable=not command.read_only,
                read=[*system_paths(), *tools.paths, *read],
                write=[*self._outside(self.policy.write_paths), *cache],
                protected=[str(path) for path in guard.paths] if guard else [],
                hidden=[path for path in (*self._private_paths(), *hidden) if path not in read],
            )
        return Launch(
            argv=argv,
            cwd=cwd,
            env={**env, **command.env},
            home_files={**tools.home_files, **command.home_files},
            home_links=links,
            temp_links={name: os.fspath(path) for name, path in command.temp_links.items()},
            access=access,
        )

    def _absolute(self, path: StrPath) -> str:
        return os.path.normpath(os.path.join(self._path, os.path.expanduser(path)))

    def _outside(self, paths: Iterable[StrPath]) -> list[str]:
        """Drop what is missing, and what the project could point elsewhere with a link."""
        absolute = map(self._absolute, paths)
        return [path for path in absolute if os.path.exists(path) and not inside(path, self._path)]

    def _private_paths(self) -> Iterator[str]:
        """What stays closed even inside a readable folder: it holds other projects' files."""
        yield from system_secrets()
        yield str(self._caches)
        with contextlib.suppress(StateError):
            yield os.path.realpath(state_folder())


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Report a failure of the system by its reason alone, since its file name is the host's."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"Could not run the command: {error.strerror or error}.") from error
