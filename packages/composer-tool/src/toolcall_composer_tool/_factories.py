"""The four entry points."""

import re
from collections.abc import Callable, Iterator

from toolcall_command_executor import Command, CommandError
from toolcall_command_executor.tools import Programs, program_factory
from toolcall_spi import Actions, Check, Context, Factory, Tool, tool

from . import _json_tools
from ._composer import call_composer
from ._operations import OPERATIONS, Operation
from ._settings import ComposerSettings, JsonSettings

_OLDEST = (2, 2)
_DESCRIPTION = (
    "Run Composer (PHP). Flags are Composer's own; send only the operation's. Check status: "
    "FAILURE has the reason in stderr. Nothing can answer a prompt."
)


def _create(settings: ComposerSettings, programs: Programs) -> Tool:
    def run(operation: Operation, context: Context) -> dict[str, object]:
        return call_composer(settings, programs, operation, context)

    return tool(
        run,
        name="composer",
        description=_DESCRIPTION,
        parameters=Actions(OPERATIONS, "Composer", key="operation"),
        tags=("composer", "php"),
        read_only=lambda operation: operation.read_only,
    )


def _checks(settings: ComposerSettings, programs: Programs) -> Iterator[Check]:
    yield Check("composer", *_version(settings, programs))


def _version(settings: ComposerSettings, programs: Programs) -> tuple[bool, str]:
    command = Command(
        [*settings.program, "--no-ansi", "--no-plugins", "--no-scripts", "--version"],
        env={"COMPOSER_ALLOW_SUPERUSER": "1"},
        timeout=30,
        max_output=2000,
        read_only=True,
        # A prefix such as `php composer.phar` may name a file of the project.
        confinement="preferred" if settings.program == ("composer",) else "required",
    )
    try:
        outcome = programs.executor.run(command)
    except CommandError as error:
        return False, str(error)
    found = re.search(r"Composer (?:version )?((\d+)\.(\d+)\S*)", outcome.stdout)
    if not (outcome.ok and found):
        return False, f"It does not run: {(outcome.stderr or outcome.stdout).strip()}"
    if (int(found[2]), int(found[3])) < _OLDEST:
        return False, f"Composer {found[1]} is older than 2.2. Run `composer self-update`."
    return True, f"Composer {found[1]}"


def _json_factory(name: str, build: Callable[[Programs], Tool]) -> Factory[JsonSettings]:
    return program_factory(
        name,
        JsonSettings,
        lambda settings, programs: build(programs),
        root="working_directory",
        confined=False,
    )


composer = program_factory(
    "composer",
    ComposerSettings,
    _create,
    root="working_directory",
    program="composer_path",
    install="Install PHP and Composer (https://getcomposer.org/download/)",
    checks=_checks,
    # A cold install clones and unpacks for minutes, and resolving prints nothing meanwhile.
    defaults={"hard_timeout_seconds": 900, "activity_timeout_seconds": 300},
)
composer_json_file = _json_factory("composer_json_file", _json_tools.file_tool)
composer_json_read = _json_factory("composer_json_read", _json_tools.read_tool)
composer_json_write = _json_factory("composer_json_write", _json_tools.write_tool)
