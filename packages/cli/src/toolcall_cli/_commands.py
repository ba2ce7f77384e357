"""The subcommands."""

import gc
import io
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolError,
    ToolNotFoundError,
    diagnose,
    render,
)

from ._config import load_config

F = TypeVar("F", bound=Callable[..., Any])

_EXIT_CODES = {InvalidToolCallError: 2, ToolNotFoundError: 2, ToolConfigurationError: 3}
# Well past what a toolbox accepts, so that it refuses endless input in its own words.
_MAX_INPUT = 32 * 1024 * 1024


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ToolError as error:
            failure = click.ClickException(str(error))
            codes = (code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
            failure.exit_code = next(codes, 1)  # type: ignore[misc]
            raise failure from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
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


def _project_options(command: F) -> F:
    command = click.option(
        "--no-confine",
        is_flag=True,
        help="Run npm and Composer without a sandbox. For a disposable container only.",
    )(command)
    command = click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A TOML file with a [project] table and one table for each tool.",
    )(command)
    return click.option(
        "--root", metavar="DIR", help="The project folder.  [default: the current folder]"
    )(command)


def _toolbox_options(command: F) -> F:
    command = click.option("--read-only", is_flag=True, help="Only tools that change nothing.")(
        command
    )
    command = click.option(
        "--tools", multiple=True, metavar="NAME,...", help="Only the tools that are named."
    )(command)
    return _project_options(command)


def _toolbox(
    root: str | None,
    config: Path | None,
    no_confine: bool,
    tools: tuple[str, ...],
    read_only: bool,
    needed: str | None = None,
) -> Toolbox:
    """Build the toolbox. If one tool is all that is `needed`, the others are not even imported."""
    build = partial(
        Toolbox.for_project,
        "." if root is None else root,
        load_config(config, confine=not no_confine),
        read_only=read_only,
    )
    # Standard output is for results and for MCP, whatever a plugin prints.
    with redirect_stdout(sys.stderr):
        if needed and not tools:
            # On any trouble the whole toolbox gives the better message.
            with suppress(ToolConfigurationError):
                if (box := build(only=[needed])).definitions():
                    return box
        return build(only=" ".join(tools).replace(",", " ").split() if tools else None)


def _require_project(root: str | None) -> None:
    # MCP hosts often start a server in / or in the home folder, which is the machine.
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if root is None and any(os.path.exists(f) and f.samefile(".") for f in (home, *home.parents)):
        raise click.UsageError(
            "The current folder holds your whole home folder. Name the project with --root."
        )


def _print_json(text: str) -> None:
    # JSON is UTF-8, whatever the locale.
    click.echo(text.encode())


@main.command("list")
@_toolbox_options
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only tools with this tag.")
@click.option("--json", "as_json", is_flag=True, help="Print whole definitions, as JSON.")
def list_tools(tags: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show the tools that a model would get."""
    with _toolbox(**options) as box:
        definitions = box.definitions(tags or None)
    if as_json:
        keys = ("name", "description", "parameters", "tags", "read_only", "destructive")
        rows = [{key: getattr(definition, key) for key in keys} for definition in definitions]
        _print_json(json.dumps(rows, ensure_ascii=False, indent=2))
        return
    if not definitions:
        click.echo("No tool matches. `toolcall doctor` shows what is missing.", err=True)
    width = max((len(definition.name) for definition in definitions), default=0)
    for definition in definitions:
        summary = definition.description.splitlines()[0].split(". ")[0].removesuffix(".")
        click.echo(f"{definition.name:{width}}  {summary}.")


@main.command()
@click.argument("name")
@click.argument("arguments", default="{}")
@_toolbox_options
def call(name: str, arguments: str, **options: Any) -> None:
    """Call the tool NAME, and print its result as JSON.

    ARGUMENTS is a JSON object, or - to read one from standard input.

    \b
    Example:
      toolcall call file_read '{"paths": ["README.md"]}'
    """
    _require_project(options["root"])
    if arguments == "-":
        try:
            arguments = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read(_MAX_INPUT)
        except UnicodeDecodeError as error:
            raise InvalidToolCallError("Standard input is not UTF-8.") from error
    context = Context((lambda line: click.echo(line, err=True)) if sys.stderr.isatty() else None)
    received: list[int] = []

    def cancel(number: int, _: object) -> None:
        # The first signal lets the tool clean up. A second one ends the process.
        signal.signal(number, signal.SIG_DFL)
        received.append(number)
        context.cancel()

    with _toolbox(**options, needed=name) as box:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, cancel)
        try:
            with redirect_stdout(sys.stderr):
                result = box.call(name, arguments, context=context)
            _print_json(render(result))
        except ToolNotFoundError as error:
            raise ToolNotFoundError(f"{error} `toolcall doctor` shows what is missing.") from None
        except ToolError as error:
            if not received:
                raise
            click.echo(error, err=True)
    if received:
        sys.exit(128 + received[0])


@main.command()
@_toolbox_options
@click.option("--http", is_flag=True, help="Serve Streamable HTTP instead of stdio.")
@click.option("--host", help="With --http: the address to bind.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="With --http: 0 picks one.  [default: 8765]"
)
def serve(http: bool, host: str | None, port: int | None, **options: Any) -> None:
    """Serve the tools over MCP.

    With --http, clients must send a bearer token: the value of TOOLCALL_TOKEN, or else one
    that is generated and printed once.
    """
    if not http and (host, port) != (None, None):
        raise click.UsageError("--host and --port need --http.")
    _require_project(options["root"])
    # Start-up makes a great many objects and no garbage, so collecting only slows it.
    gc.disable()
    with _toolbox(**options) as box:
        from ._server import build_server, serve_stdio

        server = build_server(box)
        gc.freeze()
        gc.enable()
        if http:
            from ._http import serve_http

            serve_http(server, box, host or "127.0.0.1", 8765 if port is None else port)
        else:
            serve_stdio(server, box)


@main.command()
@_project_options
def doctor(root: str | None, config: Path | None, no_confine: bool) -> None:
    """Check for programs and a sandbox.

    Shows what was found, and how to get the rest. Something missing is not an error:
    few projects need every tool.
    """
    folder = "." if root is None else root
    checks = diagnose(folder, load_config(config, confine=not no_confine))
    width = max((len(check.name) for check in checks), default=0)
    for check in checks:
        mark = click.style("ok     ", "green") if check.ok else click.style("missing", "yellow")
        detail = check.detail.replace("\n", "\n" + " " * (width + 11))
        click.echo(f"{mark}  {check.name:{width}}  {detail}")
    if not checks:
        click.echo("No installed tool needs anything from this machine.")
