"""Build the command for one run of Composer: its options, its private home and its limits."""

from collections.abc import Sequence
from typing import Any

import attrs

from toolcall_command_executor import Command
from toolcall_command_executor.managers import composer as user_settings
from toolcall_command_executor.tools import Programs

from . import _output, _plan
from ._folder import Folder
from ._manifest import LOCK, MANIFEST, MAX_BYTES, section
from ._operations import Operation, Remove, Require, RunScript
from ._settings import ComposerSettings

_MAX_RAW_BYTES = 1 << 20
_DRY_RUN = "dry-run"


@attrs.frozen
class Launcher:
    """Makes the commands of one call.

    Attributes:
        manifest: The data of composer.json, or an empty dict.
    """

    settings: ComposerSettings
    programs: Programs
    folder: Folder
    operation: Operation
    manifest: dict[str, Any]

    def command(self, arguments: Sequence[str], timeout: float | None, *, raw: bool) -> Command:
        """Return the command. With `raw`, its stdout is for parsing and not for the model."""
        settings, operation = self.settings, self.operation
        user = user_settings.load(self.folder.root.path, pass_credentials=settings.pass_credentials)
        auth = self.folder.text("auth.json", MAX_BYTES)
        secrets = [
            *user.secrets,
            *user_settings.credentials(user_settings.parse(auth)),
            *user_settings.credentials(section(self.manifest, "config")),
        ]
        columns = _output.SCRIPT_COLUMNS if isinstance(operation, RunScript) else _output.COLUMNS
        env = user.env | {"COMPOSER": "", "COLUMNS": str(columns)}
        if settings.non_interactive_enforced:
            env |= {"COMPOSER_NO_INTERACTION": "1", "GIT_TERMINAL_PROMPT": "0"}
        files = user.home_files(self._plugin_rules(user.config))
        if operation.is_dry_run and isinstance(operation, Require | Remove) and self._is_confined:
            # These two write composer.json even in a dry run, so they get a copy.
            env["COMPOSER"] = f"~/{_DRY_RUN}/{MANIFEST}"
            copies = {
                MANIFEST: _plan.dry_run_manifest(operation, self.manifest),
                LOCK: self.folder.text(LOCK),
                "auth.json": auth,
            }
            files |= {f"{_DRY_RUN}/{name}": text for name, text in copies.items() if text}

        def redact(text: str) -> str:
            return self.programs.executor.redactor(secrets=secrets).redact(text)

        command = Command(
            [*settings.program, *self._options(), *arguments],
            cwd=self.folder.path,
            env=env,
            timeout=timeout,
            idle_timeout=settings.activity_timeout_seconds,
            stop_on=_output.PROMPT if settings.non_interactive_enforced else None,
            max_output=_MAX_RAW_BYTES if raw else settings.max_output_length,
            raw_stdout=raw,
            compact=lambda text: _output.tidy(text, columns, redact),
            home_files=files,
            read_paths=user.read_paths,
            read_only=not operation.writes,
            secrets=secrets,
        )
        if not operation.writes:
            return command
        # Scripts start npm, git and the like. Credentials must not stay in the lasting home.
        prepared = self.programs.managers.prepare(command).command
        if settings.pass_credentials:
            prepared = attrs.evolve(prepared, lasting=False, lasting_paths=())
        if not settings.non_interactive_enforced:
            asking = ("COMPOSER_NO_INTERACTION", "GIT_TERMINAL_PROMPT")
            env = {name: value for name, value in prepared.env.items() if name not in asking}
            prepared = attrs.evolve(prepared, env=env)
        return prepared

    @property
    def _is_confined(self) -> bool:
        return self.programs.executor.policy.confine

    def _options(self) -> list[str]:
        options = ["--no-ansi"]
        if self.settings.non_interactive_enforced:
            options.append("--no-interaction")
        if self.operation.read_only:
            # Plugins shape the answer, so they run if the sandbox can keep them from writing.
            options += ["--no-scripts"] if self._is_confined else ["--no-scripts", "--no-plugins"]
        return options

    def _plugin_rules(self, config: dict[str, Any]) -> dict[str, Any]:
        """Return the operator's plugins as global settings, which rank below the project's own."""
        allowed, rules = self.settings.allow_plugins, config.get("allow-plugins")
        if not allowed or self.settings.config_patch_mode == "SKIP" or rules is True:
            return {}
        # Composer takes the first rule that matches, so these come first and keep their value.
        granted = dict.fromkeys(allowed, True)
        return {"allow-plugins": {**granted, **section(rules), **granted}}
