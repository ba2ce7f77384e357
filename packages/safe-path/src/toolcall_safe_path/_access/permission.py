"""What each operation must pass before it starts."""

import copy
import errno
import os
import stat
from collections.abc import Callable, Iterator

from .._errors import InvalidPathError, NotAFileError, SecretPathError
from .._names import beneath, fold, join
from ..masking._paths import SecretPaths, secret_error
from ..protection._rules.paths import ProtectedPaths, Protection
from ..tree import Index
from .resolve import Location, os_error, walk
from .writing import require_writable


def require_file(found: os.stat_result, path: str) -> None:
    if stat.S_ISREG(found.st_mode):
        return
    if stat.S_ISDIR(found.st_mode):
        raise os_error(errno.EISDIR, path)
    raise NotAFileError(f"{path!r} is not a regular file, but a FIFO, a socket or a device.")


class Checks:
    """Holds each operation to the secret rule, the protected rule and the caller's own `check`.

    Every method refuses by raising, and changes nothing.
    """

    def __init__(
        self,
        secrets: SecretPaths,
        protected: ProtectedPaths,
        index: Index,
        check: Callable[[str], None] | None,
    ) -> None:
        self._secrets = secrets
        self._protected = protected
        self._index = index
        self._check = check or (lambda path: None)
        self._opens_settings = False

    def with_settings_open(self) -> Checks:
        """Return checks under which a settings file such as `.env` can be read and replaced."""
        checks = copy.copy(self)
        checks._opens_settings = True
        return checks

    def _is_open(self, path: str) -> bool:
        return self._opens_settings and self._secrets.kind(path) == "settings"

    def read(self, names: list[str], found: os.stat_result) -> None:
        """Check an open file, under each of the names that led to it."""
        require_file(found, names[-1])
        for name in names:
            if not self._is_open(name):
                self._secrets.refuse(name, "shown")
            self._check(name)
        secret = self._secrets.other_name(found)
        if secret and not self._is_open(secret):
            raise SecretPathError(f"This is a hard link. {secret_error(secret, 'shown')}")

    def write(self, at: Location, mode: str) -> os.stat_result | None:
        """Return the status of the file that would be replaced."""
        if old := at.find():
            require_file(old, at.path)
            self._secrets.refresh()
        for name in [*at.aliases, at.path]:
            self._protected.protection().refuse(name, stat.S_IFREG)
            self._check(name)
            if old and mode == "overwrite" and not self._is_open(name):
                self._secrets.refuse(name, "replaced, only appended to")
        if old:
            if mode == "create_new":
                raise os_error(errno.EEXIST, at.path)
            # A rename would go through, but a read-only file is meant to stay as it is.
            require_writable(at.fd, at.name, at.path)
            # Appending makes a copy, and that of a secret's hard link would be an ordinary file.
            if mode == "append" and old.st_nlink > 1 and not self._secrets.is_secret(at.path):
                self.read([at.path], old)
        return old

    def _in_package(self, path: str) -> bool:
        """Tell whether the path is inside an installed package, whose keys are not the user's."""
        return self._index.role(os.path.dirname(os.path.dirname(path)) or ".") == "dependency"

    def arrival(self, protection: Protection, path: str, mode: int) -> None:
        protection.refuse(path, mode)
        if stat.S_ISLNK(mode):
            protection.refuse_redirect(path)
        if not stat.S_ISDIR(mode):
            self._check(path)

    def _departure(self, protection: Protection, path: str, mode: int, verb: str) -> None:
        protection.refuse(path, mode)
        if not stat.S_ISDIR(mode):
            self._check(path)
            self._secrets.refuse(path, verb)

    def delete(self, at: Location) -> None:
        mode = at.stat().st_mode
        self._secrets.refresh()
        if not stat.S_ISLNK(mode):
            require_file(at.stat(), at.path)
        self._departure(self._protected.protection(), at.path, mode, "deleted")

    def delete_folder(self, at: Location, *, recursive: bool) -> None:
        _refuse_root(at, "deleted")
        if not stat.S_ISDIR(at.stat().st_mode):
            raise os_error(errno.ENOTDIR, at.path)
        protection = self._protected.protection()
        protection.refuse(at.path, stat.S_IFDIR)
        self._secrets.refresh()
        require_writable(at.fd, ".", "/".join(at.folders) or ".")
        if recursive:
            for path, mode in _contents(at, emptying=True):
                if self._in_package(path):
                    # A package's test keys may go with it.
                    self.arrival(protection, path, mode)
                else:
                    self._departure(protection, path, mode, "deleted")

    def move(self, old: Location, new: Location) -> None:
        _refuse_root(old, "moved")
        self._secrets.refresh()
        source, destination, found = old.path, new.path, old.stat()
        leaving, arriving = (
            self._protected.protection(),
            self._protected.protection(),
        )
        self._departure(leaving, source, found.st_mode, "moved")
        self.arrival(arriving, destination, found.st_mode)
        if taken := new.find():
            # Where case does not count, `a` to `A` finds the file itself in the way.
            respelled = source != destination and fold(source) == fold(destination)
            if not (respelled and os.path.samestat(found, taken)):
                raise os_error(errno.EEXIST, destination)
        if not stat.S_ISDIR(found.st_mode):
            return
        if beneath(destination, source):
            raise InvalidPathError("A folder cannot be moved into itself.")
        for path, mode in _contents(old, emptying=False):
            moved = destination + path[len(source) :]
            self.arrival(arriving, moved, mode)
            if self._in_package(path) and self._secrets.is_secret(moved):
                self.arrival(leaving, path, mode)
            else:
                self._departure(leaving, path, mode, "moved")


def _refuse_root(at: Location, verb: str) -> None:
    if at.path == ".":
        raise InvalidPathError(f"The project's root cannot be {verb}.")


def _contents(at: Location, *, emptying: bool) -> Iterator[tuple[str, int]]:
    """Yield the path and type of all that is in a folder, or raise if some is out of sight."""
    device = os.fstat(at.fd).st_dev
    for folder in walk(at):
        if folder.error:
            raise folder.error
        if emptying and os.fstat(folder.fd).st_dev != device:
            raise InvalidPathError(f"Another file system is mounted at {folder.path!r}.")
        if emptying and (folder.files or folder.folders):
            require_writable(folder.fd, ".", folder.path)
        for name in folder.folders:
            yield join(folder.path, name), stat.S_IFDIR
        for entry in folder.files:
            yield (
                join(folder.path, entry.name),
                stat.S_IFLNK if entry.is_symlink() else stat.S_IFREG,
            )
