"""Give a command what npm, pnpm, Yarn, Bun and Composer need in the project's lasting home."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from .._command import Command, Outcome
from .._environment import find_program, within
from .._executor import Executor
from . import _bun, _git, _pnpm, _safety, _yarn, composer, npm
from ._projects import LOCK_FILES, folders_up, workspace_above

# Programs that scripts tend to start. Each may be a link into a folder that is otherwise hidden.
_PROGRAMS = ("node", "npm", "pnpm", "yarn", "bun", "corepack", "php", "composer", "python3", "uv")
_QUIET = {"fund": "false", "update-notifier": "false", "progress": "false", "color": "false"}
# Git's hooks and settings are read-only, so their installers are told not to try.
_NO_HOOKS = {"HUSKY": "0", "SKIP_INSTALL_SIMPLE_GIT_HOOKS": "1"}
_NO_PROMPTS = {
    "COMPOSER_NO_INTERACTION": "1",
    "COREPACK_ENABLE_DOWNLOAD_PROMPT": "0",
    "GIT_EDITOR": "false",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "PIP_NO_INPUT": "1",
    "PYTHONUNBUFFERED": "1",
}
_HOOKS_LEFT = "Git hooks were left alone: they run on the host, so a person has to install them."
_HOOKS_SKIPPED = re.compile(
    r"HUSKY=0 skip install|HUSKY env variable is set to 0|SKIP_INSTALL_SIMPLE_GIT_HOOKS is set"
    r"|sync hooks: (?:no hooks|\N{BALLOT X})"
)
_HOOKS_REFUSED = re.compile(
    r"\.git/hooks/.{0,100}(?:read-only file system|operation not permitted)"
    r"|(?:EROFS|EPERM): .{0,300}\.git/hooks/",
    re.IGNORECASE,
)


@attrs.frozen
class Prepared:
    """A command that is ready to run, and a function that returns notes on its outcome."""

    command: Command
    explain: Callable[[Outcome], list[str]]


def npm_variables(user: npm.UserConfig) -> dict[str, str]:
    """Return the variables for every npm in a run, also one that a script starts."""
    return npm.as_variables(user.variables | _QUIET | {"cache": "~/.cache/npm"}) | _NO_HOOKS


def hook_notes(output: str) -> list[str]:
    """Return a note if the output shows that git hooks were not installed."""
    if _HOOKS_REFUSED.search(output):
        advice = 'If an install failed for that, add --ignore-scripts, then run "rebuild".'
        return [f"{_HOOKS_LEFT} {advice}"]
    return [_HOOKS_LEFT] if _HOOKS_SKIPPED.search(output) else []


class PackageManagers:
    """Sets up one project's runs as the user's own terminal is, but without their credentials.

    The user's settings are read again for each run. A malformed one raises `OSError`.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._root = executor.root
        self._archives: dict[Path, tuple[int, set[str]]] = {}

    def prepare(self, command: Command, user: npm.UserConfig | None = None) -> Prepared:
        """Return the command as a lasting run with the user's registries, stores and caches.

        The command's own variables and files outrank ours. `user` is npm's configuration, if the
        caller has already read it.
        """
        if not self._executor.policy.confine and "HOME" in self._executor.environment():
            # The operator has given programs the real home folder, with all that it holds.
            return Prepared(
                attrs.evolve(command, env=_NO_PROMPTS | dict(command.env)), lambda _: []
            )
        user = user or self._npm()
        pnpm, yarn, php = _pnpm.settings(), _yarn.settings(), composer.load()
        folders = folders_up(self._root.path, self._root.path / command.cwd)
        store, yarn_folder = _pnpm.store(pnpm, self._root, folders), yarn["globalFolder"]
        shared = [path for path in (store, yarn_folder) if not within(path, str(self._root.path))]
        if not self._executor.has_lasting_paths:
            # Only a Linux sandbox can show a private folder at another path.
            private = self._executor.folders.in_place_of
            store = str(private(store)) if store in shared else store
            yarn = yarn | {"globalFolder": str(private(yarn_folder))}
        expected = self._expected_archives(folders)
        if expected:
            _yarn.copy_archives(
                expected, yarn_folder, self._executor.folders.in_place_of(yarn_folder)
            )

        files = {
            ".npmrc": npm.as_file(user.files),
            **_pnpm.home_files(pnpm, store),
            **_yarn.home_files(yarn, _yarn.yarn_1_settings()),
            **_bun.home_files(_bun.settings()),
            **php.home_files(),
            **self._git_files,
        }
        # The global npmrc is hidden for its credentials, and its settings are in the private one.
        env = npm_variables(user) | php.env | _NO_PROMPTS | {"XDG_CONFIG_HOME": "~/.config"}
        certificates = [yarn.get("httpsCaFilePath", ""), *php.read_paths]
        prepared = attrs.evolve(
            command,
            env=env | dict(command.env),
            lasting=True,
            lasting_paths=[*command.lasting_paths, *shared],
            programs=[*command.programs, *_PROGRAMS],
            home_files=files | dict(command.home_files),
            read_paths=[
                *command.read_paths,
                *npm.paths_in(user.files | user.variables),
                *filter(os.path.isabs, certificates),
            ],
            hidden_paths=[*command.hidden_paths, *user.sources],
            secrets=[*command.secrets, *user.secrets, *php.secrets],
        )
        had_lock = self._has_lock()

        def explain(outcome: Outcome) -> list[str]:
            output = f"{outcome.stdout}\n{outcome.stderr}"
            added = self._expected_archives(folders) - expected
            return [
                *hook_notes(output),
                *_store_notes(output),
                *_archive_notes(added, yarn_folder),
                *(self._nested_lock_notes() if not had_lock else ()),
            ]

        return Prepared(prepared, explain)

    def check_flags(self, command_line: str, user: npm.UserConfig | None = None) -> None:
        """Raise `InvalidCommandError` if a flag loosens a safety setting of the user or project.

        With `user`, the command is npm's, and only npm's settings count.
        """
        assignments = _safety.guarded_assignments(command_line)
        if not assignments:
            return
        own = user or self._npm()
        tables: list[dict[str, Any]] = [own.files | own.variables]
        files = [".npmrc"]
        if user is None:
            tables += [_pnpm.settings(), _yarn.settings(), _yarn.yarn_1_settings(), _bun.settings()]
            files += ["pnpm-workspace.yaml", ".yarnrc.yml", "bunfig.toml"]
        for name in files:
            with contextlib.suppress(OSError):
                text = self._root.trusted.read(name, 1 << 20).decode("utf-8-sig", "replace")
                tables.append(_safety.settings_in(text))
        _safety.refuse_loosening(assignments, tables)

    def _npm(self) -> npm.UserConfig:
        root = self._root.path
        return npm.load(find_program("npm", root) or "/usr/bin/npm", find_program("node", root))

    @functools.cached_property
    def _git_files(self) -> dict[str, str]:
        return _git.home_files(self._root.path)

    def _expected_archives(self, folders: list[Path]) -> set[str]:
        for folder in folders:
            with contextlib.suppress(OSError):
                changed = os.lstat(folder / ".pnp.cjs").st_ctime_ns
                if self._archives.get(folder, (0,))[0] != changed:
                    self._archives[folder] = changed, _yarn.archives(self._root, folder)
                return self._archives[folder][1]
        return set()

    def _has_lock(self) -> bool:
        return any(os.path.lexists(self._root.path / name) for name in LOCK_FILES)

    def _nested_lock_notes(self) -> Iterator[str]:
        workspace = workspace_above(self._root.path) if self._has_lock() else None
        if workspace:
            yield (
                f"The project root is one package of the workspace {workspace.name!r}, which the "
                "sandbox hides, so this install left a second lock file. Undo it. The operator "
                "can choose the repository as the root."
            )


def _store_notes(output: str) -> Iterator[str]:
    if "ERR_PNPM_UNEXPECTED_STORE" in output:
        yield (
            "node_modules was installed from a pnpm store that the sandbox cannot use. Run `pnpm "
            "install --force` first, and tell the user to do so too before their next `pnpm add`."
        )


def _archive_notes(added: set[str], users_folder: str) -> Iterator[str]:
    if any(not os.path.exists(f"{users_folder}/cache/{name}") for name in added):
        yield (
            "Yarn downloaded packages into the sandbox's own cache. Tell the user to run `yarn "
            "install` once before their next yarn command."
        )
