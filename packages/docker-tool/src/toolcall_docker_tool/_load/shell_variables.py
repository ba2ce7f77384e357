"""Decide which variables a call takes from the running stack, since it cannot see their source."""

import os
import re
from collections.abc import Collection, Mapping, Sequence

import attrs

from .._arguments import STEERING_VARIABLE
from .._call import DockerCall
from .._engine.containers import Container, Detail, time_of
from .discovery import ChosenFiles
from .stage import Stage
from .templates import definitions_of, read_back, references

VARIABLES_LABEL = "toolcall.variables"
"""Lists the variables in which a container that this tool made again follows the user's shell."""

_HAS_VALUE = re.compile(
    rb"""^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*[=:][ \t]*+(?!(?:""|'')?[ \t]*(?:\s#.*)?\r?$)""",
    re.MULTILINE,
)


@attrs.define
class ShellVariables:
    """What a project's containers show of the shell that they were started from.

    Attributes:
        values: The variables that the call takes over.
        inherited: For each service, those of them that go back to a container of the user's.
        unknown: For each service, the variables without a value that its container does not show.
        untouched: The user's own containers whose files have not changed since they were made.
    """

    values: dict[str, str] = attrs.Factory(dict)
    inherited: dict[str, set[str]] = attrs.Factory(dict)
    unknown: dict[str, set[str]] = attrs.Factory(dict)
    untouched: set[str] = attrs.Factory(set)


def names_with_values(env_file: bytes) -> set[str]:
    """Return the variables that an env file sets to something."""
    return {name.decode() for name in _HAS_VALUE.findall(env_file.removeprefix(b"\xef\xbb\xbf"))}


def find_shell_variables(
    call: DockerCall,
    containers: Sequence[Container],
    removed: Mapping[str, Detail],
    chosen: ChosenFiles,
    stage: Stage,
    defined: Collection[str],
) -> ShellVariables:
    """Read the variables that are not `defined` from the containers that these files made.

    One that would be blank is always taken. One that has a default is taken only if the difference
    must come from the user's shell: otherwise, editing a default would have no effect.

    Args:
        removed: The descriptions of those containers that no longer exist, by ID. Only what goes
            back to the user is taken from them.
    """
    found = ShellVariables()
    edited = max((os.stat(path).st_ctime for path in stage.sources), default=0.0)
    gives_variables = call.args.environment or call.args.env_file

    def is_open(name: str) -> bool:
        return name not in defined and not STEERING_VARIABLE.match(name)

    for container in sorted(containers, key=lambda c: (c.id in removed, not c.is_by_hand)):
        definitions = definitions_of(stage.services, container.service)
        is_removed = container.id in removed
        for detail in [removed[container.id]] if is_removed else call.describe([container]):
            is_as_made = container.files == chosen.compose and edited < time_of(detail["Created"])
            is_from_shell = container.is_by_hand and is_as_made
            if is_from_shell and not gives_variables:
                found.untouched.add(container.id)
            earlier = container.labels.get(VARIABLES_LABEL, "").split(",")
            image = call.engine.image(detail["Image"]) or {}
            shown = set()
            for variable, value in read_back(definitions, detail, image.get("Config") or {}):
                shown.add(variable.name)
                if not is_open(variable.name) or value in ("", variable.default):
                    continue
                is_blank = variable.default is None
                if is_from_shell or variable.name in earlier or (is_blank and container.is_by_hand):
                    found.values.setdefault(variable.name, value)
                    found.inherited.setdefault(container.service, set()).add(variable.name)
                elif is_blank and not is_removed:
                    found.values.setdefault(variable.name, value)
            blank = {v.name for v in references(definitions) if v.is_readable and not v.default}
            found.unknown[container.service] = set(filter(is_open, blank - shown))
    for names in found.unknown.values():
        names -= found.values.keys()
    return found
