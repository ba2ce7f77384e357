"""The root setting, availability and doctor of a program tool."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from toolcall_safe_path import PathPolicy
from toolcall_safe_path.history import UndoPolicy
from toolcall_spi import (
    Check,
    Factory,
    Project,
    Tool,
)

from .._environment import find_program
from .._sandbox.policy import SandboxPolicy
from .._sandbox.sandboxes import diagnose
from ._programs import Programs

PROJECT_SETTINGS: tuple[type, ...] = (PathPolicy, SandboxPolicy, UndoPolicy)
"""The classes that a program tool reads from the `project` table."""


def job_settings[T: attrs.AttrsInstance](own: Any, followed: T | None, cls: type[T]) -> T:
    """Return the settings of the tool that a job tool follows, with the job tool's own on top.

    `own` has `base_path` and `default_base_path`, and None for each value that it leaves open.

    Raises:
        ValueError: Neither tool has a root.
    """
    known = attrs.fields_dict(cls)
    given = attrs.asdict(own, filter=lambda field, value: value is not None and field.name in known)
    if followed is not None:
        return cls(**attrs.asdict(followed, recurse=False) | given)
    if not (own.base_path or own.default_base_path):
        raise ValueError("It needs base_path, unless the tool that it follows is configured too.")
    return cls(**{"base_path": own.default_base_path, **given})


def program_factory[T: attrs.AttrsInstance](
    name: str,
    settings: type[T],
    create: Callable[[T, Programs], Tool],
    *,
    root: str = "base_path",
    program: str | None = None,
    default_program: str | None = None,
    install: str = "Install it",
    checks: Callable[[T, Programs], Iterable[Check]] = lambda settings, programs: (),
    defaults: Mapping[str, Any] | None = None,
    confined: bool = True,
    follows: tuple[str, type[attrs.AttrsInstance]] | None = None,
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
        install: How to get the program, for `toolcall doctor`, without a full stop.
        checks: Yields the tool's own findings for `toolcall doctor`, once the program is found.
        defaults: More settings that apply under `Toolbox.for_project`.
        confined: Whether `toolcall doctor` reports on the sandbox for this tool.
        follows: For a job tool, the name and the settings class of the tool whose root and program
            it takes, as `job_settings` describes.
    """

    def in_effect(own: T, project: Project) -> Any:
        return job_settings(own, project.settings(follows[0]), follows[1]) if follows else own

    def programs_of(own: T, project: Project) -> Programs:
        return Programs.shared(project, getattr(in_effect(own, project), root), root)

    def for_project(folder: Path) -> dict[str, Any]:
        # A job tool's own base_path would outrank the one that the other tool was given.
        return {"default_base_path" if follows else root: str(folder), **(defaults or {})}

    def missing_program(values: Any) -> str | None:
        value = getattr(values, program) if program else None
        word = (value if isinstance(value, str | None) else value[0]) or default_program
        return word if word and find_program(word, getattr(values, root)) is None else None

    def is_available(own: T, project: Project) -> bool:
        values = in_effect(own, project)
        fields = attrs.fields_dict(type(values))
        is_chosen = program and getattr(values, program) != fields[program].default
        return bool(is_chosen) or missing_program(values) is None

    def run_checks(own: T, project: Project) -> Iterator[Check]:
        missing = missing_program(in_effect(own, project))
        if missing:
            detail = f'{missing} was not found. {install}, or set "{program}".'
            yield Check((program or name).removesuffix("_path"), False, detail)
            return
        programs = programs_of(own, project)
        yield from checks(own, programs)
        if confined:
            yield Check("sandbox", *diagnose(project[SandboxPolicy], programs.root.path))

    def build(own: T, project: Project) -> Tool:
        return create(own, programs_of(own, project))

    return Factory(name, settings, build, for_project, PROJECT_SETTINGS, is_available, run_checks)
