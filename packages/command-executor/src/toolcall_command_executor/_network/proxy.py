"""An HTTP proxy that lets through only what is allowed.

On macOS it is the only way out. On Linux it answers at the address of the user's own proxy, for a
program whose settings name that one.
"""

import contextlib
import re
import socket
from collections.abc import Sequence

from .http_head import Head
from .outbound import Outbound, RefusedError
from .registries import rule_for
from .run_log import RunLog
from .upstream import CONNECT_SECONDS, Upstream

_HTTP_URL = re.compile(r"http://[^/?#]*/?(?P<rest>.*)")
_ONE_REQUEST = {"Connection": "close", "Proxy-Connection": None, "Proxy-Authorization": None}


def serve_proxy(
    client: socket.socket,
    outbound: Outbound,
    stop: socket.socket,
    runs: Sequence[RunLog],
    next_proxy: str | None = None,
) -> None:
    """Serve one client's request, until it is over or `stop` is readable.

    `next_proxy` is the URL of the proxy that the client meant to use.
    """
    client.settimeout(CONNECT_SECONDS)
    request, received = Head.read(client)
    method, target, _ = request.start
    url = _HTTP_URL.fullmatch(target)
    rule = rule_for(f"https://{target}") if method == "CONNECT" else url and rule_for(target)
    if not (rule and rule.port):
        _fail(client, "400", "Send CONNECT, or a whole http:// URL.")
        return
    upstream = Upstream(next_proxy, request.get("proxy-authorization")) if next_proxy else None
    try:
        way = outbound.connect(rule.host, rule.port, runs, upstream)
    except RefusedError as error:
        _fail(client, "403", f"The sandbox refused this connection: {error}.")
        return
    except OSError as error:
        _fail(client, "502", f"{rule.host} could not be reached: {error.strerror or error}.")
        return
    with contextlib.closing(way):
        if method == "CONNECT":
            client.sendall(bytes(Head(("HTTP/1.1", "200", "Connected"))))
        elif url:
            received = bytes(request.changed(f"/{url['rest']}", _ONE_REQUEST)) + received
        way.carry(client, stop, received)


def _fail(client: socket.socket, status: str, reason: str) -> None:
    body = f"{reason}\n".encode()
    headers = ("Content-Type: text/plain", f"Content-Length: {len(body)}", "Connection: close")
    with contextlib.suppress(OSError):
        client.sendall(bytes(Head(("HTTP/1.1", status, "Not connected"), headers)) + body)
