"""What the operator decides."""

from pathlib import Path
from typing import Annotated

import attrs
from annotated_types import Ge, MinLen

INSTALL = "Install Node.js (https://nodejs.org/en/download)"


@attrs.frozen(kw_only=True)
class NpmSettings:
    """The settings of `npm_tool`."""

    base_path: Annotated[Path, "The project's root."]
    npm_path: Annotated[str, MinLen(1), "The npm program: a name on PATH, or a path."] = "npm"
    safe_mode: Annotated[bool, "Allow only the listed commands and flags."] = True
    default_timeout: Annotated[int | None, Ge(1), "Seconds that a call may take."] = 300
    max_timeout: Annotated[int | None, Ge(1), "The most seconds that a call may ask for."] = 1800
    max_output_length: Annotated[int, Ge(1), "Characters kept of each stream."] = 30_000
    sanitize_base_path: Annotated[bool, 'Show the root as "." in results.'] = True
    pass_credentials: Annotated[bool, "Let npm use the user's registry credentials."] = False


@attrs.frozen(kw_only=True)
class NpmJobSettings:
    """The settings of `npm_job`. One that is None is taken from `npm_tool`."""

    base_path: Path | None = None
    npm_path: Annotated[str | None, MinLen(1)] = None
    safe_mode: bool | None = None
    max_output_length: Annotated[int | None, Ge(1)] = None
    sanitize_base_path: bool | None = None
    max_jobs: Annotated[int, Ge(1), "Jobs that may run at once."] = 4
    default_base_path: Annotated[Path | None, "The root if neither tool has a base_path."] = None
