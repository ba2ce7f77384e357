"""A stand-in for `bwrap` on a Linux that allows namespaces but lacks the program.

It runs in a child of the holder. It takes the options that `bwrap_options.py` writes, and no
others, and builds the same sandbox from the same kernel features.
"""

import fcntl
import os
import signal
import socket
import struct

from . import kernel
from .kernel import NO_DEVICES, NO_SETUID, READ_ONLY

_MS_NOSUID, _MS_NODEV, _MS_NOEXEC = 2, 4, 8
_MS_BIND, _MS_REC, _MS_SLAVE = 1 << 12, 1 << 14, 1 << 19
_MNT_DETACH = 2
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
# How many values each option takes.
_ARGUMENTS = {
    **dict.fromkeys(("--unshare-pid", "--unshare-ipc", "--unshare-user", "--unshare-net"), 0),
    **dict.fromkeys(("--die-with-parent", "--new-session"), 0),
    **dict.fromkeys(("--info-fd", "--block-fd", "--cap-drop", "--cap-add", "--proc", "--dev"), 1),
    **dict.fromkeys(("--perms", "--size", "--tmpfs", "--remount-ro", "--chdir", "--unsetenv"), 1),
    **dict.fromkeys(("--bind-fd", "--ro-bind-fd", "--ro-bind-data"), 2),
    **dict.fromkeys(("--file", "--symlink", "--setenv"), 2),
}


def main(arguments: list[str]) -> int:
    """Do what `bwrap --args FD -- ARGV...` does, and return the program's exit code."""
    _, packed, _, *argv = arguments
    words = iter(os.fsdecode(_read(packed)).split("\0")[:-1])
    options = [[word, *(next(words) for _ in range(_ARGUMENTS[word]))] for word in words]
    last = {option[0]: option[-1] for option in options}

    _enter_namespaces(own_user="--unshare-user" in last, own_network="--unshare-net" in last)
    _fork_first_process(int(last["--info-fd"]))
    _build_filesystem(options)
    kernel.keep_capabilities([_CAPABILITIES[o[1]] for o in options if o[0] == "--cap-add"])
    os.read(int(last["--block-fd"]), 1)
    close_from(3)
    # This process is still the holder's Python. Nothing inside may reach it through /proc/1.
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    os.setsid()
    os.chdir(last["--chdir"])
    env = {o[1]: o[2] for o in options if o[0] == "--setenv"} | {"PWD": last["--chdir"]}
    return _wait(os.posix_spawn(argv[0], argv, env))


def close_from(lowest: int) -> None:
    """Close every descriptor from this number up."""
    os.closerange(lowest, 1 + max(map(int, os.listdir("/proc/self/fd"))))


def _enter_namespaces(*, own_user: bool, own_network: bool) -> None:
    flags = os.CLONE_NEWNS | os.CLONE_NEWIPC | os.CLONE_NEWPID
    flags |= os.CLONE_NEWNET if own_network else 0
    if own_user:
        kernel.unshare_as_same_user(flags)
    else:
        os.unshare(flags)
    if own_network:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _fork_first_process(info: int) -> None:
    """Return as the first process of the new PID namespace. The parent waits for it, and exits."""
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    parent_alive, held_by_parent = os.pipe()
    os.set_blocking(parent_alive, False)
    first = os.fork()
    if first:
        os.write(info, b'{"child-pid": %d}\n' % first)
        os.close(info)
        os._exit(_wait(first))
    kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
    os.close(info)
    os.close(held_by_parent)
    try:
        os.read(parent_alive, 1)
    except BlockingIOError:
        return
    os._exit(1)  # The parent was gone before its death could be signalled.


def _wait(child: int) -> int:
    """Collect children until this one has ended, and return its exit code."""
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def _build_filesystem(options: list[list[str]]) -> None:
    kernel.call("mount", None, "/", None, _MS_SLAVE | _MS_REC, None)
    # A staging root, with the host's tree at /old, so that the mount on /tmp hides nothing.
    _mount("tmpfs", "/tmp", _MS_NODEV)
    os.mkdir("/tmp/old")
    kernel.call("pivot_root", "/tmp", "/tmp/old")
    os.chdir("/")
    _mount("tmpfs", "/new", _MS_NODEV, "mode=755")
    mode, size = "755", "0"
    for option in options:
        match option:
            case ["--perms", mode]:  # This and the size are for the next option alone.
                continue
            case ["--size", size]:
                continue
            case ["--proc", path]:
                _mount("proc", f"/new{path}", _MS_NODEV | _MS_NOEXEC)
            case ["--dev", path]:
                _make_dev(f"/new{path}")
            case ["--tmpfs", path]:
                _mount("tmpfs", f"/new{path}", _MS_NODEV, f"mode={mode},size={size}")
            case ["--file", fd, path]:
                _create(f"/new{path}", _read(fd))
            case ["--ro-bind-data", fd, path]:
                _create(f"/data/{fd}", _read(fd), int(mode, 8))
                _bind(f"/data/{fd}", f"/new{path}", NO_DEVICES | READ_ONLY)
            case ["--symlink", target, path]:
                os.makedirs(os.path.dirname(f"/new{path}"), exist_ok=True)
                os.symlink(target, f"/new{path}")
            case ["--ro-bind-fd", fd, path]:
                _bind_open_path(int(fd), f"/new{path}", NO_DEVICES | READ_ONLY)
            case ["--bind-fd", fd, path]:
                _bind_open_path(int(fd), f"/new{path}", NO_DEVICES)
            case ["--remount-ro", path]:
                _restrict(f"/new{path}", READ_ONLY, recursive=False)
        mode, size = "755", "0"
    os.chdir("/new")
    kernel.call("pivot_root", ".", ".")
    kernel.call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def _make_dev(path: str) -> None:
    _mount("tmpfs", path, _MS_NODEV, "mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _bind(f"/old/dev/{name}", f"{path}/{name}", READ_ONLY)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"{path}/{name}")
    os.symlink("/proc/self/fd", f"{path}/fd")
    os.symlink("pts/ptmx", f"{path}/ptmx")
    _mount("devpts", f"{path}/pts", _MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")


def _mount(kind: str, path: str, flags: int, options: str | None = None) -> None:
    os.makedirs(path, exist_ok=True)
    kernel.call("mount", kind, path, kind, _MS_NOSUID | flags, options)


def _bind(source: str, path: str, attributes: int) -> None:
    if os.path.isdir(source):
        os.makedirs(path, exist_ok=True)
    elif not os.path.lexists(path):
        _create(path, b"")
    kernel.call("mount", source, path, None, _MS_BIND | _MS_REC, None)
    _restrict(path, NO_SETUID | attributes)


def _bind_open_path(fd: int, path: str, attributes: int) -> None:
    # The descriptor belongs to the old mount namespace, so it cannot be the source itself.
    # It gives the source's name, and then proves that the name still led to the same file.
    _bind("/old" + os.readlink(f"/new/proc/self/fd/{fd}"), path, attributes)
    if not os.path.samestat(os.fstat(fd), os.lstat(path)):
        raise OSError("a path changed while the sandbox was being set up")


def _restrict(path: str, attributes: int, *, recursive: bool = True) -> None:
    fd = os.open(path, os.O_PATH)
    kernel.restrict_mount(fd, attributes, recursive=recursive)
    os.close(fd)


def _read(fd: str) -> bytes:
    with open(int(fd), "rb") as file:
        return file.read()


def _create(path: str, data: bytes, mode: int = 0o600) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
