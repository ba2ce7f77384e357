"""What the operator decides."""

from pathlib import Path
from typing import Annotated

import attrs
from annotated_types import Ge, MinLen


@attrs.frozen(kw_only=True)
class ShellSettings:
    """The settings of `shell`."""

    base_path: Annotated[Path, "The project's root."]
    shell_path: Annotated[str | None, MinLen(1), "The shell. By default bash, or else sh."] = None
    default_timeout: Annotated[int | None, Ge(1), "Seconds that a call may take."] = 120
    max_timeout: Annotated[int | None, Ge(1), "The most seconds that a call may ask for."] = 1800
    max_output_length: Annotated[int, Ge(1), "Characters kept of each stream."] = 20_000


@attrs.frozen(kw_only=True)
class ShellJobSettings:
    """The settings of `shell_job`. One that is None is taken from `shell`."""

    base_path: Path | None = None
    shell_path: Annotated[str | None, MinLen(1)] = None
    max_output_length: Annotated[int | None, Ge(1)] = None
    max_jobs: Annotated[int, Ge(1), "Jobs that may run at once."] = 4
    default_base_path: Annotated[Path | None, "The root if neither tool has a base_path."] = None
