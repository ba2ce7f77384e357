"""Locks that bind threads and processes, and that end when their holder dies.

Each is an `flock` on a file in the state folder.
"""

import contextlib
import fcntl
import json
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ._access.resolve import MAX_PATH_BYTES
from ._errors import LockError
from ._names import beneath, fold
from ._state import key_of, state_errors, state_folder

Cancelled = Callable[[], bool] | None

_locks: dict[str, NamedLock] = {}
os.register_at_fork(after_in_child=_locks.clear)


def named_lock(name: str) -> NamedLock:
    """Return this process's one lock of that name."""
    return _locks.get(name) or _locks.setdefault(name, NamedLock(name))


class _Wait:
    """How long a caller is willing to wait."""

    def __init__(self, timeout: float, cancelled: Cancelled) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._cancelled = cancelled

    @property
    def remaining(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def check(self, subject: str = "the project") -> None:
        """Raise `LockError` if the wait is over."""
        if self._cancelled and self._cancelled():
            raise LockError(f"Cancelled while waiting for another change to {subject}.")
        if not self.remaining:
            raise LockError(
                f"Another change to {subject} is still running after {self._timeout:.3g} seconds. "
                "Try again when it has ended."
            )


class NamedLock:
    """One holder at a time. The thread that holds it may take it again.

    Attributes:
        fd: The locked file while it is held, and otherwise -1.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._threads = threading.RLock()
        self.fd = -1

    @contextlib.contextmanager
    def hold(self, timeout: float, cancelled: Cancelled) -> Iterator[bool]:
        """Wait for the lock or raise `LockError`. Yield False if this thread held it already."""
        wait = _Wait(timeout, cancelled)
        while not self._threads.acquire(timeout=0.05):
            wait.check()
        try:
            if self.fd >= 0:
                yield False
                return
            with state_errors():
                fd = os.open(state_folder("locks") / self._name, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                while not _try_lock(fd, fcntl.LOCK_EX):
                    wait.check()
                    time.sleep(0.002)
                self.fd = fd
                yield True
            finally:
                self.fd = -1
                _unlock_and_close(fd)
        finally:
            self._threads.release()


class LiveFile:
    """A file that shows other processes that its maker is still at work, until `close`."""

    def __init__(self, folder: Path, content: bytes = b"") -> None:
        self.path = folder / os.urandom(12).hex()
        with state_errors():
            folder.mkdir(0o700, exist_ok=True)
            self._file = open(self.path, "xb", 0)  # noqa: SIM115
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX)
                self._file.write(content)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()
        self._file.close()

    @staticmethod
    def read(path: Path) -> bytes | None:
        """Return a live file's content, or None if its maker is gone. Its remains are removed.

        Hold the lock under which such files are made, or a new one could be taken for dead.
        """
        with state_errors(), contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
            if not _try_lock(file.fileno(), fcntl.LOCK_SH):
                return file.read()
            path.unlink()
        return None


class ChangeLock:
    """One change at a time in a root, and reservations of single paths for slow work.

    Args:
        root: The resolved root.
        clear: Removes the temporary file that a holder was writing when it died.
    """

    def __init__(self, root: Path, clear: Callable[[str], None]) -> None:
        # Folded, since two spellings of a root on macOS are one project.
        self._name = key_of(Path(fold(str(root))))
        self._clear = clear

    @contextlib.contextmanager
    def hold(
        self, timeout: float, cancelled: Cancelled, touching: Collection[str] = ()
    ) -> Iterator[None]:
        """Hold the lock, once no other thread or process has reserved a path in `touching`."""
        lock, wait = named_lock(self._name), _Wait(timeout, cancelled)
        while True:
            with lock.hold(wait.remaining, cancelled) as is_outermost:
                if is_outermost:
                    self._clear_leftover(lock.fd)
                reserved = self._first_reserved(touching)
                if reserved is None:
                    yield
                    return
            # The wait is outside the lock, so that changes of other paths go on.
            wait.check(repr(reserved))
            time.sleep(0.05)

    @contextlib.contextmanager
    def reserve(
        self, paths: Collection[str], timeout: float, cancelled: Cancelled
    ) -> Iterator[None]:
        """Keep others from these paths, without holding the lock meanwhile."""
        with self.hold(timeout, cancelled, paths):
            content = json.dumps({"holder": _this_thread(), "paths": [*paths]})
            reservation = LiveFile(self._reservations(), content.encode())
        with contextlib.closing(reservation):
            yield

    def note_temporary(self, path: str) -> None:
        """Name the holder's temporary file in the locked file, or "" when there is none."""
        with contextlib.suppress(OSError):  # A full state folder must not stop a write.
            os.pwrite(named_lock(self._name).fd, os.fsencode(path) + b"\0", 0)

    def _clear_leftover(self, fd: int) -> None:
        leftover = os.pread(fd, 2 * MAX_PATH_BYTES, 0).partition(b"\0")[0]
        if leftover:
            self._clear(os.fsdecode(leftover))
            self.note_temporary("")

    def _reservations(self) -> Path:
        return state_folder("locks") / f"{self._name}.reserved"

    def _first_reserved(self, touching: Collection[str]) -> str | None:
        if not touching:
            return None
        folder = self._reservations()
        with state_errors():
            files = [*folder.iterdir()] if folder.exists() else []
        for content in filter(None, map(LiveFile.read, files)):
            reservation = json.loads(content)
            if reservation["holder"] == _this_thread():
                continue
            for reserved in reservation["paths"]:
                if any(_overlap(fold(path), fold(reserved)) for path in touching):
                    return str(reserved)
        return None


# Process and thread numbers repeat among the containers that may share a state folder.
_THIS_PROGRAM = os.urandom(8).hex()


def _this_thread() -> str:
    return f"{_THIS_PROGRAM}-{os.getpid()}-{threading.get_ident()}"


def _overlap(one: str, other: str) -> bool:
    return beneath(one, other) or beneath(other, one)


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _unlock_and_close(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)  # Closing is not enough if the process has forked.
    os.close(fd)
