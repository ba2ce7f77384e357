"""The Linux sandbox of one project: its holder, its private network, and the trees in them."""

import contextlib
import threading
import weakref
from collections.abc import Sequence

import attrs

from .._errors import SandboxUnavailableError
from .._network.gateway import Gateway
from .._network.host_ports import HostPorts
from .._network.packets import socket_at
from .._network.permissions import Permissions
from .._network.upstream import without_proxy_variables
from .holder import Holder
from .launch import Launch, Tree
from .limits import Limits
from .linux_tree import LinuxTree
from .policy import SandboxPolicy

# A sandbox that nobody closes can be kept from the garbage collector for good, by any reference.
_IDLE_SECONDS = 30.0
_NOWHERE = "198.18.0.2"  # In the private network, but nothing's address.
_NO_ANSWER = "its private network does not judge connections"


class NetworkUnavailableError(SandboxUnavailableError):
    """A sandbox could be made, but no private network."""


class LinuxSandbox:
    """Starts confined programs. The holder starts with the first, and again if it has ended.

    `close` ends everything. So do dropping this object, the end of the process, and a minute in
    which no program runs.

    Args:
        bwrap: The path of bubblewrap, or None for the built-in stand-in.
        policy: The operator's settings.
        permissions: Decides what the private network lets through.
        host_ports: More ports of the host that programs may reach.
    """

    def __init__(
        self,
        bwrap: str | None,
        policy: SandboxPolicy,
        permissions: Permissions,
        host_ports: HostPorts,
    ) -> None:
        self._bwrap, self._policy = bwrap, policy
        self._permissions, self._host_ports = permissions, host_ports
        self._limits = Limits(policy)
        self._lock = threading.Lock()
        self._holder: Holder | None = None
        self._finalizer: weakref.finalize[..., LinuxSandbox] | None = None
        self._gateway: Gateway | None = None
        self._told: set[str] = set()
        self._programs = 0  # How many are running.
        self._was_used = False  # Since the last look for idleness.

    def spawn(self, launch: Launch, stdio: Sequence[int], stack: contextlib.ExitStack) -> Tree:
        """Start a program, as a `Spawn` does."""
        assert launch.access
        self._count_programs(1)
        # This also keeps the object, and so the holder, from being dropped while the program runs.
        stack.callback(self._count_programs, -1)
        holder, gateway = self._running()
        if not launch.access.network:
            gateway = None
        if gateway:
            self._permissions.registries.consider(launch.argv[0])
            self.refresh_host_ports()
            launch = attrs.evolve(launch, env=without_proxy_variables(launch.env))
        return LinuxTree(holder, gateway, self._limits, launch, stdio, stack)

    def refresh_host_ports(self) -> None:
        """Bring the host's allowed ports up to date in the private network, if there is one."""
        gateway = self._gateway
        if gateway:
            gateway.open_host_ports(self._host_ports.current())

    def check_network(self) -> None:
        """Raise `NetworkUnavailableError` unless the kernel lets the gateway serve connections."""
        holder, gateway = self._running()
        assert gateway
        try:
            socket_at((_NOWHERE, 9), holder.new_socket).close()
            gateway.connect(_NOWHERE, 9).close()
        except ConnectionRefusedError:
            return
        except OSError as error:
            raise NetworkUnavailableError(_NO_ANSWER) from error
        raise NetworkUnavailableError(_NO_ANSWER)

    def close(self) -> None:
        """End every program, the holder and the network, and wait for that."""
        with self._lock:
            gateway = self._gateway
            self._end_holder()
        if gateway:
            gateway.join()

    def end_if_idle(self) -> None:
        """End the holder and the network, unless a program has run since the last call."""
        with self._lock:
            if not self._programs and not self._was_used:
                self._end_holder()
            self._was_used = False

    def _count_programs(self, change: int) -> None:
        with self._lock:
            self._programs += change
            self._was_used = True

    def _end_holder(self) -> None:
        self._gateway = self._holder = None
        if self._finalizer:
            self._finalizer()

    def _running(self) -> tuple[Holder, Gateway | None]:
        with self._lock:
            if self._holder and self._holder.usable:
                return self._holder, self._gateway
            self._end_holder()
            with contextlib.ExitStack() as stack:
                holder = stack.enter_context(contextlib.closing(Holder(self._bwrap)))
                gateway = None
                if self._policy.network == "private":
                    gateway = stack.enter_context(contextlib.closing(self._make_network(holder)))
                stack.callback(_watch_for_idleness(weakref.ref(self)).set)
                self._finalizer = weakref.finalize(self, stack.pop_all().close)
            # At exit the programs are first asked to stop. The holder then ends by itself.
            self._finalizer.atexit = False
            self._holder, self._gateway = holder, gateway
            return holder, gateway

    def _make_network(self, holder: Holder) -> Gateway:
        try:
            holder.leave_network()
            return Gateway(holder.new_socket, self._permissions, self._told)
        except OSError as error:
            problem = f"it cannot make a private network ({error.strerror or error})"
            raise NetworkUnavailableError(problem) from error


def _watch_for_idleness(reference: weakref.ref[LinuxSandbox]) -> threading.Event:
    """Call `end_if_idle` at intervals, until the event that is returned is set."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_IDLE_SECONDS):
            sandbox = reference()
            if sandbox:
                sandbox.end_if_idle()
            del sandbox

    threading.Thread(target=watch, name="toolcall-idle", daemon=True).start()
    return over
