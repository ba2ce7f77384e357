"""How a checked change reaches the disk."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterable

from .resolve import Location, os_error, walk
from .system import LIST, READ, rename_new

TEMPORARY_PREFIX = ".toolcall-tmp-"


def put(
    at: Location,
    chunks: Iterable[bytes],
    old: os.stat_result | None,
    permissions: int | None,
    note: Callable[[str], None],
) -> None:
    """Fill a new file beside the target, then give it the target's name in one step."""
    name = TEMPORARY_PREFIX + os.urandom(8).hex()
    note("/".join([*at.folders, name]))
    # Nobody else may open it before it has the permissions of the file that it replaces.
    initial = 0o666 if old is None and permissions is None else 0o600
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, initial, dir_fd=at.fd)
    try:
        with open(fd, "wb") as file:
            file.writelines(chunks)
            file.flush()
            if old is not None:
                _inherit(at, old, fd)
            if permissions is not None:
                os.fchmod(fd, permissions)
            if old is not None:  # or a power cut could leave neither old nor new content
                os.fsync(fd)
        if old is None:
            rename_new(at.fd, name, at.fd, at.name)
        else:
            os.rename(name, at.name, src_dir_fd=at.fd, dst_dir_fd=at.fd)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=at.fd)
        raise
    note("")


def _inherit(at: Location, old: os.stat_result, fd: int) -> None:
    """Keep group, owner and extended attributes as far as this user may, and the mode."""
    with contextlib.suppress(OSError):
        os.fchown(fd, -1, old.st_gid)
        os.fchown(fd, old.st_uid, -1)
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(at.open(READ), "rb", 0) as source:
            for name in os.listxattr(source.fileno()):
                if name != "security.capability":  # any write drops it
                    with contextlib.suppress(OSError):
                        os.setxattr(fd, name, os.getxattr(source.fileno(), name))
    os.fchmod(fd, stat.S_IMODE(old.st_mode))


def remove_tree(at: Location) -> None:
    for folder in walk(at, bottom_up=True):
        if folder.error:
            raise folder.error
        for entry in folder.files:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(entry.name, dir_fd=folder.fd)
        for name in folder.folders:
            os.rmdir(name, dir_fd=folder.fd)
    os.rmdir(at.name, dir_fd=at.fd)


def move(source_fd: int, source: str, target_fd: int, target: str) -> None:
    try:
        rename_new(source_fd, source, target_fd, target)
    except OSError as error:
        found = os.lstat(source, dir_fd=source_fd)
        one_device = found.st_dev == os.fstat(target_fd).st_dev
        if not (error.errno == errno.EXDEV and one_device and stat.S_ISDIR(found.st_mode)):
            raise
        _move_contents(source_fd, source, target_fd, target, stat.S_IMODE(found.st_mode))


def _move_contents(source_fd: int, source: str, target_fd: int, target: str, mode: int) -> None:
    """In a container, overlayfs renames the files of the image but not its folders."""
    os.mkdir(target, 0o700, dir_fd=target_fd)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, old := os.open(source, LIST, dir_fd=source_fd))
        stack.callback(os.close, new := os.open(target, LIST, dir_fd=target_fd))
        moved = []
        try:
            for name in os.listdir(old):
                move(old, name, new, name)
                moved.append(name)
            os.rmdir(source, dir_fd=source_fd)
        except OSError:
            for name in moved:
                move(new, name, old, name)
            os.rmdir(target, dir_fd=target_fd)
            raise
        os.fchmod(new, mode)


def require_writable(fd: int, name: str, path: str) -> None:
    if not os.access(name, os.W_OK, dir_fd=fd):
        raise os_error(errno.EACCES, path)
