"""Set up the private network, and watch the TCP packets that open or refuse a connection in it.

The network has only a loopback device, and its default route leads there. The kernel answers no
packet for an address that is not its own, so a program's first packet (the SYN) to the outside
just waits. That leaves time to judge the connection and to reach its real destination. Then the
packet is accepted, or a refusal (a RST) is sent. So every port of every address can be served,
without a firewall or a device that an ordinary user may lack.
"""

import array
import contextlib
import os
import socket
import struct
from collections.abc import Callable
from typing import Self

import attrs

OWN_ADDRESS = "198.18.0.1"
"""Where connections to the outside come from. This range is never used on the internet."""

NewSocket = Callable[[int, int, int], socket.socket]
"""Makes a socket in the private network, given its family, type and protocol."""

_IP_TRANSPARENT, _TCP_REPAIR, _SO_ATTACH_FILTER = 19, 19, 26
_SYN, _RST_ACK = 0x02, 0x14
_LOOPBACK_DEVICE = 1
# Classic BPF: keep the packets whose TCP flags are just SYN, or just RST and ACK.
_FILTER = (
    (0xB1, 0, 0, 0),  # X = the length of the IP header
    (0x50, 0, 0, 13),  # A = the TCP flags
    (0x54, 0, 0, 0x17),  # A &= ACK | RST | SYN | FIN
    (0x15, 1, 0, _SYN),
    (0x15, 0, 1, _RST_ACK),
    (0x06, 0, 0, 2048),  # keep
    (0x06, 0, 0, 0),  # drop
)


def set_up_routes(new_socket: NewSocket) -> None:
    """Bring the loopback device up, give it `OWN_ADDRESS`, and route everything to it."""
    own = socket.inet_aton(OWN_ADDRESS)
    link_up = struct.pack("=BxHiII", 0, 0, _LOOPBACK_DEVICE, 1, 1)  # ifinfomsg with IFF_UP
    address = struct.pack("=BBBBI", socket.AF_INET, 32, 0, 0, _LOOPBACK_DEVICE)  # ifaddrmsg
    address += _attribute(2, own)  # IFA_LOCAL
    # rtmsg: the main table, made at boot, with link scope, unicast. Then RTA_OIF and RTA_PREFSRC.
    route = struct.pack("=8BI", socket.AF_INET, 0, 0, 0, 254, 3, 253, 1, 0)
    route += _attribute(4, struct.pack("=I", _LOOPBACK_DEVICE)) + _attribute(7, own)
    request_and_acknowledge, create = 0x5, 0x400
    with new_socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(10)
        # RTM_NEWLINK, RTM_NEWADDR and RTM_NEWROUTE.
        for kind, flags, body in ((16, 0, link_up), (20, create, address), (24, create, route)):
            flags |= request_and_acknowledge
            kernel.send(struct.pack("=IHHII", 16 + len(body), kind, flags, 0, 0) + body)
            (error,) = struct.unpack_from("=i", kernel.recv(4096), 16)
            if error:
                raise OSError(-error, os.strerror(-error))


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value


def allow_any_address(inner: socket.socket) -> None:
    """Let a socket take, and answer from, an address that is not the network's own."""
    inner.setsockopt(socket.IPPROTO_IP, _IP_TRANSPARENT, 1)


def socket_at(address: tuple[str, int], new_socket: NewSocket) -> socket.socket:
    """Return a TCP socket at an outside address, which leaves its port free for the project."""
    with contextlib.ExitStack() as on_failure:
        inner = on_failure.enter_context(new_socket(socket.AF_INET, socket.SOCK_STREAM, 0))
        allow_any_address(inner)
        # In repair mode a socket may take a port on which a server listens at every address.
        inner.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 1)
        inner.bind(address)
        inner.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 0)
        inner.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # For a later server.
        on_failure.pop_all()
    return inner


def filter_for_segments(raw: socket.socket) -> None:
    """Have a raw TCP socket receive only what `Segment` describes, and none of the data."""
    program = array.array("B", b"".join(struct.pack("=HBBI", *step) for step in _FILTER))
    described = struct.pack("HP", len(_FILTER), program.buffer_info()[0])
    raw.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)


@attrs.frozen
class Segment:
    """A TCP packet that asks for a connection or refuses one."""

    source: tuple[str, int]
    destination: tuple[str, int]
    tcp: bytes

    @classmethod
    def parse(cls, packet: bytes) -> Self:
        """Read an IPv4 packet that has passed `filter_for_segments`."""
        tcp = packet[(packet[0] & 0x0F) * 4 :]
        source_port, destination_port = struct.unpack_from("!HH", tcp)
        source, destination = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
        return cls((source, source_port), (destination, destination_port), tcp)

    @property
    def sequence(self) -> int:
        """The sequence number, which stays the same when a request is repeated."""
        return int.from_bytes(self.tcp[4:8])

    @property
    def is_request(self) -> bool:
        """Whether it asks for a connection."""
        return bool(self.tcp[13] & _SYN)

    @property
    def is_refusal(self) -> bool:
        """Whether it answers a request to a closed port, and does not end an open connection."""
        return not self.is_request and self.sequence == 0

    def accept(self, new_socket: NewSocket) -> socket.socket:
        """Return the other end of the connection that this request asks for.

        It connects back to the program, and TCP makes one connection of two requests that cross.
        A listening socket would keep the project's own servers from using the same port.

        Raises:
            OSError: If the program has given up meanwhile.
        """
        with contextlib.ExitStack() as on_failure:
            inner = on_failure.enter_context(socket_at(self.destination, new_socket))
            inner.settimeout(10)
            inner.connect(self.source)
            on_failure.pop_all()
        return inner

    def refusal(self) -> bytes:
        """Return the IPv4 packet that makes this request fail with "connection refused"."""
        addresses = socket.inet_aton(self.destination[0]) + socket.inet_aton(self.source[0])
        ports, acknowledged = (self.destination[1], self.source[1]), (self.sequence + 1) % 2**32
        tcp = struct.pack("!HHIIBB2x", *ports, 0, acknowledged, 5 << 4, _RST_ACK)
        summed = addresses + struct.pack("!HH", socket.IPPROTO_TCP, 20) + tcp
        checksum = 0xFFFF - int.from_bytes(summed) % 0xFFFF
        # The kernel fills in the IP header's length and checksum.
        header = struct.pack("!B7xBB2x", 0x45, 64, socket.IPPROTO_TCP) + addresses
        return header + tcp + struct.pack("!H2x", checksum)
