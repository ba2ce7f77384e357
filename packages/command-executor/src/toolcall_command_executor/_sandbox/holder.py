"""The host's side of the holder process. `holder_process/` says what that process is for."""

import contextlib
import errno
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from .holder_process import messages
from .launch import helper_env

# The last two arguments are this folder and the host's id. No site-packages are searched.
_PROGRAM = (
    "import sys; sys.path.append(sys.argv[1]); from holder_process import server; "
    "server.main(int(sys.argv[2]))"
)


class Holder:
    """A running holder. Any thread may use it, and each method raises `OSError` if it fails.

    Args:
        bwrap: The path of bubblewrap, or None for the built-in stand-in.

    Attributes:
        in_user_namespace: False only for root with every right, which needs none.
    """

    def __init__(self, bwrap: str | None) -> None:
        self._bwrap = bwrap
        self._host = os.getpid()
        self._control, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(self._control.close)
            folder = os.path.dirname(__file__)
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _PROGRAM, folder, str(self._host)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=helper_env(),
                start_new_session=True,
            )
            theirs.close()
            on_failure.callback(self.close)
            self.in_user_namespace: bool = self._ask(("enter", bwrap))[0]
            on_failure.pop_all()

    @property
    def usable(self) -> bool:
        """False once it has ended, and in a fork of the process that started it."""
        return os.getpid() == self._host and self._process.poll() is None

    def leave_network(self) -> None:
        """Move it to an empty network, which every later sandbox and socket shares."""
        self._ask(("leave_network",))

    def new_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        """Return a socket that belongs to the holder's network."""
        _, (fd,) = self._ask(("socket", int(family), int(kind), int(protocol)))
        return socket.socket(family, kind, protocol, fd)

    def start(self, arguments: Sequence[str], fds: Sequence[int]) -> tuple[int, socket.socket]:
        """Start bwrap with `fds` as its descriptors 0, 1, 2 and so on.

        Return its id, and a socket for the caller to close. `messages.receive` gets the exit code
        from it once no process is left. Shutting down its sending side kills the sandbox.
        """
        with contextlib.ExitStack() as on_failure:
            line = on_failure.enter_context(self._connect())
            pid, _ = _exchange(line, ("start", self._bwrap, list(arguments)), fds)
            on_failure.pop_all()
        return pid, line

    def adopt(self, pid: int, first_pid: int) -> None:
        """Name the first process inside the sandbox that `start` returned `pid` for."""
        self._ask(("adopt", pid, first_pid))

    def mount(
        self,
        fds: Sequence[int],
        lasting: list[tuple[str, str]],
        protected: list[tuple[list[str], list[str]]],
    ) -> list[dict[str, int]]:
        """Change a sandbox's mounts. For each folder, return the error number of each failed path.

        Args:
            fds: The mount namespace, its root, and a folder for each item of `protected`.
            lasting: For each lasting folder, where it is mounted now and where it belongs.
            protected: For each folder, the paths below it to make read-only and to keep writable.
        """
        failed: list[dict[str, int]] = self._ask(("mount", lasting, protected), fds)[0]
        return failed

    def close(self) -> None:
        """End every sandbox and the holder, and wait for that."""
        if os.getpid() == self._host:
            with contextlib.suppress(OSError):
                self._control.shutdown(socket.SHUT_RDWR)  # A fork may hold a copy open.
            try:
                self._process.wait(10)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
        self._control.close()

    def _connect(self) -> socket.socket:
        line, theirs = socket.socketpair()
        with theirs:
            try:
                messages.send_fds(self._control, [theirs.fileno()])
            except OSError:
                line.close()
                raise
        line.settimeout(60)
        return line

    def _ask(self, request: tuple[Any, ...], fds: Sequence[int] = ()) -> tuple[Any, list[int]]:
        with self._connect() as line:
            return _exchange(line, request, fds)


def _exchange(
    line: socket.socket, request: tuple[Any, ...], fds: Sequence[int]
) -> tuple[Any, list[int]]:
    try:
        messages.send(line, request, fds)
        (error, value), returned = messages.receive(line)
    except EOFError, ConnectionError:
        raise OSError(errno.EPIPE, "the process that holds the sandbox has ended") from None
    if error:
        raise OSError(*error)
    return value, returned
