"""The Linux system calls that Python does not offer. Each raises `OSError` if it fails."""

import ctypes
import os

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_CAPBSET_DROP = 1, 4, 24
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38
READ_ONLY, NO_SETUID, NO_DEVICES = 1, 2, 4  # Attributes of a mount.

# These calls are recent enough to have one number on x86, ARM, RISC-V, POWER and s390.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_EMPTY_PATH, _AT_RECURSIVE, _OPEN_TREE_CLONE = 0x1000, 0x8000, 1
_MOVE_MOUNT_BY_DESCRIPTORS = 0x04 | 0x40

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *args: object) -> int:
    """Call a function of the C library, and return its result."""
    result: int = getattr(_libc, name)(*map(_to_c, args))
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def _to_c(value: object) -> object:
    if isinstance(value, int):
        return ctypes.c_long(value)
    return os.fsencode(value) if isinstance(value, str) else value


def prctl(option: int, value: int) -> None:
    """Change one setting of this process."""
    call("prctl", option, value, 0, 0, 0)


def unshare_as_same_user(flags: int) -> None:
    """Enter a new user namespace, and the other new namespaces in `flags`, with the same ids."""
    user, group = os.geteuid(), os.getegid()
    os.unshare(flags | os.CLONE_NEWUSER)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def keep_capabilities(kept: list[int]) -> None:
    """Give up all other capabilities, for this process and all that it runs."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        last = int(file.read())
    for capability in set(range(last + 1)).difference(kept):
        prctl(PR_CAPBSET_DROP, capability)
    mask = sum(1 << capability for capability in kept)
    version_3 = (ctypes.c_uint32 * 2)(0x20080522)
    call("capset", version_3, (ctypes.c_uint32 * 6)(mask, mask))
    prctl(PR_SET_NO_NEW_PRIVS, 1)


def copy_mount(fd: int) -> int:
    """Return a bind mount of an open path and all below it, not yet attached anywhere."""
    flags = _OPEN_TREE_CLONE | _AT_EMPTY_PATH | _AT_RECURSIVE | os.O_CLOEXEC
    return call("syscall", _OPEN_TREE, fd, "", flags)


def move_mount(mount: int, target: int) -> None:
    """Attach a mount on an open path, taking it from where it is now."""
    call("syscall", _MOVE_MOUNT, mount, "", target, "", _MOVE_MOUNT_BY_DESCRIPTORS)


def restrict_mount(mount: int, attributes: int, *, recursive: bool = True) -> None:
    """Add attributes, such as `READ_ONLY`, to a mount."""
    change = (ctypes.c_uint64 * 4)(attributes)
    flags = _AT_EMPTY_PATH | (_AT_RECURSIVE if recursive else 0)
    call("syscall", _MOUNT_SETATTR, mount, "", flags, change, ctypes.sizeof(change))
