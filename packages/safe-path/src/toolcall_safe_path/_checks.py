"""What each operation must pass before it starts."""

import errno
import os
import stat
from collections.abc import Callable, Iterator

from ._changes import require_writable
from ._errors import InvalidPathError, NotAFileError, SecretPathError
from ._policy import beneath, fold, in_dependency
from ._protection import Protection
from ._resolve import Location, join, os_error, walk
from ._rules import Rules, secret_error


def require_file(found: os.stat_result, path: str) -> None:
    if stat.S_ISREG(found.st_mode):
        return
    if stat.S_ISDIR(found.st_mode):
        raise os_error(errno.EISDIR, path)
    raise NotAFileError(f"{path!r} is not a regular file, but a FIFO, a socket or a device.")


class Checks:
    def __init__(self, rules: Rules, check: Callable[[str], None] | None) -> None:
        self._rules = rules
        self._check = check or (lambda path: None)

    def read(
        self,
        names: list[str],
        found: os.stat_result,
        secret_inodes: Callable[[], dict[tuple[int, int], str]],
    ) -> None:
        require_file(found, names[-1])
        for name in names:
            self._rules.refuse_secret(name, "shown")
            self._check(name)
        if found.st_nlink > 1 and (twin := secret_inodes().get((found.st_dev, found.st_ino))):
            raise SecretPathError(f"This is a hard link. {secret_error(twin, 'shown')}")

    def write(self, at: Location, mode: str) -> os.stat_result | None:
        """Return the status of the file that would be replaced."""
        if old := at.find():
            require_file(old, at.path)
            self._rules.refresh()
        for name in [*at.aliases, at.path]:
            self._rules.protection(name).refuse(name, stat.S_IFREG)
            self._check(name)
            if old and mode == "overwrite":
                self._rules.refuse_secret(name, "replaced, only appended to")
        if old:
            if mode == "create_new":
                raise os_error(errno.EEXIST, at.path)
            # A rename would go through, but a read-only file is meant to stay as it is.
            require_writable(at.fd, at.name, at.path)
            if mode == "append":  # the copy would no longer be known as the secret's twin
                self._refuse_twin(old, at.path)
        return old

    def _refuse_twin(self, found: os.stat_result, path: str) -> None:
        if found.st_nlink > 1 and not self._rules.is_secret(path):
            self.read([path], found, self._rules.secret_inodes)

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
            self._rules.refuse_secret(path, verb)

    def delete(self, at: Location) -> None:
        mode = at.stat().st_mode
        self._rules.refresh()
        if not stat.S_ISLNK(mode):
            require_file(at.stat(), at.path)
        self._departure(self._rules.protection(at.path), at.path, mode, "deleted")

    def delete_folder(self, at: Location, *, recursive: bool) -> None:
        _refuse_root(at, "deleted")
        if not stat.S_ISDIR(at.stat().st_mode):
            raise os_error(errno.ENOTDIR, at.path)
        protection = self._rules.protection(at.path)
        protection.refuse(at.path, stat.S_IFDIR)
        self._rules.refresh()
        require_writable(at.fd, ".", "/".join(at.folders) or ".")
        if recursive:
            for path, mode in _contents(at, emptying=True):
                if in_dependency(path):
                    self.arrival(protection, path, mode)  # every rule but the secret one
                else:
                    self._departure(protection, path, mode, "deleted")

    def move(self, old: Location, new: Location) -> None:
        _refuse_root(old, "moved")
        self._rules.refresh()
        source, destination, found = old.path, new.path, old.stat()
        leaving, arriving = self._rules.protection(source), self._rules.protection(destination)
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
            if in_dependency(path) and self._rules.is_secret(moved):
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
