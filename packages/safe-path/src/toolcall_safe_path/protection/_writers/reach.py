"""A program that can write to the project, and what its read-only mounts keep it from changing."""

import contextlib
import os
import stat
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import attrs

from ..._access.system import READ
from ..._errors import raise_if_exhausted
from ..._names import StrPath, beneath, original_name, split, upwards
from .._rules.paths import ProtectedPaths

# Each mount makes a start slower, so a command gets no more than these, and a job no more than the
# second number. The guard says so, and compares the further paths instead.
MAX_MOUNTS = 64
MAX_JOB_MOUNTS = 256
# A descriptor that names a file without opening it. Only Linux has one, and only Linux has mounts.
_PIN = getattr(os, "O_PATH", READ) | os.O_NOFOLLOW | os.O_CLOEXEC
_Identity = tuple[int, int]


@attrs.frozen(kw_only=True)
class Writer:
    """Describes a program or a container to `ProjectGuard.watch`. All paths are absolute.

    Attributes:
        confinement: How its protected paths are kept read-only: by "mounts", which the kernel
            drops when someone replaces the path, by "names" as on macOS, or "none".
        background: It goes on between calls, as a job or a stack does.
        folders: The folders of the project that it can write to, if that is not all of it.
        outside: The folders outside the project that it can write to.
        read_only: The paths that it already has read-only, if the guard is not to choose them.
        exposed: Protected paths that stay writable for it.
        frozen: Paths in the exposed ones that are read-only all the same.
        git: It is git, set to start no other program, and writes the repository around `cwd`. With
            "checkout" it only moves between commits, so the index vouches for what it brings. With
            "data" it takes content from the model, and the index vouches for none of that.
        cwd: Its working folder.
        ended: For containers, which outlive this process and can end unseen. It returns None
            while they run, and else the `time.time_ns` at which the last of them ended.
    """

    confinement: Literal["mounts", "names", "none"] = "mounts"
    background: bool = False
    folders: Sequence[StrPath] | None = None
    outside: Sequence[StrPath] = ()
    read_only: Sequence[StrPath] | None = None
    exposed: Sequence[StrPath] = ()
    frozen: Sequence[StrPath] = ()
    git: Literal["data", "checkout"] | None = None
    cwd: StrPath | None = None
    ended: Callable[[], int | None] | None = None


class _Pin:
    """An open file. While it is held, the system gives the file's number to no other."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        weakref.finalize(self, os.close, fd)


# Writers share their pins, or a few jobs could use up the process's descriptors.
_pins: weakref.WeakValueDictionary[_Identity, _Pin] = weakref.WeakValueDictionary()


class Reach:
    """Knows which paths one writer cannot change now.

    A mount is on a file, not on a name. So each mounted file is pinned here, and a path is safe
    while it leads to one of those files.

    Args:
        root: The project's folder.
        writer: The description.
        paths: What it gets read-only.
        protected: All the protected paths that exist when it starts.

    Attributes:
        started_ns: When the writer started.
        paths: The paths that are meant to be read-only for it, from the root.
        has_additions: Some of those wait for their first mount.
        is_full: A protected path was left writable, because it has too many mounts.
        protect: Makes paths read-only for the running program, and returns those that failed.
    """

    def __init__(
        self, root: str, writer: Writer, paths: Iterable[str], protected: Sequence[str] = ()
    ) -> None:
        self._root = root
        self._protected = protected
        self.writer = writer
        self.started_ns = time.time_ns()
        self.protect: Callable[[list[str]], Iterable[StrPath]] | None = None
        self._folders = None if writer.folders is None else relative_to(root, writer.folders)
        self._exposed = relative_to(root, writer.exposed)
        self._outside = [os.path.realpath(folder) for folder in writer.outside]
        self._pins: dict[_Identity, _Pin] = {}
        self._mounted: dict[_Identity, str] = {}  # Each with the name that it was mounted under.
        self.paths: dict[str, _Identity | None] = dict.fromkeys(paths)
        self._were_mounted = set(self.paths)
        self.has_additions = False
        self.is_full = False
        for path in self.paths if writer.confinement == "mounts" else ():
            self._pin(path)
            self._trust(path)

    @classmethod
    def from_description(
        cls, root: str, fields: dict[str, Any], ended: Callable[[], int | None]
    ) -> Self:
        """Return the reach of a dead guard's writer, from what `describe` gave."""
        writer = Writer(
            confinement="none" if fields["is_unconfined"] else "names",
            background=True,
            folders=fields["folders"],
            outside=fields["outside"],
            exposed=fields["exposed"],
            git=fields["git"],
            ended=ended,
        )
        reach = cls(root, writer, fields["read_only"])
        reach.started_ns = fields["started_ns"]
        return reach

    def describe(self) -> dict[str, Any]:
        """Return what the writer can change now, as JSON data."""
        writer = self.writer
        is_by_name = writer.confinement == "names"
        return {
            "is_unconfined": writer.confinement == "none",
            "read_only": [path for path in self.paths if is_by_name or self.had_mounted(path)],
            "folders": None if writer.folders is None else [*map(str, writer.folders)],
            "outside": self._outside,
            "exposed": [*map(str, writer.exposed)],
            "git": writer.git,
            "lasts": writer.ended is not None,
            "started_ns": self.started_ns,
        }

    @property
    def can_mount(self) -> bool:
        """Whether more paths can be made read-only for it while it runs."""
        return self.protect is not None and self.writer.confinement == "mounts"

    def attach(self, protect: Callable[[list[str]], Iterable[StrPath]]) -> None:
        """Take the function that mounts, and have all that is not mounted looked at again."""
        self.protect = protect
        for path in self.paths:
            if not self.had_mounted(path):
                self.paths[path] = None

    def add(self, path: str) -> None:
        """Have one more path made read-only at the next review, if that can be done."""
        if not self.can_mount or self.writer.git or path in self.paths or self.cannot_change(path):
            return
        if len(self.paths) < MAX_JOB_MOUNTS + MAX_MOUNTS:
            self.paths[path], self.has_additions = None, True
        else:
            self.is_full = True

    def cannot_change(self, path: str) -> bool:
        """Tell whether a path, from the root or absolute if it lies outside, is out of reach."""
        if os.path.isabs(path):
            return not any(beneath(path, folder) for folder in self._outside)
        if self._folders is not None and not any(beneath(path, f) for f in self._folders):
            return True
        for outer in upwards(path):
            if self._is_read_only(outer):
                return True
            if outer in self._exposed:
                break
        return False

    def can_forge(self, git_dir: str) -> bool:
        """Tell whether it could make commits in a git folder that would pass for the person's."""
        is_confined = self.writer.confinement != "none"
        return is_confined and not self.writer.git and not self.cannot_change(git_dir)

    def was_read_only(self, path: str) -> bool:
        """Tell whether a path was read-only at the start, or until someone replaced it."""
        return not self._were_mounted.isdisjoint(upwards(path))

    def is_exposed(self, path: str) -> bool:
        """Tell whether a path was protected when the writer started, and was left writable."""
        return not self.was_read_only(path) and any(beneath(path, p) for p in self._protected)

    def replaced(self) -> list[str]:
        """Return the paths at which there is now another file than at the last `mount_again`."""
        if self.writer.confinement != "mounts":
            return []
        return [path for path, last in [*self.paths.items()] if self._identity(path) != last]

    def had_mounted(self, path: str) -> bool:
        """Tell whether the last file that was seen at this path was read-only."""
        return self.paths.get(path) in self._mounted

    def mount_again(self, paths: list[str]) -> list[str]:
        """Make the files at these paths read-only if possible. Return the paths that were not."""
        self.has_additions = False
        if not paths:
            return []
        self._were_mounted.update(filter(self.had_mounted, paths))
        present = [path for path in paths if self._pin(path)]
        # A mount goes along when the person renames its file.
        kept = set(filter(self.cannot_change, present))
        new = [path for path in present if path not in kept]
        if new and self.protect:
            absolute = {os.path.join(self._root, path): path for path in new}
            try:
                failed = {os.fspath(path) for path in self.protect([*absolute])}
            except OSError:
                failed = set(absolute)
            for path in absolute.keys() - failed - _open_in_sandboxes(absolute.keys() - failed):
                self._trust(absolute[path])
        self._forget_deleted()
        return [path for path in paths if path not in kept]

    def close(self) -> None:
        """Let go of the pinned files."""
        self._mounted.clear()
        self._pins.clear()

    def _is_read_only(self, path: str) -> bool:
        if self.writer.confinement == "names":
            return path in self.paths
        identity = self._identity(path) if self._mounted else None
        name = original_name(split(path)[1])
        return identity is not None and self._mounted.get(identity) == name

    def _pin(self, path: str) -> bool:
        """Note which file is at a path, and keep it open. Return whether it can be mounted."""
        try:
            fd = os.open(os.path.join(self._root, path), _PIN)
        except OSError as error:
            raise_if_exhausted(error)
            self.paths[path] = self._identity(path)
            return False
        found = os.fstat(fd)
        identity = self.paths[path] = found.st_dev, found.st_ino
        self._pins[identity] = _pins.setdefault(identity, _Pin(fd))
        return not stat.S_ISLNK(found.st_mode)

    def _trust(self, path: str) -> None:
        """Count the pinned file as mounted, unless another has taken its place meanwhile."""
        identity = self.paths[path]
        if identity in self._pins and identity == self._identity(path):
            found = os.fstat(self._pins[identity].fd)
            # A second hard link is a way around the mount.
            if stat.S_ISDIR(found.st_mode) or found.st_nlink == 1:
                self._mounted[identity] = original_name(split(path)[1])

    def _forget_deleted(self) -> None:
        current = set(self.paths.values())
        for identity, pin in [*self._pins.items()]:
            if identity not in current and not os.fstat(pin.fd).st_nlink:
                self._mounted.pop(identity, None)
                del self._pins[identity]

    def _identity(self, path: str) -> _Identity | None:
        try:
            found = os.lstat(f"{self._root}/{path}")
        except OSError, ValueError:
            return None
        return found.st_dev, found.st_ino


class FileTools(Reach):
    """The reach of a call's own writes. `Root` refuses it every protected path."""

    def __init__(self, paths: ProtectedPaths) -> None:
        super().__init__(paths.root, Writer(confinement="names"), ())
        self._rule = paths

    def cannot_change(self, path: str) -> bool:
        if os.path.isabs(path):
            return True
        is_link = os.path.islink(f"{self._root}/{path}")
        return self._rule.covers(path, stat.S_IFLNK if is_link else stat.S_IFREG)


def relative_to(root: str, paths: Iterable[StrPath]) -> list[str]:
    """Return absolute paths as paths from the root. One that holds the root is "."."""
    found = []
    for path in map(Path, paths):
        if path.is_relative_to(root):
            found.append(str(path.relative_to(root)))
        elif Path(root).is_relative_to(path):
            found.append(".")
    return found


def _open_in_sandboxes(paths: set[str]) -> set[str]:
    """Return the paths that a sandboxed process opened before they became read-only again.

    It can still write through that descriptor, so the new mount proves nothing.
    """
    found: set[str] = set()
    ours = os.readlink("/proc/self/ns/mnt") if paths and os.path.isdir("/proc/self") else None
    for pid in filter(str.isdigit, os.listdir("/proc") if ours else ()):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/mnt") == ours:
                continue
            for handle in ("cwd", *(f"fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))):
                with contextlib.suppress(OSError):
                    target = os.readlink(f"/proc/{pid}/{handle}")
                    found.update(
                        path
                        for path in paths
                        if beneath(target, path) and _can_write_through(f"/proc/{pid}/{handle}")
                    )
    return found


def _can_write_through(handle: str) -> bool:
    # The permissions of the link in /proc are those with which the file was opened.
    is_writable = os.path.isdir(handle) or bool(os.lstat(handle).st_mode & stat.S_IWUSR)
    return is_writable and not os.statvfs(handle).f_flag & os.ST_RDONLY
