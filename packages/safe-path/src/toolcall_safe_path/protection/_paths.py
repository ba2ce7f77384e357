"""Which paths the host runs or takes settings from."""

import collections
import contextlib
import functools
import os
import re
import stat
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .._access.resolve import Resolver
from .._errors import OutsideRootError, ProtectedPathError, raise_if_exhausted
from .._git import repository as _git
from .._names import Globs, beneath, fold, is_git_name, join
from .._policy import PathPolicy
from ..tree import Index, Selection

HOST_SETTINGS = (".git", ".mcp.json", ".claude", ".cursor", ".vscode", ".idea", ".envrc")
_GIT_MARK = re.compile(r"(?:^|/)(?:head|commondir|objects|refs)(?:/|$)")


class Protected(NamedTuple):
    """What a sandbox or a container must keep from changing, as absolute paths in the root."""

    existing: tuple[Path, ...]  # to mount read-only; no links, and none inside another
    absent: tuple[Path, ...]  # must not appear; nor must a repository in any other folder
    links: tuple[Path, ...]  # cannot be mounted over, and must keep their targets


class Tracer:
    """Reads the protected paths from the disk."""

    def __init__(self, root: str, resolver: Resolver, more: Iterable[str]) -> None:
        self._root = root
        self._resolver = resolver
        self._more = tuple(more)

    def paths(self, repositories: Iterable[str]) -> set[str]:
        """Return them, given the folders with a `.git` and those that are bare repositories."""
        above = (str(p) for p in Path(self._root).parents if os.path.lexists(p / ".git"))
        folders = [self._root, *above, *(f"{self._root}/{r}" for r in repositories if r != ".")]
        run_by_host = {*HOST_SETTINGS, *(p for f in folders for p in _git.control_paths(f))}
        paths = {found for path in run_by_host for found in self._trace(path)} - {"."}
        # A hook or a settings file is often a link to a script that is kept elsewhere.
        for link in [link for path in paths for link in self._links_in(path)]:
            paths.update(found for found in self._trace(link) if found != ".")
        if _git.is_git_folder(self._root):
            paths.add(".")
        for prefix in {sys.prefix, sys.base_prefix}:
            is_root = os.path.realpath(prefix) == self._root
            for path in ("bin", "lib", "lib64", "pyvenv.cfg") if is_root else (prefix,):
                paths.update(self._trace(path))
        for path in self._more:
            paths.update(self._trace(os.path.expanduser(path)))
        return paths

    def _trace(self, path: str) -> list[str]:
        """Return where the path leads inside the root, and each link on the way there."""
        found: list[str] = []
        absolute = os.path.join(self._root, path)
        if path in HOST_SETTINGS and not os.path.islink(absolute):
            return [path]
        if (real := os.path.realpath(absolute)) == absolute.rstrip("/"):  # no link on the way
            return [*self._resolver.relative([real])]
        for spelling in {absolute, real}:
            if self._resolver.strip_root(spelling) is None:
                continue
            for follow in (False, True) if os.path.islink(spelling) else (False,):
                try:
                    with self._resolver.locate(spelling, follow=follow) as at:
                        found += [at.path, *at.links]
                except OutsideRootError:
                    pass
                except OSError as error:
                    raise_if_exhausted(error)
                    found += self._resolver.relative([os.path.normpath(spelling)])
        return found

    def _links_in(self, folder: str) -> list[str]:
        try:
            with os.scandir(os.path.join(self._root, folder)) as entries:
                return [join(folder, entry.name) for entry in entries if entry.is_symlink()]
        except OSError as error:
            raise_if_exhausted(error)
            return []


class Protection:
    """The protected paths at one moment, ready to test the paths of one operation against."""

    def __init__(self, root: str, folded: frozenset[str], lifted: Globs, index: Index) -> None:
        self._index = index
        self._root = root
        self._everything = "." in folded
        self._prefixes = tuple(f"{path}/" for path in folded)
        self._lifted = lifted
        self._marks: dict[str, set[str]] = collections.defaultdict(set)

    def __contains__(self, path: str) -> bool:
        return self._covers(path, fold(path))

    def _covers(self, path: str, folded: str) -> bool:
        covered = self._everything or f"{folded}/".startswith(self._prefixes)
        in_git = "git" in folded and any(map(is_git_name, path.split("/")))
        covered = covered or (in_git and self._index.role(path) != "dependency")
        return covered and folded not in self._lifted

    def refuse(self, path: str, mode: int) -> None:
        folded = fold(path)
        if self._covers(path, folded):
            raise _error(
                f"{path!r} is protected, because the host runs it or takes settings from it."
            )
        if _GIT_MARK.search(folded) and folded not in self._lifted:
            self._refuse_repository(path, mode)

    def _refuse_repository(self, path: str, mode: int) -> None:
        """Refuse a part of a bare repository, counting what the operation has named so far."""
        folder = "."
        for name in path.split("/"):
            if self._index.role(folder) == "dependency":
                return
            mark, here = fold(name), join(folder, name)
            is_folder = here != path or stat.S_ISDIR(mode)
            marks = self._marks[folder]
            if mark in _git.MARKS and mark not in marks and not (mark == "head" and is_folder):
                if _git.is_git_folder(f"{self._root}/{folder}", {*marks, mark}):
                    raise _error(
                        f"{here!r} is protected: with the names beside it, git takes {folder!r} "
                        "for a bare repository, and runs what its settings say."
                    )
                marks.add(mark)
            folder = here

    def refuse_redirect(self, link: str) -> None:
        """Refuse a link in the place of a folder on the way to a protected path."""
        for prefix in self._prefixes:
            if prefix.startswith(fold(link) + "/"):
                self.refuse(prefix[:-1], stat.S_IFDIR)


class ProtectedPaths:
    """The protected rule of one root and policy."""

    def __init__(
        self,
        root: str,
        resolver: Resolver,
        policy: PathPolicy,
        state: Iterable[str],
        index: Index,
    ) -> None:
        self._root = root
        self._policy = policy
        self._index = index
        self._lifted = Globs(resolver.relative(policy.allow_protected_paths))
        self._tracer = Tracer(root, resolver, [*policy.protected_paths, *state])
        self._batches: dict[int, dict[tuple[str, ...], frozenset[str]]] = {}  # by thread

    def is_notable(self, path: str) -> bool:
        """Tell whether the index must know this file, even in a build folder."""
        name = path.rpartition("/")[2]
        return name.lower() in ("head", "commondir", "config") or is_git_name(name)

    @functools.cached_property
    def _repository_marks(self) -> Selection:
        def wanted(path: str) -> bool:
            name = path.rpartition("/")[2]
            return is_git_name(name) or name.lower() == "head"

        return self._index.select(lambda path, entry: wanted(path))

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Look at git's settings once for this thread's changes."""
        self._batches[threading.get_ident()] = {}
        try:
            yield
        finally:
            self._batches.pop(threading.get_ident(), None)

    def protection(self, path: str) -> Protection:
        """Return the rule as it stands now, for this path and all beneath it."""
        if "." in self._policy.allow_protected_paths:
            return Protection(self._root, frozenset(), self._lifted, self._index)
        self._index.refresh(quick=True)
        key = tuple(self._repositories_around(path))
        traced = self._batches.get(threading.get_ident(), {})
        # Where the operator has lifted a rule, a change can alter git's settings.
        if key not in traced or self._policy.allow_protected_paths:
            traced[key] = frozenset(map(fold, self._tracer.paths(key)))
        return Protection(self._root, traced[key], self._lifted, self._index)

    def _repositories_around(self, path: str) -> Iterator[str]:
        folder = "."
        for name in path.split("/"):
            if self._index.role(folder) == "dependency":
                return
            folder = join(folder, name)
            absolute = f"{self._root}/{folder}"
            if (folder != path and os.path.lexists(f"{absolute}/.git")) or _git.is_git_folder(
                absolute
            ):
                yield folder

    def protected(self) -> Protected:
        repositories = self.repositories()
        paths = self._tracer.paths({os.path.dirname(git) for git in repositories} - {""})
        kept: list[str] = []
        for path in sorted({*paths, *repositories}, key=lambda path: (path != ".", path)):
            lifted = fold(path) in self._lifted
            if not lifted and not any(beneath(path, other) for other in kept):
                kept.append(path)
        found = [Path(self._root, path) for path in kept]
        return Protected(
            existing=tuple(p for p in found if os.path.exists(p) and not os.path.islink(p)),
            absent=tuple(p for p in found if not os.path.lexists(p)),
            links=tuple(p for p in found if os.path.islink(p)),
        )

    def repositories(self) -> list[str]:
        self._index.refresh()
        return sorted(filter(self._makes_repository, self._repository_marks.paths()))

    def _makes_repository(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if any(map(is_git_name, folder.split("/"))):
            return False
        return is_git_name(name) or _git.is_git_folder(f"{self._root}/{folder}")


def _error(reason: str) -> ProtectedPathError:
    return ProtectedPathError(
        f"{reason} The operator can allow changes with the project setting allow_protected_paths."
    )
