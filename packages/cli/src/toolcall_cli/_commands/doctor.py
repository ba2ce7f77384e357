"""`toolcall doctor`."""

import click

from toolcall_spi import diagnose

from .._instructions import path_advice
from .options import Options, project_options


@click.command()
@project_options
def doctor(options: Options) -> None:
    """Check for programs and a sandbox.

    Shows what was found, and how to get the rest. Something missing is not an error:
    few projects need every tool.
    """
    checks = diagnose(options.folder, options.settings())
    width = max((len(check.name) for check in checks), default=0)
    for check in checks:
        mark = click.style("ok     ", "green") if check.ok else click.style("missing", "yellow")
        detail = check.detail.replace("\n", "\n" + " " * (width + 11))
        click.echo(f"{mark}  {check.name:{width}}  {detail}")
    if not all(check.ok for check in checks):
        click.echo(f"\nA tool whose program is missing is left out. {path_advice()}")
    if not checks:
        click.echo("No installed tool needs anything from this machine.")
