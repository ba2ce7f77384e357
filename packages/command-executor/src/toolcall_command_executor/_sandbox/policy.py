"""What the operator decides about every program that runs in a project."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import attrs

from .._network.rules import Rule


@attrs.frozen(kw_only=True)
class SandboxPolicy:
    """How far a project's code may reach. Paths may start with `~`, or be relative to the root.

    Raises:
        ValueError: If a setting cannot be used. The message names it.
    """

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
    network: Annotated[
        Literal["private", "host"],
        "`private` lets programs reach only what is allowed. `host` gives them the whole network.",
    ] = "private"
    allow_network: Annotated[
        tuple[str, ...],
        "More that programs may reach: `host`, `host:port`, `*.domain`, `localhost:port` or `*`.",
    ] = ()
    ask_network: Annotated[
        Callable[[str], bool | None] | None,
        "A function that is given a `host:port` that is not allowed, and may allow it.",
    ] = attrs.field(default=None, metadata={"function": True})
    max_memory_mb: Annotated[
        int | None, "The memory of one run, in MiB. Three quarters of the machine's by default."
    ] = None
    max_processes: Annotated[int, "The number of processes of one run."] = 2048
    max_tmpfs_mb: Annotated[int, "The size of each in-memory folder of one run, in MiB."] = 2048

    def __attrs_post_init__(self) -> None:
        # A lone string would be taken letter by letter, and its "/" would open the whole disk.
        for name in ("pass_env", "read_paths", "write_paths", "allow_network"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"{name} must be a list, not a string")
        if self.network not in ("private", "host"):
            raise ValueError('network must be "private" or "host"')
        for entry in self.allow_network:
            Rule.parse(entry)
        for name in ("max_memory_mb", "max_processes", "max_tmpfs_mb"):
            value = getattr(self, name)
            if value is not None and not 1 <= value <= 2**31:
                raise ValueError(f"{name} must be from 1 to {2**31}")
