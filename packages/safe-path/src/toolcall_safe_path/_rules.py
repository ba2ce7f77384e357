"""The policy, applied to one root and to what is on its disk."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import _git
from ._errors import OutsideRootError, ProtectedPathError, SecretPathError, raise_if_exhausted
from ._policy import (
    DEPENDENCY_FOLDERS,
    HOST_SETTINGS,
    Globs,
    PathPolicy,
    beneath,
    fold,
    has_secret_name,
    in_git_folder,
    is_git_name,
)
from ._resolve import MAX_DEPTH, Resolver, join
from ._state import state_locations

_COARSEST_TIMESTAMP_NS = 2_000_000_000


class Protected(NamedTuple):
    """What a sandbox or a container must keep from changing, as absolute paths in the root."""

    existing: tuple[Path, ...]  # to mount read-only; no links, and none inside another
    absent: tuple[Path, ...]  # must not appear; nor must a `.git` in any other folder
    links: tuple[Path, ...]  # cannot be mounted over, and must keep their targets


class _Listing(NamedTuple):
    version: tuple[int, int]
    folders: list[str]
    repositories: list[str]
    secrets: list[str]


class Rules:
    def __init__(self, root: str, resolver: Resolver, policy: PathPolicy) -> None:
        self._root = root
        self._resolver = resolver
        self._policy = policy
        self._lifted_secrets = Globs(self._relative(policy.allow_secret_paths))
        self._lifted_protection = Globs(self._relative(policy.allow_protected_paths))
        names = [name.rstrip("/") for name in policy.secret_names]
        self._state = list(self._relative(map(os.path.realpath, state_locations())))
        self._more_secrets = Globs(
            [
                *self._relative(names),
                *(f"*/{name}" for name in names if "/" not in name),
                *self._state,  # snapshots hold copies of secrets
            ]
        )
        self._listings: dict[str, _Listing] = {}

    def _relative(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if not path.startswith("/"):
                yield os.path.normpath(path)
            elif (parts := self._resolver.strip_root(path)) is not None:
                yield "/".join(parts) or "."

    def is_secret(self, path: str) -> bool:
        folded = fold(path)
        secret = has_secret_name(folded) or folded in self._more_secrets
        return secret and folded not in self._lifted_secrets

    def refuse_secret(self, path: str, verb: str) -> None:
        if self.is_secret(path):
            raise secret_error(path, verb)

    def secret_inodes(self) -> dict[tuple[int, int], str]:
        """Map each secret file that has a second hard link to its path."""
        inodes = {}
        for path in self.survey()[1]:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                found = os.lstat(os.path.join(self._root, path))
                if found.st_nlink > 1:
                    inodes[found.st_dev, found.st_ino] = path
        return inodes

    def protection(self, path: str) -> "Protection":
        """Return the rule as it stands now, for this path and all beneath it."""
        if "." in self._policy.allow_protected_paths:
            return Protection((), self._lifted_protection)
        folders = [str(folder) for folder in Path(path).parents][:-1]
        nested = [f for f in folders if not DEPENDENCY_FOLDERS.intersection(f.split("/"))]
        worktrees = [f for f in nested if os.path.lexists(f"{self._root}/{f}/.git")]
        return Protection(self._protected(worktrees), self._lifted_protection)

    def protected(self) -> Protected:
        repositories = self.survey()[0]
        paths = self._protected({os.path.dirname(git) for git in repositories} - {""})
        kept: list[str] = []
        for path in sorted({*paths, *repositories}, key=lambda path: (path != ".", path)):
            lifted = fold(path) in self._lifted_protection
            if not lifted and not any(beneath(path, other) for other in kept):
                kept.append(path)
        found = [Path(self._root, path) for path in kept]
        return Protected(
            existing=tuple(p for p in found if os.path.exists(p) and not os.path.islink(p)),
            absent=tuple(p for p in found if not os.path.lexists(p)),
            links=tuple(p for p in found if os.path.islink(p)),
        )

    def _protected(self, nested_worktrees: Iterable[str]) -> set[str]:
        root = Path(self._root)
        above = (str(p) for p in root.parents if os.path.lexists(p / ".git"))
        worktrees = [self._root, *above, *(f"{self._root}/{w}" for w in nested_worktrees)]
        run_by_host = {*HOST_SETTINGS, *(p for w in worktrees for p in _git.control_paths(w))}
        paths = {found for path in run_by_host for found in self._trace(path)} - {"."}
        # A hook or a settings file is often a link to a script that is kept elsewhere.
        for link in [link for path in paths for link in self._links_in(path)]:
            paths.update(found for found in self._trace(link) if found != ".")
        for prefix in {sys.prefix, sys.base_prefix}:
            is_root = os.path.realpath(prefix) == self._root
            for path in ("bin", "lib", "lib64", "pyvenv.cfg") if is_root else (prefix,):
                paths.update(self._trace(path))
        for path in (*self._policy.protected_paths, *self._state):
            paths.update(self._trace(os.path.expanduser(path)))
        return paths

    def _trace(self, path: str) -> list[str]:
        """Return where the path leads inside the root, and each link on the way there."""
        found: list[str] = []
        absolute = os.path.join(self._root, path)
        if path in HOST_SETTINGS and not os.path.islink(absolute):
            return [path]
        if (real := os.path.realpath(absolute)) == absolute.rstrip("/"):  # no link on the way
            return [*self._relative([real])]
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
                    found += self._relative([os.path.normpath(spelling)])
        return found

    def _links_in(self, folder: str) -> list[str]:
        try:
            with os.scandir(os.path.join(self._root, folder)) as entries:
                return [join(folder, entry.name) for entry in entries if entry.is_symlink()]
        except OSError as error:
            raise_if_exhausted(error)
            return []

    def survey(self) -> tuple[list[str], list[str]]:
        """Return each `.git` and each secret file outside the dependency folders."""
        repositories: list[str] = []
        secrets: list[str] = []
        listings = {}
        settled = time.time_ns() - _COARSEST_TIMESTAMP_NS
        todo = ["."]
        while todo:
            folder = todo.pop()
            try:
                listing = self._list(folder)
            except OSError as error:
                raise_if_exhausted(error)
                # git can enter a folder that we cannot list.
                if os.path.lexists(f"{self._root}/{folder}/.git"):
                    repositories.append(join(folder, ".git"))
                continue
            # A folder that has just changed could change again within one tick of its clock.
            if listing.version[1] < settled:
                listings[folder] = listing
            repositories += listing.repositories
            secrets += listing.secrets
            if folder.count("/") < MAX_DEPTH:
                todo += listing.folders
        self._listings = listings
        return sorted(repositories), sorted(secrets)

    def _list(self, folder: str) -> _Listing:
        absolute = f"{self._root}/{folder}"
        found = os.lstat(absolute)
        version = (found.st_ino, found.st_ctime_ns)
        if (known := self._listings.get(folder)) and known.version == version:
            return known
        listing = _Listing(version, [], [], [])
        with os.scandir(absolute) as entries:
            for entry in entries:
                path = join(folder, entry.name)
                if is_git_name(entry.name):
                    listing.repositories.append(path)
                elif not entry.is_dir(follow_symlinks=False):
                    if self.is_secret(path):
                        listing.secrets.append(path)
                elif entry.name not in DEPENDENCY_FOLDERS and path not in self._state:
                    listing.folders.append(path)
        return listing


class Protection:
    """The protected paths at one moment, ready to test many paths against."""

    def __init__(self, paths: Iterable[str], lifted: Globs) -> None:
        folded = {fold(path) for path in paths}
        self._everything = "." in folded
        self._prefixes = tuple(f"{path}/" for path in folded)
        self._lifted = lifted

    def __contains__(self, path: str) -> bool:
        folded = fold(path)
        covered = self._everything or f"{folded}/".startswith(self._prefixes)
        return (covered or in_git_folder(path)) and folded not in self._lifted

    def refuse(self, path: str) -> None:
        if path in self:
            raise ProtectedPathError(
                f"{path!r} is protected, because the host runs it or takes settings from it. "
                "The operator can allow changes with the project setting allow_protected_paths."
            )

    def refuse_redirect(self, link: str) -> None:
        """Refuse a link in the place of a folder on the way to a protected path."""
        for prefix in self._prefixes:
            if prefix.startswith(fold(link) + "/"):
                self.refuse(prefix[:-1])


def secret_error(path: str, verb: str) -> SecretPathError:
    return SecretPathError(
        f"{path!r} is a secret file, so it cannot be {verb}. "
        "The operator can allow it with the project setting allow_secret_paths."
    )
