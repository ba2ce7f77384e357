"""`toolcall call`."""

import io
import json
import signal
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from toolcall_spi import (
    Context,
    InvalidToolCallError,
    ToolError,
    ToolExecutionError,
    ToolNotFoundError,
)

from .options import Options, toolbox_options

# Well past what a toolbox accepts, so that it refuses endless input in its own words.
_MAX_INPUT = 32 * 1024 * 1024


@click.command()
@click.argument("name")
@click.argument("arguments", default="{}")
@toolbox_options
def call(options: Options, name: str, arguments: str) -> None:
    """Call the tool NAME, and print its result as JSON.

    ARGUMENTS is a JSON object, or - to read one from standard input.

    \b
    Example:
      toolcall call file_read '{"paths": ["README.md"]}'
    """
    options.require_project()
    if arguments == "-":
        arguments = _read_standard_input()
    context = Context((lambda line: click.echo(line, err=True)) if sys.stderr.isatty() else None)
    # The whole toolbox is built, because a tool's advice depends on which others exist.
    with options.toolbox() as box:
        signals = _cancel_on_signal(context)
        try:
            with redirect_stdout(sys.stderr):
                result = box.call(name, arguments, context=context)
            click.echo(_as_json(result))
            if "job_id" in result and result.get("running"):
                click.echo("The job ends now. Only `toolcall serve` keeps one running.", err=True)
        except ToolNotFoundError as error:
            raise ToolNotFoundError(f"{error} `toolcall doctor` shows what is missing.") from None
        except ToolError as error:
            if not signals:
                raise
            click.echo(error, err=True)
    if signals:
        sys.exit(128 + signals[0])


def _read_standard_input() -> str:
    try:
        return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read(_MAX_INPUT)
    except UnicodeDecodeError as error:
        raise InvalidToolCallError("Standard input is not UTF-8.") from error


def _cancel_on_signal(context: Context) -> list[int]:
    """Have a signal cancel the call. Return the list to which its number will be added."""
    received: list[int] = []

    def cancel(number: int, _: object) -> None:
        # The first signal lets the tool clean up. A second one ends the process.
        signal.signal(number, signal.SIG_DFL)
        received.append(number)
        context.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, cancel)
    return received


def _as_json(result: dict[str, Any]) -> bytes:
    """Encode a result as UTF-8, whatever the locale."""
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolExecutionError(f"The tool ran, but its result is not JSON: {error}") from error
