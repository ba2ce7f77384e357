"""Keep a project's dependencies from being a way into a store that other projects share.

pnpm, Bun and uv install by hard-linking files from one store for the whole machine. A write to
such a file would reach every project that has it, and no mount can prevent that. So before project
code runs, each of these files is replaced by a copy. Installs inside the sandbox make no such
links, so this costs time only after an install by the person.
"""

import contextlib
import errno
import glob
import json
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

from toolcall_safe_path import Root
from toolcall_safe_path.tree import Selection

from ._errors import CommandError

# An install changes at least one of these, relative to the dependency folder.
_INSTALL_MARKS = (".", ".pnpm", ".bun", ".bin", ".modules.yaml", ".yarn-state.yml", "../bun.lock")
# Folders that hold packages are marks too, in `node_modules` and in a virtual environment's `lib`.
_PACKAGE_FOLDERS = ("@*", "py*/site-packages")
_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_RECORD = "separated.json"


class HardLinks:
    """Separates a project's dependency folders from shared stores. Any thread may use it.

    Args:
        root: The project.
        records: Returns a folder that project code cannot reach, where later processes find out
            what has been done.
    """

    def __init__(self, root: Root, records: Callable[[], Path]) -> None:
        self._root = root
        self._records = records
        self._lock = threading.Lock()
        self._folders: Selection | None = None
        self._done: dict[str, dict[str, int]] = {}

    def separate(self) -> None:
        """Copy the linked files of each dependency folder that an install has changed.

        Raises:
            CommandError: A file could not be copied, as on a full disk.
        """
        with self._lock:
            if self._folders is None:
                self._folders = self._root.index.select(lambda _, entry: entry.role == "dependency")
                with contextlib.suppress(OSError, ValueError):
                    self._done = json.loads((self._records() / _RECORD).read_bytes())
            self._root.index.refresh()
            before = dict(self._done)
            for folder in self._folders.paths():
                self._update(folder)
            if self._done != before:
                current = {path: self._done.get(path, {}) for path in self._folders.paths()}
                (self._records() / _RECORD).write_text(json.dumps(current))

    def _update(self, folder: str) -> None:
        path = f"{self._root.path}/{folder}"
        known = self._done.get(folder, {})
        marks = _marks(path, known)
        if marks == known:
            return
        # Build tools keep caches here, such as `.vite`, which change the folder but no package.
        only_caches = known | {".": marks.get(".")} == marks and not _has_newer_package(path, known)
        try:
            copied = 0 if only_caches else _copy_linked_files(str(self._root.path), folder)
        except OSError as error:
            raise CommandError(
                f"Files in {folder} are hard links into a store that other projects share, and "
                f"could not be replaced by copies: {error.strerror}."
            ) from error
        # The install may still be under way, so the folder is done only once a walk finds nothing.
        self._done[folder] = {} if copied else marks


def _marks(path: str, known: dict[str, int]) -> dict[str, int]:
    """Return the change time of each mark. The folder is listed only if it has changed itself."""

    def times(names: Iterable[str]) -> dict[str, int]:
        found = {}
        for name in names:
            with contextlib.suppress(OSError):
                found[name] = os.lstat(f"{path}/{name}").st_ctime_ns
        return found

    marks = times({*_INSTALL_MARKS, *known})
    if marks != known:
        for pattern in _PACKAGE_FOLDERS:
            marks |= times(glob.glob(pattern, root_dir=path))
    return marks


def _has_newer_package(path: str, known: dict[str, int]) -> bool:
    try:
        with os.scandir(path) as entries:
            packages = (entry for entry in entries if not entry.name.startswith("."))
            since = known.get(".", 0)
            return any(entry.stat(follow_symlinks=False).st_ctime_ns > since for entry in packages)
    except OSError:
        return True


def _copy_linked_files(root: str, folder: str) -> int:
    """Return how many were copied. It walks by descriptors, since a job can swap any folder."""
    copied = 0
    with contextlib.ExitStack() as stack:
        top = os.open(root, _OPEN_FOLDER)
        stack.callback(os.close, top)
        try:
            for name in folder.split("/"):
                top = os.open(name, _OPEN_FOLDER, dir_fd=top)
                stack.callback(os.close, top)
        except FileNotFoundError, NotADirectoryError:
            return 0
        for _, _, names, fd in os.fwalk(dir_fd=top):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    found = os.stat(name, dir_fd=fd, follow_symlinks=False)
                    if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
                        copied += _replace_by_copy(fd, name, found)
    return copied


def _replace_by_copy(fd: int, name: str, found: os.stat_result) -> bool:
    """Return False for a file that project code cannot change either, which stays as it is."""
    draft = f".toolcall-{uuid.uuid4().hex}"
    try:
        reading = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
        with open(reading, "rb") as source:
            writing = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=fd)
            with open(writing, "wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                if os.geteuid() == 0:
                    os.fchown(writing, found.st_uid, found.st_gid)
                os.fchmod(writing, found.st_mode & 0o777)
                os.utime(writing, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.rename(draft, name, src_dir_fd=fd, dst_dir_fd=fd)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(draft, dir_fd=fd)
        is_closed = found.st_uid != os.geteuid() and not os.access(name, os.W_OK, dir_fd=fd)
        if error.errno != errno.EROFS and not is_closed:
            raise
        return False
    return True
