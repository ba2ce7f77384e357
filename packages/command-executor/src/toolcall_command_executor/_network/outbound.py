"""Reach the real destination of a program's connection, if it is allowed."""

import contextlib
import socket
from collections.abc import Sequence

import attrs

from .permissions import Permissions, Verdict
from .relay import relay
from .rules import LOCALHOST, LOOPBACK, is_address, is_public
from .run_log import RunLog
from .upstream import CONNECT_SECONDS, TunnelRefusedError, Upstream

_SECONDS_FOR_ONE_OF_SEVERAL = 4  # So that a dead address does not hold up the next.


class RefusedError(OSError):
    """The rules do not allow the connection. The runs have been told."""


@attrs.frozen
class Direct:
    """A connection to a destination, and what that has sent over it already."""

    server: socket.socket
    early: bytes = b""

    def carry(self, client: socket.socket, stop: socket.socket, received: bytes = b"") -> None:
        """Serve a client, of which `received` has been read already, as `relay` does."""
        relay(client, self.server, stop, to_server=received, to_client=self.early)

    def close(self) -> None:
        """Close the connection."""
        self.server.close()


@attrs.frozen
class Forwarded:
    """The way to port 80 of a host, through a proxy that allows no tunnel to that port."""

    upstream: Upstream
    host: str

    def carry(self, client: socket.socket, stop: socket.socket, received: bytes = b"") -> None:
        """Pass on the client's one request, and the reply to it."""
        client.settimeout(CONNECT_SECONDS)
        with self.upstream.forward(client, self.host, received) as proxy:
            relay(client, proxy, stop, to_server=None)

    def close(self) -> None:
        """Do nothing, since the connection lasts only as long as `carry`."""


class Outbound:
    """Makes the connections that the permissions allow, from the host process."""

    def __init__(self, permissions: Permissions) -> None:
        self._permissions = permissions

    def connect(
        self, host: str, port: int, runs: Sequence[RunLog], upstream: Upstream | None = None
    ) -> Direct | Forwarded:
        """Return the way to a destination, which the caller closes.

        Args:
            host: The destination, as `plain_host` spells it.
            port: The destination's port.
            runs: Those that may have asked for the connection. They are told if it fails.
            upstream: The proxy to use, in place of what the host's variables say.

        Raises:
            OSError: If no connection came about. `RefusedError` is one kind.
        """
        verdict = self._permissions.decide(host, port, runs)
        if verdict is Verdict.REFUSED:
            raise RefusedError(f"{host}:{port} is not in allow_network")
        try:
            return self._connect(host, port, verdict, upstream)
        except OSError as error:
            for run in runs:
                run.failed(host, port, error)
            raise

    def _connect(
        self, host: str, port: int, verdict: Verdict, chosen: Upstream | None
    ) -> Direct | Forwarded:
        is_local = host == LOCALHOST or (is_address(host) and not is_public(host))
        upstream = chosen or (None if is_local else Upstream.for_host(host, port))
        if upstream:
            # Behind a proxy a name may not resolve here. If it does, it is judged all the same.
            if verdict is Verdict.WILDCARD:
                with contextlib.suppress(socket.gaierror):
                    self._addresses(host, port, verdict)
            try:
                return Direct(*upstream.tunnel(host, port))
            except OSError as error:
                if port == 80 and isinstance(error, TunnelRefusedError):
                    return Forwarded(upstream, host)
                # A web proxy is not meant for a database, whose client would connect directly.
                if chosen or port in (80, 443):
                    raise
        return Direct(connect_to_first(self._addresses(host, port, verdict), port))

    def _addresses(self, host: str, port: int, verdict: Verdict) -> list[str]:
        """Resolve a name once, so that the addresses that are judged are those that are dialled."""
        if host == LOCALHOST:
            return list(LOOPBACK)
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
