"""The Streamable HTTP transport, behind a bearer token."""

import asyncio
import ipaddress
import os
import re
import secrets
import socket
from typing import Any

import click
import uvicorn
from mcp.server import Server
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings

from toolcall_spi import Toolbox, ToolConfigurationError

MAX_BODY_BYTES = 32 * 1024 * 1024
_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")


class _OneToken:
    """The SDK's `TokenVerifier`, for a server that has a single token."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def verify_token(self, token: str) -> AccessToken | None:
        if secrets.compare_digest(token.encode(), self._token):
            return AccessToken(token=token, client_id="operator", scopes=[])
        return None


def build_app(server: Server[Any], token: str, address: str) -> Any:
    """Return the ASGI application for a server that is bound to an IP address."""
    names = [*_LOCAL_NAMES, _in_url(address)]
    hosts = [*names, *(f"{name}:*" for name in names)]
    return server.streamable_http_app(
        max_request_body_size=MAX_BODY_BYTES,
        transport_security=TransportSecuritySettings(
            allowed_hosts=hosts,
            allowed_origins=[f"http://{host}" for host in hosts],
            # Beyond loopback we cannot know the names that clients use.
            validate_host=ipaddress.ip_address(address).is_loopback,
        ),
        # The SDK checks a token only when it has an issuer. Without a resource URL it shows none.
        auth=AuthSettings.model_validate(
            {"issuer_url": "http://localhost", "resource_server_url": None}
        ),
        token_verifier=_OneToken(token),
    )


def serve_http(server: Server[Any], box: Toolbox, host: str, port: int) -> None:
    """Serve until a signal arrives, and then close the toolbox.

    Raises `ToolConfigurationError` if the token is unusable or the address cannot be bound.
    """
    # Removed, so that no `pass_env` can hand it to a project's code.
    given = os.environ.pop("TOOLCALL_TOKEN", None)
    token = secrets.token_urlsafe(32) if given is None else given.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise ToolConfigurationError(
            "TOOLCALL_TOKEN must be printable ASCII without spaces. Unset it to have one made."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ToolConfigurationError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
        ) from error
    # Accepted sockets inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    if given is None:
        click.echo(f"Bearer token: {token}", err=True)
    if not ipaddress.ip_address(address).is_loopback:
        click.echo("Warning: this is plain HTTP beyond loopback. Put TLS in front of it.", err=True)
    click.echo(f"Serving MCP at http://{_in_url(address)}:{port}/mcp", err=True)

    class Closing(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # uvicorn raises the signal again when it is done, so the tools must close first.
            await asyncio.to_thread(box.close)
            await super().shutdown(sockets)

    app = build_app(server, token, address)
    Closing(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def _in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address
