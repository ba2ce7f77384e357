"""One project's npm: from a parsed command to what the executor runs, and back."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from toolcall_command_executor import Command, Outcome, Output, Redactor, diagnose, find_program
from toolcall_command_executor.managers import (
    Manager,
    Prepared,
    hook_notes,
    manager_of,
    npm_variables,
)
from toolcall_command_executor.managers import npm as npmrc
from toolcall_command_executor.tools import FolderError, Programs, SetupError
from toolcall_spi import Context

from . import _other_managers, _output
from ._parser import Invocation, parse
from ._prefix import pinned_prefix, projects_around
from ._settings import NpmSettings
from ._vocabulary import INSTALLS

# An empty configuration leaves lefthook no git hooks to install.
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


@attrs.frozen
class Plan:
    """A command that is ready to run.

    Attributes:
        command: What the executor runs.
        fields: The result's `command` and `workingDirectory`.
        explain: Returns notes on its outcome.
    """

    command: Command
    fields: dict[str, str]
    explain: Callable[[Outcome], list[str]]


class Npm:
    """What `npm_tool` and `npm_job` share."""

    def __init__(self, settings: NpmSettings, programs: Programs) -> None:
        self.settings = settings
        self._programs = programs
        self._root = programs.root
        self._executor = programs.executor

    def parse(self, command: str) -> Invocation:
        """Read the model's command, or raise `InvalidToolCallError`."""
        return parse(command, safe_mode=self.settings.safe_mode)

    def plan(self, call: Invocation, cwd: str, context: Context) -> Plan:
        """Check the call and decide npm's configuration. Call it inside `Programs.call`."""
        root, folder = self._root.path, self._programs.folder(cwd)
        projects = projects_around(root, folder)
        for path in call.folders:
            self._inside(os.path.join(projects[0] if projects else folder, path), f'"{path:.200}"')
        if _other_managers.changes_dependencies(call):
            self._require_own_project(call, folder)
        program = find_program(self.settings.npm_path, root)
        if program is None:
            raise SetupError(
                f"npm was not found as {self.settings.npm_path!r}. The operator can install it, or "
                "set npm_path."
            )
        node = find_program(f"{os.path.dirname(program)}/node") or find_program("node", root)
        user = npmrc.load(program, node)
        self._programs.managers.check_flags(call.own_flags(), user)

        harmless = call.runs_no_code and not self._links_out(projects)
        no_sandbox = harmless and not diagnose(self._executor.policy, root)[0]
        base = Command(
            [program],
            cwd=folder.relative_to(root),
            max_output=self.settings.max_output_length,
            mask_root=self.settings.sanitize_base_path,
            read_only=call.read_only,
            confinement="preferred" if harmless else "required",
        )
        prepared = self._configured(base, call, user, no_sandbox=no_sandbox)
        command = prepared.command

        def ask_npm() -> Path:
            argv = [*command.argv, "prefix"]
            question = attrs.evolve(command, argv=argv, raw_stdout=True, max_output=10_000)
            answer = self._executor.run(question, cancelled=context.cancelled)
            return Path(answer.stdout.rstrip("\n"))

        prefix = pinned_prefix(root, folder, ask_npm)
        argv = [*command.argv, *([f"--prefix={prefix}"] if prefix else []), *call.argv]
        # Whoever asks for a log level gets the log as it is.
        verbatim = call.flags.get("loglevel", "silent") not in ("silent", "error")
        command = attrs.evolve(command, argv=argv, compact=None if verbatim else _output.compact)
        skipped = npmrc.as_variables(_NO_EXTENSION).items() <= command.env.items() and any(
            any(project.glob(".npm-extension.[cm]js")) for project in projects
        )

        def explain(outcome: Outcome) -> list[str]:
            notes = [_EXTENSION_SKIPPED] if skipped else []
            notes += prepared.finish(outcome)
            notes += _output.credential_notes(
                f"{outcome.stdout}\n{outcome.stderr}",
                credentials_passed=self.settings.pass_credentials,
                credentials_held=bool(user.credentials),
            )
            manager = None if outcome.ok else self._other_manager(folder)
            if manager and outcome.ending == "exited":
                notes.append(
                    f"This project uses {manager.name} ({manager.evidence}). If npm did not find "
                    f"its packages, run the command with {manager.name} instead."
                )
            return notes

        return Plan(command, self._fields(call, folder), explain)

    def streams(self, output: Output) -> dict[str, Any]:
        """Return the `stdout` and `stderr` of a result."""
        streams = {"stdout": output.stdout, "stderr": output.stderr}
        if self.settings.sanitize_base_path:
            # The first is its path in an empty home folder, and the second in the lasting one.
            for cache in (str(self._executor.cache), os.path.expanduser("~/.cache")):
                streams = {name: text.replace(cache, "~/.cache") for name, text in streams.items()}
        return streams

    def _fields(self, call: Invocation, folder: Path) -> dict[str, str]:
        if not self.settings.sanitize_base_path:
            shown = shlex.join([self.settings.npm_path, *call.words])
            return {"command": shown, "workingDirectory": str(folder)}
        redactor = Redactor(paths=(self._root.path, self._root.given))
        return {
            "command": redactor.redact(shlex.join(["npm", *call.words])),
            "workingDirectory": str(folder.relative_to(self._root.path)),
        }

    def _other_manager(self, folder: Path) -> Manager | None:
        manager = manager_of(self._root, folder)
        return manager if manager and manager.name != "npm" else None

    def _require_own_project(self, call: Invocation, folder: Path) -> None:
        manager = self._other_manager(folder)
        if manager:
            has_shell = "shell" in self._programs.project.tools
            _other_managers.refuse_other_manager(call, manager, has_shell=has_shell)
        _other_managers.refuse_nested_lock(self._root.path)

    def _configured(
        self, base: Command, call: Invocation, user: npmrc.UserConfig, *, no_sandbox: bool
    ) -> Prepared:
        """Return npm with its settings but no subcommand."""
        # On the command line, these outrank the project's .npmrc.
        pinned = {
            "userconfig": "~/.npmrc",
            "globalconfig": "~/.npmrc-global",
            "cache": "~/.cache/npm",
            "logs-dir": "~/.cache/npm/_logs",
            "global": "false",
            "location": "user",
            "git": "git",
        }
        passes = self.settings.pass_credentials and call.uses_registry
        credentials = user.credentials if passes else {}
        variables: dict[str, npmrc.Value] = {}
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

        command = attrs.evolve(
            base,
            argv=[*base.argv, *(f"--{key}={value}" for key, value in pinned.items())],
            env=npm_variables(user)
            | npmrc.as_variables(variables)
            | (_NO_LEFTHOOK if installs else {}),
            stdin=npmrc.as_file(credentials),
            home_files={".npmrc": npmrc.as_file(user.files), "lefthook.yml": "{}\n"},
            read_paths=npmrc.paths_in(user.files | user.variables | credentials),
            # The global one lies in Node's installation, which is readable.
            hidden_paths=user.sources,
            secrets=user.secrets,
        )
        if credentials or no_sandbox:
            # Project code writes to the lasting folders, where Node also keeps npm's compiled code.
            return Prepared(command, lambda outcome: hook_notes(outcome.stdout + outcome.stderr))
        return self._programs.managers.prepare(command, user)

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
