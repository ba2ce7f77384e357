"""What the guards of one project tell each other, in the state folder, which programs cannot see.

- `aside/ID/NAME` is a copy of a file that was set aside. An empty `ID` folder says that this
  content may stand at this path: the person has moved the copy back, or a guard has written it.
- `staged/BLOB` says that the model, not the person, gave git this content for a protected path.
- `open/INODE` says that a program could write this git folder, and so may have made its commits.
- `runs/ID.json` holds the files that one guard has accepted. `runs/ID.lock` is locked for as long
  as that guard lives, and describes its writers while it has any.

A state folder that cannot be used only loses those abilities: the guard goes on without it.
"""

import base64
import contextlib
import fcntl
import hashlib
import json
import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..._names import split
from ..._state import key_of, state_folder, state_locations
from .versions import Stamp, Version

_KEPT_SECONDS = 30 * 24 * 3600
_log = logging.getLogger("toolcall")


class Unjudged(NamedTuple):
    """What a guard left behind when its process ended while programs could still write.

    Attributes:
        writers: The fields of a `Writer` for each, and whether it `lasts` beyond the process.
        seen_ns: The last time at which that guard is known to have lived.
        accepted: The files that it had accepted.
        links: The links that it had accepted, with their targets.
    """

    writers: list[dict[str, Any]]
    seen_ns: int
    accepted: dict[str, Version]
    links: dict[str, str]


class Ledger:
    """One guard's access to its project's folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._key = key_of(root)
        self._run: tuple[Path, int, int] | None = None  # The lock's path, descriptor and process.
        self._has_warned = False
        self._judged: set[Path] = set()  # The records that now only wait for their containers.

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Keep the project's other guards from acting meanwhile."""
        with contextlib.ExitStack() as stack:
            with self._tolerant():
                fd = os.open(self._folder("aside"), os.O_RDONLY)
                stack.callback(os.close, fd)
                fcntl.flock(fd, fcntl.LOCK_EX)
            yield

    def keep(self, version: Version) -> Path | None:
        """Keep a copy of a file, and return where. Moving it back is the person's consent."""
        with self._tolerant():
            if version.data is not None:
                copy = self._folder("aside", _name(version)) / split(version.real)[1]
                copy.write_bytes(version.data)
                copy.chmod(version.mode & 0o777 | 0o600)
                return copy
        return None

    def allow(self, version: Version) -> None:
        """Tell the other guards that this content may stand at this path."""
        with self._tolerant():
            (self._folder("aside", _name(version)) / split(version.real)[1]).unlink(missing_ok=True)

    def decision(self, version: Version) -> bool | None:
        """Return whether this content may stand at this path, or None if no guard has met it."""
        for folder in self._existing("aside", _name(version)):
            return not os.path.lexists(folder / split(version.real)[1])
        return None

    def distrust(self, blob: bytes) -> None:
        with self._tolerant():
            (self._folder("staged") / blob.hex()).touch()

    def is_distrusted(self, blob: bytes) -> bool:
        return any(self._existing("staged", blob.hex()))

    def note_open(self, git_dir: str) -> None:
        with self._tolerant(), contextlib.suppress(FileNotFoundError):
            inode = os.stat(self._root / git_dir).st_ino
            (self._folder("open") / str(inode)).touch()

    def was_open(self, git_dir: str) -> bool:
        path = self._root / git_dir
        return path.exists() and any(self._existing("open", str(path.stat().st_ino)))

    def save_accepted(self, accepted: Mapping[str, Version], links: Mapping[str, str]) -> None:
        """Store what the next guard has to compare with, should this process be killed."""
        files = {
            key: [real, None if data is None else base64.b64encode(data).decode(), mode, stamp]
            for key, (real, data, mode, stamp) in accepted.items()
        }
        with self._tolerant():
            lock = self._own_run()[0]
            lock.with_suffix(".new").write_text(json.dumps({"files": files, "links": links}))
            lock.with_suffix(".new").replace(lock.with_suffix(".json"))

    def save_writers(self, writers: list[dict[str, Any]]) -> None:
        """Say who can write now. The time of the last call tells when this guard last lived."""
        with self._tolerant():
            fd = self._own_run()[1]
            # Spaces overwrite a longer text, so the file is valid JSON at every moment.
            os.pwrite(fd, json.dumps(writers).encode().ljust(os.fstat(fd).st_size), 0)

    def unjudged(self, *, with_containers: bool) -> Iterator[Unjudged]:
        """Yield what dead guards left, and delete each record once the caller has judged it.

        A record with containers stays until it has been taken `with_containers`.
        """
        for folder in self._existing("runs"):
            for lock in sorted(
                {*folder.glob("*.lock")} - (set() if with_containers else self._judged)
            ):
                with contextlib.ExitStack() as stack:
                    try:
                        file = stack.enter_context(open(lock, "rb"))
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        seen_ns = os.fstat(file.fileno()).st_mtime_ns
                        text = file.read()
                    except OSError:
                        continue
                    # An empty file may be that of a guard which is just about to lock it.
                    if not text and not _is_old(lock, 60):
                        continue
                    record = _parse(text, seen_ns, lock.with_suffix(".json"))
                    if record:
                        yield record
                    lasts = record and any(writer["lasts"] for writer in record.writers)
                    if with_containers or not lasts or _is_old(lock, _KEPT_SECONDS):
                        _delete_run(lock)
                    else:
                        self._judged.add(lock)

    def prune(self) -> None:
        """Delete the copies and decisions that are older than 30 days."""
        for folder in (*self._existing("aside"), *self._existing("open")):
            for entry in folder.iterdir():
                if _is_old(entry, _KEPT_SECONDS):
                    with contextlib.suppress(OSError):
                        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def close(self, *, keep_run: bool = False) -> None:
        if self._run:
            (lock, fd, pid), self._run = self._run, None
            if not keep_run and pid == os.getpid():
                _delete_run(lock)
            os.close(fd)

    def __del__(self) -> None:
        # The next guard judges the record, or deletes it if it names no writer.
        self.close(keep_run=True)

    def _own_run(self) -> tuple[Path, int]:
        if self._run is None:
            lock = self._folder("runs") / f"{os.urandom(8).hex()}.lock"
            self._run = lock, os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), os.getpid()
            fcntl.flock(self._run[1], fcntl.LOCK_EX)
        return self._run[:2]

    def _folder(self, *names: str) -> Path:
        return state_folder("guard", self._key, *names)

    def _existing(self, *names: str) -> Iterable[Path]:
        """Yield a path if it exists. Looking makes no folder."""
        with self._tolerant():
            if any(os.path.exists(Path(s, "guard", self._key, *names)) for s in state_locations()):
                # Only `state_folder` knows which of its places is safe from other users.
                path = state_folder() / Path("guard", self._key, *names)
                return [path] if path.exists() else []
        return []

    @contextlib.contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                _log.warning("Protected paths are guarded without a lasting record: %s", error)
            self._has_warned = True


def _name(version: Version) -> str:
    return hashlib.sha256(os.fsencode(f"{version.digest}{version.real}")).hexdigest()[:16]


def _parse(writers: bytes, seen_ns: int, path: Path) -> Unjudged | None:
    try:
        if not json.loads(writers):
            return None
        stored = json.loads(path.read_bytes())
        accepted = {
            key: Version(
                real, None if data is None else base64.b64decode(data), mode, Stamp(*stamp)
            )
            for key, (real, data, mode, stamp) in stored["files"].items()
        }
        return Unjudged(json.loads(writers), seen_ns, accepted, stored["links"])
    except OSError, ValueError, LookupError, TypeError:
        return None


def _delete_run(lock: Path) -> None:
    for path in (lock.with_suffix(".json"), lock.with_suffix(".new"), lock):
        with contextlib.suppress(OSError):
            path.unlink()


def _is_old(path: Path, seconds: float) -> bool:
    try:
        return path.lstat().st_mtime < time.time() - seconds
    except OSError:
        return False
