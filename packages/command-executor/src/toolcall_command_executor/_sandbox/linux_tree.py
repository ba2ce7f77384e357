"""One running Linux sandbox, from its start to its end."""

import contextlib
import errno
import json
import os
import resource
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from .._environment import within
from .._network.gateway import Gateway
from .._network.listening import TreeListeners
from .._network.published import PublishedPorts
from .._supervisor import descendants, send
from .bwrap_options import OWN_FOLDER, BwrapOptions, PathChangedError
from .holder import Holder
from .holder_process import messages
from .launch import Launch, Port, Tree, pipe
from .limits import MIB, Limits, repeating

_SET_UP_SECONDS = 60
_WATCH_SECONDS = 0.1  # Between two counts of the processes. Every third look is a full one.
_HOLDER_KILLED = (
    "This run was ended from outside: something killed the process that holds the project's "
    "sandboxes. It can be started again."
)


class LinuxTree(Tree):
    """A `Tree` in namespaces of its own, started by the holder.

    bwrap builds the sandbox and then waits. The holder finishes the mounts, the limits are set,
    and only then is the program let go. `gateway` is None if it is not in the private network.
    """

    def __init__(
        self,
        holder: Holder,
        gateway: Gateway | None,
        limits: Limits,
        launch: Launch,
        stdio: Sequence[int],
        stack: contextlib.ExitStack,
    ) -> None:
        assert launch.access
        self._holder, self._limits, self._access = holder, limits, launch.access
        self._lock = threading.Lock()  # Keeps the descriptors open while another thread uses them.
        self._over = False
        self._first_pid: int | None = None
        self._end_note: str | None = None  # Why the sandbox ended the program, if it did.
        self._end_reported = False
        self._looks = 0
        self._published: PublishedPorts | None = None
        self._log = stack.enter_context(gateway.joined(launch.ask)) if gateway else None
        system_files = gateway.system_files(self._log) if gateway and self._log else {}

        with contextlib.ExitStack() as starting:
            options, info, go = self._start(launch, system_files, stdio, starting, stack)
            try:
                root = self._await_root(info)
                if root is None:
                    self._over = True  # bwrap has failed, and says why on standard error.
                    return
                self._finish_set_up(root, options, stack)
                if launch.publish_ports and launch.access.network:
                    self._published = PublishedPorts(TreeListeners(self._proc), gateway)
                    stack.callback(self._published.close)
                stack.callback(self._mark_over)
                stack.enter_context(repeating(_WATCH_SECONDS, self._watch))
                os.write(go, b"!")
            except BaseException:
                self.kill()
                self._exit_code()
                raise

    def fileno(self) -> int:
        return self._line.fileno()

    def ended(self) -> bool:
        return True  # The holder sends nothing but the exit code.

    def terminate(self) -> None:
        # Not the first process, whose end would kill the others before they could clean up.
        if not (self._first_pid and send(descendants(self._first_pid), signal.SIGTERM)):
            self.kill()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        code = self._exit_code()
        with self._lock:
            if not self._over and not self._end_note:
                self._end_note = self._limits.check_folders(self._in_memory)
        return code

    def notes(self, *, failed: bool) -> list[str]:
        notes = []
        with self._lock:
            if self._end_note and not self._end_reported:
                self._end_reported = True
                notes.append(self._end_note)
            if self._published:
                if not self._over:
                    self._published.refresh()
                notes += self._published.notes()
        return notes + (self._log.notes(failed=failed) if self._log else [])

    def ports(self) -> list[Port]:
        with self._lock:
            if self._over or not self._published:
                return []
            self._published.refresh(force=True)
            return self._published.ports()

    def protect(self, paths: Sequence[str]) -> list[str]:
        with self._lock:
            if self._over or not paths:
                return []
            try:
                return list(self._mount([], paths))
            except OSError:
                return list(paths)

    def _start(
        self,
        launch: Launch,
        system_files: Mapping[str, str],
        stdio: Sequence[int],
        starting: contextlib.ExitStack,
        stack: contextlib.ExitStack,
    ) -> tuple[BwrapOptions, int, int]:
        """Start bwrap. Return its options, a pipe that it reports to, and one that it waits on."""
        with contextlib.ExitStack() as passed:
            options = BwrapOptions(passed, stdio, self._limits.folder_mb * MIB)
            info, reporting = pipe(starting, passed)
            waiting, go = pipe(starting, starting)
            # bwrap would take the end of this pipe for leave to go on. Since it holds a writing
            # end itself, a host that dies now cannot set the program free half protected.
            endless = os.open(f"/proc/self/fd/{waiting}", os.O_RDWR)
            passed.callback(os.close, endless)
            options.add("--info-fd", options.pass_fd(reporting))
            options.add("--block-fd", options.pass_fd(endless))
            options.describe(launch, system_files, own_user=self._holder.in_user_namespace)
            # The options go by descriptor, so that `ps` shows no variable.
            packed = options.pass_data(b"".join(os.fsencode(w) + b"\0" for w in options.words))
            arguments = ["--args", packed, "--", *launch.argv]
            self._pid, self._line = self._holder.start(arguments, options.fds)
        stack.enter_context(self._line)
        stack.callback(self.kill)
        return options, info, go

    def _await_root(self, info: int) -> int | None:
        """Wait until the sandbox is built, and open its root. Return None if bwrap has ended."""
        deadline = time.monotonic() + _SET_UP_SECONDS
        report = _read_to_end(info, deadline)
        if not report.rstrip().endswith(b"}"):
            return None
        self._first_pid = first_pid = int(json.loads(report)["child-pid"])
        self._holder.adopt(self._pid, first_pid)
        # bwrap does not say when it is done, but its last step is to change to the new root.
        host_device = os.stat("/").st_dev
        while not _is_readable(self.fileno(), 0):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                root = os.open(f"/proc/{first_pid}/root", os.O_PATH)
                is_new = os.fstat(root).st_dev != host_device
                if is_new and os.access(OWN_FOLDER[1:], os.F_OK, dir_fd=root):
                    return root
                os.close(root)
            _check_deadline(deadline)
            time.sleep(0.0003)
        return None

    def _finish_set_up(self, root: int, options: BwrapOptions, stack: contextlib.ExitStack) -> None:
        """Open what is needed later, before the program can move it, and do what bwrap cannot."""
        assert self._first_pid
        stack.callback(os.close, root)
        opened = _opener(root, stack)
        self._root = root
        self._namespace = opened(f"/proc/{self._first_pid}/ns/mnt", os.O_RDONLY)
        self._proc = opened("proc", os.O_PATH)
        self._project = opened(f".{self._access.root}", os.O_PATH)
        self._in_memory = {path: opened(f".{path}", os.O_PATH) for path in options.in_memory}
        needed = options.lasting or self._access.protected
        # A protected path may lie where this sandbox shows nothing, or have been deleted since.
        failures = self._mount(options.lasting, self._access.protected) if needed else {}
        if any(number != errno.ENOENT for number in failures.values()):
            raise PathChangedError

        # The kernel holds an ordinary user to this even between two of our looks.
        most = self._limits.kernel_threads
        allowed = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        if allowed == resource.RLIM_INFINITY or most < allowed:
            resource.prlimit(self._first_pid, resource.RLIMIT_NPROC, (most, most))
        # If the machine runs out of memory first, the kernel is to pick these processes.
        with contextlib.suppress(OSError):
            os.write(opened(f"/proc/{self._first_pid}/oom_score_adj", os.O_WRONLY), b"500")

    def _mount(self, lasting: list[tuple[str, str]], protected: Sequence[str]) -> dict[str, int]:
        """Have the holder change the mounts. Return the error number of each path that failed."""
        # The project's paths are found from its own descriptor, since a folder above may be moved.
        project = self._access.root
        inside = [path[len(project) :] for path in protected if within(path, project)]
        outside = [path for path in protected if not within(path, project)]
        writable = list(self._access.write)
        writable_inside = [path[len(project) :] for path in writable if within(path, project)]
        failed_inside, failed_outside = self._holder.mount(
            [self._namespace, self._root, self._project, self._root],
            lasting,
            [(inside, writable_inside), (outside, writable)],
        )
        return {project + path: number for path, number in failed_inside.items()} | failed_outside

    def _watch(self) -> None:
        self._looks += 1
        full = self._looks % 3 == 0
        note = self._limits.check_linux_tree(self._proc, with_memory=full)
        if full and not note:
            note = self._limits.check_folders(self._in_memory)
        if note:
            self._end_note = self._end_note or note
            self.kill()
        elif full and self._published:
            with self._lock:
                self._published.refresh()

    def _exit_code(self) -> int:
        self._line.settimeout(None)
        try:
            code: int = messages.receive(self._line)[0]
        except EOFError, ConnectionError:
            # The holder was killed. bwrap dies with it, but only once it has been let go.
            send([-self._pid, *filter(None, [self._first_pid])], signal.SIGKILL)
            self._end_note = self._end_note or _HOLDER_KILLED
            return 128 + signal.SIGKILL
        return code

    def _mark_over(self) -> None:
        with self._lock:
            self._over = True


def _opener(root: int, stack: contextlib.ExitStack) -> Callable[[str, int], int]:
    """Return a function that opens a host path, or one relative to `root`, until the stack ends."""

    def opened(path: str, flags: int) -> int:
        fd = os.open(path, flags, dir_fd=root)
        stack.callback(os.close, fd)
        return fd

    return opened


def _read_to_end(fd: int, deadline: float) -> bytes:
    data = b""
    while True:
        _check_deadline(deadline)
        if _is_readable(fd, 1000):
            chunk = os.read(fd, 4096)
            if not chunk:
                return data
            data += chunk


def _is_readable(fd: int, milliseconds: int) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(milliseconds))


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise OSError(errno.ETIMEDOUT, f"the sandbox was not built in {_SET_UP_SECONDS} seconds")
