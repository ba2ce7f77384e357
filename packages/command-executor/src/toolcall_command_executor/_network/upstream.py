"""The user's own proxy, through which the host process reaches the outside for a program."""

import base64
import contextlib
import os
import re
import socket
from collections.abc import Mapping
from typing import Self
from urllib.parse import unquote, urlsplit

import attrs

from .http_head import Head

CONNECT_SECONDS = 30

_VARIABLE = re.compile(r"(?:https?|all|no)_proxy", re.IGNORECASE)


class TunnelRefusedError(OSError):
    """The proxy answered, but would not open a tunnel."""


def without_proxy_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables without those that name a proxy, and perhaps its password."""
    return {name: value for name, value in env.items() if not _VARIABLE.fullmatch(name)}


def proxy_urls() -> dict[str, str]:
    """Return the proxies that the host's variables name, by "http", "https" and "all"."""
    urls = {}
    for scheme in ("https", "all", "http"):
        url = _variable(f"{scheme}_proxy")
        if url:
            urls[scheme] = url if "://" in url else f"http://{url}"
    return urls


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


@attrs.frozen
class Upstream:
    """An HTTP, HTTPS or SOCKS proxy.

    Attributes:
        url: Its address, perhaps with a user and a password.
        authorization: The `Proxy-Authorization` that a program sent, which goes before the URL's.
    """

    url: str = attrs.field(repr=False)
    authorization: str | None = attrs.field(default=None, repr=False)

    @classmethod
    def for_host(cls, host: str, port: int) -> Self | None:
        """Return the proxy that the host's variables choose for a destination, if any."""
        urls = proxy_urls()
        url = urls.get("http" if port == 80 else "https") or urls.get("all") or urls.get("http")
        if not url:
            return None
        # Imported late because it is slow to import, and few users have a proxy.
        from urllib import request

        bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
        return None if bypass(f"{host}:{port}", {"no": _variable("no_proxy")}) else cls(url)

    def tunnel(self, host: str, port: int) -> tuple[socket.socket, bytes]:
        """Return a connection to the destination, and what that has sent already."""
        if self.url.startswith("socks"):
            return self._socks_tunnel(host, port), b""
        target = f"{host}:{port}"
        request = Head(("CONNECT", target, "HTTP/1.1"))
        headers = {"Host": target, "Proxy-Authorization": self._credentials()}
        with contextlib.ExitStack() as on_failure:
            proxy = on_failure.enter_context(self._connect())
            proxy.sendall(bytes(request.changed(target, headers)))
            reply, received = Head.read(proxy)
            if not reply.start[1].startswith("2"):
                raise TunnelRefusedError(f"the proxy answered {reply.start[1][:3]}")
            on_failure.pop_all()
        return proxy, received

    def forward(self, client: socket.socket, host: str, received: bytes) -> socket.socket:
        """Pass on a client's one plain HTTP request, and return the socket that the reply comes on.

        Many proxies allow no tunnel to port 80. Nothing more of the client's may be passed on,
        since the proxy would take it for a request to any host.
        """
        request, body = Head.read(client, received)
        length = request.get("content-length") or "0"
        has_path = request.start[1].startswith("/") and request.start[0].isalpha()
        if (
            request.get("transfer-encoding")
            or not has_path
            or not re.fullmatch(r"\d{1,18}", length)
        ):
            raise OSError("the proxy allows no tunnel, and takes only requests of a stated length")
        headers = {"Host": host, "Connection": "close", "Proxy-Authorization": self._credentials()}
        headers |= {"Content-Length": request.get("content-length"), "Transfer-Encoding": None}
        with contextlib.ExitStack() as on_failure:
            proxy = on_failure.enter_context(self._connect())
            proxy.sendall(bytes(request.changed(f"http://{host}{request.start[1]}", headers)))
            missing = int(length)
            while missing > 0:
                chunk = body[:missing] or client.recv(min(missing, 65536))
                if not chunk:
                    raise OSError("the request ended early")
                proxy.sendall(chunk)
                missing, body = missing - len(chunk), b""
            on_failure.pop_all()
        return proxy

    def _connect(self) -> socket.socket:
        try:
            parts = urlsplit(self.url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise OSError("the proxy's URL is not valid") from None
        proxy = socket.create_connection((parts.hostname, port), CONNECT_SECONDS)
        if parts.scheme != "https":
            return proxy
        import ssl  # Slow to import, and rarely needed.

        return ssl.create_default_context().wrap_socket(proxy, server_hostname=parts.hostname)

    def _credentials(self) -> str | None:
        parts = urlsplit(self.url)
        if self.authorization or parts.username is None:
            return self.authorization
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return "Basic " + base64.b64encode(pair.encode()).decode()

    def _socks_tunnel(self, host: str, port: int) -> socket.socket:
        # Slow to import, and rarely needed.
        from python_socks import ProxyError
        from python_socks.sync import Proxy

        # The letter after the version asks for names to be resolved by the proxy, as ours are.
        url = re.sub(r"^socks(?:(4)a?|5?h?):", lambda m: f"socks{m[1] or 5}:", self.url)
        try:
            tunnel: socket.socket = Proxy.from_url(url, rdns=True).connect(
                host, port, CONNECT_SECONDS
            )
        except ProxyError as error:
            raise OSError(f"the proxy answered: {error}") from error
        except ValueError:
            raise OSError("the proxy's URL is not valid") from None
        return tunnel
