"""The `toolcall` command. Each subcommand has a module of its own, and is listed here."""

from typing import Any

import click

from toolcall_spi import InvalidToolCallError, ToolConfigurationError, ToolError, ToolNotFoundError

from .call import call
from .doctor import doctor
from .history import changes, undo
from .list_tools import list_tools
from .serve import serve
from .setup import setup

_COMMANDS = [
    call,
    changes,
    doctor,
    list_tools,
    serve,
    setup,
    undo,
]
_EXIT_CODES = {InvalidToolCallError: 2, ToolNotFoundError: 2, ToolConfigurationError: 3}


class _Group(click.Group):
    """Turns a `ToolError` from any subcommand into a message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ToolError as error:
            failure = click.ClickException(str(error))
            codes = (code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
            failure.exit_code = next(codes, 1)  # type: ignore[misc]
            raise failure from error


@click.group(
    cls=_Group, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="toolcall-cli")
def main() -> None:
    """Give an agent your project, not your machine.

    \b
    Exit codes:
      0  a result, also one that reports a failed item or program
      1  the tool could not finish
      2  a wrong command line, tool name or argument
      3  a wrong configuration
    """
