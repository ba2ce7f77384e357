"""Which paths the host runs or takes settings from."""

import collections
import os
import re
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from . import _git
from ._errors import OutsideRootError, ProtectedPathError, raise_if_exhausted
from ._policy import DEPENDENCY_FOLDERS, HOST_SETTINGS, Globs, fold, in_git_folder
from ._resolve import Resolver, join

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

    def __init__(self, root: str, folded: frozenset[str], lifted: Globs) -> None:
        self._root = root
        self._everything = "." in folded
        self._prefixes = tuple(f"{path}/" for path in folded)
        self._lifted = lifted
        self._marks: dict[str, set[str]] = collections.defaultdict(set)

    def __contains__(self, path: str) -> bool:
        return self._covers(path, fold(path))

    def _covers(self, path: str, folded: str) -> bool:
        covered = self._everything or f"{folded}/".startswith(self._prefixes)
        return (covered or ("git" in folded and in_git_folder(path))) and folded not in self._lifted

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
            if name in DEPENDENCY_FOLDERS:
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


def _error(reason: str) -> ProtectedPathError:
    return ProtectedPathError(
        f"{reason} The operator can allow changes with the project setting allow_protected_paths."
    )
