"""The holder's main loop.

For each request the host sends a new socket over the control line, then `(name, *arguments)` and
descriptors over that socket. The reply is `(error, value)`, where `error` is None or the arguments
of an `OSError`. The socket of a "start" stays open: the exit code is sent over it, and the sandbox
is killed if the host closes its side.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from . import bwrap_stand_in, kernel, messages, mounts

# CAP_NET_BIND_SERVICE, CAP_NET_ADMIN, CAP_NET_RAW, CAP_SYS_CHROOT, CAP_SYS_PTRACE, CAP_SYS_ADMIN
_FULL_ROOT = sum(1 << capability for capability in (10, 12, 13, 18, 19, 21))
_PATIENCE = 3.0  # Seconds to wait for killed processes, which a dead file server can hold for ever.


class _Run:
    """A sandbox: bwrap outside it, and the first process inside, with which all the others end."""

    def __init__(self, line: socket.socket, pid: int) -> None:
        self.line = line
        self.pid = pid
        self.first_pid: int | None = None
        self.code: int | None = None
        self.deadline = float("inf")

    def kill(self) -> None:
        # The first process stays in bwrap's group until the host has told us its id.
        for pid in filter(None, (-self.pid, self.first_pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class _Server:
    def __init__(self, control: socket.socket, host: int) -> None:
        self._control = control
        self._host = host
        self._runs: dict[int, _Run] = {}
        self._watched: dict[int, _Run] = {}  # By the descriptor of the run's line.
        self._poll = select.poll()
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll.register(self._woken, select.POLLIN)
        self._poll.register(control, select.POLLIN)
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)

    def serve(self) -> None:
        """Answer requests until the host has gone, then end every sandbox."""
        try:
            # A fork of the host can keep the control line open after the host has been killed.
            while os.getppid() == self._host:
                self._step()
        except EOFError:
            pass
        finally:
            self._poll.unregister(self._control)
            for run in self._runs.values():
                run.kill()
            deadline = time.monotonic() + _PATIENCE
            while self._runs and time.monotonic() < deadline:
                self._step()

    def _step(self) -> None:
        ready = {fd for fd, _ in self._poll.poll(500)}
        for fd in ready & self._watched.keys():
            self._poll.unregister(fd)
            self._watched.pop(fd).kill()
        if self._woken in ready:
            os.read(self._woken, 4096)
        self._reap()
        if self._control.fileno() in ready:
            self._answer(socket.socket(fileno=messages.receive_fds(self._control)[0]))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if pid in self._runs:
                    code = os.waitstatus_to_exitcode(status)
                    self._runs[pid].code = code if code >= 0 else 128 - code
                    self._runs[pid].deadline = time.monotonic() + _PATIENCE
        for run in [run for run in self._runs.values() if run.code is not None]:
            # bwrap returns when the program does, a moment before the others have been ended.
            if _is_running_child(run.first_pid) and time.monotonic() < run.deadline:
                run.kill()
                continue
            del self._runs[run.pid]
            if self._watched.pop(run.line.fileno(), None):
                self._poll.unregister(run.line)
            with run.line, contextlib.suppress(OSError):
                messages.send(run.line, run.code)

    def _answer(self, line: socket.socket) -> None:
        fds: list[int] = []
        try:
            line.settimeout(30)
            (name, *arguments), fds = messages.receive(line)
            getattr(self, f"do_{name}")(line, fds, *arguments)
        except EOFError:
            pass
        except OSError as error:
            _reply_with_error(line, error)
        finally:
            messages.close_all(fds)
            if line.fileno() not in self._watched:
                line.close()

    def do_enter(self, line: socket.socket, fds: list[int], bwrap: str | None) -> None:
        """Enter a user namespace unless we are root with every right. Reply whether we did."""
        # A user namespace would cost root the right to work in another user's project.
        needed = not _is_full_root()
        if needed and bwrap:
            _enter_user_namespace_of(bwrap)
        elif needed:
            kernel.unshare_as_same_user(0)
        messages.send(line, (None, needed))

    def do_leave_network(self, line: socket.socket, fds: list[int]) -> None:
        """Move to an empty network, which every later sandbox and socket shares."""
        os.unshare(os.CLONE_NEWNET)
        messages.send(line, (None, None))

    def do_socket(self, line: socket.socket, fds: list[int], *kind: int) -> None:
        """Reply with a new socket of this family, type and protocol."""
        with socket.socket(*kind) as made:
            messages.send(line, (None, None), [made.fileno()])

    def do_start(
        self, line: socket.socket, fds: list[int], bwrap: str | None, arguments: list[str]
    ) -> None:
        """Start bwrap, or its stand-in, with `fds` as descriptors 0, 1, 2 and so on."""
        pid = _fork(lambda: _become_sandbox(fds, bwrap, arguments))
        self._runs[pid] = self._watched[line.fileno()] = _Run(line, pid)
        self._poll.register(line, select.POLLIN)
        messages.send(line, (None, pid))

    def do_adopt(self, line: socket.socket, fds: list[int], pid: int, first_pid: int) -> None:
        """Learn which is the first process inside a sandbox."""
        if pid in self._runs:
            self._runs[pid].first_pid = first_pid
        messages.send(line, (None, None))

    def do_mount(self, line: socket.socket, fds: list[int], *plan: Any) -> None:
        """Change a sandbox's mounts in a child, since there is no way back from its namespace."""
        _fork(lambda: _change_mounts(line, fds, *plan))


def _change_mounts(
    line: socket.socket,
    fds: list[int],
    lasting: list[tuple[str, str]],
    protected: list[tuple[list[str], list[str]]],
) -> int:
    """Reply with the paths that could not be protected, as `Holder.mount` returns them.

    `fds` are the mount namespace, its root, and the folder of each item of `protected`.
    """
    namespace, root, *folders = fds
    try:
        own_fds = os.open("/proc/self/fd", os.O_PATH)  # The sandbox's /proc does not show us.
        os.setns(namespace, os.CLONE_NEWNS)
        os.fchdir(own_fds)
        for staged, path in lasting:
            mounts.put_lasting_folder(root, staged, path)
        failed = [mounts.protect(fd, *paths) for fd, paths in zip(folders, protected, strict=True)]
        messages.send(line, (None, failed))
    except OSError as error:
        _reply_with_error(line, error)
    return 0


def _reply_with_error(line: socket.socket, error: OSError) -> None:
    with contextlib.suppress(OSError):
        messages.send(line, ((error.errno, error.strerror or str(error)), None))


def _fork(child: Callable[[], int]) -> int:
    """Run a function in a child, whose exit code is the function's result. Return its id."""
    pid = os.fork()
    if pid:
        return pid
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        code = child()
    except OSError as error:
        os.write(2, os.fsencode(f"sandbox: {error.strerror or error}\n"))
    finally:
        os._exit(code)


def _become_sandbox(fds: Sequence[int], bwrap: str | None, arguments: list[str]) -> int:
    os.setsid()
    # Each is first moved out of the way, so that none is overwritten before its turn.
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD, len(fds)) for fd in fds]
    for number, fd in enumerate(moved):
        os.dup2(fd, number)
    bwrap_stand_in.close_from(len(fds))
    if bwrap is None:
        return bwrap_stand_in.main(arguments)
    os.environ.pop("LC_CTYPE", None)  # Python set it for itself, and bwrap would pass it on.
    try:
        os.execv(bwrap, [bwrap, *arguments])
    except OSError:
        os.write(2, b"its program cannot be started\n")
        return 126


def _enter_user_namespace_of(bwrap: str) -> None:
    """Have bwrap make the namespace, since Ubuntu's AppArmor rules allow only bwrap to."""
    script = "echo $$; read line"
    arguments = ["--unshare-user", "--ro-bind", "/", "/", "--", "/bin/sh", "-c", script]
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as output:
        with theirs:
            _fork(lambda: _become_sandbox([theirs.fileno()] * 3, bwrap, arguments))
        said = b"bwrap made no user namespace"
        for said in output:
            if said.strip().isdigit():
                with open(f"/proc/{int(said)}/ns/user", "rb") as namespace:
                    os.setns(namespace.fileno(), os.CLONE_NEWUSER)
                return
    raise OSError(said.decode(errors="replace").strip())


def _is_full_root() -> bool:
    """Whether we may make and manage namespaces as we are, which root in a container may not."""
    with open("/proc/self/status", "rb") as file:
        effective = int(file.read().partition(b"\nCapEff:")[2].split()[0], 16)
    return os.geteuid() == 0 and effective & _FULL_ROOT == _FULL_ROOT


def _is_running_child(pid: int | None) -> bool:
    try:
        return pid is not None and os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return False


def _end_imports() -> None:
    """Let no module be loaded from now on.

    Children enter a sandbox's file system with our rights. There the path of Python's library
    leads nowhere, or into a private home folder that project code has written to.
    """
    # Python 3.15 imports `inspect` only when this is first done.
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.nullcontext())
    sys.meta_path.clear()


def main(host: int) -> NoReturn:
    """Serve the host, whose control line is standard input."""
    _end_imports()
    _Server(socket.socket(fileno=0), host).serve()
    os._exit(0)
