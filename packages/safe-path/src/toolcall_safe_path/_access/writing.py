"""How a checked change reaches the disk."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator

from .resolve import Location, Resolver, os_error, walk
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


def require_parents(at: Location, *, may_make: bool) -> None:
    """Raise `FileNotFoundError` if a folder on the way is missing and may not be made."""
    if at.missing and not may_make:
        raise os_error(errno.ENOENT, "/".join([*at.folders, at.missing[0]]))


@contextlib.contextmanager
def parents_made(resolver: Resolver, at: Location) -> Iterator[None]:
    """Make the missing folders, and take them away again if the change fails."""
    existing = len(at.folders)
    try:
        at.make_parents()
        yield
    except BaseException:
        for depth in range(len(at.folders), existing, -1):
            made = "/".join(at.folders[:depth])
            with contextlib.suppress(OSError), resolver.locate(made, follow=False) as folder:
                folder.stat()
                os.rmdir(folder.name, dir_fd=folder.fd)
        raise


def make_folder(at: Location, permissions: int | None) -> None:
    """Make a folder and its parents unless they exist, and set its permissions if given."""
    at.make_parents()
    with contextlib.suppress(FileExistsError):
        os.mkdir(at.name, 0o777 if permissions is None else 0o700, dir_fd=at.fd)
    fd = at.open(LIST)
    try:
        if permissions is not None:
            os.fchmod(fd, permissions)
    finally:
        os.close(fd)


def remove_tree(at: Location) -> None:
    """Delete a folder with all in it, never through a link."""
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
    """Rename between two open folders, or raise `FileExistsError` if the name is taken."""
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
