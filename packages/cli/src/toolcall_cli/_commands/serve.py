"""`toolcall serve`."""

import gc

import click

from .options import Options, toolbox_options


@click.command()
@toolbox_options
@click.option("--http", is_flag=True, help="Serve Streamable HTTP instead of stdio.")
@click.option("--host", help="With --http: the address to bind.  [default: 127.0.0.1]")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="With --http: 0 picks one.  [default: 8765]"
)
@click.option(
    "--plain",
    is_flag=True,
    help="Send no structured content, which some hosts show a model in place of text and images.",
)
def serve(options: Options, http: bool, host: str | None, port: int | None, plain: bool) -> None:
    """Serve the tools over MCP.

    With --http, clients must send a bearer token: the value of TOOLCALL_TOKEN, or else one
    that is generated and printed once.
    """
    if not http and (host, port) != (None, None):
        raise click.UsageError("--host and --port need --http.")
    options.require_project()
    # Start-up makes a great many objects and no garbage, so collecting only slows it.
    gc.disable()
    with options.toolbox() as box:
        # The MCP SDK takes most of a second to import, and no other command needs it.
        from .._server import build_server, serve_stdio

        server = build_server(box, structured=not plain)
        gc.freeze()
        gc.enable()
        if http:
            from .._http import serve_http

            serve_http(server, box, host or "127.0.0.1", 8765 if port is None else port)
        else:
            serve_stdio(server, box)
