"""Two system calls that the standard library lacks."""

import errno
import functools
import os
import sys
from collections.abc import Callable

READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW | os.O_CLOEXEC
LIST = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_PATH passes through a folder that may be entered but not listed.
ENTER = LIST | getattr(os, "O_PATH", 0)


@functools.cache
def linkless_opener() -> Callable[[bytes], int]:
    """Return a function that opens an absolute path for reading unless any part is a link.

    It gives -1 for every failure, a kernel without the call included. The caller then walks
    the path, which finds the reason.
    """
    if sys.platform == "linux":
        import ctypes

        syscall = ctypes.CDLL(None).syscall
        openat2, at_fdcwd, resolve_no_symlinks = ctypes.c_long(437), ctypes.c_long(-100), 4
        how = (ctypes.c_uint64 * 3)(READ, 0, resolve_no_symlinks)
        size = ctypes.c_size_t(ctypes.sizeof(how))
        return lambda path: syscall(openat2, at_fdcwd, path, how, size)

    # Before macOS 11, which is Darwin 20, the kernel would ignore the flag and follow links.
    if sys.platform != "darwin" or int(os.uname().release.partition(".")[0]) < 20:
        return lambda path: -1

    def open_without_links(path: bytes) -> int:
        try:
            return os.open(path, READ & ~os.O_NOFOLLOW | os.O_NOFOLLOW_ANY)
        except OSError, AttributeError:
            return -1

    return open_without_links


@functools.cache
def _exclusive_rename() -> Callable[[int, bytes, int, bytes], int]:
    """Return a function that renames without replacing, and gives 0 or an error number."""
    import ctypes

    name, flag = ("renameatx_np", 4) if sys.platform == "darwin" else ("renameat2", 1)
    call = getattr(ctypes.CDLL(None, use_errno=True), name, None)
    if call is None:
        return lambda *args: errno.ENOSYS
    return lambda *args: ctypes.get_errno() if call(*args, flag) else 0


def rename_new(source_fd: int, source: str, target_fd: int, target: str) -> None:
    """Rename, or raise `FileExistsError` if the new name is taken."""
    code = _exclusive_rename()(source_fd, os.fsencode(source), target_fd, os.fsencode(target))
    if code in (errno.ENOSYS, errno.EINVAL, errno.ENOTSUP):
        # NFS and some FUSE mounts lack the flag. There, only the change lock closes the gap.
        try:
            os.lstat(target, dir_fd=target_fd)
        except FileNotFoundError:
            os.rename(source, target, src_dir_fd=source_fd, dst_dir_fd=target_fd)
            return
        code = errno.EEXIST
    if code:
        raise OSError(code, os.strerror(code))
