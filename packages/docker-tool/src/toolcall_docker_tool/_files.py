"""The project's files, as one call sees them."""

import functools
import os
import stat
from collections.abc import Iterator

from toolcall_safe_path import OutsideRootError, Root, Workspace
from toolcall_spi import InvalidToolCallError

MAX_FILE_SIZE = 2_000_000
_NOT_THE_CONTAINERS = ' For a folder in a container, use "workdir".'


def within(path: str, folder: str) -> bool:
    """Whether one normal absolute path is the other or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class ProjectFiles:
    """Answers about absolute paths of the host. It is for one call, and keeps some answers."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self.root = str(workspace.root.path)

    def argument(self, name: str, path: str) -> str:
        """Return the absolute form of a path that the model gave, which must exist."""
        hint = _NOT_THE_CONTAINERS if name == "working_directory" else ""
        try:
            if self._root.stat(path) is None:
                raise InvalidToolCallError(
                    f'"{name}": {path} does not exist. Paths start at the project\'s root.{hint}'
                )
            real = self._root.resolve(path)
            if real.is_dir() != (name == "working_directory"):
                kind = "a folder" if name == "working_directory" else "a file"
                raise InvalidToolCallError(f'"{name}": {path} is not {kind}.')
            # As in Compose, a file that is a link belongs to the folder that holds the link.
            return str(self._root.path / self._root.relative(path, follow=real.is_dir()))
        except OutsideRootError:
            raise InvalidToolCallError(
                f'"{name}": {path} is outside the project. Give a path relative to its root; only '
                f'the operator can change "base_path".{hint}'
            ) from None
        except OSError as error:
            raise InvalidToolCallError(f'"{name}": {error.strerror or error}') from None

    def resolve(self, path: str) -> str | None:
        """Return where a path leads if that is in the project. It need not exist."""
        try:
            return str(self._root.resolve(path)) if os.path.isabs(path) else None
        except OutsideRootError:
            real = os.path.realpath(path)  # another name for the root, or a way back into it
            return self.resolve(real) if real != path and within(real, self.root) else None
        except OSError as error:
            raise InvalidToolCallError(f"{path[:500]}: {error.strerror or error}") from None

    def has_link(self, path: str) -> bool:
        """Whether a path in the project is a link, or passes through one."""
        return within(path, self.root) and os.path.realpath(path) != path

    def read(self, real: str) -> bytes | None:
        """Return a file, secret or not, that `check_path` has passed. None if it is missing."""
        inside = within(real, self.root)
        try:
            root, path = (self._root, real) if inside else (Root("/"), os.path.realpath(real))
            return root.trusted.read(path, MAX_FILE_SIZE)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InvalidToolCallError(f"{real}: {error.strerror or error}") from None

    def is_secret(self, path: str) -> bool:
        """Whether the file tools would refuse to show this file."""
        return within(path, self.root) and self._root.is_secret(path)

    def is_protected(self, real: str) -> bool:
        """Whether a path is, or lies in, a protected one. It need not exist."""
        inside = self.resolve(real)
        return inside is not None and self._root.is_protected(inside)

    def walk(self) -> Iterator[str]:
        """Yield every path that the project's index knows."""
        self._workspace.index.refresh()
        return (f"{self.root}/{path}" for path, _ in self._workspace.index.entries())

    @functools.cached_property
    def protected(self) -> list[str]:
        """The protected paths to mount read-only. The guard compares any that it leaves out."""
        return sorted(map(str, self._workspace.guard.paths()))

    def reaches_engine(self, real: str) -> bool:
        """Whether this is a socket or a device, or a folder that holds the engine's socket."""
        try:
            mode = os.stat(real).st_mode
        except OSError:
            return False
        if not stat.S_ISDIR(mode):
            return not stat.S_ISREG(mode)
        sockets = (
            os.environ.get("DOCKER_HOST", "").removeprefix("unix://"),
            "/var/run/docker.sock",
            os.path.expanduser("~/.docker/run/docker.sock"),
        )
        return any(os.path.exists(s) and within(os.path.realpath(s), real) for s in sockets)
