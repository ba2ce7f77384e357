"""The options that subcommands share, and the toolbox that they describe."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from toolcall_spi import Toolbox

from .._config import load_config

Command = Callable[..., None]

_FOLDER_OPTIONS = [
    click.option("--root", metavar="DIR", help="The project folder.  [default: the current one]"),
    click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A TOML file with a [project] table and one table for each tool.",
    ),
]
_PROJECT_OPTIONS = [
    *_FOLDER_OPTIONS,
    click.option(
        "--allow-network",
        multiple=True,
        metavar="HOST,...",
        help="Let programs reach host, host:port, *.domain, localhost:port or * as well.",
    ),
    click.option(
        "--no-confine",
        is_flag=True,
        help="Run programs without a sandbox. For a disposable container only.",
    ),
]
_SELECTION_OPTIONS = [
    click.option("--tools", multiple=True, metavar="NAME,...", help="Only the tools named."),
    click.option("--read-only", is_flag=True, help="Only tools that change nothing."),
]


@dataclass(frozen=True)
class Options:
    """The values of the shared options. Each field has the name of its option."""

    root: str | None = None
    config: Path | None = None
    allow_network: tuple[str, ...] = ()
    no_confine: bool = False
    tools: tuple[str, ...] = ()
    read_only: bool = False

    @property
    def folder(self) -> str:
        """The project folder, as it was given."""
        return "." if self.root is None else self.root

    def settings(self) -> dict[str, Any]:
        """Return the toolbox's configuration: the file's, with the options applied to it."""
        hosts = " ".join(self.allow_network).replace(",", " ").split()
        return load_config(self.config, confine=not self.no_confine, allow_network=hosts)

    def toolbox(self) -> Toolbox:
        """Build the toolbox, which the caller must close. Raises `ToolConfigurationError`."""
        only = " ".join(self.tools).replace(",", " ").split() if self.tools else None
        # Standard output is for results and for MCP, whatever a plugin prints.
        with redirect_stdout(sys.stderr):
            return Toolbox.for_project(
                self.folder, self.settings(), only=only, read_only=self.read_only
            )

    def require_project(self) -> None:
        """Refuse to take the home folder, or one above it, for the project unless it is named."""
        # MCP hosts often start a server in / or in the home folder.
        home = Path(os.path.realpath(os.path.expanduser("~")))
        folders = (folder for folder in (home, *home.parents) if os.path.exists(folder))
        if self.root is None and any(folder.samefile(".") for folder in folders):
            raise click.UsageError(
                "The current folder holds your whole home folder. Name the project with --root."
            )


def folder_options(command: Command) -> Command:
    """As `project_options`, for a command that runs no program: only `--root` and `--config`."""
    return _with_options(command, _FOLDER_OPTIONS)


def project_options(command: Command) -> Command:
    """Add the options that describe the project. `command` gets them as its first argument."""
    return _with_options(command, _PROJECT_OPTIONS)


def toolbox_options(command: Command) -> Command:
    """As `project_options`, with the options that choose among the tools as well."""
    return _with_options(command, [*_PROJECT_OPTIONS, *_SELECTION_OPTIONS])


def _with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    @wraps(command)
    def gather(**values: Any) -> None:
        names = [field.name for field in fields(Options) if field.name in values]
        shared = Options(**{name: values.pop(name) for name in names})
        command(shared, **values)

    decorated: Command = gather
    for option in reversed(options):
        decorated = option(decorated)
    return decorated
