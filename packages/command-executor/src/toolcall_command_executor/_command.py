"""What to run, and what came of it.

A `Command` takes keywords of four kinds. Each kind is a class of its own, so that the code which
enforces a limit, reads output, builds a sandbox or masks secrets is given only its own part.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol

import attrs

from ._errors import InvalidCommandError

StrPath = str | os.PathLike[str]
Ending = Literal["exited", "timeout", "idle", "cancelled", "matched", "stopped"]

# The surrogates from U+DC80 to U+DCFF stand for a file name's undecodable bytes, and can be sent.
_UNSENDABLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


class OutputStore(Protocol):
    """A place for output that is too long to show. The `Outputs` of toolcall-spi is one."""

    def keep(self, text: str, /) -> str | None:
        """Store a masked text and return its name, or None if it cannot be kept."""

    def advice(self, name: str, /) -> str:
        """Word how the reader gets at a kept text."""


@attrs.frozen(kw_only=True, slots=False)
class TimeOptions:
    """When a run is ended.

    Attributes:
        timeout: Seconds until the run ends as "timeout". None is no limit.
        idle_timeout: Seconds without output until the run ends as "idle".
        stop_on: Ends the run as "matched" if it is found in the last kilobyte of a stream, which
            is searched once a second. End it with `\\Z` to catch a prompt.
    """

    timeout: float | None = 300
    idle_timeout: float | None = None
    stop_on: re.Pattern[str] | None = None


@attrs.frozen(kw_only=True, slots=False)
class OutputOptions:
    """How output becomes text.

    Attributes:
        max_output: Characters kept of each stream, from its start and its end.
        compact: Rewrites each stream's text after it is masked and before it is cut. A very long
            stream comes as two texts, its start and its end.
        keep: Is given the masked text of a stream that has to be cut, and the cut then says where
            it is. Of a very long stream it gets the start and the last 8 MiB.
        clean: Drop colour codes, control characters and the earlier frames of a redrawn line.
        raw_stdout: Return stdout as it came, unmasked, for code to parse. It is complete unless
            `Outcome.truncated`; `max_output` then counts bytes.
        hides_failure: The exit code can be 0 after a failure, as that of a pipeline can. The
            errors in the output are then explained whatever it is.
    """

    max_output: int = 30_000
    compact: Callable[[str], str] | None = None
    keep: OutputStore | None = None
    clean: bool = True
    raw_stdout: bool = False
    hides_failure: bool = False


@attrs.frozen(kw_only=True, slots=False)
class MaskingOptions:
    """What is masked besides the project's own secrets.

    Attributes:
        secrets: More values to mask.
        variables: Names with values, such as a container's, of which the secret ones are masked.
        env_files: More files, relative to the root, whose secret values are masked.
        mask_root: Show the project's path as `.`. None leaves that to the executor.
    """

    secrets: Sequence[str] = attrs.field(default=(), repr=False)
    variables: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    env_files: Sequence[StrPath] = ()
    mask_root: bool | None = None


@attrs.frozen(kw_only=True, slots=False)
class SandboxOptions:
    """What the program can reach. Never take a path for these from a model.

    Attributes:
        confinement: "required" is for whatever may run project code, and is refused where no
            sandbox works. "preferred" is for calls that run none (`npm --version`), which then
            run without one. "never" is for a trusted client such as `docker`, which also gets the
            real home folder.
        read_only: The sandbox keeps the project read-only.
        network: False takes away the network that the policy gives.
        background: It runs beside other calls, and the ports that it listens on are published.
        programs: Names of programs on PATH that it may start. Where one is a link into a hidden
            folder, that installation becomes readable.
        read_paths: More host paths that this run may read.
        writable: Paths that this run may write although they are protected or outside the root,
            such as a repository's data. Only for a run that executes nothing from the project.
        frozen: Paths that stay read-only inside `writable` ones, such as a repository's hooks.
        checks_out: The run is git, and only moves between commits. So a protected file that it
            brings is the person's own. Other runs with `writable` paths are not trusted that far.
        hidden_paths: Host paths that stay closed even inside a folder that this run may read.
        lasting: Use the project's own home and temporary folders, which keep their content
            between runs, instead of empty ones. Project code writes there, so a run that holds
            credentials or has `writable` paths must not.
        lasting_paths: More host paths in whose place a lasting run finds a private folder that
            lasts, such as a package store that the user's other projects share.
        home_files: Files for the private home folder, such as `{".npmrc": text}`.
        temp_links: Links for an empty temporary folder, by name, to paths in the cache.
    """

    confinement: Literal["required", "preferred", "never"] = "required"
    read_only: bool = False
    network: bool = True
    background: bool = False
    programs: Sequence[str] = ()
    read_paths: Sequence[StrPath] = ()
    writable: Sequence[StrPath] = ()
    frozen: Sequence[StrPath] = ()
    checks_out: bool = False
    hidden_paths: Sequence[StrPath] = ()
    lasting: bool = False
    lasting_paths: Sequence[StrPath] = ()
    home_files: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    temp_links: Mapping[str, StrPath] = attrs.field(factory=dict)


@attrs.frozen(slots=False)
class Command(TimeOptions, OutputOptions, MaskingOptions, SandboxOptions):
    """One run of one program. It also takes the keywords of its four base classes.

    Attributes:
        argv: The program and its arguments. No shell sees them. A bare name is looked up with
            `find_program`; a relative path starts at the root.
        cwd: A folder inside the root.
        env: Variables on top of the allow-listed ones. A leading `~/` is the private home folder.
        stdin: What the program reads, from a pipe, before the end of its input. With None the
            input stays open and silent, which keeps a watcher running.

    Raises:
        InvalidCommandError: A value cannot be passed to a program, or two contradict each other.
    """

    argv: Sequence[str]
    cwd: StrPath = attrs.field(default=".", kw_only=True)
    env: Mapping[str, str] = attrs.field(factory=dict, kw_only=True, repr=False)
    stdin: str | None = attrs.field(default="", kw_only=True, repr=False)

    def __attrs_post_init__(self) -> None:
        paths = ("read_paths", "writable", "frozen", "hidden_paths", "lasting_paths", "env_files")
        for name in ("argv", "programs", "secrets", *paths):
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
        if self.lasting and (self.writable or self.confinement == "never"):
            raise InvalidCommandError(
                "A trusted run cannot use the lasting home folder, where project code writes."
            )
        names = (self.cwd, *self.home_files, *self.temp_links, *self.temp_links.values())
        for text in (*self.argv, *self.env, *self.env.values(), *(os.fspath(n) for n in names)):
            if _UNSENDABLE.search(text):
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
        notes: Sentences for the model, such as what the sandbox kept from the program.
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
