"""What to run, and what came of it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import attrs

from ._errors import InvalidCommandError

StrPath = str | os.PathLike[str]
Ending = Literal["exited", "timeout", "idle", "cancelled", "matched", "stopped"]


@attrs.frozen
class Command:
    """One run of one program.

    Attributes:
        argv: The program and its arguments. No shell sees them. A bare name is looked up with
            `find_program`; a relative path starts at the root.
        cwd: A folder inside the root.
        env: Variables on top of the allow-listed ones. A leading `~/` is the private home folder.
        timeout: Seconds until the run ends as "timeout". None is no limit.
        idle_timeout: Seconds without output until the run ends as "idle".
        stop_on: Ends the run as "matched" if it is found in the last kilobyte of a stream, which
            is searched once a second. End it with `\\Z` to catch a prompt.
        compact: Rewrites each stream's text after it is masked and before it is cut. A very long
            stream comes as two texts, its start and its end.
        max_output: Characters kept of each stream, from its start and its end.
        raw_stdout: Return stdout as it came, unmasked, for code to parse. It is complete unless
            `Outcome.truncated`; `max_output` then counts bytes.
        stdin: What the program reads, from a pipe, before the end of its input.
        home_files: Files for the private home folder, such as `{".npmrc": text}`.
        temp_links: Links for the private temporary folder, by name, to paths in the cache.
        read_paths: More host paths that this run may read. Never take them from a model.
        hidden_paths: Host paths that stay closed even inside a folder that this run may read.
        read_only: The sandbox keeps the project read-only.
        secrets: More values to mask.
        variables: Names with values, such as a container's, of which the secret ones are masked.
        env_files: More files, relative to the root, whose secret values are masked.
        confinement: "required" is for whatever may run project code, and is refused where no
            sandbox works. "preferred" is for calls that run none (`npm --version`), which then
            run without one. "never" is for a trusted client such as `docker`, which also gets the
            real home folder and is not watched by a `Guard`.
    """

    argv: Sequence[str]
    cwd: StrPath = attrs.field(default=".", kw_only=True)
    env: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False)
    timeout: float | None = attrs.field(default=300, kw_only=True)
    idle_timeout: float | None = attrs.field(default=None, kw_only=True)
    stop_on: re.Pattern[str] | None = attrs.field(default=None, kw_only=True)
    compact: Callable[[str], str] | None = attrs.field(default=None, kw_only=True)
    max_output: int = attrs.field(default=30_000, kw_only=True)
    raw_stdout: bool = attrs.field(default=False, kw_only=True)
    stdin: str = attrs.field(default="", kw_only=True, repr=False)
    home_files: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False)
    temp_links: Mapping[str, StrPath] = attrs.field(factory=dict, kw_only=True)
    read_paths: Sequence[StrPath] = attrs.field(default=(), kw_only=True)
    hidden_paths: Sequence[StrPath] = attrs.field(default=(), kw_only=True)
    read_only: bool = attrs.field(default=False, kw_only=True)
    secrets: Sequence[str] = attrs.field(default=(), kw_only=True, repr=False)
    variables: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False)
    env_files: Sequence[StrPath] = attrs.field(default=(), kw_only=True)
    confinement: Literal["required", "preferred", "never"] = attrs.field(
        default="required", kw_only=True
    )

    def __attrs_post_init__(self) -> None:
        for name in ("argv", "read_paths", "hidden_paths", "secrets", "env_files"):
            if isinstance(getattr(self, name), str):
                raise InvalidCommandError(f"{name} must be a list, not a string.")
        if not self.argv or not self.argv[0]:
            raise InvalidCommandError("argv must name a program.")
        if self.max_output < 1:
            raise InvalidCommandError("max_output must be at least 1.")
        if any(not name or "=" in name for name in self.env):
            raise InvalidCommandError("A variable's name cannot be empty or contain '='.")
        if any(name.startswith("/") or ".." in name.split("/") for name in self.home_files):
            raise InvalidCommandError("home_files must lie inside the home folder.")
        if any("/" in name for name in self.temp_links):
            raise InvalidCommandError("A name in temp_links cannot contain '/'.")
        paths = (self.cwd, *self.home_files, *self.temp_links, *self.temp_links.values())
        for text in (*self.argv, *self.env, *self.env.values(), *(os.fspath(p) for p in paths)):
            if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
                raise InvalidCommandError(
                    "Arguments and variables cannot contain a NUL character or a lone surrogate."
                )


@attrs.frozen
class Output:
    """Cleaned and masked text from both streams."""

    stdout: str
    stderr: str


@attrs.frozen
class Outcome(Output):
    """A run that is over, with nothing left running.

    Attributes:
        exit_code: The program's, or 128 plus the signal that ended it.
        ending: "exited" by itself, or why it was ended.
        truncated: Some of stdout was left out. Each stream also says so where it was cut.
        notes: Sentences for the model, such as which protected paths were moved aside.
        sandbox: The sandbox that it ran in, if any.
    """

    exit_code: int
    ending: Ending = "exited"
    truncated: bool = False
    notes: tuple[str, ...] = ()
    sandbox: str | None = None

    @property
    def ok(self) -> bool:
        """The program ended by itself, with code 0."""
        return self.ending == "exited" and self.exit_code == 0
