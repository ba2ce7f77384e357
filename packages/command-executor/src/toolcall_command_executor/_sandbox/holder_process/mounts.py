"""Change the mounts of a sandbox, from a process that has joined its mount namespace.

Project code may be running, and can swap any path that it may write for a link. So everything
here is done by descriptor, and no link is ever followed.
"""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence

from . import kernel


def protect(folder: int, paths: Sequence[str], writable: Sequence[str]) -> dict[str, int]:
    """Make paths below an open folder read-only, and return the error number of each that failed.

    A path that is read-only already is left alone. Those of `writable` that lie inside a protected
    folder stay as they are.
    """
    failed = {}
    for path in sorted(paths):  # A folder comes before what it holds.
        try:
            _protect(folder, path, [inner for inner in writable if inner.startswith(f"{path}/")])
        except OSError as error:
            failed[path] = error.errno or 0
    return failed


def _protect(folder: int, path: str, writable: Sequence[str]) -> None:
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(_opened(folder, path))
        if os.fstatvfs(target).f_flag & os.ST_RDONLY:
            return
        mount = stack.enter_context(_closing(kernel.copy_mount(target)))
        kernel.restrict_mount(mount, kernel.READ_ONLY)
        kept = {}
        for inner in sorted(writable):
            with contextlib.suppress(FileNotFoundError), _opened(folder, inner) as fd:
                kept[inner] = stack.enter_context(_closing(kernel.copy_mount(fd)))
        kernel.move_mount(mount, target)
        for inner, copy in kept.items():
            with _opened(folder, inner) as fd:
                kernel.move_mount(copy, fd)


def put_lasting_folder(root: int, staged: str, path: str) -> None:
    """Move the mount at `staged` onto the in-memory folder at `path`, and keep what that holds.

    The project and its toolchains can lie inside the home folder. bwrap would follow links while
    it made their mount points in a folder that project code has written to, and so could be led
    to create files on the host. It mounts them in the in-memory folder, and they are moved here.
    """
    with _opened(root, staged) as lasting, _opened(root, path) as in_memory:
        kernel.move_mount(lasting, in_memory)
        _move_entries(in_memory, lasting)


def _move_entries(source: int, target: int) -> None:
    device = os.fstat(source).st_dev
    for name in os.listdir(f"{source}"):  # The working folder is /proc/self/fd.
        with _opened(source, name) as entry:
            found = os.fstat(entry)
            if stat.S_ISLNK(found.st_mode):
                _make_link(target, name, os.readlink(name, dir_fd=source))
                continue
            is_folder = stat.S_ISDIR(found.st_mode)
            _make_mount_point(target, name, is_folder=is_folder)
            with _opened(target, name) as point:
                if found.st_dev != device:
                    kernel.move_mount(entry, point)
                    continue
                # A folder on the way is mounted on itself, so that it cannot be renamed.
                with _closing(kernel.copy_mount(point if is_folder else entry)) as mount:
                    kernel.move_mount(mount, point)
                    if is_folder:
                        _move_entries(entry, mount)


def _make_link(folder: int, name: str, destination: str) -> None:
    with contextlib.suppress(OSError):
        if os.readlink(name, dir_fd=folder) == destination:
            return
    _clear(folder, name)
    with contextlib.suppress(FileExistsError):  # Another run may be doing the same.
        os.symlink(destination, name, dir_fd=folder)


def _make_mount_point(folder: int, name: str, *, is_folder: bool) -> None:
    with contextlib.suppress(FileNotFoundError):
        kind = stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode)
        if kind == (stat.S_IFDIR if is_folder else stat.S_IFREG):
            return
        _clear(folder, name)
    with contextlib.suppress(FileExistsError):
        if is_folder:
            os.mkdir(name, 0o700, dir_fd=folder)
        else:
            os.mknod(name, stat.S_IFREG | 0o600, dir_fd=folder)


def _clear(folder: int, name: str) -> None:
    """Free a name. A folder is renamed, since it may hold what a program wants to keep."""
    with contextlib.suppress(FileNotFoundError):
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            aside = f"{name}.moved-{os.urandom(4).hex()}"
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)


def _opened(folder: int, path: str) -> contextlib.AbstractContextManager[int]:
    """Open a path below a folder. A link at its end is opened itself; one on the way fails."""
    fd = os.dup(folder)
    for name in filter(None, path.split("/")):
        with _closing(fd):
            fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
    return _closing(fd)


@contextlib.contextmanager
def _closing(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)
