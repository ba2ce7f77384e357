"""Choose a project's sandbox, and own all that it keeps between runs."""

import contextlib
import errno
import functools
import sys
import threading
import time
import weakref

import attrs

from .._command import StrPath
from .._environment import find_program
from .._errors import CommandError, SandboxUnavailableError
from .._network.host_ports import HostPorts
from .._network.permissions import Permissions
from . import remedies
from .launch import Spawn
from .linux import LinuxSandbox, NetworkUnavailableError
from .policy import SandboxPolicy
from .probe import find_fault
from .seatbelt import SeatbeltSandbox

_OF_PLATFORM = {"linux": ("bubblewrap", "namespaces"), "darwin": ("sandbox-exec",)}
_RETRY_SECONDS = 10  # So that a sandbox that is installed meanwhile is found without a restart.
_PASSING_ERRORS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)

_Sandbox = LinuxSandbox | SeatbeltSandbox


@attrs.frozen
class SandboxStatus:
    """Whether one sandbox works here and, if not, why and what to do."""

    name: str
    works: bool
    problem: str = ""
    remedy: str = ""


# What each sandbox, program and kind of network was found to be in this process, and when.
_statuses: dict[tuple[str, str | None, str], tuple[SandboxStatus, float]] = {}


class Sandboxes:
    """The one way to confine a project's programs. Any thread may use it.

    It starts nothing until a program runs. What it then holds ends with `close`, or once neither
    it nor a running program is referred to any more, or with the process.

    Attributes:
        host_ports: More ports of the host's loopback that programs may reach.
    """

    def __init__(self, root: str, policy: SandboxPolicy) -> None:
        self._root, self._policy = root, policy
        self._permissions = Permissions(root, policy.allow_network, policy.ask_network)
        self._lock = threading.Lock()
        self._made: dict[tuple[str, str | None], _Sandbox] = {}
        # Weak, so that no cycle keeps the holder alive until the next garbage collection.
        self.host_ports = HostPorts(functools.partial(_refresh, weakref.ref(self)))

    def choose(self) -> tuple[str, Spawn]:
        """Return the name of the first sandbox that works, and what starts a program in it.

        Raises:
            SandboxUnavailableError: If none works. The message has the remedy for this machine.
        """
        key = _first_working(self._policy, self._root)
        with self._lock:
            if key not in self._made:
                self._made[key] = _make(*key, self._policy, self._permissions, self.host_ports)
            return key[0], self._made[key].spawn

    def close(self) -> None:
        """Kill the programs that still run, and end the network. A later run starts a new one."""
        for sandbox in self.in_use():
            sandbox.close()

    def in_use(self) -> list[_Sandbox]:
        """Return the sandboxes that have been chosen so far, which is rarely more than one."""
        with self._lock:
            return list(self._made.values())


def check_sandboxes(root: StrPath | None = None) -> list[SandboxStatus]:
    """Try each sandbox of this platform, in the order in which "auto" does."""
    names = _OF_PLATFORM.get(sys.platform, ())
    return [_status(name, _program(name, root), "private", root) for name in names]


def diagnose(policy: SandboxPolicy, root: StrPath | None = None) -> tuple[bool, str]:
    """Return whether project code can run under this policy, and how, or why not."""
    if not policy.confine:
        return True, "Off (confine = false): project code runs with all of the user's rights."
    try:
        name, _ = _first_working(policy, root)
    except SandboxUnavailableError as error:
        return False, str(error)
    network = "a private network" if policy.network == "private" else "the host's whole network"
    return True, f"{name}, which stopped a canary write, with {network}"


def _refresh(reference: weakref.ref[Sandboxes]) -> None:
    sandboxes = reference()
    for sandbox in sandboxes.in_use() if sandboxes else ():
        sandbox.refresh_host_ports()


def _first_working(policy: SandboxPolicy, root: StrPath | None) -> tuple[str, str | None]:
    """Return a sandbox's name and its program."""
    names = _OF_PLATFORM.get(sys.platform, ()) if policy.sandbox == "auto" else (policy.sandbox,)
    failed = []
    for name in names:
        program = _program(name, root)
        status = _status(name, program, policy.network, root)
        if status.works:
            return name, program
        failed.append(status)
    lines = ["Project code is not run, because no sandbox works on this machine."]
    lines += (f"{status.name}: {status.problem.rstrip('.')}." for status in failed)
    lines += dict.fromkeys(status.remedy for status in failed)
    raise SandboxUnavailableError("\n".join([*lines, remedies.OPT_OUT]))


def _program(name: str, root: StrPath | None) -> str | None:
    return find_program("bwrap", root) if name == "bubblewrap" else None


def _status(name: str, program: str | None, network: str, root: StrPath | None) -> SandboxStatus:
    if name not in _OF_PLATFORM.get(sys.platform, ()):
        problem = f"it does not exist on {sys.platform}"
        return SandboxStatus(name, False, problem, 'Set `sandbox = "auto"`.')
    status = _remembered(name, program, network)
    if status.works or status.remedy:
        return status
    if name == "sandbox-exec":
        remedy = remedies.FOR_SANDBOX_EXEC
    elif name == "bubblewrap" and _remembered("namespaces", None, network).works:
        remedy = remedies.for_bubblewrap()
    else:
        remedy = remedies.for_namespaces(_program("bubblewrap", root))
    return attrs.evolve(status, remedy=remedy)


def _remembered(name: str, program: str | None, network: str) -> SandboxStatus:
    if name == "bubblewrap" and program is None:
        return SandboxStatus(name, False, "bwrap is not installed")
    key = (name, program, network)
    status, found_at = _statuses.get(key, (None, 0.0))
    if status is None or (not status.works and time.monotonic() > found_at + _RETRY_SECONDS):
        status = _try(name, program, private=network == "private")
        _statuses[key] = status, time.monotonic()
    return status


def _try(name: str, program: str | None, *, private: bool) -> SandboxStatus:
    policy = SandboxPolicy(network="private" if private else "host")
    sandbox = _make(name, program, policy, Permissions(None, registries=False), HostPorts())
    try:
        with contextlib.closing(sandbox):
            fault = find_fault(sandbox.spawn, private_network=private)
            if private and not fault:
                sandbox.check_network()
    except NetworkUnavailableError as error:
        _raise_if_passing(error.__cause__)
        return SandboxStatus(name, False, str(error), remedies.for_network())
    except OSError as error:
        _raise_if_passing(error)
        fault = error.strerror or str(error)
    except CommandError:
        fault = "it cannot make a path read-only"
    return SandboxStatus(name, not fault, fault or "")


def _raise_if_passing(error: BaseException | None) -> None:
    """A lack of descriptors or memory says nothing about a sandbox, so it is not remembered."""
    if isinstance(error, OSError) and error.errno in _PASSING_ERRORS:
        raise CommandError(f"Could not try the sandbox: {error.strerror}.") from error


def _make(
    name: str,
    program: str | None,
    policy: SandboxPolicy,
    permissions: Permissions,
    ports: HostPorts,
) -> _Sandbox:
    if name == "sandbox-exec":
        return SeatbeltSandbox(policy, permissions, ports)
    return LinuxSandbox(program, policy, permissions, ports)
