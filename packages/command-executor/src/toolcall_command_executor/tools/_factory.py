"""The root setting, availability and doctor of a program tool."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from toolcall_safe_path import PathPolicy
from toolcall_spi import (
    Check,
    Factory,
    Project,
    Tool,
)

from .._environment import find_program
from .._sandbox.choice import diagnose
from .._sandbox.policy import SandboxPolicy
from ._programs import Programs

T = TypeVar("T", bound=attrs.AttrsInstance)

PROJECT_SETTINGS: tuple[type, ...] = (PathPolicy, SandboxPolicy)
"""The classes that a program tool reads from the `project` table."""


def program_factory(
    name: str,
    settings: type[T],
    create: Callable[[T, Programs], Tool],
    *,
    root: str = "base_path",
    program: str | None = None,
    default_program: str | None = None,
    install: str = "",
    checks: Callable[[T, Programs], Iterable[Check]] = lambda settings, programs: (),
    defaults: Mapping[str, Any] | None = None,
    confined: bool = True,
    complete: Callable[[T, Project], T] = lambda settings, project: settings,
) -> Factory[T]:
    """Return the factory of a tool that runs a program in one folder.

    Args:
        name: The tool's name.
        settings: The attrs class of its settings.
        create: Builds the tool.
        root: The setting that holds the folder.
        program: The setting that names the program, as a string or as the start of an argv. While
            it has its default, a machine without that program goes without the tool. Any other
            value keeps the tool, so that a mistake in it is reported and not hidden.
        default_program: The program to look for while that setting is None.
        install: A sentence for `toolcall doctor` on how to get the program.
        checks: Yields the tool's own findings for `toolcall doctor`, once the program is found.
        defaults: The settings under `Toolbox.for_project`, where "{root}" stands for the folder.
            By default that is `root` alone, and `root` is added unless a value holds "{root}".
        confined: Whether `toolcall doctor` reports on the sandbox for this tool.
        complete: Fills in the settings that come from another tool's.
    """

    def programs_of(own: T, project: Project) -> Programs:
        return Programs.shared(project, getattr(own, root), root)

    def build(given: T, project: Project) -> Tool:
        own = complete(given, project)
        return create(own, programs_of(own, project))

    def for_project(folder: Path) -> dict[str, Any]:
        values = dict(defaults or {})
        if "{root}" not in values.values():
            values[root] = "{root}"
        return {key: str(folder) if value == "{root}" else value for key, value in values.items()}

    def missing_program(own: T) -> str | None:
        value = getattr(own, program) if program else None
        word = (value if isinstance(value, str | None) else value[0]) or default_program
        return word if word and find_program(word, getattr(own, root)) is None else None

    def is_available(given: T, project: Project) -> bool:
        own = complete(given, project)
        chosen = program and getattr(own, program) != attrs.fields_dict(settings)[program].default
        return bool(chosen) or missing_program(own) is None

    def run_checks(given: T, project: Project) -> Iterator[Check]:
        own = complete(given, project)
        missing = missing_program(own)
        if missing:
            advice = f'{install or "Install it"}, or set "{program}".'
            yield Check(
                (program or name).removesuffix("_path"), False, f"{missing} was not found. {advice}"
            )
            return
        programs = programs_of(own, project)
        yield from checks(own, programs)
        if confined:
            yield Check("sandbox", *diagnose(project[SandboxPolicy], programs.root.path))

    return Factory(name, settings, build, for_project, PROJECT_SETTINGS, is_available, run_checks)
