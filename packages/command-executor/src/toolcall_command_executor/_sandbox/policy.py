"""What the operator decides about every program that runs in a project."""

from pathlib import Path
from typing import Annotated, Literal

import attrs


@attrs.frozen(kw_only=True)
class SandboxPolicy:
    """How far a project's code may reach. Paths may start with `~`, or be relative to the root."""

    confine: Annotated[
        bool, "Run project code in an OS sandbox. Turn it off only in a disposable container."
    ] = True
    sandbox: Annotated[
        Literal["auto", "bubblewrap", "namespaces", "sandbox-exec"],
        "The sandbox to use. `auto` takes the first one that works.",
    ] = "auto"
    pass_env: Annotated[
        tuple[str, ...], "More host variables that programs see. `*` is a wildcard."
    ] = ()
    read_paths: Annotated[tuple[Path, ...], "More paths that confined programs may read."] = ()
    write_paths: Annotated[tuple[Path, ...], "More paths that confined programs may write."] = ()

    def __attrs_post_init__(self) -> None:
        # A lone string would be taken letter by letter, and its "/" would open the whole disk.
        for name in ("pass_env", "read_paths", "write_paths"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be a list, not a string")
