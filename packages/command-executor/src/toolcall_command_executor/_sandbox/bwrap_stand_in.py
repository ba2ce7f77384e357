"""A stand-in for `bwrap` on a Linux that allows namespaces but lacks the program.

This file is run as a script. It takes the options that `bubblewrap.py` writes, and no others, and
builds the same sandbox from the same kernel features. It imports nothing from its own package.
"""

import ctypes
import os
import signal
import sys

_CLONE_NEWNS, _CLONE_NEWIPC, _CLONE_NEWUSER, _CLONE_NEWPID = 1 << 17, 1 << 27, 1 << 28, 1 << 29
_MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND, _MS_REC, _MS_SLAVE = 2, 4, 8, 1 << 12, 1 << 14, 1 << 19
_READ_ONLY, _NO_SETUID, _NO_DEVICES = 1, 2, 4  # for mount_setattr
_AT_FDCWD, _AT_RECURSIVE, _MNT_DETACH, _SYS_MOUNT_SETATTR = -100, 0x8000, 2, 442
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 1, 4, 24, 38
_CAPABILITIES = {"CAP_CHOWN": 0, "CAP_DAC_OVERRIDE": 1, "CAP_FOWNER": 3}
_ARGUMENTS = {
    **dict.fromkeys(("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session"), 0),
    **dict.fromkeys(("--json-status-fd", "--cap-drop", "--cap-add", "--proc", "--dev"), 1),
    **dict.fromkeys(("--perms", "--tmpfs", "--remount-ro", "--chdir", "--unsetenv"), 1),
    **dict.fromkeys(("--file", "--symlink", "--ro-bind", "--bind-fd", "--ro-bind-fd"), 2),
    "--unshare-user": 0,
    "--info-fd": 1,
    "--setenv": 2,
}
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *args: object) -> None:
    values = [
        ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in args
    ]
    if getattr(_libc, name)(*values) < 0:
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


def _prctl(option: int, value: int) -> None:
    _call("prctl", option, value, 0, 0, 0)


def _restrict(path: str, attributes: int, flags: int = _AT_RECURSIVE) -> None:
    change = (ctypes.c_uint64 * 4)(attributes)
    _call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, path, flags, change, ctypes.sizeof(change))


def _mount(kind: str, path: str, flags: int, options: str | None = None) -> None:
    os.makedirs(path, exist_ok=True)
    _call("mount", kind, path, kind, _MS_NOSUID | flags, options)


def _bind(source: str, path: str, attributes: int) -> None:
    if os.path.isdir(source):
        os.makedirs(path, exist_ok=True)
    elif not os.path.lexists(path):
        _create(path, b"")
    _call("mount", source, path, None, _MS_BIND | _MS_REC, None)
    _restrict(path, _NO_SETUID | attributes)


def _bind_same(fd: int, path: str, attributes: int) -> None:
    # The descriptor belongs to the old namespace, so it cannot be the source. It is the proof.
    _bind(f"/old{path}", f"/new{path}", attributes)
    if not os.path.samestat(os.fstat(fd), os.lstat(f"/new{path}")):
        raise OSError("a path changed while the sandbox was being set up")


def _create(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def _make_dev(path: str) -> None:
    _mount("tmpfs", path, _MS_NODEV, "mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _bind(f"/old/dev/{name}", f"{path}/{name}", _READ_ONLY)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"{path}/{name}")
    os.symlink("/proc/self/fd", f"{path}/fd")
    os.symlink("pts/ptmx", f"{path}/ptmx")
    os.mkdir(f"{path}/shm")
    _mount("devpts", f"{path}/pts", _MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")


def _build_filesystem(options: list[list[str]]) -> None:
    _call("mount", None, "/", None, _MS_SLAVE | _MS_REC, None)
    # A staging root, with the host's tree at /old, so that the mount on /tmp hides nothing.
    _mount("tmpfs", "/tmp", _MS_NODEV)
    os.mkdir("/tmp/old")
    _call("pivot_root", "/tmp", "/tmp/old")
    os.chdir("/")
    _mount("tmpfs", "/new", _MS_NODEV, "mode=755")
    mode = "755"
    for option in options:
        match option:
            case ["--perms", mode]:
                continue
            case ["--proc", path]:
                _mount("proc", f"/new{path}", _MS_NODEV | _MS_NOEXEC)
            case ["--dev", path]:
                _make_dev(f"/new{path}")
            case ["--tmpfs", path]:
                _mount("tmpfs", f"/new{path}", _MS_NODEV, f"mode={mode}")
            case ["--file", fd, path]:
                with open(int(fd), "rb") as file:
                    _create(f"/new{path}", file.read())
            case ["--symlink", target, path]:
                os.makedirs(os.path.dirname(f"/new{path}"), exist_ok=True)
                os.symlink(target, f"/new{path}")
            case ["--ro-bind", source, path]:
                _bind(f"/old{source}", f"/new{path}", _NO_DEVICES | _READ_ONLY)
            case ["--ro-bind-fd", fd, path]:
                _bind_same(int(fd), path, _NO_DEVICES | _READ_ONLY)
            case ["--bind-fd", fd, path]:
                _bind_same(int(fd), path, _NO_DEVICES)
            case ["--remount-ro", path]:
                _restrict(f"/new{path}", _READ_ONLY, 0)
        mode = "755"
    os.chdir("/new")
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def _enter_namespaces(*, own_user: bool) -> None:
    flags = _CLONE_NEWNS | _CLONE_NEWIPC | _CLONE_NEWPID
    user, group = os.geteuid(), os.getegid()
    if not own_user:
        _call("unshare", flags)
        return
    _call("unshare", flags | _CLONE_NEWUSER)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def _drop_privileges(kept: list[int]) -> None:
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        for capability in set(range(int(file.read()) + 1)).difference(kept):
            _prctl(_PR_CAPBSET_DROP, capability)
    mask = sum(1 << capability for capability in kept)
    version_3 = (ctypes.c_uint32 * 2)(0x20080522)
    _call("capset", version_3, (ctypes.c_uint32 * 6)(mask, mask))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # This process is still the host's Python. Nothing inside may reach it through /proc/1.
    _prctl(_PR_SET_DUMPABLE, 0)


def _wait(child: int) -> int:
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _main(packed: int, argv: list[str]) -> int:
    with open(packed, "rb") as file:
        words = iter(os.fsdecode(file.read()).split("\0")[:-1])
    options = [[word, *(next(words) for _ in range(_ARGUMENTS[word]))] for word in words]
    last = {option[0]: option[-1] for option in options}

    _enter_namespaces(own_user="--unshare-user" in last)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.close(int(last["--info-fd"]))
    alive, held = os.pipe()
    os.set_blocking(alive, False)
    if init := os.fork():
        os.write(int(last["--json-status-fd"]), b'{"child-pid": %d}\n' % init)
        return _wait(init)

    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.close(held)
    try:
        os.read(alive, 1)
    except BlockingIOError:
        os.setsid()
    else:
        return 1  # the parent was gone before its death could be signalled
    _build_filesystem(options)
    os.closerange(3, 1 + max(map(int, os.listdir("/proc/self/fd"))))
    _drop_privileges([_CAPABILITIES[o[1]] for o in options if o[0] == "--cap-add"])
    os.chdir(last["--chdir"])
    env = {o[1]: o[2] for o in options if o[0] == "--setenv"} | {"PWD": last["--chdir"]}
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _wait(os.posix_spawn(argv[0], argv, env, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)))


if __name__ == "__main__":
    try:
        os._exit(_main(int(sys.argv[2]), sys.argv[4:]))  # --args FD -- ARGV...
    except OSError as error:
        print(f"sandbox: {error}", file=sys.stderr)
        os._exit(1)
