"""The project's files, as one call sees them."""

import functools
import os
import stat
from pathlib import PurePath

from toolcall_safe_path import OutsideRootError, Root
from toolcall_spi import InvalidToolCallError

MAX_FILE_SIZE = 2_000_000
_NOT_THE_CONTAINERS = ' For a folder in a container, run ["sh", "-c", "cd FOLDER && ..."].'


def within(path: str, folder: str) -> bool:
    """Whether one normal absolute path is the other or lies below it."""
    return PurePath(path).is_relative_to(folder)


class Files:
    """Answers about absolute paths of the host."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self.root = str(root.path)

    def argument(self, name: str, path: str) -> str:
        """Return the absolute form of a path that the model gave, which must exist."""
        hint = _NOT_THE_CONTAINERS if name == "working_directory" else ""
        try:
            if self._root.stat(path) is None:
                raise InvalidToolCallError(
                    f'"{name}": {path} does not exist. Paths start at the project\'s root.{hint}'
                )
            if os.path.isdir(real := self._root.resolve(path)) != (name == "working_directory"):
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
        """Return a file, secret or not, that `Findings.path` has passed. None if it is missing."""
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
        return (inside := self.resolve(real)) is not None and self._root.is_protected(inside)

    @functools.cached_property
    def protected(self) -> list[str]:
        """The protected paths that exist."""
        return sorted(map(str, self._root.protected().existing))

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
