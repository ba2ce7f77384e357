"""The four entry points."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from toolcall_command_executor import (
    Command,
    CommandError,
    Executor,
    SandboxPolicy,
    diagnose,
    find_program,
)
from toolcall_safe_path import PathError, PathPolicy, Root
from toolcall_spi import Check, Factory, Project, Tool, ToolConfigurationError, tool

from . import _json_tools
from ._composer import Composer
from ._parameters import OperationParameters
from ._settings import ComposerSettings, JsonSettings

_OLDEST = (2, 2)
_DESCRIPTION = (
    "Run Composer, PHP's dependency manager, in the project. Send only the parameters of the "
    "chosen operation. Check status: FAILURE comes with the reason in stderr. update without "
    "packages updates all. depends tells why a package is installed, prohibits what blocks a "
    "version. run_script runs a script of composer.json, such as the tests. Nothing can answer "
    "a prompt."
)


def _root(settings: JsonSettings, project: Project) -> Root:
    try:
        return Root(os.path.expanduser(settings.working_directory), project[PathPolicy])
    except (PathError, ValueError) as error:
        raise ToolConfigurationError(
            f'The setting "working_directory" is not a folder: {settings.working_directory}'
        ) from error


def _create(settings: ComposerSettings, project: Project) -> Tool:
    root, policy = _root(settings, project), project[SandboxPolicy]
    return tool(
        Composer(settings, root, policy, Executor(root, policy, cache="composer")).call,
        name="composer",
        description=_DESCRIPTION,
        parameters=OperationParameters(),
        tags=("composer", "php"),
        read_only=lambda operation: operation.read_only,
    )


def _for_project(root: Path) -> dict[str, object]:
    # A cold install clones and unpacks for minutes, and resolving prints nothing meanwhile.
    return {"working_directory": root, "hard_timeout_seconds": 900, "activity_timeout_seconds": 300}


def _is_available(settings: ComposerSettings, project: Project) -> bool:
    folder = os.path.expanduser(settings.working_directory)
    return find_program(settings.program[0], folder) is not None


def _diagnose(settings: ComposerSettings, project: Project) -> Iterator[Check]:
    if not _is_available(settings, project):
        yield Check(
            "composer",
            False,
            f"{settings.program[0]} was not found. Install PHP and Composer "
            '(https://getcomposer.org/download/), or set "composer_path".',
        )
        return
    policy = project[SandboxPolicy]
    yield Check("composer", *_version(settings, Executor(_root(settings, project), policy)))
    yield Check("sandbox", *diagnose(policy))


def _version(settings: ComposerSettings, executor: Executor) -> tuple[bool, str]:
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
        outcome = executor.run(command)
    except CommandError as error:
        return False, str(error)
    found = re.search(r"Composer (?:version )?((\d+)\.(\d+)\S*)", outcome.stdout)
    if not (outcome.ok and found):
        return False, f"It does not run: {(outcome.stderr or outcome.stdout).strip()}"
    if (int(found[2]), int(found[3])) < _OLDEST:
        return False, f"Composer {found[1]} is older than 2.2. Run `composer self-update`."
    return True, f"Composer {found[1]}"


def _json_factory(name: str, build: Callable[[Root], Tool]) -> Factory[JsonSettings]:
    return Factory(
        name,
        JsonSettings,
        lambda settings, project: build(_root(settings, project)),
        for_project=lambda root: {"working_directory": root},
        project_settings=(PathPolicy,),
    )


composer = Factory(
    "composer",
    ComposerSettings,
    _create,
    for_project=_for_project,
    project_settings=(PathPolicy, SandboxPolicy),
    is_available=_is_available,
    diagnose=_diagnose,
)
composer_json_file = _json_factory("composer_json_file", _json_tools.file_tool)
composer_json_read = _json_factory("composer_json_read", _json_tools.read_tool)
composer_json_write = _json_factory("composer_json_write", _json_tools.write_tool)
