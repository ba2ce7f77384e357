"""Make the ports that a job listens on appear on the host's loopback."""

import contextlib
import functools
import socket

from .._sandbox.launch import Port
from .gateway import Gateway, listen_on_loopback
from .listening import TreeListeners

_MAX_PORTS = 64  # Each takes two of the host's descriptors.


class PublishedPorts:
    """The ports of one job. Only one thread may use it at a time.

    Args:
        listeners: Says what the job listens on.
        gateway: The job's private network, or None if it has the host's and needs no help.
    """

    def __init__(self, listeners: TreeListeners, gateway: Gateway | None) -> None:
        self._listeners, self._gateway = listeners, gateway
        self._addresses: dict[int, str] = {}
        self._sockets: dict[int, list[socket.socket]] = {}
        # Kept while a server restarts, so that it comes back where the person has it open.
        self._host_ports: dict[int, int] = {}
        self._notes: list[str] = []

    def refresh(self, *, force: bool = False) -> None:
        """Follow the job. Unless forced, a change may go unnoticed for a few seconds."""
        self._addresses = dict(sorted(self._listeners.current(force=force).items())[:_MAX_PORTS])
        if self._gateway:
            for port in self._sockets.keys() - self._addresses.keys():
                self._withdraw(self._gateway, port)
            for port in self._addresses.keys() - self._sockets.keys():
                self._publish(self._gateway, port)

    def ports(self) -> list[Port]:
        """Return the ports as of the last `refresh`."""
        return [Port(port, self._host_ports.get(port, port)) for port in self._addresses]

    def notes(self) -> list[str]:
        """Return a sentence for each clash since the last call."""
        notes, self._notes = self._notes, []
        return notes

    def close(self) -> None:
        """Stop listening on the host."""
        for port in list(self._sockets):
            assert self._gateway
            self._withdraw(self._gateway, port)

    def _publish(self, gateway: Gateway, port: int) -> None:
        before = self._host_ports.get(port, port)
        for wanted in (port, before, 0, 0):  # 0 is any free port, which IPv6 may have taken.
            with contextlib.suppress(OSError):
                self._sockets[port] = listen_on_loopback(socket.socket, wanted)
                break
        else:
            del self._addresses[port]  # The host is out of descriptors. The next look tries again.
            return
        self._host_ports[port] = host_port = self._sockets[port][0].getsockname()[1]
        gateway.published.add(host_port)
        for listener in self._sockets[port]:
            gateway.loop.listen(listener, functools.partial(self._serve, gateway, port))
        if host_port not in (port, before):
            self._notes = self._notes[-_MAX_PORTS:]
            self._notes.append(
                f"Port {port} is taken on this machine by something else, so the person reaches "
                f"this job at localhost:{host_port}. The project's programs reach it at {port}."
            )

    def _withdraw(self, gateway: Gateway, port: int) -> None:
        gateway.published.discard(self._host_ports[port])
        for listener in self._sockets.pop(port):
            gateway.loop.drop(listener)

    def _serve(self, gateway: Gateway, port: int, client: socket.socket) -> None:
        gateway.carry_in(client, self._addresses.get(port, "127.0.0.1"), port)
