"""Bound the memory, the processes and the in-memory folders of a running sandbox.

The kernel has no limit for a whole tree of processes that an ordinary user can rely on. Control
groups must be delegated, `RLIMIT_NPROC` ignores root, and `RLIMIT_AS` breaks WebAssembly. So the
tree is measured several times a second, and killed once it is over a limit.
"""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping

from .policy import SandboxPolicy

MIB = 1024 * 1024
_THREADS_PER_PROCESS = 8

_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)


class Limits:
    """The policy's limits. Each check returns the note for a run that is over one, or None.

    Attributes:
        kernel_threads: What the kernel is to hold a tree to, even between two measurements. It is a
            little more than our own limit, so that a tree which reaches it gets the note.
    """

    def __init__(self, policy: SandboxPolicy) -> None:
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self.memory_mb = policy.max_memory_mb or installed * 3 // 4 // MIB
        self.processes = policy.max_processes
        self.threads = self.processes * _THREADS_PER_PROCESS
        self.kernel_threads = self.threads + _THREADS_PER_PROCESS
        self.folder_mb = policy.max_tmpfs_mb

    def check_processes(self, processes: int, threads: int = 0) -> str | None:
        """Judge the number of processes, and of their threads."""
        if processes > self.processes:
            return _note(f"it had more than {self.processes} processes", "max_processes")
        if threads > self.threads:
            return _note(f"it had more than {self.threads} threads", "max_processes")
        return None

    def check_memory(self, used: int) -> str | None:
        """Judge the memory of all processes together, in bytes."""
        if used > self.memory_mb * MIB:
            return _note(f"it used more than {self.memory_mb} MiB of memory", "max_memory_mb")
        return None

    def check_folders(self, folders: Mapping[str, int]) -> str | None:
        """Judge open in-memory folders, given by their paths."""
        for path, fd in folders.items():
            if os.fstatvfs(fd).f_bavail == 0:
                reason = f"it filled {path}, which is held in memory and takes {self.folder_mb} MiB"
                return _note(reason, "max_tmpfs_mb")
        return None

    def check_linux_tree(self, proc: int, *, with_memory: bool) -> str | None:
        """Judge the processes that an open /proc folder shows."""
        pids = pids_in(proc)
        note = self.check_processes(len(pids) - 1)  # The first process is the sandbox's own.
        if note or not with_memory:
            return note
        statuses = [read_in(proc, f"{pid}/status") for pid in pids]
        note = self.check_processes(0, _sum(_THREADS, statuses))
        # This sum is quick, but counts a page again for each fork that shares it.
        if note or not self.check_memory(1024 * _sum(_RESIDENT, statuses)):
            return note
        # The exact one is too high if forks end while it is taken, so it is taken twice.
        return self.check_memory(_memory(proc, pids)) and self.check_memory(_memory(proc, pids))


@contextlib.contextmanager
def repeating(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Call a function at intervals, in a thread of its own, while the block lasts."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            with contextlib.suppress(OSError):  # A lack of descriptors must not end the watch.
                action()

    thread = threading.Thread(target=repeat, name="toolcall-limits", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def pids_in(proc: int) -> list[str]:
    """Return the process ids in an open /proc folder."""
    fd = os.open(".", os.O_RDONLY, dir_fd=proc)  # Threads must not share a place in the listing.
    try:
        return [name for name in os.listdir(fd) if name.isdigit()]
    finally:
        os.close(fd)


def read_in(proc: int, name: str) -> bytes:
    """Return a file below an open /proc folder, or nothing if its process has ended or hides it."""
    try:
        with open(os.open(name, os.O_RDONLY, dir_fd=proc), "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return b""


def _memory(proc: int, pids: Iterable[str]) -> int:
    """Return the bytes that processes use, with each shared page divided among its users."""
    used = 0
    for pid in pids:
        rollup = read_in(proc, f"{pid}/smaps_rollup")
        # A process can hide that file, but not its status.
        status = b"" if rollup else read_in(proc, f"{pid}/status")
        used += _sum(_PROPORTIONAL, [rollup]) + _sum(_RESIDENT, [status])
    return 1024 * used


def _sum(pattern: re.Pattern[bytes], texts: Iterable[bytes]) -> int:
    return sum(int(number) for text in texts for number in pattern.findall(text))


def _note(reason: str, setting: str) -> str:
    return f"The sandbox ended this run, because {reason}. The operator can raise `{setting}`."
