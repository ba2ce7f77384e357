"""The policy, applied to one root and to what is on its disk."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from . import _git
from ._errors import SecretPathError, raise_if_exhausted
from ._policy import (
    DEPENDENCY_FOLDERS,
    Globs,
    PathPolicy,
    beneath,
    fold,
    has_secret_name,
    is_git_name,
)
from ._protection import Protected, Protection, Tracer
from ._resolve import Resolver, join
from ._state import state_locations
from ._survey import SecretLinks, Survey

_Traced = dict[tuple[str, ...], frozenset[str]]


class Rules:
    def __init__(self, root: str, resolver: Resolver, policy: PathPolicy) -> None:
        self._root = root
        self._policy = policy
        self._lifted_secrets = Globs(resolver.relative(policy.allow_secret_paths))
        self._lifted_protection = Globs(resolver.relative(policy.allow_protected_paths))
        names = [name.rstrip("/") for name in policy.secret_names]
        state = list(resolver.relative(map(os.path.realpath, state_locations())))
        self._more_secrets = Globs(
            [
                *resolver.relative(names),
                *(f"*/{name}" for name in names if "/" not in name),
                *state,  # snapshots hold copies of secrets
            ]
        )
        self._tracer = Tracer(root, resolver, [*policy.protected_paths, *state])
        self._survey = Survey(root, state, self._is_notable)
        self._batches: dict[int, _Traced] = {}  # by thread
        self.links = SecretLinks(root, resolver, state, self._has_secret_name)

    def refresh(self) -> None:
        """Call this before an operation asks which of its paths are secret."""
        if "." not in self._policy.allow_secret_paths:
            self.links.refresh(in_batch=threading.get_ident() in self._batches)

    def is_secret(self, path: str) -> bool:
        folded = fold(path)
        secret = (
            has_secret_name(folded)
            or folded in self._more_secrets
            or folded in self.links.targets
            or (
                folded.endswith(("/config", "/config.worktree"))
                and _git.is_git_folder(os.path.dirname(f"{self._root}/{path}"))
            )
        )
        return secret and folded not in self._lifted_secrets

    def _has_secret_name(self, path: str) -> bool:
        folded = fold(path)
        secret = has_secret_name(folded) or folded in self._more_secrets
        return secret and folded not in self._lifted_secrets

    def refuse_secret(self, path: str, verb: str) -> None:
        if self.is_secret(path):
            raise secret_error(path, verb, self.links.targets.get(fold(path)))

    def secret_inodes(self) -> dict[tuple[int, int], str]:
        """Map each secret file that has a second hard link to its path."""
        inodes = {}
        for path in self.secret_files():
            try:
                found = os.stat(os.path.join(self._root, path))
            except OSError as error:
                raise_if_exhausted(error)
                continue
            if found.st_nlink > 1:
                inodes[found.st_dev, found.st_ino] = path
        return inodes

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        """Look at git's settings and the secret links once for this thread's changes."""
        self.links.expire()
        self._batches[threading.get_ident()] = {}
        try:
            yield
        finally:
            self._batches.pop(threading.get_ident(), None)

    def protection(self, path: str) -> Protection:
        """Return the rule as it stands now, for this path and all beneath it."""
        if "." in self._policy.allow_protected_paths:
            return Protection(self._root, frozenset(), self._lifted_protection)
        key = tuple(self._repositories_around(path))
        traced = self._batches.get(threading.get_ident(), {})
        # Where the operator has lifted a rule, a change can alter git's settings.
        if key not in traced or self._policy.allow_protected_paths:
            traced[key] = frozenset(map(fold, self._tracer.paths(key)))
        return Protection(self._root, traced[key], self._lifted_protection)

    def _repositories_around(self, path: str) -> Iterator[str]:
        folder = "."
        for name in path.split("/"):
            if name in DEPENDENCY_FOLDERS:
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
            lifted = fold(path) in self._lifted_protection
            if not lifted and not any(beneath(path, other) for other in kept):
                kept.append(path)
        found = [Path(self._root, path) for path in kept]
        return Protected(
            existing=tuple(p for p in found if os.path.exists(p) and not os.path.islink(p)),
            absent=tuple(p for p in found if not os.path.lexists(p)),
            links=tuple(p for p in found if os.path.islink(p)),
        )

    def _is_notable(self, folder: str, entry: os.DirEntry[str]) -> bool:
        if entry.is_dir(follow_symlinks=False):
            return is_git_name(entry.name)
        return (
            entry.name.lower() == "head"
            or is_git_name(entry.name)
            or self._has_secret_name(join(folder, entry.name))
        )

    def repositories(self) -> list[str]:
        found, unlisted = self._survey.find()
        # git can enter a folder that we cannot list.
        guesses = (join(folder, name) for folder in unlisted for name in (".git", "HEAD"))
        found += (path for path in guesses if os.path.lexists(f"{self._root}/{path}"))
        return sorted(filter(self._makes_repository, found))

    def _makes_repository(self, path: str) -> bool:
        folder, name = os.path.split(f"{self._root}/{path}")
        return is_git_name(name) or (name.lower() == "head" and _git.is_git_folder(folder))

    def secret_files(self) -> list[str]:
        found, _ = self._survey.find()
        configs = (f"{path}/config" for path in found if is_git_name(os.path.basename(path)))
        found += [path for path in configs if os.path.isfile(f"{self._root}/{path}")]
        return sorted(filter(self._has_secret_name, found))


def secret_error(path: str, verb: str, link: str | None = None) -> SecretPathError:
    what = f"is where the secret {link!r} leads" if link else "is a secret file"
    return SecretPathError(
        f"{path!r} {what}, so it cannot be {verb}. "
        "The operator can allow it with the project setting allow_secret_paths."
    )
