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
from collections.abc import Callable
from pathlib import Path

from toolcall_safe_path import Root
from toolcall_safe_path.tree import Selection

from ._errors import CommandError

# An install changes at least one of these, relative to the dependency folder.
_INSTALL_MARKS = (".", ".pnpm", ".bun", ".bin", ".modules.yaml", ".yarn-state.yml", "../bun.lock")
_PYTHON_PACKAGES = "lib/*/site-packages"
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
        known, marks = self._done.get(folder, {}), _marks(path)
        if marks == known:
            return
        # Build tools keep caches here, such as `.vite`, which change the folder but no package.
        only_caches = known | {".": marks.get(".")} == marks and not _has_newer_package(path, known)
        if not only_caches:
            try:
                _copy_linked_files(str(self._root.path), folder)
            except OSError as error:
                raise CommandError(
                    f"Files in {folder} are hard links into a store that other projects share, "
                    f"and could not be replaced by copies: {error.strerror}."
                ) from error
        self._done[folder] = marks


def _marks(path: str) -> dict[str, int]:
    marks = {}
    is_python = not path.endswith("/node_modules")
    for name in (*_INSTALL_MARKS, *(glob.glob(_PYTHON_PACKAGES, root_dir=path) * is_python)):
        with contextlib.suppress(OSError):
            marks[name] = os.lstat(f"{path}/{name}").st_ctime_ns
    return marks


def _has_newer_package(path: str, known: dict[str, int]) -> bool:
    try:
        with os.scandir(path) as entries:
            packages = (entry for entry in entries if not entry.name.startswith("."))
            since = known.get(".", 0)
            return any(entry.stat(follow_symlinks=False).st_ctime_ns > since for entry in packages)
    except OSError:
        return True


def _copy_linked_files(root: str, folder: str) -> None:
    """Walk by descriptors, since a job that is running can swap any folder for a link."""
    with contextlib.ExitStack() as stack:
        top = os.open(root, _OPEN_FOLDER)
        stack.callback(os.close, top)
        try:
            for name in folder.split("/"):
                top = os.open(name, _OPEN_FOLDER, dir_fd=top)
                stack.callback(os.close, top)
        except (FileNotFoundError, NotADirectoryError):
            return
        for _, _, names, fd in os.fwalk(dir_fd=top):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    found = os.stat(name, dir_fd=fd, follow_symlinks=False)
                    if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
                        _replace_by_copy(fd, name, found)


def _replace_by_copy(fd: int, name: str, found: os.stat_result) -> None:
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
        # Project code cannot change a file of another user that it may not write either.
        is_closed = found.st_uid != os.geteuid() and not os.access(name, os.W_OK, dir_fd=fd)
        if error.errno != errno.EROFS and not is_closed:
            raise
