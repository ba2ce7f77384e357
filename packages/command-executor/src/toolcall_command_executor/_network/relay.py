"""Copy bytes both ways between two sockets, in one thread and in constant memory."""

import contextlib
import errno
import select
import socket
import struct

_CHUNK = 1024 * 1024


class _Flow:
    """One direction of a connection."""

    def __init__(self, source: socket.socket, sink: socket.socket, pending: bytes) -> None:
        self.source, self.sink = source, sink
        self.pending = memoryview(pending)
        self.done = False

    def step(self) -> bool:
        """Move what can be moved without waiting, and return whether there was anything.

        Raises:
            OSError: If the source has broken off.
        """
        try:
            if not self.pending:
                self.pending = memoryview(self.source.recv(_CHUNK))
            if self.pending:
                self.pending = self.pending[self.sink.send(self.pending) :]
                return True
        except OSError as error:
            # The TLS socket of an https:// proxy has errors of its own for "not yet".
            if error.errno == errno.EAGAIN or type(error).__name__.startswith("SSLWant"):
                return False
            if not self.pending:
                reset(self.sink)  # An orderly end would let half a download pass for all of it.
                raise
        self.done = True
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.sink, socket.SHUT_WR)  # A TLS socket's would drop TLS.
        return True


def relay(
    client: socket.socket,
    server: socket.socket,
    stop: socket.socket,
    *,
    to_server: bytes | None = b"",
    to_client: bytes = b"",
) -> None:
    """Copy until both sides have finished, one breaks off, or `stop` is readable.

    `to_server` and `to_client` are sent first. If `to_server` is None, the server gets nothing.
    The caller closes the sockets.
    """
    flows = [_Flow(server, client, to_client)]
    if to_server is not None:
        flows.append(_Flow(client, server, to_server))
    for each in (client, server):
        _tune(each)
    with contextlib.suppress(OSError):
        while flows:
            moved = [flow.step() for flow in flows]
            flows = [flow for flow in flows if not flow.done]
            if flows and not _wait(flows, stop, 0 if any(moved) else None):
                return


def reset(client: socket.socket) -> None:
    """Have the socket's `close` tell its peer of a failure, and not of an orderly end."""
    with contextlib.suppress(OSError):
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _wait(flows: list[_Flow], stop: socket.socket, milliseconds: int | None) -> bool:
    """Wait until a flow can move. Return False if there is no use in going on."""
    # A sink is watched even with nothing to send, so that its peer's death is noticed.
    wanted = {flow.sink.fileno(): 0 for flow in flows} | {stop.fileno(): select.POLLIN}
    for flow in flows:
        fd = (flow.sink if flow.pending else flow.source).fileno()
        wanted[fd] = wanted.get(fd, 0) | (select.POLLOUT if flow.pending else select.POLLIN)
    poll = select.poll()
    for fd, events in wanted.items():
        poll.register(fd, events)
    for fd, _ in poll.poll(milliseconds):
        if fd == stop.fileno():
            return False
        if not wanted[fd]:  # Its peer has gone, so nothing more can be sent to it.
            flows[:] = [flow for flow in flows if flow.sink.fileno() != fd]
    return True


def _tune(connection: socket.socket) -> None:
    connection.setblocking(False)
    with contextlib.suppress(OSError):  # The peer may have gone already.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
