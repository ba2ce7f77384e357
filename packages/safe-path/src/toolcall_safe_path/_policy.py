"""What the operator adds to, or lifts from, the rules on secret and protected paths."""

from collections.abc import Iterable
from typing import Annotated

import attrs


def _strings(values: Iterable[str]) -> tuple[str, ...]:
    if isinstance(values, str):
        raise ValueError(f"expected a list of paths, such as [{values!r}]")
    result = tuple(map(str, values))
    if any(not value or "\0" in value for value in result):
        raise ValueError("a path or name must not be empty or hold a NUL character")
    return result


@attrs.frozen
class PathPolicy:
    """The operator's changes to the built-in rules."""

    protected_paths: Annotated[
        tuple[str, ...], "More paths that nothing may change, relative to the root or absolute."
    ] = attrs.field(default=(), converter=_strings)
    secret_names: Annotated[
        tuple[str, ...], "More secrets: globs for a name, or with a slash for a path from the root."
    ] = attrs.field(default=(), converter=_strings)
    allow_secret_paths: Annotated[
        tuple[str, ...], "Paths or globs, from the root, that are not treated as secret."
    ] = attrs.field(default=(), converter=_strings)
    allow_protected_paths: Annotated[
        tuple[str, ...], "Paths or globs, from the root, that may be changed although protected."
    ] = attrs.field(default=(), converter=_strings)
