"""Write the profile with which `sandbox-exec` confines a program on macOS."""

import os
from collections.abc import Iterator, Set

import attrs

from .._supervisor import service_name
from .launch import Access

# `(deny default)` leaves out process-info-pidinfo, which shows another process's environment.
# No Launch Services, Apple events, pasteboard or launchd: each could start a program outside.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(deny process-info-pidinfo)
(allow process-info-pidinfo (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.trustd.agent"))
(allow system-socket)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* (literal "/Library/Preferences/com.apple.dt.Xcode.plist"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"""
# file-read-data is named because a rule for one operation outranks a wildcard.
_READ = "file-read* file-read-data file-map-executable"
_WRITE = f"{_READ} file-write* file-link network-bind network-inbound network-outbound"
# A bare `mktemp` ignores TMPDIR. Its folder cannot be listed, so others' files stay unknown.
_MKTEMP = r'(regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\.[A-Za-z0-9]+(/|$)")'
# XPC services run outside the sandbox. These fcntl commands change a file opened for reading.
_LAST = """\
(deny mach-lookup (xpc-service-name-prefix ""))
(deny system-fcntl (fcntl-command 80 110))"""


@attrs.frozen
class Loopback:
    """The TCP ports of `localhost` that a program may connect to, and nothing else.

    Attributes:
        allowed: Those that it needs.
        closed: Those of the machine's other programs. All the rest are open, so that a program can
            reach a server that it starts. None closes every port that is not allowed.
    """

    allowed: Set[int]
    closed: Set[int] | None


def profile(access: Access, scratch: str, loopback: Loopback | None = None) -> str:
    """Return the profile's text, in which the later of two rules that match wins.

    Args:
        access: What the program may touch.
        scratch: The run's own folder.
        loopback: All of the network that it may reach. None is the host's whole network.
    """
    own = [scratch, access.root] if access.root_writable else [scratch]
    writable = [*map(os.path.realpath, access.write)]
    grants = [(path, _READ) for path in (*map(os.path.realpath, access.read), access.root)]
    grants += ((path, _WRITE) for path in (*writable, *own))
    rules = [_BASE, *_network(access, loopback), f"(allow {_READ} file-write* {_MKTEMP})"]
    # There is no such service. The supervisor knows the run's processes by this right.
    rules.append(f"(allow mach-lookup (global-name {_quote(service_name(scratch))}))")
    rules += (_allow(*grant) for grant in grants)
    for path in sorted(access.hidden):  # A folder comes before what it holds.
        rules.append(f"(deny file-read-data file-write* (subpath {_quote(path)}))")
        rules += (_allow(inner, what) for inner, what in grants if inner.startswith(path + "/"))
    frozen = [*access.protected] if access.root_writable else [*access.protected, access.root]
    for path in sorted(frozen):
        rules.append(f"(deny file-write* file-link (subpath {_quote(path)}))")
        rules += (_allow(inner, _WRITE) for inner in writable if inner.startswith(path + "/"))
    # Rules go by path, so moving a folder would take what it holds out from under its rule.
    above = {p for path in (*frozen, *access.hidden) for p in _parents(path)} | {access.root}
    rules += (f"(deny file-write-unlink (literal {_quote(path)}))" for path in sorted(above))
    return "\n".join([*rules, _LAST])


def _network(access: Access, loopback: Loopback | None) -> Iterator[str]:
    if not access.network:
        return
    yield '(allow network-bind network-inbound (local ip "*:*"))'
    if loopback is None:
        yield '(allow network-outbound (remote ip "*:*"))'
        yield '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
    elif loopback.closed is None:
        yield from (_connecting("allow", port) for port in sorted(loopback.allowed))
    else:
        yield _connecting("allow", "*")
        yield from (_connecting("deny", port) for port in sorted(loopback.closed))


def _connecting(action: str, port: int | str) -> str:
    return f'({action} network-outbound (remote tcp "localhost:{port}"))'


def _allow(path: str, operations: str) -> str:
    return f"(allow {operations} (subpath {_quote(path)}))"


def _parents(path: str) -> list[str]:
    return [path[:at] for at, character in enumerate(path) if character == "/" and at]


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
