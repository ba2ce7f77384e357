"""The folders that one project's programs keep between runs: cache, home and temporary folder.

Project code writes to all of them, and can leave a link anywhere inside. So the host never follows
a link in one, and each folder lies directly in a parent that no sandbox can see.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path

from toolcall_safe_path import Root

from ._environment import inside

_TEMPORARY_DAYS = 10  # As systemd-tmpfiles keeps /tmp.


class PrivateFolders:
    """One project's folders. Each is made when it is first asked for, which can raise `OSError`."""

    def __init__(self, root: Root) -> None:
        self._root = root

    @functools.cached_property
    def of_all_projects(self) -> Path:
        """The folder that holds every project's. It must stay hidden from every sandbox."""
        # Never below the project, whose code could swap a folder on the way for a link.
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = f"{base}/toolcall"
        if os.path.isabs(base) and not inside(folder, str(self._root.path)):
            with contextlib.suppress(OSError):
                os.makedirs(folder, 0o700, exist_ok=True)
                if os.stat(folder).st_uid == os.geteuid() and os.access(folder, os.W_OK):
                    return Path(folder).resolve()
        spare = tempfile.mkdtemp(prefix="toolcall-cache-")
        weakref.finalize(self, shutil.rmtree, spare, ignore_errors=True)
        return Path(spare).resolve()

    def named(self, name: str) -> Path:
        """Return the project's folder of that name. Names that start with a dot are ours."""
        folder = self.of_all_projects / self._root.key / name
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):  # A program closed it.
            folder.chmod(0o700)
        return folder

    @property
    def home(self) -> Path:
        """The lasting home folder."""
        return self.named(".home")

    @property
    def temporary(self) -> Path:
        """The lasting temporary folder."""
        return self.named(".tmp")

    def in_place_of(self, path: str) -> Path:
        """Return the folder that programs find in place of a host path."""
        return self.named(".at-" + hashlib.sha256(os.fsencode(path)).hexdigest()[:16])

    def drop_old_temporary_files(self) -> None:
        """Remove each entry of the temporary folder that has not changed for ten days."""
        limit = time.time() - _TEMPORARY_DAYS * 86400
        with os.scandir(self.temporary) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if entry.stat(follow_symlinks=False).st_mtime < limit:
                        _remove(entry.path)


def put_file(folder: Path, name: str, data: bytes) -> None:
    """Make `name`, a relative path in a private folder, a file with this content."""
    with _parent(folder, name) as (fd, last):
        if _holds(fd, last, data):
            return
        # Renamed into place, so that a program that is running never reads half of it.
        draft = f".toolcall-{uuid.uuid4().hex}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600, dir_fd=fd), "wb") as file:
            file.write(data)
        try:
            os.rename(draft, last, src_dir_fd=fd, dst_dir_fd=fd)
        except IsADirectoryError:
            _remove(last, fd)
            os.rename(draft, last, src_dir_fd=fd, dst_dir_fd=fd)


def put_link(folder: Path, name: str, target: str) -> None:
    """Make `name`, a relative path in a private folder, a link. A folder with content stays."""
    with _parent(folder, name) as (fd, last):
        with contextlib.suppress(OSError):
            if os.readlink(last, dir_fd=fd) == target:
                return
        for remove in (os.unlink, os.rmdir):
            with contextlib.suppress(OSError):
                remove(last, dir_fd=fd)
        with contextlib.suppress(FileExistsError):
            os.symlink(target, last, dir_fd=fd)


def names_in(folder: Path, name: str) -> set[str]:
    """Return the entries of `name`, a relative path in a private folder, which becomes a folder."""
    with _parent(folder, f"{name}/.") as (fd, _):
        return set(os.listdir(fd))


@contextlib.contextmanager
def _parent(folder: Path, name: str) -> Iterator[tuple[int, str]]:
    """Open the folder that holds `name`. Whatever else stands on the way is replaced by one."""
    *parents, last = name.split("/")
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    fd = os.open(folder, flags)
    try:
        for part in parents:
            try:
                inner = os.open(part, flags, dir_fd=fd)
            except OSError:
                # Renaming needs no right to the entry itself, which a program may have closed.
                with contextlib.suppress(FileNotFoundError):
                    aside = f".toolcall-{uuid.uuid4().hex}"
                    if not _is_open_folder(fd, part):  # Another run may have just made it.
                        os.rename(part, aside, src_dir_fd=fd, dst_dir_fd=fd)
                        _remove(aside, fd)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, 0o700, dir_fd=fd)
                inner = os.open(part, flags, dir_fd=fd)
            os.close(fd)
            fd = inner
        yield fd, last
    finally:
        os.close(fd)


def _is_open_folder(fd: int, name: str) -> bool:
    mode = os.stat(name, dir_fd=fd, follow_symlinks=False).st_mode
    return stat.S_ISDIR(mode) and mode & stat.S_IRWXU == stat.S_IRWXU


def _holds(fd: int, name: str, data: bytes) -> bool:
    try:
        opened = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
    except OSError:
        return False
    try:
        return stat.S_ISREG(os.fstat(opened).st_mode) and os.read(opened, len(data) + 1) == data
    finally:
        os.close(opened)


def _remove(path: str, fd: int | None = None) -> None:
    try:
        os.unlink(path, dir_fd=fd)
    except IsADirectoryError, PermissionError:  # macOS gives the second for a folder.
        shutil.rmtree(path, ignore_errors=True, dir_fd=fd)
