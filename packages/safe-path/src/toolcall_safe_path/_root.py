"""A folder, and the operations that cannot leave it."""

import contextlib
import copy
import functools
import itertools
import os
import stat
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Literal

from ._access import reading, writing
from ._access.permission import Checks
from ._access.resolve import Folder, Location, Resolver, walk
from ._access.system import READ
from ._errors import InvalidPathError
from ._git import repository
from ._lock import ChangeLock
from ._names import StrPath, join
from ._policy import PathPolicy
from ._state import key_of, state_locations
from .masking._paths import SecretPaths
from .protection._rules.catalog import is_notable
from .protection._rules.paths import Protected, ProtectedPaths
from .tree import Index

WriteMode = Literal["create_new", "overwrite", "append"]
_CHUNK = 1 << 20
_DEFAULT_POLICY = PathPolicy()
_NO_RULES = PathPolicy(allow_secret_paths=(".",), allow_protected_paths=(".",))


class Root:
    """Reads and changes files beneath one folder, under a policy.

    A path is relative to the root, or absolute and inside it. Links work while they stay
    inside. Refusals are `PathError`s and the rest is the system's own `OSError`; neither
    names a path of the host. A root is safe to share among threads. Its `index` watches the
    tree from the first use until it is closed or the root is dropped.

    `check` is the caller's own rule. It gets the relative path of each file that an operation
    touches, under each of its names, and refuses by raising.
    """

    def __init__(
        self,
        path: StrPath,
        policy: PathPolicy = _DEFAULT_POLICY,
        *,
        check: Callable[[str], None] | None = None,
    ) -> None:
        self.given = Path(os.path.abspath(path))
        self.path = Path(os.path.realpath(path))
        if not os.path.isdir(self.path):
            raise InvalidPathError("The root is not an existing folder.")
        self._prefix = os.fsencode(os.path.join(self.path, ""))
        self._resolver = Resolver(str(self.path), str(self.given))
        # The state folder holds copies of secrets, and may lie inside the root.
        self._state = [*self._resolver.relative(map(os.path.realpath, state_locations()))]
        self.index = Index(str(self.path), self._state, self._is_notable)
        self._apply(policy, check)

    def _apply(self, policy: PathPolicy, check: Callable[[str], None] | None) -> None:
        rules = (str(self.path), self._resolver, policy, self._state, self.index)
        self.policy = policy
        self._secret_paths = SecretPaths(*rules)
        self._protected_paths = ProtectedPaths(*rules)
        self._checks = Checks(self._secret_paths, self._protected_paths, self.index, check)

    def _is_notable(self, path: str) -> bool:
        return self._secret_paths.has_secret_name(path) or is_notable(path)

    def __repr__(self) -> str:
        return f"Root({str(self.given)!r})"

    @property
    def key(self) -> str:
        """A file name that stands for this root, for what is kept about it elsewhere."""
        return key_of(self.path)

    @functools.cached_property
    def trusted(self) -> Root:
        """The same root with no secret or protected paths, for the host's own code."""
        view = copy.copy(self)
        view._apply(_NO_RULES, None)
        return view

    @functools.cached_property
    def _exact(self) -> Root:
        """`trusted`, following no link: a path that was checked cannot come to mean another."""
        view = copy.copy(self)
        view._resolver = Resolver(str(self.path), str(self.path), max_links=0)
        view._apply(_NO_RULES, None)
        return view

    def checked(self, check: Callable[[str], None]) -> Root:
        """Return a view of this root with another `check`. It shares the index and the rules."""
        view = copy.copy(self)
        view._checks = Checks(self._secret_paths, self._protected_paths, self.index, check)
        return view

    def _with_settings_open(self) -> Root:
        """Return a view that can read and replace settings files. The caller does the masking."""
        view = copy.copy(self)
        view._checks = self._checks.with_settings_open()
        return view

    def _locate(self, path: StrPath, *, follow: bool = True) -> Location:
        return self._resolver.locate(os.fspath(path), follow=follow)

    # Asking

    def relative(self, path: StrPath, *, follow: bool = True) -> str:
        """Return where the path leads, from the root, which is ".". It need not exist."""
        with self._locate(path, follow=follow) as at:
            return at.path

    def resolve(self, path: StrPath) -> Path:
        """Return an absolute path without links, for a program. It need not exist.

        It is true when it is made. Unlike the operations, it cannot stop a later swap.
        """
        return self.path / self.relative(path)

    def stat(self, path: StrPath, *, follow: bool = True) -> os.stat_result | None:
        """Return the status, or None if nothing is there."""
        try:
            with self._locate(path, follow=follow) as at:
                return at.find()
        except NotADirectoryError:
            return None

    def read_link(self, path: StrPath) -> str:
        """Return a link's target as it is written."""
        with self._locate(path, follow=False) as at:
            at.stat()
            return os.readlink(at.name, dir_fd=at.fd)

    def is_secret(self, path: StrPath) -> bool:
        """Tell whether the path, or what it leads to, is secret."""
        self._secret_paths.refresh()
        with self._locate(path, follow=False) as at:
            if self._secret_paths.is_secret(at.path):
                return True
        with self._locate(path) as at:
            return any(map(self._secret_paths.is_secret, [*at.aliases, at.path]))

    def is_protected(self, path: StrPath) -> bool:
        """Tell whether the path, or what it leads to, is or lies in a protected path."""
        with self._locate(path, follow=False) as at:
            if at.path in self._protected_paths.protection():
                return True
        with self._locate(path) as at:
            return at.path in self._protected_paths.protection()

    def protected(self) -> Protected:
        """List the protected paths."""
        return self._protected_paths.protected()

    def repositories(self) -> list[str]:
        """List each `.git`, and each bare repository's `HEAD`, whatever the policy.

        Those in dependency folders do not count.
        """
        return self._protected_paths.repositories()

    def secret_files(self) -> list[str]:
        """List the secret files outside dependency folders. Read them through `trusted`."""
        return self._secret_paths.files()

    def git_excludes(self) -> list[tuple[str, str]]:
        """Return git's ignore rules from outside the tree, weakest first.

        They are the user's own, the repository's `info/exclude`, and the `.gitignore` files
        above a root that is part of a repository. Each text comes with the root's path from
        where its patterns apply: "" or, say, "packages/shop/".
        """
        return repository.excludes(self.path)

    def git_tracked(self, folder: StrPath = ".") -> Callable[[str], bool]:
        """Return a test of whether git's index has a path from this folder, or any beneath it."""
        return repository.tracked(self.resolve(folder))

    # Reading

    def open(self, path: StrPath) -> BinaryIO:
        """Open a regular file for reading."""
        return open(self._open(os.fspath(path))[0], "rb")

    def read(self, path: StrPath, max_bytes: int | None = None) -> bytes:
        """Return a regular file's bytes, or raise `TooLargeError` if there are too many."""
        return reading.read_and_close(*self._open(os.fspath(path)), max_bytes)

    def _open(self, path: str) -> tuple[int, int]:
        self._secret_paths.refresh()
        return reading.admit(self._checks, *reading.open_file(self._resolver, self._prefix, path))

    def walk(self, path: StrPath = ".") -> Generator[Folder]:
        """Yield a folder and all beneath it, sorted by name, never through a link."""
        with self._locate(path) as at:
            yield from walk(at)

    def opener(self) -> Callable[[Folder, str], tuple[int, int]]:
        """Return a function that opens a file met on a walk, under the same rules as `open`.

        It gives a descriptor, which the caller closes, and the size. Use one for each walk.
        """
        self._secret_paths.refresh()

        def open_in(folder: Folder, name: str) -> tuple[int, int]:
            if "/" in name:
                raise InvalidPathError("A name in a folder holds no slash.")
            fd = os.open(name, READ, dir_fd=folder.fd)
            return reading.admit(self._checks, fd, [join(folder.path, name)])

        return open_in

    # Changing

    def lock(
        self, timeout: float = 30, cancelled: Callable[[], bool] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Hold the root's change lock. Each change takes it, and a thread may take it again."""
        return self._lock.hold(timeout, cancelled)

    @contextlib.contextmanager
    def batch(
        self, cancelled: Callable[[], bool] | None = None, touching: Collection[str] = ()
    ) -> Iterator[None]:
        """Hold the lock for many changes.

        It also waits while someone else has reserved one of the resolved paths in `touching`.
        """
        with self._lock.hold(30, cancelled, touching):
            yield

    def reserve(
        self,
        paths: Collection[str],
        timeout: float = 30,
        cancelled: Callable[[], bool] | None = None,
    ) -> contextlib.AbstractContextManager[None]:
        """Have resolved paths, and all beneath them, to this thread during slow work.

        Only other reservations of them wait, and each `batch` that is `touching` them.
        """
        return self._lock.reserve(paths, timeout, cancelled)

    @property
    def _lock(self) -> ChangeLock:
        return ChangeLock(self.path, self._clear_temporary)

    def _clear_temporary(self, path: str) -> None:
        with contextlib.suppress(OSError), self._locate(path, follow=False) as at:
            if at.name.startswith(writing.TEMPORARY_PREFIX) and at.find():
                os.unlink(at.name, dir_fd=at.fd)

    def write(
        self,
        path: StrPath,
        data: bytes | Iterable[bytes],
        mode: WriteMode = "overwrite",
        *,
        parents: bool = False,
        permissions: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Write a file whole or not at all. One that exists keeps its permissions and owner.

        Content that replaces a file is flushed to the disk first.
        Here and below, `dry_run` makes every check and changes nothing.
        """
        if mode not in ("create_new", "overwrite", "append"):
            raise ValueError(f"unknown mode {mode!r}")
        with self.lock(), self._locate(path) as at, contextlib.ExitStack() as stack:
            old = self._checks.write(at, mode)
            writing.require_parents(at, may_make=parents)
            if dry_run:
                return
            chunks = [data] if isinstance(data, bytes) else data
            if old and mode == "append":
                source = stack.enter_context(open(at.open(READ), "rb"))
                chunks = itertools.chain(iter(functools.partial(source.read, _CHUNK), b""), chunks)
            stack.enter_context(writing.parents_made(self._resolver, at))
            note = self._lock.note_temporary
            writing.put(at, chunks, old, permissions, note)
            self.index.notice(at.path)

    def make_folder(self, path: StrPath, permissions: int | None = None) -> None:
        """Make a folder and its parents unless they exist, and set its permissions if given."""
        with self.lock(), self._locate(path) as at:
            self._protected_paths.protection().refuse(at.path, stat.S_IFDIR)
            writing.make_folder(at, permissions)

    def make_link(self, path: StrPath, target: str) -> None:
        """Make a symbolic link. Its target is checked when it is followed, not now."""
        with self.lock(), self._locate(path, follow=False) as at:
            self._checks.arrival(self._protected_paths.protection(), at.path, stat.S_IFLNK)
            at.make_parents()
            os.symlink(target, at.name, dir_fd=at.fd)
            self.index.notice(at.path)

    def check_new(self, entries: Iterable[tuple[str, int]]) -> None:
        """Refuse unless all may be created: resolved paths with `st_mode`s, a tree's top first."""
        protection = self._protected_paths.protection()
        for path, mode in entries:
            self._checks.arrival(protection, path, mode)

    def delete(self, path: StrPath, *, dry_run: bool = False) -> None:
        """Delete a file, or a link itself."""
        with self.lock(), self._locate(path, follow=False) as at:
            self._checks.delete(at)
            if not dry_run:
                os.unlink(at.name, dir_fd=at.fd)

    def delete_folder(
        self, path: StrPath, *, recursive: bool = True, dry_run: bool = False
    ) -> None:
        """Delete a folder, after checking all that is in it. Links are never followed."""
        with self.lock(), self._locate(path, follow=False) as at:
            self._checks.delete_folder(at, recursive=recursive)
            if dry_run:
                return
            if recursive:
                writing.remove_tree(at)
            else:
                os.rmdir(at.name, dir_fd=at.fd)

    def move(
        self, source: StrPath, destination: StrPath, *, parents: bool = False, dry_run: bool = False
    ) -> None:
        """Move a file, a link itself or a folder. Nothing is ever replaced."""
        with (
            self.lock(),
            self._locate(source, follow=False) as old,
            self._locate(destination, follow=False) as new,
        ):
            self._checks.move(old, new)
            writing.require_parents(new, may_make=parents)
            if not dry_run:
                with writing.parents_made(self._resolver, new):
                    writing.move(old.fd, old.name, new.fd, new.name)
                self.index.notice(old.path)
                self.index.notice(new.path)

    def move_aside(self, path: StrPath) -> str:
        """Rename a file, link or folder so that nothing runs it, and return its new path.

        This applies no rule and takes no lock.
        """
        with self._locate(path, follow=False) as at:
            at.stat()
            name = f"{at.name}.blocked-{os.urandom(4).hex()}"
            writing.move(at.fd, at.name, at.fd, name)
            moved = "/".join([*at.folders, name])
        # Under any other name, a `.git` is a bare repository to whoever enters it.
        if not os.path.islink(self.path / moved) and repository.is_git_folder(
            str(self.path / moved)
        ):
            self.move_aside(f"{moved}/HEAD")
        return moved
