"""Run one program and answer for all its descendants, where no PID namespace does.

This file is run as a script, between the host and the program. It reads orders from a socket whose
other end only the host holds, so it also learns of the host's death, whatever the cause. It is
started for every run, so it imports little and nothing from its own package.
"""

import marshal
import os
import select
import signal
import sys
import time

TERMINATE, KILL = b"T", b"K"
_PR_SET_CHILD_SUBREAPER = 36
_BY_NAME_QUIETLY = 2 | 0x40000000  # SANDBOX_FILTER_GLOBAL_NAME and SANDBOX_CHECK_NO_REPORT


def descendants(ancestor: int, marker: str = "") -> list[int]:
    """Return the processes below `ancestor`, parents first.

    A shell whose child is ended before it would go on to its next command.
    """
    children: dict[int, list[int]] = {}
    for pid, parent in _from_proc() if sys.platform == "linux" else from_ps(ancestor, marker):
        children.setdefault(parent, []).append(pid)
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _from_proc() -> list[tuple[int, int]]:
    pids = map(int, filter(str.isdigit, os.listdir("/proc")))
    return [(pid, int(fields[1])) for pid in pids if (fields := status(pid))]


def status(pid: int) -> list[bytes]:
    """Return a Linux process's state, its parent and so on, or nothing if it is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def from_ps(ancestor: int, marker: str) -> list[tuple[int, int]]:
    """List processes with their parents.

    macOS hands orphans to launchd, so one that has the run's marker counts as the ancestor's child.
    `ps` hides the environment of Apple's own programs, so their sandbox is asked for it as well.
    """
    import subprocess

    def is_marked(row: list[bytes]) -> bool:
        return os.fsencode(marker) in row or (row[1] == b"1" and sandbox_has(int(row[0]), marker))

    argv = ["/bin/ps", "axeww", "-o", "pid=", "-o", "ppid=", "-o", "command="]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env={}) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return [
        (int(row[0]), ancestor if marker and is_marked(row) else int(row[1]))
        for row in rows
        if len(row) > 2 and (row[0] + row[1]).isdigit() and int(row[0]) not in (ps.pid, ancestor)
    ]


def service_name(scratch: str) -> str:
    """Return the name of a Mach service that only the sandbox of one run on macOS may look up."""
    return os.path.basename(scratch)


def sandbox_has(pid: int, marker: str) -> bool:
    """Whether a process is in the macOS sandbox of the run that has this marker."""
    if sys.platform != "darwin":
        return False
    import ctypes

    check = ctypes.CDLL(None).sandbox_check
    check.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_int]  # The name is variadic.
    name = os.fsencode(service_name(marker))
    # A process without a sandbox may look up any name, and one in another sandbox neither of these.
    # In this order, a process that ends between the two questions is not taken for ours.
    answers = [check(pid, b"mach-lookup", _BY_NAME_QUIETLY, each) for each in (name + b"-", name)]
    return answers == [1, 0]


def send(pids: list[int], number: int) -> bool:
    """Signal each process, or group if negative. Return whether any could be signalled."""
    reached = False
    for pid in pids:
        try:
            os.kill(pid, number)
            reached = True
        except ProcessLookupError, PermissionError:
            continue
    return reached


def _reap(codes: dict[int, int]) -> bool:
    """Collect the children that have ended. Return whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _main(line: int, plan_fd: int) -> int:
    with open(plan_fd, "rb") as file:
        argv, env, host, scratch, marker = marshal.load(file)
    os.set_inheritable(line, False)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawn(argv[0], argv, env, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return 126

    codes: dict[int, int] = {}
    order, grace = None, False
    # After TERM, the children get their time to finish even if the program itself is gone.
    while _reap(codes) and (grace or child not in codes):
        ready = select.select([line, woken], [], [], 1)[0]
        if woken in ready and signal.SIGTERM in os.read(woken, 4096):
            break
        if line in ready:
            order = os.read(line, 1)
        elif os.getppid() != host:  # A fork of the host may still hold the socket open.
            order = b""
        else:
            continue
        if order != TERMINATE:
            break
        grace = True
        send(descendants(os.getpid(), marker), signal.SIGTERM)

    deadline = time.monotonic() + 3
    while (_reap(codes) or sys.platform != "linux") and time.monotonic() < deadline:
        if not send([-child, *descendants(os.getpid(), marker)], signal.SIGKILL):
            break
        time.sleep(0.002)
    if order == b"":
        import shutil

        shutil.rmtree(scratch, ignore_errors=True)
    code = codes.get(child, -signal.SIGKILL)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(_main(int(sys.argv[1]), int(sys.argv[2])))
