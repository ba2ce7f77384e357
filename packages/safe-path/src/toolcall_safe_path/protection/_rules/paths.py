"""Which paths cannot be changed, because the host runs them or takes settings from them."""

import collections
import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..._access.resolve import Resolver
from ..._errors import ProtectedPathError
from ..._git.repository import MARKS, is_git_folder
from ..._names import (
    Globs,
    beneath,
    fold,
    is_git_name,
    join,
    original_name,
    outermost,
    split,
    upwards,
)
from ..._policy import PathPolicy
from ...tree import Entry, Index, Selection
from .catalog import HOST, Catalog
from .sites import Kind
from .table import BY_NAME, rule_for

_GIT_MARK = re.compile(r"(?:^|/)(?:head|commondir|objects|refs)(?:/|$)")


class Protected(NamedTuple):
    """A project's protected paths at one moment. They are absolute, and lie in the root.

    Attributes:
        existing: The files and folders, none of them inside another.
        absent: The paths in the root folder that would be protected, and those that settings name.
            The same names are protected in other folders too.
        links: The links that lead to a protected path. No mount can keep a link in place.
    """

    existing: tuple[Path, ...]
    absent: tuple[Path, ...]
    links: tuple[Path, ...]


class ProtectedPaths:
    """The protected rule of one root and policy.

    Attributes:
        catalog: What the project's repositories, links and settings make of the rule.
    """

    def __init__(
        self, root: str, resolver: Resolver, policy: PathPolicy, state: Iterable[str], index: Index
    ) -> None:
        self.root = root
        self.index = index
        self._allowed = [*resolver.relative(policy.allow_protected_paths)]
        self._lifted = Globs(self._allowed)
        self.is_off = "." in self._allowed
        self.catalog = Catalog(root, index, policy.protected_paths, [*state])
        self._existing: tuple[int, list[str]] = (-1, [])

    @functools.cached_property
    def set_aside(self) -> Selection:
        """The files that have been set aside, and that nobody has deleted or renamed back."""

        def wanted(path: str, entry: Entry) -> bool:
            return original_name(path) != path and entry.is_file

        return self.index.select(wanted)

    def protection(self) -> Protection:
        """Return the rule as it stands now, for the paths of one operation."""
        if not self.is_off:
            self.catalog.refresh(quick=True)
        return Protection(self)

    def is_lifted(self, path: str) -> bool:
        """Tell whether the operator allows changes to a path."""
        return bool(self._allowed) and fold(path) in self._lifted

    def covers(self, path: str, mode: int = stat.S_IFREG) -> bool:
        """Tell whether a path of this type is protected, as of the catalog's last refresh."""
        if self.is_off or self.is_lifted(path):
            return False
        with self.catalog.lock:
            if any(outer in self.catalog.protected for outer in upwards(fold(path))):
                return True
        names = path.split("/")
        for number, name in enumerate(names):
            rule, inner = rule_for(name), names[number + 1 :]
            if rule is None:
                covered = is_git_name(name)
            elif not inner and stat.S_ISLNK(mode):
                covered = True  # It would lead the host to another folder's files.
            else:
                covered = rule.protects(inner, is_folder=stat.S_ISDIR(mode))
            if covered:
                return self.index.role("/".join(names[:number]) or ".") != "dependency"
        return False

    def existing(self) -> list[str]:
        """Return the outermost protected paths that exist, as of the catalog's last refresh.

        Those of the root folder come first, and those in build folders last.
        """
        with self.catalog.lock:
            if self._existing[0] != self.catalog.version:
                ranks: dict[str, tuple[bool, int, str]] = {}
                for key, site in self.catalog.sites.items():
                    is_built = key != HOST and self.index.role(site.home) == "build"
                    depth = -1 if key in (HOST, ".git") else key.count("/")
                    for path, kind in site.protected.items():
                        for part in self._parts_not_lifted(path) if kind == "existing" else ():
                            rank = (is_built, depth, part)
                            ranks[part] = min(rank, ranks.get(part, rank))
                ordered = sorted(outermost(ranks), key=ranks.__getitem__)
                self._existing = (self.catalog.version, ordered)
            return self._existing[1]

    def protected(self) -> Protected:
        """List the protected paths as they are now."""
        if self.is_off:
            return Protected((), (), ())
        with self.catalog.lock:
            self.catalog.refresh()
            existing = set(self.existing())
            names = (name for name, rule in BY_NAME.items() if rule.kind == "whole")
            kinds: dict[str, Kind] = {name: "absent" for name in names if "*" not in name}
            for site in self.catalog.sites.values():
                kinds.update(site.protected)

        def of_kind(kind: Kind) -> tuple[Path, ...]:
            return tuple(
                Path(self.root, path)
                for path in outermost(path for path in kinds if kinds[path] == kind)
                if not self.is_lifted(path) and existing.isdisjoint(upwards(path))
            )

        found = tuple(Path(self.root, path) for path in sorted(existing))
        return Protected(found, of_kind("absent"), of_kind("link"))

    def repositories(self) -> list[str]:
        """List each `.git`, and each bare repository's `HEAD`."""
        with self.catalog.lock:
            self.catalog.refresh()
            keys = [*self.catalog.sites]
        return sorted(
            key
            for key in keys
            if (is_git_name(split(key)[1]) or split(key)[1] == "HEAD")
            and self.index.role(split(key)[0]) != "git"
            and os.path.lexists(f"{self.root}/{key}")
        )

    def _parts_not_lifted(self, path: str) -> Iterator[str]:
        """Yield a path or, if the operator allows something in it, the rest of what it holds."""
        if self.is_lifted(path):
            return
        inside = f"{fold(path)}/"
        if not any(fold(allowed).startswith(inside) for allowed in self._allowed):
            yield path
            return
        for inner, entry in self.index.entries(path):
            if split(inner)[0] == path and not entry.is_link:
                yield from self._parts_not_lifted(inner)


class Protection:
    """Tests the paths of one operation, and remembers those that would add up to a repository."""

    def __init__(self, paths: ProtectedPaths) -> None:
        self._paths = paths
        self._marks: dict[str, set[str]] = collections.defaultdict(set)

    def __contains__(self, path: str) -> bool:
        """Tell whether a path is protected. One that does not exist is taken for a file."""
        if not self._paths.covers(path):
            return False
        is_folder = os.path.isdir(f"{self._paths.root}/{path}")
        return not is_folder or self._paths.covers(path, stat.S_IFDIR)

    def refuse(self, path: str, mode: int) -> None:
        """Raise `ProtectedPathError` unless a path with this `st_mode` may be changed."""
        if self._paths.covers(path, mode):
            raise _error(
                f"{path!r} is protected, because the host runs it or takes settings from it."
            )
        if _GIT_MARK.search(fold(path)) and not self._paths.is_lifted(path):
            self._refuse_repository(path, mode)

    def refuse_redirect(self, link: str) -> None:
        """Refuse a link in the place of a folder on the way to a protected path."""
        catalog, folded = self._paths.catalog, fold(link)
        with catalog.lock:
            is_on_the_way = folded in catalog.on_the_way
            inside = [p for p in catalog.protected if beneath(p, folded)] if is_on_the_way else []
        for path in inside:
            self.refuse(path, stat.S_IFDIR)

    def _refuse_repository(self, path: str, mode: int) -> None:
        """Refuse a part of a bare repository, counting what the operation has named so far."""
        folder = "."
        for name in path.split("/"):
            if self._paths.index.role(folder) == "dependency":
                return
            mark, here = fold(name), join(folder, name)
            is_folder = here != path or stat.S_ISDIR(mode)
            marks = self._marks[folder]
            if mark in MARKS and mark not in marks and not (mark == "head" and is_folder):
                if is_git_folder(f"{self._paths.root}/{folder}", {*marks, mark}):
                    raise _error(
                        f"{here!r} is protected: with the names beside it, git takes {folder!r} "
                        "for a bare repository, and runs what its settings say."
                    )
                marks.add(mark)
            folder = here


def _error(reason: str) -> ProtectedPathError:
    return ProtectedPathError(
        f"{reason} The operator can allow changes with the project setting allow_protected_paths."
    )
