"""What the operator decides."""

import re
from pathlib import Path
from typing import Annotated, Literal

import attrs
from annotated_types import Ge, MinLen


@attrs.frozen(kw_only=True)
class JsonSettings:
    """The settings of the three composer.json tools."""

    working_directory: Annotated[Path, MinLen(1), "The project's folder."]


@attrs.frozen(kw_only=True)
class ComposerSettings(JsonSettings):
    """The settings of the `composer` tool."""

    hard_timeout_seconds: Annotated[int | None, Ge(1), "The longest that a call may take."] = 60
    max_timeout: Annotated[int | None, Ge(1), "Let a call ask for this long instead."] = None
    activity_timeout_seconds: Annotated[int | None, Ge(1), "The longest silence."] = 30
    non_interactive_enforced: Annotated[bool, "Prevent prompts, and end a call at one."] = True
    output_capture_mode: Literal["FULL", "STDOUT_ONLY", "STDERR_ONLY", "DISCARD"] = "FULL"
    config_patch_mode: Literal["PERMANENT", "TEMPORARY", "SKIP"] = "PERMANENT"
    backup_enabled: Annotated[bool, "Put both files back after a failed change."] = True
    allow_plugins: Annotated[tuple[str, ...], "Plugins to allow. `*` is a wildcard."] = ()
    composer_path: Annotated[
        str | tuple[str, ...], MinLen(1), "The program, or an argv prefix."
    ] = "composer"
    max_output_length: Annotated[int, Ge(100), "Characters kept of each stream."] = 30_000
    pass_credentials: Annotated[bool, "Give Composer the user's own auth.json."] = False

    def __attrs_post_init__(self) -> None:
        if not self.program[0]:
            raise ValueError('setting "composer_path" must start with a program.')
        for name in self.allow_plugins:
            if not re.fullmatch(r"\*|[a-z0-9*][a-z0-9_.*-]*/[a-z0-9_.*-]+", name):
                raise ValueError(
                    f'setting "allow_plugins" takes "vendor/name" or "vendor/*", got "{name}".'
                )

    @property
    def program(self) -> tuple[str, ...]:
        """The start of Composer's argv."""
        return (self.composer_path,) if isinstance(self.composer_path, str) else self.composer_path
