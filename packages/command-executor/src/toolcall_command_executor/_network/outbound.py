"""Carry a program's connection to its real destination, if it is allowed."""

import contextlib
import socket
from collections.abc import Sequence

from .permissions import Permissions, Verdict
from .relay import relay
from .rules import LOCALHOST, is_address, is_public
from .run_log import RunLog
from .upstream import CONNECT_SECONDS, TunnelRefusedError, Upstream

_SECONDS_FOR_ONE_OF_SEVERAL = 4  # So that a dead address does not hold up the next.


class RefusedError(OSError):
    """The rules do not allow the connection. The runs have been told."""


class Outbound:
    """Makes connections from the host process. `stop` becomes readable when all are to end."""

    def __init__(self, permissions: Permissions, stop: socket.socket) -> None:
        self._permissions, self._stop = permissions, stop

    def carry(
        self,
        client: socket.socket,
        host: str,
        port: int,
        runs: Sequence[RunLog],
        *,
        received: bytes = b"",
        greeting: bytes = b"",
        upstream: Upstream | None = None,
    ) -> None:
        """Connect a client to a destination, and return when the connection is over.

        Args:
            client: The program's connection, which the caller closes.
            host: The destination, as `plain_host` spells it.
            port: The destination's port.
            runs: Those that may have made the connection. They are told if it fails.
            received: What has been read from the client already.
            greeting: What the client is sent once the destination has been reached.
            upstream: The proxy to use, in place of what the host's variables say.

        Raises:
            OSError: If no connection came about. `RefusedError` is one kind.
        """
        verdict = self._permissions.decide(host, port, runs)
        if verdict is Verdict.REFUSED:
            raise RefusedError(f"{host}:{port} is not in allow_network")
        to_server: bytes | None = received
        try:
            try:
                server, early = self._connect(host, port, verdict, upstream)
            except TunnelRefusedError:
                upstream = upstream or Upstream.for_host(host, port)
                if port != 80 or upstream is None:
                    raise
                client.settimeout(CONNECT_SECONDS)
                client.sendall(greeting)
                server = upstream.forward(client, host, received)
                greeting, early, to_server = b"", b"", None
        except OSError as error:
            reason = str(error.strerror or error).rstrip(".")
            for run in runs:
                run.failed(f"The connection to {host}:{port} failed: {reason}.")
            raise
        with server:
            relay(client, server, self._stop, to_server=to_server, to_client=greeting + early)

    def _connect(
        self, host: str, port: int, verdict: Verdict, chosen: Upstream | None
    ) -> tuple[socket.socket, bytes]:
        """Return a connection, and what the destination has sent over it already."""
        is_local = host == LOCALHOST or (is_address(host) and not is_public(host))
        upstream = chosen or (None if is_local else Upstream.for_host(host, port))
        if upstream:
            # Behind a proxy a name may not resolve here. If it does, it is judged all the same.
            if verdict is Verdict.WILDCARD:
                with contextlib.suppress(socket.gaierror):
                    self._addresses(host, port, verdict)
            try:
                return upstream.tunnel(host, port)
            except OSError:
                # A web proxy is not meant for a database, whose client would connect directly.
                if chosen or port in (80, 443):
                    raise
        return connect_to_first(self._addresses(host, port, verdict), port), b""

    def _addresses(self, host: str, port: int, verdict: Verdict) -> list[str]:
        """Resolve a name once, so that the addresses that are judged are those that are dialled."""
        if host == LOCALHOST:
            return ["127.0.0.1", "::1"]
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(item[4][0]) for item in found))
        if verdict is Verdict.NAMED:
            return addresses
        public = [address for address in addresses if is_public(address) and not _is_own(address)]
        if public or self._permissions.is_registry(host, port):
            return public or addresses
        raise RefusedError(
            "it leads to this machine or a private address, which no wildcard allows. "
            f'The operator can name it: `allow_network = ["{host}:{port}"]`'
        )


def connect_to_first(addresses: Sequence[str], port: int) -> socket.socket:
    """Return a connection to the first address that answers, or raise the first one's error."""
    errors = []
    for address in addresses:
        seconds = CONNECT_SECONDS if address == addresses[-1] else _SECONDS_FOR_ONE_OF_SEVERAL
        try:
            return socket.create_connection((address, port), seconds)
        except OSError as error:
            errors.append(error)
    raise errors[0]


def _is_own(address: str) -> bool:
    """Whether a public address is this machine's, where its own services would answer."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((address, 9))  # This only chooses a route. Nothing is sent.
            return bool(probe.getsockname()[0] == probe.getpeername()[0])
    except OSError:
        return False
