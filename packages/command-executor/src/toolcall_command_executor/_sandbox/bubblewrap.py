"""Confine a program with bubblewrap: an empty filesystem, filled with what it may see."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence

from .._environment import resolve, within
from .._errors import CommandError
from .._supervisor import descendants, send, status
from .launch import Access, Launch, Tree, data_fd, helper_env, pipe

_O_PATH = getattr(os, "O_PATH", 0)  # macOS imports this module too
_HOME = "/run/toolcall/home"
# Root keeps these so that it can work in a project that another user owns, as in a container.
_ROOT_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")

# --die-with-parent takes hold only once the mounts are made. This covers a host killed before that.
_WATCHER = """
while read -r key value; do
  case $key in group) pids="$pids -$value" ;; '"child-pid":') pids="$pids ${value%,}" ;; esac
done
kill -s KILL -- $pids
"""


class Bubblewrap(Tree):
    """A `Tree` in a PID namespace. It dies with the thread that made it, which must wait for it."""

    def __init__(
        self,
        program: Sequence[str],
        launch: Launch,
        stdio: Sequence[int],
        stack: contextlib.ExitStack,
    ) -> None:
        assert launch.access
        self._report = b""
        watcher = _start_watcher(stack)
        with contextlib.ExitStack() as ours:
            with contextlib.ExitStack() as passed:
                self._status, theirs = pipe(stack, passed)
                packed, packing = pipe(passed, ours)
                options = _Options(passed)
                options.add(
                    "--json-status-fd", options.fd(theirs), "--info-fd", options.fd(watcher)
                )
                options.describe(launch, launch.access)
                self._bwrap = subprocess.Popen(
                    [*program, "--args", options.fd(packed), "--", *launch.argv],
                    stdin=stdio[0],
                    stdout=stdio[1],
                    stderr=stdio[2],
                    cwd="/",
                    env=helper_env(),
                    pass_fds=options.fds,
                    start_new_session=True,
                )
            # bwrap waits for its options, so it starts nothing before the watcher knows of it.
            # That way `ps` shows no variable either, and none acts on bwrap itself.
            with contextlib.suppress(BrokenPipeError), open(packing, "wb", closefd=False) as file:
                os.write(watcher, b"group %d\n" % self._bwrap.pid)
                file.write(b"".join(os.fsencode(word) + b"\0" for word in options.words))

    def fileno(self) -> int:
        return self._status

    def ended(self) -> bool:
        chunk = os.read(self._status, 4096)
        self._report += chunk
        return not chunk

    def _init(self) -> set[int]:
        """The namespace's first process, if there is one yet. All the others end with it."""
        line, complete, _ = self._report.partition(b"\n")
        return {json.loads(line)["child-pid"]} if complete else set()

    def terminate(self) -> None:
        # Not bwrap itself, whose end would kill the rest before they could clean up.
        init = self._init()
        if not send([p for p in descendants(self._bwrap.pid) if p not in init], signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        # The group too, for a first process that is born between the listing and the signal.
        send([-self._bwrap.pid, *descendants(self._bwrap.pid)], signal.SIGKILL)

    def wait(self) -> int:
        code = self._bwrap.wait()
        # bwrap returns when the program does, a moment before the kernel has ended the others.
        deadline = time.monotonic() + 3
        for pid in self._init():
            while status(pid)[:1] not in ([], [b"Z"]) and time.monotonic() < deadline:
                send([pid], signal.SIGKILL)
                time.sleep(0.0002)
        return code if code >= 0 else 128 - code


def _start_watcher(stack: contextlib.ExitStack) -> int:
    """Return a pipe to a process that ends the sandbox if the pipe closes before the stack does."""
    with contextlib.ExitStack() as passed:
        theirs, ours = pipe(passed, stack)
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHER],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )
    stack.callback(watcher.wait)
    stack.callback(watcher.kill)
    return ours


def _may_mount() -> bool:
    """Whether we are root with CAP_SYS_ADMIN, which root in a container is not."""
    if os.geteuid() != 0:
        return False
    with open("/proc/self/status", "rb") as file:
        effective = file.read().partition(b"\nCapEff:")[2].split()[0]
    return bool(int(effective, 16) >> 21 & 1)


def _spread(paths: Iterable[str]) -> Iterator[str]:
    """Replace a folder that would cover the sandbox's own, such as `/`, with what it holds."""
    for path in paths:
        if within(_HOME, path):
            inner = {os.path.join(path, name) for name in os.listdir(path)}
            yield from _spread(filter(os.path.exists, inner - {"/dev", "/proc", "/tmp"}))
        else:
            yield path


class _Options:
    """bwrap's options, and the descriptors that they name."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.words: list[str] = []
        self.fds: list[int] = []

    def add(self, *words: str) -> None:
        self.words += words

    def fd(self, fd: int) -> str:
        self.fds.append(fd)
        return str(fd)

    def data(self, data: bytes) -> str:
        return self.fd(data_fd(data, self._stack))

    def describe(self, launch: Launch, access: Access) -> None:
        self.add("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session")
        if not _may_mount():
            self.add("--unshare-user")
        if os.geteuid() == 0:
            self.add("--cap-drop", "ALL")
            for capability in _ROOT_CAPABILITIES:
                self.add("--cap-add", capability)
        self.add("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/tmp")
        if os.geteuid() == 0:
            # User 0 needs no capability to write /proc/sys, where it could name a program to run.
            self.add("--remount-ro", "/proc")
        self.add("--tmpfs", _HOME)
        for name, text in launch.home_files.items():
            self.add("--perms", "0600", "--file", self.data(text.encode()), f"{_HOME}/{name}")
        for name, target in launch.home_links.items():
            self.add("--symlink", target, f"{_HOME}/{name}")
        for name, target in launch.temp_links.items():
            self.add("--symlink", target, f"/tmp/{name}")
        self._mount(access)
        self.add("--unsetenv", "LD_LIBRARY_PATH")
        self.add("--remount-ro", "/", "--chdir", launch.cwd)
        for name, value in launch.environment(_HOME, "/tmp").items():
            self.add("--setenv", name, value)

    def _mount(self, access: Access) -> None:
        modes: dict[str, str] = {}
        links: dict[str, str] = {}
        for mode, paths in (("read", access.read), ("write", access.write)):
            for path in _spread(paths):
                real, crossed = resolve(path)
                modes[real] = mode
                links |= crossed
        modes[access.root] = "write" if access.root_writable else "read"
        modes |= dict.fromkeys(access.protected, "protect") | dict.fromkeys(access.hidden, "hide")

        mounted: dict[str, str] = {}

        def around(path: str) -> str | None:
            return next((mounted[m] for m in reversed(mounted) if within(path, m)), None)

        for path, mode in sorted(modes.items()):  # a folder before what it holds
            outer = around(path)
            if mode == "hide":
                if outer in (None, "hide"):
                    continue
                if os.path.isdir(path):
                    self.add("--tmpfs", path)
                else:
                    self.add("--ro-bind", os.devnull, path)
            elif mode == "protect":
                if outer != "write":
                    continue
                self._bind("--ro-bind-fd", path)
            elif outer in (mode, "write") and path != access.root:
                continue
            else:
                self._bind("--bind-fd" if mode == "write" else "--ro-bind-fd", path)
            mounted[path] = mode
        for link, target in links.items():
            if around(link) is None:
                self.add("--symlink", target, link)

    def _bind(self, option: str, path: str) -> None:
        # By descriptor: a job that is still running could swap the path for a link to elsewhere.
        fd = os.open(path, _O_PATH | os.O_NOFOLLOW)
        self._stack.callback(os.close, fd)
        if os.readlink(f"/proc/self/fd/{fd}") != path or os.path.islink(path):
            raise CommandError("A path changed while the sandbox was being set up. Try again.")
        self.add(option, self.fd(fd), path)
