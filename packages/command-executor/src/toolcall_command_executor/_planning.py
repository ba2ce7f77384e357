"""Decide what one run gets: its variables, its private folders, and the paths that it may touch."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

import attrs

from toolcall_safe_path import StateError, state_folder

from ._command import Command, StrPath
from ._environment import inside, resolve, scrubbed, within
from ._private import PrivateFolders, put_file, put_link
from ._sandbox.launch import Access, Launch
from ._sandbox.policy import SandboxPolicy
from ._toolchain import Toolchain, add_browsers, find_toolchain, system_paths, system_secrets
from ._worktree import repository_outside


@attrs.define
class Planner:
    """Turns one project's commands into launches.

    Attributes:
        root: The project's real path.
        policy: The operator's settings.
        folders: The project's private folders.
        cache: The name of the one that programs get as their cache, if any.
    """

    root: str
    policy: SandboxPolicy
    folders: PrivateFolders
    cache: str | None
    _has_tidied: bool = attrs.field(default=False, init=False)

    @property
    def has_lasting_paths(self) -> bool:
        """Whether the sandbox can show a private folder at a path of the host's."""
        return self.policy.confine and sys.platform == "linux"

    def plan(
        self, command: Command, program: str, cwd: str, protected: Sequence[str], *, confined: bool
    ) -> Launch:
        """Return the launch, with the lasting folders made ready. It can raise `OSError`."""
        argv, env = [program, *command.argv[1:]], scrubbed(self.policy.pass_env, self.root)
        real_home = command.confinement == "never" or (not confined and "HOME" in env)
        if real_home and not command.home_files:
            env = {"HOME": os.path.expanduser("~"), **env, **command.env}
            return Launch(argv=argv, cwd=cwd, env=env)
        for private in ("HOME", "TMPDIR"):
            env.pop(private, None)
        tools = find_toolchain(program, command.programs, env, self.root)
        # A run that goes without the policy's sandbox must obey nothing that project code wrote.
        lasting = command.lasting and (confined or not self.policy.confine)
        if lasting:
            add_browsers(tools, self.root)
        launch = Launch(
            argv=argv,
            cwd=cwd,
            env={**tools.env, **env, "PATH": tools.search_path, **command.env},
            access=self._access(command, tools, protected) if confined else None,
            publish_ports=command.background,
        )
        if lasting:
            return self._with_lasting_folders(launch, command, tools)
        return self._with_empty_folders(launch, command, tools)

    def absolute(self, path: StrPath) -> str:
        """Return a path of the settings, which may start at `~` or at the root, in full."""
        return os.path.normpath(os.path.join(self.root, os.path.expanduser(path)))

    def _access(self, command: Command, tools: Toolchain, protected: Sequence[str]) -> Access:
        repository = filter(None, [repository_outside(self.root)])
        read = self._outside((*self.policy.read_paths, *command.read_paths, *repository))
        hidden = map(os.path.realpath, self._outside(command.hidden_paths))
        writable = [*filter(self._is_fixed, map(self.absolute, command.writable))]
        frozen = filter(os.path.exists, map(self.absolute, command.frozen))
        return Access(
            root=self.root,
            root_writable=not command.read_only,
            read=[*system_paths(), *tools.paths, *read],
            write=[*self._outside(self.policy.write_paths), *writable],
            protected=[*(path for path in protected if path not in writable), *frozen],
            hidden=[path for path in (*self._always_hidden(), *hidden) if path not in read],
            network=command.network,
        )

    def _with_empty_folders(self, launch: Launch, command: Command, tools: Toolchain) -> Launch:
        links = dict(tools.home_links)
        if self.cache is not None:
            cache = links[".cache"] = str(self.folders.named(self.cache))
            launch = _writing(launch, [cache])
            launch = attrs.evolve(launch, env={"XDG_CACHE_HOME": cache, **launch.env})
        return attrs.evolve(
            launch,
            home_files={**tools.home_files, **command.home_files},
            home_links=links,
            temp_links={name: os.fspath(path) for name, path in command.temp_links.items()},
        )

    def _with_lasting_folders(self, launch: Launch, command: Command, tools: Toolchain) -> Launch:
        if not self._has_tidied:
            self._has_tidied = True
            self.folders.drop_old_temporary_files()
        home, temporary = self.folders.home, self.folders.temporary
        cache = self.folders.named(self.cache or ".cache")
        for name, text in {**tools.home_files, **command.home_files}.items():
            put_file(home, name, text.encode(errors="replace"))
        for name, target in tools.home_links.items():
            # Where the home folder has the real one's path, such a target is mounted in its place.
            if not (self.has_lasting_paths and target == os.path.expanduser(f"~/{name}")):
                in_cache = name.startswith(".cache/")
                put_link(cache if in_cache else home, name.removeprefix(".cache/"), target)

        wanted = [self.absolute(path) for path in command.lasting_paths]
        # A private folder over the project or the home folder would hide them.
        kept = (self.root, os.path.expanduser("~"))
        paths = {
            path: str(self.folders.in_place_of(path))
            for path in wanted
            if not inside(path, self.root) and not any(within(other, path) for other in kept)
        }
        launch = attrs.evolve(
            launch,
            env={"XDG_CACHE_HOME": "~/.cache", **launch.env},
            lasting_home=str(home),
            lasting_temp=str(temporary),
        )
        if self.has_lasting_paths:
            return attrs.evolve(launch, lasting_paths={"~/.cache": str(cache), **paths})
        put_link(home, ".cache", str(cache))
        return _writing(launch, [str(home), str(temporary), str(cache), *paths.values()])

    def _outside(self, paths: Iterable[StrPath]) -> list[str]:
        """Drop what is missing, and what the project could point elsewhere with a link."""
        absolute = map(self.absolute, paths)
        return [path for path in absolute if os.path.exists(path) and not inside(path, self.root)]

    def _is_fixed(self, path: str) -> bool:
        """Whether the path exists, with no link on its way that the project could have set."""
        links = resolve(path)[1]
        return os.path.exists(path) and not any(within(link, self.root) for link in links)

    def _always_hidden(self) -> Iterator[str]:
        """Yield what stays closed even inside a readable folder, such as other projects' files."""
        yield from system_secrets()
        yield str(self.folders.of_all_projects)
        with contextlib.suppress(StateError):
            yield os.path.realpath(state_folder())


def _writing(launch: Launch, paths: list[str]) -> Launch:
    if launch.access is None:
        return launch
    access = attrs.evolve(launch.access, write=[*launch.access.write, *paths])
    return attrs.evolve(launch, access=access)
