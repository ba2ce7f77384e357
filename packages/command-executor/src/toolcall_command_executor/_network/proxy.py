"""An HTTP proxy that lets through only what is allowed.

On macOS it is the only way out. On Linux it answers at the address of the user's own proxy, for a
program whose settings name that one.
"""

import contextlib
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

from .http_head import Head
from .outbound import Outbound, RefusedError
from .registries import rule_for
from .run_log import RunLog
from .upstream import CONNECT_SECONDS, Upstream

_ONE_REQUEST = {"Connection": "close", "Proxy-Connection": None, "Proxy-Authorization": None}


def serve_proxy(
    client: socket.socket, outbound: Outbound, runs: Sequence[RunLog], next_proxy: str | None = None
) -> None:
    """Serve one client's request. `next_proxy` is the URL of the proxy that it meant to use."""
    client.settimeout(CONNECT_SECONDS)
    request, received = Head.read(client)
    method, target, _ = request.start
    is_tunnel = method == "CONNECT"
    rule = rule_for(f"https://{target}" if is_tunnel else target)
    if not (rule and rule.port and (is_tunnel or target.startswith("http://"))):
        _fail(client, "400", "Send CONNECT, or a whole http:// URL.")
        return
    greeting = bytes(Head(("HTTP/1.1", "200", "Connected"))) if is_tunnel else b""
    if not is_tunnel:
        path = urlsplit(target)._replace(scheme="", netloc="").geturl() or "/"
        received = bytes(request.changed(path, _ONE_REQUEST)) + received
    upstream = Upstream(next_proxy, request.get("proxy-authorization")) if next_proxy else None
    try:
        outbound.carry(
            client,
            rule.host,
            rule.port,
            runs,
            received=received,
            greeting=greeting,
            upstream=upstream,
        )
    except RefusedError as error:
        _fail(client, "403", f"The sandbox refused this connection: {error}.")
    except OSError as error:
        _fail(client, "502", f"{rule.host} could not be reached: {error.strerror or error}.")


def _fail(client: socket.socket, status: str, reason: str) -> None:
    body = f"{reason}\n".encode()
    headers = ("Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close")
    with contextlib.suppress(OSError):
        client.sendall(bytes(Head(("HTTP/1.1", status, "Not connected"), headers)) + body)
