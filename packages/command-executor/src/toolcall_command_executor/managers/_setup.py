"""Give a command what the user's package managers need in the project's lasting home."""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from .._command import Command, Outcome
from .._environment import find_program
from .._executor import Executor
from .._explain import GIT_IS_READ_ONLY
from . import _bun, _git, _pnpm, _python, _safety, _yarn, composer, npm
from ._files import MALFORMED, as_references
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
    "TERM": "dumb",
    # Under CI=true, pnpm 11 and later would refuse to update the lock file.
    "pnpm_config_frozen_lockfile": "false",
}
# pnpm downloads the version that a project pins into its home, which is read-only if it is on PATH.
_PRIVATE_PLACES = {"XDG_CONFIG_HOME": "~/.config", "PNPM_HOME": "~/.pnpm"}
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
_STASHING = re.compile(r"\bgit\b[^;&|\n]{0,200} stash\b(?! +(?:list|show))")


@attrs.frozen
class Prepared:
    """A command that is ready to run.

    Attributes:
        command: What the executor runs.
        finish: Call it with the outcome. It hands the project back to the person's own package
            manager, and returns notes for the model.
    """

    command: Command
    finish: Callable[[Outcome], list[str]]


def npm_variables(user: npm.UserConfig) -> dict[str, str]:
    """Return the variables for every npm in a run, also one that a script starts."""
    return npm.as_variables(user.variables | _QUIET | {"cache": "~/.cache/npm"}) | _NO_HOOKS


def hook_notes(output: str) -> list[str]:
    """Return a note if the output shows that git hooks were not installed."""
    if _HOOKS_REFUSED.search(output) and re.search("npm (?:error|ERR!)|ELIFECYCLE", output):
        advice = 'If an install failed for that, add --ignore-scripts, then run "rebuild".'
        return [f"{_HOOKS_LEFT} {advice}"]
    return [_HOOKS_LEFT] if _HOOKS_SKIPPED.search(output) else []


class PackageManagers:
    """Sets up one project's runs as the user's own terminal is, but without their credentials.

    The user's settings are read again for each run, except git's, which are read once.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._root = executor.root
        self._archives: _yarn.KnownArchives = {}

    def prepare(self, command: Command, user: npm.UserConfig | None = None) -> Prepared:
        """Return the command as a lasting run with the user's registries, stores and caches.

        The command's own variables and files outrank ours. `user` is npm's configuration, if the
        caller has already read it.
        """
        passed = self._executor.environment() if self._executor.policy.pass_env else {}
        if not self._executor.policy.confine and "HOME" in passed:
            # The operator has given programs the real home folder, with all that it holds.
            return Prepared(
                attrs.evolve(command, env=_NO_PROMPTS | dict(command.env)), lambda _: []
            )
        user = user or self._npm()
        pnpm, yarn, php = _pnpm.settings(), _yarn.settings(passed), _composer(self._root.path)
        folders = folders_up(self._root.path, self._root.path / command.cwd)
        store = _pnpm.Store(self._executor, pnpm, folders)
        cache = _yarn.GlobalFolder(self._executor, yarn["globalFolder"], self._archives)
        store.enter(" ".join(command.argv))
        cache.enter(folders)

        git_files, git_env = self._git_setup
        files = {
            ".npmrc": npm.as_file(user.files | as_references(user.credentials, passed)),
            **_pnpm.home_files(pnpm, store.in_sandbox),
            **_yarn.home_files(yarn | {"globalFolder": cache.in_sandbox}, _yarn.yarn_1_settings()),
            **_bun.home_files(_bun.settings()),
            **php.home_files(),
            **_python.home_files(),
            **git_files,
        }
        # The global npmrc is hidden for its credentials, and its settings are in the private one.
        env = npm_variables(user) | php.env | git_env | _NO_PROMPTS | _PRIVATE_PLACES
        certificates = [yarn.get("httpsCaFilePath", ""), *php.read_paths]
        prepared = attrs.evolve(
            command,
            env=env | dict(command.env),
            lasting=True,
            lasting_paths=[*command.lasting_paths, store.users, cache.users],
            programs=[*command.programs, *_PROGRAMS],
            home_files=files | dict(command.home_files),
            read_paths=[
                *command.read_paths,
                *npm.paths_in(user.files | user.variables),
                *filter(os.path.isabs, certificates),
                *cache.read_paths,
            ],
            hidden_paths=[*command.hidden_paths, *user.sources],
            secrets=[*command.secrets, *user.secrets, *php.secrets],
        )
        had_lock = self._has_lock()

        def finish(outcome: Outcome) -> list[str]:
            store.leave()
            return [
                *hook_notes(f"{outcome.stdout}\n{outcome.stderr}"),
                *cache.leave(folders),
                *([GIT_IS_READ_ONLY] if _is_refused_stash(command, outcome) else ()),
                *(self._nested_lock_notes() if not had_lock else ()),
            ]

        return Prepared(prepared, finish)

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
            tables += [
                _pnpm.settings(),
                _yarn.settings({}),
                _yarn.yarn_1_settings(),
                _bun.settings(),
            ]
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
    def _git_setup(self) -> tuple[dict[str, str], dict[str, str]]:
        return _git.setup(self._root.path)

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


def _is_refused_stash(command: Command, outcome: Outcome) -> bool:
    """`git stash` fails without a word where it cannot lock the index."""
    failed = outcome.sandbox is not None and outcome.exit_code == 1
    return failed and _STASHING.search(command.argv[-1]) is not None


def _composer(root: Path) -> composer.UserConfig:
    try:
        return composer.load(root)
    except OSError:
        files = {f"{composer.FOLDER}/config.json": MALFORMED}
        return composer.UserConfig(
            {}, None, files, {"COMPOSER_HOME": f"~/{composer.FOLDER}"}, [], []
        )
