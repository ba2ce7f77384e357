"""One change at a time in a root, across threads and processes."""

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ._access.resolve import MAX_PATH_BYTES
from ._errors import LockError
from ._names import fold
from ._state import key_of, state_error, state_folder

_locks: dict[Path, "ChangeLock"] = {}
os.register_at_fork(after_in_child=_locks.clear)


def lock_of(root: Path) -> "ChangeLock":
    return _locks.get(root) or _locks.setdefault(root, ChangeLock(root))


class ChangeLock:
    """`flock` on a file in the state folder, which the kernel lets go when its holder dies.

    The file also names the holder's temporary file, so the next holder can clear it away.
    """

    def __init__(self, root: Path) -> None:
        # Folded, since two spellings of a root on macOS are one project.
        self._name = key_of(Path(fold(str(root))))
        self._threads = threading.RLock()
        self._fd = -1

    @contextlib.contextmanager
    def hold(
        self, timeout: float, cancelled: Callable[[], bool] | None, clear: Callable[[str], None]
    ) -> Iterator[None]:
        deadline = time.monotonic() + timeout

        def check() -> None:
            if cancelled and cancelled():
                raise LockError("Cancelled while waiting for another change to the project.")
            if time.monotonic() >= deadline:
                raise LockError(
                    f"Another change to the project is still running after {timeout:g} seconds. "
                    "Try again when it has ended."
                )

        while not self._threads.acquire(timeout=0.05):
            check()
        try:
            if self._fd >= 0:
                yield
                return
            fd = self._open()
            try:
                while not _try_lock(fd):
                    check()
                    time.sleep(0.002)
                self._fd = fd
                if leftover := os.pread(fd, 2 * MAX_PATH_BYTES, 0).partition(b"\0")[0]:
                    clear(os.fsdecode(leftover))
                    self.note_temporary("")
                yield
            finally:
                self._fd = -1
                fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough if the process has forked
                os.close(fd)
        finally:
            self._threads.release()

    def note_temporary(self, path: str) -> None:
        with contextlib.suppress(OSError):  # a full state folder must not stop a write
            os.pwrite(self._fd, os.fsencode(path) + b"\0", 0)

    def _open(self) -> int:
        path = state_folder("locks") / self._name
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise state_error(error) from error


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
