"""The macOS sandbox of one project: `sandbox-exec`, and a proxy as the only way out."""

import contextlib
import re
import socket
import subprocess
import threading
import weakref
from collections.abc import Iterable, Sequence

import attrs

from .._network.host_ports import HostPorts
from .._network.loop import Loop
from .._network.outbound import Outbound
from .._network.permissions import Permissions
from .._network.proxy import serve_proxy
from .._network.run_log import RunLog
from .._network.upstream import without_proxy_variables
from .._supervised import Supervised
from .._supervisor import descendants
from .launch import Launch, Port, Tree
from .limits import Limits, repeating
from .policy import SandboxPolicy
from .seatbelt_profile import Loopback, profile

PROGRAM = "/usr/bin/sandbox-exec"
_NETSTAT = ("/usr/sbin/netstat", "-an", "-p", "tcp")
_LSOF = ("/usr/sbin/lsof", "-nP", "-Fn", "-a", "-iTCP", "-sTCP:LISTEN", "-p")
_WATCH_SECONDS = 1.0  # Each look starts `ps` twice.


class SeatbeltSandbox:
    """Starts confined programs. It holds nothing between runs.

    macOS has one network for all, and a profile cannot change once its program runs. So each run
    gets a proxy of its own, and may use every port of `localhost` except those at which another
    program of the machine listens when it starts.
    """

    def __init__(
        self, policy: SandboxPolicy, permissions: Permissions, host_ports: HostPorts
    ) -> None:
        self._policy, self._permissions, self._host_ports = policy, permissions, host_ports
        self._limits = Limits(policy)
        self._told: set[str] = set()
        self._lock = threading.Lock()
        self._trees: weakref.WeakSet[_SeatbeltTree] = weakref.WeakSet()

    def spawn(self, launch: Launch, stdio: Sequence[int], stack: contextlib.ExitStack) -> Tree:
        """Start a program, as a `Spawn` does."""
        assert launch.access
        log = loopback = None
        if launch.access.network and self._policy.network == "private":
            self._permissions.registries.consider(launch.argv[0])
            log = RunLog(launch.ask, self._told)
            port = self._start_proxy(log, stack)
            loopback = self._loopback(port)
            env = without_proxy_variables(launch.env) | _proxy_variables(port)
            launch = attrs.evolve(launch, env=env)
        tree = _SeatbeltTree(launch, stdio, stack, self._limits, log, loopback)
        with self._lock:
            self._trees.add(tree)
        return tree

    def refresh_host_ports(self) -> None:
        """Do nothing. A profile is fixed, and a port that opens later is not closed by it."""

    def check_network(self) -> None:
        """Do nothing. The proxy needs nothing of the system that could be missing."""

    def close(self) -> None:
        """Kill the programs that still run."""
        for tree in self._running():
            tree.kill()

    def _running(self) -> list[_SeatbeltTree]:
        with self._lock:
            return [tree for tree in self._trees if not tree.over]

    def _start_proxy(self, log: RunLog, stack: contextlib.ExitStack) -> int:
        loop = Loop()
        stack.callback(loop.join)
        stack.callback(loop.close)
        listener = socket.create_server(("127.0.0.1", 0))
        outbound = Outbound(self._permissions)
        loop.listen(listener, lambda client: serve_proxy(client, outbound, loop.stop, [log]))
        return int(listener.getsockname()[1])

    def _loopback(self, proxy: int) -> Loopback:
        allowed = self._permissions.local_ports()[0] | self._host_ports.current() | {proxy}
        allowed |= {port for tree in self._running() for port in tree.listening()}
        listed = _ports(r"(?m)^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s.*\bLISTEN\b", _output(_NETSTAT))
        # A listing that lacks our own proxy cannot be trusted to show the machine's services.
        return Loopback(allowed, closed=listed - allowed if proxy in listed else None)


class _SeatbeltTree(Supervised):
    def __init__(
        self,
        launch: Launch,
        stdio: Sequence[int],
        stack: contextlib.ExitStack,
        limits: Limits,
        log: RunLog | None,
        loopback: Loopback | None,
    ) -> None:
        def wrap(launch: Launch, scratch: str) -> list[str]:
            assert launch.access
            return [PROGRAM, "-p", profile(launch.access, scratch, loopback), *launch.argv]

        # Apple's git, make and clang keep where they found each tool in a file that the host obeys.
        env = {"xcrun_db": "~/.xcrun_db", **launch.env}
        super().__init__(attrs.evolve(launch, env=env), stdio, stack, wrap)
        self._limits, self._log, self._publishes = limits, log, launch.publish_ports
        self._protected = set(launch.access.protected if launch.access else ())
        self._limit_notes: list[str] = []
        self.over = False
        stack.callback(setattr, self, "over", True)
        stack.enter_context(repeating(_WATCH_SECONDS, self._watch))

    def notes(self, *, failed: bool) -> list[str]:
        notes, self._limit_notes = self._limit_notes[:1], []
        return notes + (self._log.notes(failed=failed) if self._log else [])

    def ports(self) -> list[Port]:
        return [Port(port, port) for port in sorted(self.listening())] if self._publishes else []

    def protect(self, paths: Sequence[str]) -> list[str]:
        # The profile goes by path, so it holds for a replaced file, but takes no new path.
        return [path for path in paths if path not in self._protected]

    def listening(self) -> set[int]:
        """Return the TCP ports that its processes listen on."""
        pids = self._pids()
        return _ports(r"(?m)^n.*:(\d+)$", _output([*_LSOF, _joined(pids)])) if pids else set()

    def _pids(self) -> list[int]:
        return [] if self.over else descendants(self._supervisor.pid)

    def _watch(self) -> None:
        pids = self._pids()
        note = self._limits.check_processes(len(pids))
        if pids and not note:
            sizes = _output(["/bin/ps", "-o", "rss=", "-p", _joined(pids)]).split()
            note = self._limits.check_memory(1024 * sum(map(int, sizes)))
        if note:
            self._limit_notes.append(note)
            self.kill()


def _proxy_variables(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    env = {"http_proxy": url, "https_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"}
    env |= {name.upper(): value for name, value in env.items()}
    # Node's `fetch` and Yarn 2 and later need to be told, and npm's files would outrank the above.
    env |= {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}
    return env | {"npm_config_proxy": url, "npm_config_https_proxy": url}


def _output(argv: Sequence[str]) -> str:
    """Return what a system program prints, or nothing if it cannot be run."""
    try:
        done = subprocess.run(argv, capture_output=True, env={}, timeout=10, check=False)
    except OSError, subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace")


def _ports(pattern: str, text: str) -> set[int]:
    return set(map(int, re.findall(pattern, text)))


def _joined(pids: Iterable[int]) -> str:
    return ",".join(map(str, pids))
