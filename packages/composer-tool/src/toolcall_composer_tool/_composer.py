"""Carry out one call of the `composer` tool."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from toolcall_command_executor import (
    Command,
    CommandError,
    Executor,
    InvalidCommandError,
    Outcome,
    SandboxPolicy,
    shorten,
)
from toolcall_safe_path import OutsideRootError, Root
from toolcall_spi import Context, InvalidToolCallError, ToolExecutionError

from . import _backups, _home, _manifest, _output, _plan
from ._manifest import LOCK, MANIFEST, Manifest, ManifestError, section
from ._operations import Operation, Prohibits, Remove, Require, RunScript
from ._settings import ComposerSettings

_MAX_LOCK_BYTES = 64 << 20
_MAX_RAW_BYTES = 1 << 20
_UNLOCKED = contextlib.nullcontext()


@attrs.frozen
class Composer:
    settings: ComposerSettings
    root: Root
    policy: SandboxPolicy
    executor: Executor

    def call(self, operation: Operation, context: Context) -> dict[str, Any]:
        call = _Call(self, operation, context)
        try:
            ok = call.perform()
        except InvalidCommandError as error:
            raise InvalidToolCallError(call.explain(error)) from error
        except (CommandError, OSError) as error:
            raise ToolExecutionError(call.explain(error)) from error
        return call.result(ok)


class _Call:
    """Gathers the output of a call's runs, and our own notes on them."""

    def __init__(self, composer: Composer, operation: Operation, context: Context) -> None:
        self._settings, self._root = composer.settings, composer.root
        self._policy, self._executor = composer.policy, composer.executor
        self._operation, self._context = operation, context
        self._manifest: Manifest | None = None
        self._spent = 0.0
        self._stdout = self._stderr = ""
        self._notes: list[str] = []

    def perform(self) -> bool:
        changes = self._operation.effect == "changes" and not self._operation.is_dry_run
        with self._root.lock(cancelled=self._context.cancelled) if changes else _UNLOCKED:
            self._notes += _backups.interrupted(self._root)
            if self._operation.effect != "cache" and (problems := self._inspect()):
                self._notes += problems
                return False
            return self._change() if changes else self._query()

    def result(self, ok: bool) -> dict[str, Any]:
        mode, limit = self._settings.output_capture_mode, self._settings.max_output_length
        stdout = self._stdout if mode in ("FULL", "STDOUT_ONLY") else ""
        stderr = self._stderr if mode in ("FULL", "STDERR_ONLY") else ""
        parts = [shorten(stderr, limit).rstrip(), *dict.fromkeys(self._notes)]
        return {
            "operation": self._operation.name,
            "status": "SUCCESS" if ok else "FAILURE",
            "stdout": shorten(stdout, limit),
            "stderr": "\n".join(filter(None, parts)),
        }

    def explain(self, error: Exception) -> str:
        reason = getattr(error, "strerror", None) or error
        failure = f'Composer operation "{self._operation.name}" failed: {reason}'
        return "\n".join([failure, *self._notes])

    @property
    def _data(self) -> dict[str, Any]:
        return self._manifest.data if self._manifest else {}

    def _inspect(self) -> list[str]:
        """Read composer.json, and return why Composer should not start."""
        if (content := _manifest.load(self._root)) is None:
            return []
        text, problem = _manifest.decode(content)
        if problem:
            return [problem]
        try:
            self._manifest = Manifest(text)
        except ManifestError as error:
            return [str(error)]
        return [*self._unreachable_folders()]

    def _unreachable_folders(self) -> Iterator[str]:
        """In the sandbox's private /tmp or home, an install would succeed and then vanish."""
        operation = self._operation
        if not self._policy.confine or operation.read_only or isinstance(operation, RunScript):
            return
        base = self._root.path
        writable = [base, *(_real(base, path) for path in self._policy.write_paths)]
        config = section(self._data, "config")
        vendor = str(config.get("vendor-dir", "vendor"))
        binaries = str(config.get("bin-dir", vendor)).replace("{$vendor-dir}", vendor)
        for key, folder in (("vendor-dir", vendor), ("bin-dir", binaries)):
            # Composer expands these to its private home, or to any variable.
            expanded = re.match(r"~/|[$%{]", folder) or "\0" in folder
            if expanded or not any(map(_real(base, folder).is_relative_to, writable)):
                yield (
                    f'"config.{key}" leads outside the project, where Composer may not write. '
                    "Make it a folder inside, or an absolute or relative path that the operator "
                    'lists in the project setting "write_paths".'
                )
                return

    def _query(self) -> bool:
        operation = self._operation
        if isinstance(operation, Prohibits) and not (operation.constraint or "").strip():
            # Composer insists on a version, and the usual question is about the newest.
            arguments = ["show", "--all", "--format=json", "--", operation.package]
            shown = self._execute(arguments, raw=True)
            if not (shown.ok and (version := _plan.newest_version(shown.stdout))):
                self._record(attrs.evolve(shown, stdout=""))
                self._notes.append('No version of the package was found. Send "constraint".')
                return False
            self._notes.append(f"Checked against {version}, the newest version that was found.")
            operation = attrs.evolve(operation, constraint=version)
        return all(map(self._run, _plan.steps(operation, self._data)))

    def _change(self) -> bool:
        steps = _plan.steps(self._operation, self._data)
        if self._settings.config_patch_mode == "PERMANENT":
            patches = _plan.patch_steps(self._settings.allow_plugins, self._data)
            # `config` needs a composer.json, and `require` makes one.
            steps = patches + steps if self._manifest else steps + patches
        snapshot = _backups.begin_change(self._root) if self._settings.backup_enabled else None
        ok = False
        try:
            ok = all(map(self._run, steps))
        finally:
            if snapshot and ok:
                snapshot.discard()
            elif snapshot:
                self._notes.append(_backups.roll_back(snapshot))
        if not ok and ("Package operations:" in self._stderr or self._was_cut):
            self._notes.append('vendor/ may no longer match composer.lock. Run "install".')
        return ok

    @property
    def _was_cut(self) -> bool:
        return " bytes omitted" in self._stderr

    def _run(self, arguments: Sequence[str]) -> bool:
        return self._record(self._execute(arguments))

    def _record(self, outcome: Outcome) -> bool:
        operation, settings = self._operation, self._settings
        self._stdout += outcome.stdout
        removed = _plan.removed_first(operation, self._data)
        self._stderr += _output.drop_untrue(
            outcome.stderr, dry_run=operation.is_dry_run, removed=removed
        )
        answered = operation.is_answered(f"{outcome.stdout}\n{outcome.stderr}")
        ok = outcome.ok or (answered and (outcome.ending, outcome.exit_code) == ("exited", 1))
        if ending := _output.ending(outcome.ending, settings):
            self._notes.append(ending)
        if not ok:
            self._notes += _output.advice(outcome.stderr, settings)
            if self._manifest and "does not match the expected JSON schema" in outcome.stderr:
                self._notes += self._manifest.problems()
        self._notes += outcome.notes
        return ok

    def _execute(self, arguments: Sequence[str], *, raw: bool = False) -> Outcome:
        operation, settings = self._operation, self._settings
        home = _home.Home(settings, self._executor.cache / "composer")
        auth = ""
        # A link to the user's own auth.json is common. The sandbox hides its target.
        with contextlib.suppress(OutsideRootError):
            auth = self._read("auth.json", _manifest.MAX_BYTES)
        secrets = [
            *home.secrets,
            *_home.credentials(_home.parse(auth)),
            *_home.credentials(section(self._data, "config")),
        ]
        columns = _output.SCRIPT_COLUMNS if isinstance(operation, RunScript) else _output.COLUMNS
        env = home.env | {
            "COMPOSER": "",
            # As root, Composer would skip plugins. The sandbox is what holds them in.
            "COMPOSER_ALLOW_SUPERUSER": "1",
            "COLUMNS": str(columns),
        }
        options = ["--no-ansi"]
        if settings.non_interactive_enforced:
            options.append("--no-interaction")
            env |= {"COMPOSER_NO_INTERACTION": "1", "GIT_TERMINAL_PROMPT": "0"}
        if operation.read_only:
            # Plugins shape the answer, so they run if the sandbox can keep them from writing.
            options += (
                ["--no-scripts"] if self._policy.confine else ["--no-scripts", "--no-plugins"]
            )
        files = home.files
        if (
            operation.is_dry_run
            and isinstance(operation, Require | Remove)
            and self._policy.confine
        ):
            # These two write composer.json even in a dry run, so they get a copy.
            env["COMPOSER"] = f"~/dry-run/{MANIFEST}"
            copies = {
                MANIFEST: _plan.dry_run_manifest(operation, self._data),
                LOCK: self._read(LOCK, _MAX_LOCK_BYTES),
                "auth.json": auth,
            }
            files = files | {f"dry-run/{name}": text for name, text in copies.items() if text}

        def redact(text: str) -> str:
            return self._executor.redactor(secrets=secrets).redact(text)

        limit = settings.hard_timeout_seconds
        command = Command(
            [*settings.program, *options, *arguments],
            env=env,
            timeout=limit and max(limit - self._spent, 0.001),
            idle_timeout=settings.activity_timeout_seconds,
            stop_on=_output.PROMPT if settings.non_interactive_enforced else None,
            max_output=_MAX_RAW_BYTES if raw else settings.max_output_length,
            raw_stdout=raw,
            compact=lambda text: _output.tidy(text, columns, redact),
            home_files=files,
            read_paths=home.read_paths,
            read_only=operation.read_only or operation.effect == "cache",
            secrets=secrets,
        )
        started = time.monotonic()
        outcome = self._executor.run(
            command, cancelled=self._context.cancelled, progress=self._context.progress
        )
        self._spent += time.monotonic() - started
        return outcome

    def _read(self, name: str, limit: int) -> str:
        try:
            return self._root.trusted.read(name, limit).decode(errors="replace")
        except FileNotFoundError:
            return ""


def _real(base: Path, path: str | Path) -> Path:
    return Path(os.path.realpath(base / os.path.expanduser(path)))
