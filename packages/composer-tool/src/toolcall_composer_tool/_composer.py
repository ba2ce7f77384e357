"""Carry out one call of the `composer` tool."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import attrs

from toolcall_command_executor import Outcome
from toolcall_command_executor.tools import ProgramCall, Programs, call_timeout
from toolcall_spi import Context

from . import _backups, _manifest, _output, _plan
from ._errors import failing_as
from ._folder import Folder
from ._launch import Launcher
from ._manifest import LOCK, Manifest, ManifestError
from ._operations import Audit, Operation, Prohibits, Require, RunScript
from ._settings import ComposerSettings


def call_composer(
    settings: ComposerSettings, programs: Programs, operation: Operation, context: Context
) -> dict[str, Any]:
    """Return the tool's result. A failure of Composer or of a script is a result, not an error."""
    longest = settings.max_timeout or settings.hard_timeout_seconds
    timeout = call_timeout(operation.timeout, settings.hard_timeout_seconds, longest)
    folder = Folder.of(programs, operation.cwd)
    summary = " ".join([operation.name, *operation.operands()])
    notes: list[str] = []
    with (
        failing_as(operation.name, notes),
        _reserved(folder, operation, context),
        programs.call("composer", summary, context, changes=operation.writes) as call,
    ):
        work = _Work(settings, programs, call, folder, operation, timeout, notes)
        fields = work.result(work.perform())
    return call.result(fields)


def _reserved(
    folder: Folder, operation: Operation, context: Context
) -> contextlib.AbstractContextManager[None]:
    """Keep others from Composer's files during a change, so that no rollback erases a write."""
    if not operation.changes_packages:
        return contextlib.nullcontext()
    paths = [*folder.own_files(), folder.file(folder.vendor())]
    return folder.root.reserve(paths, cancelled=context.cancelled)


@attrs.define
class _Work:
    """The runs of one call, their output, and the tool's own notes on them."""

    _settings: ComposerSettings
    _programs: Programs
    _call: ProgramCall
    _folder: Folder
    _operation: Operation
    _timeout: float | None
    _notes: list[str]
    _manifest: Manifest | None = None
    _spent: float = 0.0
    _stdout: str = ""
    _stderr: str = ""

    def perform(self) -> bool:
        """Run what the operation needs, and tell whether all of it worked."""
        self._notes += _backups.interrupted(self._folder.root)
        if self._operation.effect != "cache":
            problem = self._read_manifest() or self._obstacle()
            if problem:
                self._notes.append(problem)
                return False
        ok = self._change() if self._operation.changes_packages else self._query()
        if not ok and self._manifest is None and self._operation.effect != "cache":
            self._notes.append(self._folder.others())
        return ok

    def result(self, ok: bool) -> dict[str, Any]:
        """Return the four fields that every result has."""
        mode, limit = self._settings.output_capture_mode, self._settings.max_output_length

        def shown(text: str) -> str:
            # Each run's output is within the limit, but that of several together may not be.
            return text if len(text) <= limit else self._call.shown(text, limit)

        stdout = shown(self._stdout) if mode in ("FULL", "STDOUT_ONLY") else ""
        stderr = shown(self._stderr) if mode in ("FULL", "STDERR_ONLY") else ""
        return {
            "operation": self._operation.name,
            "status": "SUCCESS" if ok else "FAILURE",
            "stdout": stdout,
            "stderr": "\n".join(filter(None, [stderr.rstrip(), *dict.fromkeys(self._notes)])),
        }

    @property
    def _data(self) -> dict[str, Any]:
        return self._manifest.data if self._manifest else {}

    def _read_manifest(self) -> str | None:
        """Read composer.json if there is one, and return what is wrong with it."""
        content = self._folder.manifest()
        if content is None:
            return None
        text, problem = _manifest.decode(content)
        try:
            self._manifest = None if problem else Manifest(text)
        except ManifestError as error:
            return str(error)
        return problem

    def _obstacle(self) -> str | None:
        """Return why Composer should not start, although it would report success."""
        operation, policy = self._operation, self._programs.executor.policy
        if self._manifest is None and isinstance(operation, Require) and self._folder.path == ".":
            others = self._folder.others()
            return others and f"{others} To start a project here, write a composer.json first."
        if not policy.confine or not operation.writes or isinstance(operation, RunScript):
            return None
        # In the sandbox's private /tmp or home, an install would succeed and be of no use.
        key = self._folder.unwritable_setting(self._data, policy.write_paths)
        return key and (
            f'"config.{key}" leads outside the project, where Composer may not write. '
            "Make it a folder inside, or an absolute or relative path that the operator "
            'lists in the project setting "write_paths".'
        )

    def _query(self) -> bool:
        operation = self._operation
        if isinstance(operation, Audit) and not self._folder.installed():
            # With nothing installed, older Composers audit nothing and report success.
            locked = ["--locked"] if self._folder.text(LOCK) else []
            return self._run(operation.argv(*locked))
        if isinstance(operation, Prohibits) and not (operation.constraint or "").strip():
            # Composer insists on a version, and the usual question is about the newest.
            arguments = ["show", "--all", "--format=json", "--", operation.package]
            shown = self._execute(arguments, raw=True)
            version = shown.ok and _plan.newest_version(shown.stdout)
            if not version:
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
        backup = _backups.Backup(self._folder) if self._settings.backup_enabled else None
        ok, stderr = False, None
        try:
            ok = all(map(self._run, steps))
            stderr = self._stderr
        finally:
            if backup and ok:
                backup.discard()
            elif backup:
                self._notes.append(backup.settle(self._operation, stderr))
        if not ok:
            self._notes += _output.unfinished_install(self._stderr)
        return ok

    def _run(self, arguments: Sequence[str]) -> bool:
        return self._record(self._execute(arguments))

    def _record(self, outcome: Outcome) -> bool:
        """Add a run's output and our notes on it, and tell whether it worked."""
        operation, settings = self._operation, self._settings
        self._stdout += outcome.stdout
        removed = _plan.removed_first(operation, self._data)
        self._stderr += _output.drop_untrue(
            outcome.stderr, dry_run=operation.is_dry_run, removed=removed
        )
        output = f"{outcome.stdout}\n{outcome.stderr}"
        has_answer = operation.is_answered(output) and outcome.ending == "exited"
        ok = outcome.ok or (has_answer and outcome.exit_code == 1)
        self._notes += _output.ending(outcome.ending, settings, operation.timeout)
        self._notes += _output.hooks(output, failed=not ok and operation.changes_packages)
        if not ok:
            self._notes += _output.advice(outcome.stderr, settings)
            if self._manifest and "does not match the expected JSON schema" in outcome.stderr:
                self._notes += self._manifest.problems()
        return ok

    def _execute(self, arguments: Sequence[str], *, raw: bool = False) -> Outcome:
        launcher = Launcher(
            self._settings, self._programs, self._folder, self._operation, self._data
        )
        remaining = self._timeout and max(self._timeout - self._spent, 0.001)
        started = time.monotonic()
        outcome = self._call.run(launcher.command(arguments, remaining, raw=raw))
        self._spent += time.monotonic() - started
        return outcome
