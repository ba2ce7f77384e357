"""Confine a program on macOS, with `sandbox-exec` and a generated profile."""

import contextlib
import os
from collections.abc import Sequence

from .._supervised import Supervised
from .launch import Access, Launch, Tree

PROGRAM = "/usr/bin/sandbox-exec"
# No Launch Services, Apple events, pasteboard or launchd: each could start a program outside.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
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
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"""
# file-read-data is named because a rule for one operation outranks a wildcard.
_READ = "file-read* file-read-data file-map-executable"
_WRITE = f"{_READ} file-write* file-link network-bind network-inbound network-outbound"


def spawn(launch: Launch, stdio: Sequence[int], stack: contextlib.ExitStack) -> Tree:
    return Supervised(launch, stdio, stack, _wrap)


def _wrap(launch: Launch, scratch: str) -> list[str]:
    assert launch.access
    return [PROGRAM, "-p", profile(launch.access, scratch), *launch.argv]


def profile(access: Access, scratch: str) -> str:
    """Return the profile's text. Of two rules that match, the later one wins."""
    own = [scratch, access.root] if access.root_writable else [scratch]
    grants = [(path, _READ) for path in (*map(os.path.realpath, access.read), access.root)]
    grants += ((path, _WRITE) for path in (*map(os.path.realpath, access.write), *own))
    rules = [_BASE, *(_allow(*grant) for grant in grants)]
    for path in sorted(access.hidden):  # a folder before what it holds
        rules.append(f"(deny file-read-data file-write* (subpath {_quote(path)}))")
        rules += (_allow(inner, what) for inner, what in grants if inner.startswith(path + "/"))
    frozen = [*access.protected] if access.root_writable else [*access.protected, access.root]
    for path in frozen:
        rules.append(f"(deny file-write* file-link (subpath {_quote(path)}))")
    # Rules go by path, so moving a folder would take what it holds out from under its rule.
    above = {p for path in (*frozen, *access.hidden) for p in _parents(path)} | {access.root}
    rules += (f"(deny file-write-unlink (literal {_quote(path)}))" for path in sorted(above))
    return "\n".join(rules)


def _allow(path: str, operations: str) -> str:
    return f"(allow {operations} (subpath {_quote(path)}))"


def _parents(path: str) -> list[str]:
    return [path[:at] for at, character in enumerate(path) if character == "/" and at]


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
