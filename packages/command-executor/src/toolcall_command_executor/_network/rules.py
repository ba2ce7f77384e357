"""The entries of `allow_network`, and which addresses belong to the public internet."""

import contextlib
import ipaddress
import re
from typing import Self

import attrs

LOCALHOST = "localhost"
LOOPBACK = ("127.0.0.1", "::1")

_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_ENTRY = re.compile(r"(?P<host>\[::1\]|[^:]+)(?::(?P<port>[0-9]{1,5}))?")
_FORMS = "Write host, host:port, *.domain, localhost:port or *."
# Not public, although some supported versions of Python take them for it. The last is where
# Azure's machines reach their platform.
_ALSO_PRIVATE = [ipaddress.ip_network(n) for n in ("192.0.0.0/24", "168.63.129.16/32")]
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")


@attrs.frozen
class Rule:
    """One thing that programs may reach.

    Attributes:
        host: A name, an IPv4 address, `LOCALHOST`, `*.domain` or `*`.
        port: The TCP port, or None for every port.
    """

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Read an entry of `allow_network`, or raise `ValueError` with what to write instead."""
        found = _ENTRY.fullmatch(entry.strip())
        written = found["host"] if found else ""
        wildcard = "*." if written.startswith("*.") else ""
        host = "*" if written == "*" else plain_host(written.removeprefix(wildcard))
        port = int(found["port"]) if found and found["port"] else None
        problem = None
        if not host or (wildcard and is_address(host)):
            problem = _FORMS
        elif port is not None and not 0 < port < 65536:
            problem = "A port is a number from 1 to 65535."
        elif host == LOCALHOST and port is None:
            problem = 'Name the port, as in localhost:5432. `network = "host"` opens every port.'
        elif host.startswith("127.") and is_address(host):
            problem = "Of the loopback addresses, only localhost can be allowed."
        if problem or not host:
            raise ValueError(f"allow_network cannot use {entry!r}. {problem}")
        return cls(host if host == LOCALHOST else wildcard + host, port)

    @property
    def is_wildcard(self) -> bool:
        """Whether it covers hosts that the operator has not named."""
        return self.host.startswith("*")

    def covers(self, host: str, port: int | None) -> bool:
        """Whether it covers a host from `plain_host`. A port of None stands for any one port."""
        if port is not None and self.port not in (None, port):
            return False
        if self.host == "*":
            return host != LOCALHOST and (not is_address(host) or is_public(host))
        return host.endswith(self.host[1:]) if self.is_wildcard else host == self.host


def plain_host(text: str) -> str | None:
    """Return the one spelling of a name or an IPv4 address, or None if the text is neither."""
    try:
        name = text.lower() if text.isascii() else text.encode("idna").decode().lower()
    except UnicodeError:
        return None
    name = name.removesuffix(".")
    if name in (*LOOPBACK, "[::1]", "0.0.0.0"):
        return LOCALHOST
    if len(name) > 253 or not _NAME.fullmatch(name):
        return None
    last = name.rpartition(".")[2]
    if re.fullmatch("[0-9]+|0x[0-9a-f]*", last) and not is_address(name):
        return None  # The C library would read it as an address, such as 127.1 or 0x7f000001.
    return LOCALHOST if last == LOCALHOST else name


def is_address(host: str) -> bool:
    """Whether the text is an IPv4 address in its usual form."""
    with contextlib.suppress(ValueError):
        return bool(ipaddress.IPv4Address(host).packed)
    return False


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet, and not loopback, private or link-local."""
    parsed = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(parsed, ipaddress.IPv6Address):
        # An IPv6 address that stands for an IPv4 one is as public as that.
        inner = parsed.ipv4_mapped or parsed.sixtofour
        if parsed in _NAT64:
            inner = ipaddress.IPv4Address(parsed.packed[-4:])
        if inner is None:
            return parsed in _GLOBAL_IPV6 and parsed.is_global
        parsed = inner
    listed = any(parsed in network for network in _ALSO_PRIVATE)
    return parsed.is_global and not parsed.is_multicast and not listed
