"""One project's npm: from a parsed command to what the executor runs, and back."""

import contextlib
import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from toolcall_command_executor import (
    Command,
    CommandError,
    Executor,
    InvalidCommandError,
    Outcome,
    Output,
    ProgramNotFoundError,
    Redactor,
    SandboxPolicy,
    SandboxUnavailableError,
    diagnose,
    find_program,
)
from toolcall_command_executor.managers import npm as npmrc
from toolcall_safe_path import PathPolicy, Root
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Project,
    ToolConfigurationError,
    ToolExecutionError,
)

from . import _output
from ._parser import Invocation, parse
from ._prefix import pinned_prefix, projects_around
from ._settings import NpmSettings
from ._vocabulary import INSTALLS

# Variables, so that an npm which a script starts is quiet too.
_QUIET = {"fund": "false", "update-notifier": "false", "progress": "false", "color": "false"}
# Git's hooks and settings are read-only, so their installers are told not to try.
_NO_HOOKS = {"HUSKY": "0", "SKIP_INSTALL_SIMPLE_GIT_HOOKS": "1"}
# lefthook has no such switch, but an empty configuration leaves it nothing to install.
_NO_LEFTHOOK = {"LEFTHOOK_CONFIG": "~/lefthook.yml"}
# Whoever sets these chooses who can read a request, and so its credentials.
_ROUTE = {"proxy": "null", "https-proxy": "null", "strict-ssl": "true"}
# npm 12 runs a project's .npm-extension file inside its own process, even for `ls`. As a variable
# this outranks the project's .npmrc, and an older npm accepts it.
_NO_EXTENSION = {"ignore-extension": "true"}
_EXTENSION_SKIPPED = (
    "The project's .npm-extension file was not run: npm would run it beside the user's "
    "credentials (pass_credentials), or outside a sandbox."
)
_PROJECT_FILES = ("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc")


# The npm interface reports both as execution errors. The first base says who can act.
class FolderError(InvalidToolCallError, ToolExecutionError):
    """The model named a folder that cannot be used."""


class SetupError(ToolConfigurationError, ToolExecutionError):
    """The root, npm or a sandbox is missing."""


@attrs.frozen
class Plan:
    """A command that is ready to run, and how to show it."""

    command: Command
    shown: str
    folder: str
    credentials_held: bool
    notes: tuple[str, ...]


class Npm:
    """What `npm_tool` and `npm_job` share."""

    def __init__(self, settings: NpmSettings, project: Project) -> None:
        self.settings = settings
        try:
            self._root = Root(settings.base_path.expanduser(), project[PathPolicy])
        except OSError as error:
            raise SetupError(f'base_path "{settings.base_path}" is not a directory.') from error
        self.executor = Executor(
            self._root, project[SandboxPolicy], cache="npm", mask_root=settings.sanitize_base_path
        )

    def parse(self, command: str) -> Invocation:
        return parse(command, safe_mode=self.settings.safe_mode)

    def plan(self, call: Invocation, cwd: str, timeout: float | None, context: Context) -> Plan:
        """Check the folders and decide npm's configuration. Call it inside `tool_errors`."""
        root, settings = self._root.path, self.settings
        folder = self._folder(cwd)
        projects = projects_around(root, folder)
        for path in call.folders:
            self._inside(os.path.join(projects[0] if projects else folder, path), f'"{path:.200}"')
        harmless = call.runs_no_code and not self._links_out(projects)
        no_sandbox = harmless and not diagnose(self.executor.policy, root)[0]
        command, credentials_held = self._configured(call, no_sandbox=no_sandbox)
        command = attrs.evolve(
            command,
            cwd=folder.relative_to(root),
            timeout=timeout,
            read_only=call.read_only,
            confinement="preferred" if harmless else "required",
        )

        def ask_npm() -> Path:
            question = attrs.evolve(
                command, argv=[*command.argv, "prefix"], raw_stdout=True, max_output=10_000
            )
            answer = self.executor.run(question, cancelled=context.cancelled)
            return Path(answer.stdout.rstrip("\n"))

        prefix = pinned_prefix(root, folder, ask_npm)
        argv = [*command.argv, *([f"--prefix={prefix}"] if prefix else []), *call.argv]
        # Whoever asks for a log level gets the log as it is.
        verbatim = call.flags.get("loglevel", "silent") not in ("silent", "error")
        command = attrs.evolve(command, argv=argv, compact=None if verbatim else _output.compact)
        if not settings.sanitize_base_path:
            shown, where = shlex.join([settings.npm_path, *call.words]), str(folder)
        else:
            redactor = Redactor(paths=(root, self._root.given))
            shown, where = redactor.redact(shlex.join(["npm", *call.words])), str(command.cwd)
        skipped = npmrc.as_variables(_NO_EXTENSION).items() <= command.env.items() and any(
            any(project.glob(".npm-extension.[cm]js")) for project in projects
        )
        notes = (_EXTENSION_SKIPPED,) if skipped else ()
        return Plan(command, shown, where, credentials_held, notes)

    def streams(self, output: Output) -> dict[str, Any]:
        """Return the `stdout` and `stderr` of a result."""
        streams = {"stdout": output.stdout, "stderr": output.stderr}
        if self.settings.sanitize_base_path:
            cache = str(self.executor.cache)
            return {name: text.replace(cache, "~/.cache") for name, text in streams.items()}
        return streams

    def notes(self, plan: Plan, outcome: Outcome) -> list[str]:
        return [
            *plan.notes,
            *outcome.notes,
            *_output.notes(
                f"{outcome.stdout}\n{outcome.stderr}",
                credentials_passed=self.settings.pass_credentials,
                credentials_held=plan.credentials_held,
            ),
        ]

    def _configured(self, call: Invocation, *, no_sandbox: bool) -> tuple[Command, bool]:
        """Return npm with its settings but no subcommand, and whether the user has credentials."""
        root, settings = self._root.path, self.settings
        program = find_program(settings.npm_path, root)
        if program is None:
            raise SetupError("npm was not found. The operator can install it, or set npm_path.")

        user = npmrc.load(program, find_program("node", root))
        cache = self.executor.cache
        # On the command line, these outrank the project's .npmrc.
        pinned = {
            "userconfig": "~/.npmrc",
            "globalconfig": "~/.npmrc-global",
            "cache": str(cache / "npm"),
            "logs-dir": str(cache / "npm/_logs"),
            "global": "false",
            "location": "user",
            "git": "git",
        }
        credentials = user.credentials if settings.pass_credentials and call.uses_registry else {}
        variables = user.variables | _QUIET
        if credentials:
            # A pipe can be read once. npm does so before it starts any install script.
            pinned["globalconfig"] = "/dev/stdin"
            variables |= {key: user.get(key, default) for key, default in _ROUTE.items()}
        if credentials or no_sandbox:
            variables |= _NO_EXTENSION
        # npm stores the first globalconfig that it meets as a mere default. The second one counts.
        variables["globalconfig"] = pinned["globalconfig"]

        # Not where a test follows, which may use `lefthook run`.
        installs = call.name in INSTALLS and not call.name.endswith("test")

        command = Command(
            [program, *(f"--{key}={value}" for key, value in pinned.items())],
            env=npmrc.as_variables(variables) | _NO_HOOKS | (_NO_LEFTHOOK if installs else {}),
            max_output=settings.max_output_length,
            stdin=npmrc.as_file(credentials),
            home_files={".npmrc": npmrc.as_file(user.files), "lefthook.yml": "{}\n"},
            # Node keeps npm's compiled code there, which saves a tenth of a short call. Scripts
            # can write to it, so an npm that holds credentials starts without.
            temp_links={} if credentials else {"node-compile-cache": cache},
            read_paths=npmrc.paths_in(user.files | user.variables | credentials),
            # The global one lies in Node's installation, which is readable.
            hidden_paths=user.sources,
            secrets=user.secrets,
        )
        return command, bool(user.credentials)

    def _folder(self, cwd: str) -> Path:
        label = f'cwd "{cwd:.200}"'
        folder = self._inside(cwd or ".", label)
        status = self._root.stat(folder)
        if status is None or not stat.S_ISDIR(status.st_mode):
            raise FolderError(f"{label} is not an existing folder of the project.")
        return folder

    def _inside(self, path: str, label: str) -> Path:
        try:
            return self._root.resolve(path)
        except OSError as error:
            reason = error.strerror or error
            raise FolderError(f"{label} must be a folder inside the project. {reason}") from error

    def _links_out(self, projects: list[Path]) -> bool:
        """Whether npm, with no sandbox around it, would be led to a file outside the project."""
        try:
            for folder in projects:
                for name in _PROJECT_FILES:
                    self._root.resolve(folder / name)
        except OSError:
            return True
        return False


@contextlib.contextmanager
def tool_errors() -> Iterator[None]:
    """Turn the executor's errors into those of a tool."""
    try:
        yield
    except InvalidCommandError as error:
        raise FolderError(str(error)) from error
    except (ProgramNotFoundError, SandboxUnavailableError) as error:
        raise SetupError(str(error)) from error
    except CommandError as error:
        raise ToolExecutionError(str(error)) from error
    except OSError as error:
        raise ToolExecutionError(f"npm could not run: {error.strerror or error}") from error
