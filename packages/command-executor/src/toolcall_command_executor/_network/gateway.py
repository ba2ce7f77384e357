"""A project's private network on Linux, served by threads of the host process."""

import contextlib
import errno
import functools
import ipaddress
import itertools
import socket
from collections.abc import Callable, Iterator

from . import packets
from .listening import ports_of_the_host
from .loop import Loop, serve_and_close
from .outbound import Outbound, connect_to_first
from .packets import NewSocket, Segment
from .permissions import Permissions
from .proxy import serve_proxy
from .relay import relay
from .rules import LOCALHOST, LOOPBACK, plain_host
from .run_log import RunLog
from .stand_in_addresses import StandInAddresses

_IP_PKTINFO = 8
# Each run has a name server address of its own, which tells whose question it is.
_NAME_SERVERS = ipaddress.IPv4Network("127.53.0.0/16")
_BACKLOG = 1024
_HOSTS = "/etc/hosts"

_Address = tuple[str, int]


class Gateway:
    """Answers for the outside world in an empty network. `packets.py` explains how.

    Args:
        new_socket: Makes a socket in that network.
        permissions: Decides what is let through.
        told: The refusals that the project has been told of, as for `RunLog`.

    Attributes:
        loop: Serves every socket, until `close`.
        published: The host's ports at which the project's own jobs appear.

    Raises:
        OSError: If the kernel does not allow what is needed.
    """

    def __init__(self, new_socket: NewSocket, permissions: Permissions, told: set[str]) -> None:
        self._new_socket, self._permissions, self._told = new_socket, permissions, told
        self._addresses = StandInAddresses()
        self._runs: dict[str, RunLog] = {}  # By the address of the run's name server.
        self._numbers = itertools.count()
        self._requests: set[tuple[_Address, int]] = set()  # Those that are being served.
        self._host_ports: dict[int, list[socket.socket]] = {}
        self._allowed_host_ports: set[int] = set()
        self.published: set[int] = set()

        packets.set_up_routes(new_socket)
        with contextlib.ExitStack() as on_failure:
            self._segments = new_socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
            on_failure.enter_context(self._segments)
            packets.filter_for_segments(self._segments)
            self._segments.setsockopt(socket.IPPROTO_IP, socket.IP_HDRINCL, 1)
            # At every address, so that a program with a name server of its own choice is served.
            self._names = on_failure.enter_context(new_socket(socket.AF_INET, socket.SOCK_DGRAM, 0))
            packets.allow_any_address(self._names)
            self._names.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
            self._names.bind(("0.0.0.0", 53))
            self.loop = Loop()
            on_failure.pop_all()
        self._outbound = Outbound(permissions)
        self.loop.watch(self._segments, self._take_segments)
        self.loop.watch(self._names, self._take_question)

    @contextlib.contextmanager
    def joined(self, ask: Callable[[str], bool | None] | None) -> Iterator[RunLog]:
        """Count a run as part of the network while the block lasts, and yield its log."""
        run = RunLog(ask, self._told, self._services_of_the_host, self._take_segments)
        with self.loop.lock:
            self._take_segments()  # What has happened so far is not this run's doing.
            name_server = str(_NAME_SERVERS[1 + next(self._numbers) % 65_000])
            self._runs[name_server] = run
        try:
            yield run
        finally:
            with self.loop.lock:
                self._take_segments()
                self._runs.pop(name_server, None)
                run.ask = None

    def system_files(self, run: RunLog) -> dict[str, str]:
        """Return the texts that a run must find in /etc, by path."""
        with self.loop.lock:
            name_server = next(address for address, each in self._runs.items() if each is run)
        # The first answer may have to wait for the package managers. "search ." keeps the C
        # library from trying the machine's own domain after a name.
        settings = f"nameserver {name_server}\nsearch .\noptions ndots:0 timeout:30\n"
        return {"/etc/resolv.conf": settings, "/etc/hosts": self._loopback_names()}

    def open_host_ports(self, more: set[int]) -> None:
        """Have `localhost` lead to the host at the allowed ports and these, and at no others."""
        allowed, proxies = self._permissions.local_ports()
        with self.loop.lock:
            self._allowed_host_ports = allowed | more
            wanted = allowed | more | proxies
            for port in self._host_ports.keys() - wanted:
                for listener in self._host_ports.pop(port):
                    self.loop.drop(listener)
            for port in wanted - self._host_ports.keys():
                # If a job listens on it already, the job keeps it.
                with contextlib.suppress(OSError):
                    self._host_ports[port] = listen_on_loopback(self._new_socket, port)
                    for listener in self._host_ports[port]:
                        self.loop.listen(listener, functools.partial(self._serve_host_port, port))

    def carry_in(self, client: socket.socket, address: str, port: int) -> None:
        """Connect a client on the host to a server inside, until the connection is over."""
        with self.connect(address, port) as server:
            relay(client, server, self.loop.stop)

    def connect(self, address: str, port: int) -> socket.socket:
        """Return a connection that is made as a program inside would make it."""
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with contextlib.ExitStack() as on_failure:
            inner = on_failure.enter_context(self._new_socket(family, socket.SOCK_STREAM, 0))
            inner.settimeout(10)
            inner.connect((address, port))
            on_failure.pop_all()
        return inner

    def close(self) -> None:
        """Tell every thread to end. The garbage collector may call this."""
        self.loop.close()

    def join(self) -> None:
        """Wait, after `close`, until nothing listens any more."""
        self.loop.join()

    def _take_question(self) -> bool:
        """Start to answer a question. If there is no room, leave it waiting and return False."""
        room = socket.CMSG_SPACE(12)
        question, ancillary, _, sender = self._names.recvmsg(4096, room, socket.MSG_PEEK)
        asked_at = ancillary[0][2][8:12]  # The last field of `in_pktinfo`.
        run = self._runs.get(socket.inet_ntoa(asked_at))
        runs = [run] if run else list(self._runs.values())
        if not self.loop.start_task(lambda: self._answer(question, sender, asked_at, runs)):
            return False
        self._names.recv(1)
        return True

    def _answer(self, question: bytes, sender: _Address, at: bytes, runs: list[RunLog]) -> None:
        from . import resolver  # Its docstring says why this is late.

        reply = resolver.answer(question, runs, self._permissions, self._addresses)
        if reply:
            source = (socket.IPPROTO_IP, _IP_PKTINFO, bytes(4) + at + bytes(4))
            self._names.sendmsg([reply], [source], 0, sender)

    def _take_segments(self) -> None:
        with self.loop.lock, contextlib.suppress(OSError):  # It ends when none is waiting.
            for _ in range(1000):
                segment = Segment.parse(self._segments.recv(2048))
                if segment.is_refusal and segment.source[0] == "127.0.0.1":
                    for run in self._runs.values():
                        run.refused(LOCALHOST, segment.source[1])
                elif segment.is_request and not _is_inside(segment.destination[0]):
                    self._take_request(segment)

    def _take_request(self, request: Segment) -> None:
        # The kernel repeats a request until it is answered, so one that finds no room is dropped.
        key = (request.source, request.sequence)

        def serve() -> None:
            try:
                self._serve_request(request)
            finally:
                with self.loop.lock:
                    self._take_segments()  # A repetition that is waiting must not count as new.
                    self._requests.discard(key)

        if key not in self._requests and self.loop.start_connection(serve):
            self._requests.add(key)

    def _serve_request(self, request: Segment) -> None:
        """Accept a request once its destination has been reached, and otherwise refuse it."""
        address, port = request.destination
        host, runs = self._destination(address)
        proxy = self._permissions.proxy_at(host, port)
        if proxy:
            serve = functools.partial(self._serve_proxy, proxy, runs)
            serve_and_close(serve, request.accept(self._new_socket))
            return
        try:
            way = self._outbound.connect(host, port, runs)
        except OSError:
            self._segments.sendto(request.refusal(), (request.source[0], 0))
            return
        with contextlib.closing(way):
            serve = functools.partial(way.carry, stop=self.loop.stop)
            serve_and_close(serve, request.accept(self._new_socket))

    def _serve_host_port(self, port: int, client: socket.socket) -> None:
        runs = list(self._runs.values())
        if port not in self._allowed_host_ports:
            proxy = self._permissions.proxy_at(LOCALHOST, port)
            if proxy:
                self._serve_proxy(proxy, runs, client)
            return
        try:
            server = connect_to_first(LOOPBACK, port)
        except OSError as error:
            for run in runs:
                run.failed(LOCALHOST, port, error)
            raise
        with server:
            relay(client, server, self.loop.stop)

    def _serve_proxy(self, url: str, runs: list[RunLog], client: socket.socket) -> None:
        serve_proxy(client, self._outbound, self.loop.stop, runs, url)

    def _destination(self, address: str) -> tuple[str, list[RunLog]]:
        """Return the host that an address stands for, and the runs that may be connecting to it."""
        host, asked = self._addresses.host_at(address)
        running = list(self._runs.values())
        return host, [run for run in running if run in asked] or running

    def _services_of_the_host(self, ports: set[int]) -> set[int]:
        return (ports & ports_of_the_host()) - self.published - self._allowed_host_ports

    def _loopback_names(self) -> str:
        """Return the part of /etc/hosts that holds inside. Other names go to our name server."""
        lines = ["127.0.0.1 localhost"]
        with contextlib.suppress(OSError), open(_HOSTS, errors="replace") as file:
            # Lists that block advertising have a hundred thousand lines, after those that matter.
            for line in itertools.islice(file, 1000):
                address, *names = line.partition("#")[0].split() or [""]
                kept = [name for name in names if not self._leads_out(name)]
                if kept and (address.startswith("127.") or address == "::1"):
                    lines.append(" ".join([address, *kept]))
        return "\n".join(lines) + "\n"

    def _leads_out(self, name: str) -> bool:
        host = plain_host(name)
        return host is not None and host != LOCALHOST and self._permissions.names(host)


def listen_on_loopback(new_socket: NewSocket, port: int) -> list[socket.socket]:
    """Listen on a port of 127.0.0.1, and of ::1 if there is IPv6. Port 0 picks a free one."""
    first = _listen(new_socket(socket.AF_INET, socket.SOCK_STREAM, 0), ("127.0.0.1", port))
    try:
        second = new_socket(socket.AF_INET6, socket.SOCK_STREAM, 0)
        return [first, _listen(second, ("::1", first.getsockname()[1]))]
    except OSError as error:
        if error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):
            return [first]
        first.close()
        raise


def _listen(listener: socket.socket, address: _Address) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def _is_inside(address: str) -> bool:
    return address.startswith("127.") or address == packets.OWN_ADDRESS
