"""Describe a sandbox to bubblewrap: an empty file system, filled with what the program may see."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping

from .._environment import resolve, within
from .._errors import CommandError
from .launch import Access, Launch, data_fd

OWN_FOLDER = "/run/toolcall"
"""A folder that exists only inside a sandbox."""

_SPARE_HOME = f"{OWN_FOLDER}/home"
_O_PATH = getattr(os, "O_PATH", 0)  # macOS imports this module too.
# Root keeps these so that it can work in a project that another user owns, as in a container.
_ROOT_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")


class PathChangedError(CommandError):
    """Something swapped a path between the planning of a run and its mounts."""

    def __init__(self) -> None:
        super().__init__("A path changed while the sandbox was being set up. Try again.")


class BwrapOptions:
    """bwrap's options for one launch. Protected paths are left to the holder.

    Args:
        stack: Closes the descriptors that are opened here.
        stdio: The program's standard input, output and error.
        folder_size: The most that each in-memory folder may hold, in bytes.

    Attributes:
        words: The options.
        fds: What bwrap's descriptors 0, 1, 2 and so on must be.
        lasting: For each lasting folder, where bwrap mounts it and where it must be moved.
        in_memory: The in-memory folders that the program can fill.
    """

    def __init__(self, stack: contextlib.ExitStack, stdio: Iterable[int], folder_size: int) -> None:
        self._stack = stack
        self._folder_size = str(folder_size)
        self.words: list[str] = []
        self.fds = list(stdio)
        self.lasting: list[tuple[str, str]] = []
        self.in_memory: list[str] = []

    def add(self, *words: str) -> None:
        """Add options."""
        self.words += words

    def pass_fd(self, fd: int) -> str:
        """Give bwrap a descriptor, and return the number that it has there."""
        self.fds.append(fd)
        return str(len(self.fds) - 1)

    def pass_data(self, data: bytes) -> str:
        """Give bwrap a descriptor that reads this data, and return its number there."""
        return self.pass_fd(data_fd(data, self._stack))

    def describe(self, launch: Launch, system_files: Mapping[str, str], *, own_user: bool) -> None:
        """Add all that the launch needs. `system_files` are texts that replace host files."""
        access = launch.access
        assert access
        self.add("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session")
        if own_user:
            self.add("--unshare-user")
        if not access.network:
            self.add("--unshare-net")
        self.add("--proc", "/proc", "--dev", "/dev")
        if os.geteuid() == 0:
            self.add("--cap-drop", "ALL")
            for capability in _ROOT_CAPABILITIES:
                self.add("--cap-add", capability)
            # User 0 needs no capability to write /proc/sys, where it could name a program to run.
            self.add("--remount-ro", "/proc")
        home = self._mount_all(launch, access)
        for path, text in system_files.items():
            if os.path.isfile(path):
                data = self.pass_data(text.encode())
                self.add("--perms", "0644", "--ro-bind-data", data, os.path.realpath(path))
        self.add("--remount-ro", "/dev", "--remount-ro", "/", "--chdir", launch.cwd)
        self.add("--unsetenv", "LD_LIBRARY_PATH")
        for name, value in launch.environment(home, "/tmp").items():
            self.add("--setenv", name, value)

    def _mount_all(self, launch: Launch, access: Access) -> str:
        """Mount the host's paths and the private folders, and return the home folder's path."""
        granted, links = _granted(access)
        home = _home_path(granted) if launch.lasting_home else _SPARE_HOME
        real_home, crossed = resolve(home) if home != _SPARE_HOME else (home, {})
        private: dict[str, str | None] = {_SPARE_HOME: None, "/dev/shm": None}
        private |= {real_home: launch.lasting_home, "/tmp": launch.lasting_temp}
        for path, folder in launch.lasting_paths.items():
            private[real_home + path[1:] if path.startswith("~/") else path] = folder
        modes = dict.fromkeys(access.hidden, "hide") | dict.fromkeys(private, "private")
        modes |= {path: mode for path, mode in granted.items() if modes.get(path) != "hide"}

        mounted: dict[str, str] = {}
        for path, mode in sorted(modes.items()):  # A folder comes before what it holds.
            outer = _mode_around(path, mounted)
            if mode == "private":
                # Its mount point must never be made in one of the host's folders.
                if within(path, access.root) or (outer in ("read", "write") and not _is_dir(path)):
                    continue
                self._mount_private(path, private[path])
                self._fill(path, launch, is_home=path == real_home)
            elif mode == "hide":
                if outer not in ("read", "write"):
                    continue
                self._hide(path)
            elif outer in (mode, "write") and path != access.root:
                continue
            else:
                self._bind("--bind-fd" if mode == "write" else "--ro-bind-fd", path, path)
            mounted[path] = mode
        for link, target in (links | crossed).items():
            if _mode_around(link, mounted) in (None, "private") and link not in mounted:
                self.add("--symlink", target, link)
        for path, mode in mounted.items():
            if mode == "hide" and os.path.isdir(path):
                self.add("--remount-ro", path)
        self.lasting.reverse()  # An inner one must be in place before the one around it is moved.
        return home

    def _mount_private(self, path: str, lasting: str | None) -> None:
        mode = "1777" if path in ("/tmp", "/dev/shm") else "0755"
        self.add("--perms", mode, "--size", self._folder_size, "--tmpfs", path)
        if lasting is None:
            self.in_memory.append(path)
            return
        staged = f"{OWN_FOLDER}/lasting/{len(self.lasting)}"
        self._bind("--bind-fd", os.path.realpath(lasting), staged)
        self.lasting.append((staged, path))

    def _fill(self, path: str, launch: Launch, *, is_home: bool) -> None:
        if is_home:
            for name, text in launch.home_files.items():
                data = self.pass_data(text.encode())
                self.add("--perms", "0600", "--file", data, f"{path}/{name}")
        links = launch.home_links if is_home else launch.temp_links if path == "/tmp" else {}
        for name, target in links.items():
            self.add("--symlink", target, f"{path}/{name}")

    def _hide(self, path: str) -> None:
        if os.path.isdir(path):
            self.add("--tmpfs", path)
        else:
            # Empty, not unreadable: Yarn gives up on a settings file that it cannot open.
            self.add("--perms", "0444", "--ro-bind-data", self.pass_data(b""), path)

    def _bind(self, option: str, source: str, path: str) -> None:
        # By descriptor: a job that is still running could swap the path for a link to elsewhere.
        fd = os.open(source, _O_PATH | os.O_NOFOLLOW)
        self._stack.callback(os.close, fd)
        if os.readlink(f"/proc/self/fd/{fd}") != source or os.path.islink(source):
            raise PathChangedError
        self.add(option, self.pass_fd(fd), path)


def _granted(access: Access) -> tuple[dict[str, str], dict[str, str]]:
    """Return "read" or "write" for each real path, and the links that lead to those paths."""
    modes: dict[str, str] = {}
    links: dict[str, str] = {}
    for mode, paths in (("read", access.read), ("write", access.write)):
        for path in _spread(paths):
            real, crossed = resolve(path)
            # None of these paths led through the project when the run was planned.
            if any(within(link, access.root) for link in crossed):
                raise PathChangedError
            modes[real] = mode
            links |= crossed
    modes[access.root] = "write" if access.root_writable else "read"
    return modes, links


def _spread(paths: Iterable[str]) -> Iterator[str]:
    """Replace a folder that would hide the sandbox's own, such as `/`, with what it holds."""
    for path in paths:
        if within(OWN_FOLDER, path):
            inner = {os.path.join(path, name) for name in os.listdir(path)}
            yield from _spread(
                filter(os.path.exists, inner - {"/dev", "/proc", "/tmp", OWN_FOLDER})
            )
        else:
            yield path


def _home_path(granted: Iterable[str]) -> str:
    """Return the real home folder's path, unless the program is to see that folder itself."""
    home = os.path.abspath(os.path.expanduser("~"))
    real = os.path.realpath(home)
    taken = real in ("/", "/tmp") or any(within(real, path) for path in granted)
    return home if os.path.isdir(real) and not taken else _SPARE_HOME


def _mode_around(path: str, mounted: Mapping[str, str]) -> str | None:
    """Return the mode of the innermost mount that holds the path."""
    while path and path not in mounted:
        path = path.rpartition("/")[0]
    return mounted.get(path)


def _is_dir(path: str) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == path
