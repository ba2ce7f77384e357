"""`toolcall list`."""

import json

import click

from .options import Options, toolbox_options

_JSON_KEYS = ("name", "description", "parameters", "tags", "read_only", "destructive")


@click.command("list")
@toolbox_options
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Only tools with this tag.")
@click.option("--json", "as_json", is_flag=True, help="Print whole definitions, as JSON.")
def list_tools(options: Options, tags: tuple[str, ...], as_json: bool) -> None:
    """Show the tools that a model would get."""
    with options.toolbox() as box:
        definitions = box.definitions(tags or None)
    if as_json:
        rows = [{key: getattr(definition, key) for key in _JSON_KEYS} for definition in definitions]
        # Written as bytes, since JSON is UTF-8 whatever the locale.
        click.echo(json.dumps(rows, ensure_ascii=False, indent=2).encode())
        return
    if not definitions:
        click.echo("No tool matches. `toolcall doctor` shows what is missing.", err=True)
    width = max((len(definition.name) for definition in definitions), default=0)
    for definition in definitions:
        summary = definition.description.splitlines()[0].split(". ")[0].removesuffix(".")
        click.echo(f"{definition.name:{width}}  {summary}.")
