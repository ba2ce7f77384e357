"""Which paths of one root are secret: by their name, or by a link that has such a name."""

import functools
import os
import stat
from collections.abc import Iterable, Iterator

from .._access.resolve import Resolver
from .._errors import SecretPathError, raise_if_exhausted
from .._git.repository import is_git_folder
from .._names import Globs, fold
from .._policy import PathPolicy
from ..tree import Index, Selection
from ._file_names import Kind, has_secret_name, is_settings_name


class SecretPaths:
    """The secret rule of one root and policy.

    Args:
        state: The folders inside the root where copies of secrets are kept.
    """

    def __init__(
        self,
        root: str,
        resolver: Resolver,
        policy: PathPolicy,
        state: Iterable[str],
        index: Index,
    ) -> None:
        self._root = root
        self._resolver = resolver
        self._index = index
        self._is_off = "." in policy.allow_secret_paths
        self._lifted = Globs(resolver.relative(policy.allow_secret_paths))
        names = [name.rstrip("/") for name in policy.secret_names]
        at_any_depth = (f"*/{name}" for name in names if "/" not in name)
        self._added = Globs([*resolver.relative(names), *at_any_depth, *state])
        self._version = -1
        self._links: list[str] = []
        self._inodes: dict[int, str] = {}
        self._targets: dict[str, str] = {}  # A folded path, and the link that makes it secret.

    @functools.cached_property
    def selection(self) -> Selection:
        """The files and links with a secret's name, outside dependency folders."""
        return self._index.select(
            lambda path, entry: not entry.is_folder and self.has_secret_name(path)
        )

    def refresh(self) -> None:
        """Call this before an operation asks which of its paths are secret."""
        if self._is_off:
            return
        index = self._index
        index.refresh(quick=True)
        version = self.selection.version
        if version != self._version:
            # A file with several secret names is known by the last, so the stricter ones go last.
            paths = sorted(
                self.selection.paths(), key=lambda path: not is_settings_name(fold(path))
            )
            entries = [(path, index.get(path)) for path in paths]
            self._links = [path for path, entry in entries if entry and entry.is_link]
            self._inodes = {entry.inode: path for path, entry in entries if entry and entry.is_file}
            self._version = version
        # A link further on the way can change under any name, so each is followed anew.
        if self._links or self._targets:
            self._targets = {fold(to): link for link in self._links for to in self._follow(link)}

    def has_secret_name(self, path: str) -> bool:
        """Tell whether a path is secret by its spelling alone."""
        folded = fold(path)
        return (has_secret_name(folded) or folded in self._added) and folded not in self._lifted

    def is_secret(self, path: str) -> bool:
        """Tell whether a resolved path is secret, as of the last refresh."""
        folded = fold(path)
        secret = (
            has_secret_name(folded)
            or folded in self._added
            or folded in self._targets
            or (
                folded.endswith(("/config", "/config.worktree"))
                and is_git_folder(os.path.dirname(f"{self._root}/{path}"))
            )
        )
        return secret and folded not in self._lifted

    def is_lifted(self, path: str) -> bool:
        """Tell whether the operator's allow_secret_paths covers the path."""
        return fold(path) in self._lifted

    def kind(self, path: str) -> Kind:
        """Tell whether a resolved path is secret and, if so, whether it has a masked view."""
        if not self.is_secret(path):
            return "ordinary"
        folded = fold(path)
        if folded in self._added:  # Nothing is known of its format.
            return "closed"
        if not has_secret_name(folded) and folded in self._targets:
            folded = fold(self._targets[folded])
        return "settings" if is_settings_name(folded) and folded not in self._added else "closed"

    def refuse(self, path: str, verb: str) -> None:
        """Raise `SecretPathError` if the path is secret. `verb` completes "it cannot be"."""
        if self.is_secret(path):
            raise secret_error(path, verb, self._targets.get(fold(path)))

    def other_name(self, status: os.stat_result) -> str | None:
        """Return the secret path that is a hard link to this file, if there is one."""
        if status.st_nlink == 1:
            return None
        suspects = [self._inodes[status.st_ino]] if status.st_ino in self._inodes else []
        for path in suspects + self._links:
            try:
                if os.path.samestat(status, os.stat(f"{self._root}/{path}")):
                    return path
            except OSError as error:
                raise_if_exhausted(error)
        return None

    def files(self) -> list[str]:
        """List the files and links with a secret's name, outside dependency folders."""
        self._index.refresh()
        # It names branches and commits. A token in one of its URLs is masked like any other.
        return sorted(p for p in self.selection.paths() if not p.endswith("/FETCH_HEAD"))

    def _follow(self, link: str) -> Iterator[str]:
        """Yield the file that a link leads to, and each link whose removal would uncover it."""
        try:
            with self._resolver.locate(link) as at:
                found = at.find()
        except OSError as error:
            raise_if_exhausted(error)
            return
        if not (found and stat.S_ISDIR(found.st_mode)):  # `.env` can be a virtual environment.
            yield from (at.path, *at.links[1:])


def secret_error(path: str, verb: str, link: str | None = None) -> SecretPathError:
    what = f"is where the secret {link!r} leads" if link else "is a secret file"
    return SecretPathError(
        f"{path!r} {what}, so it cannot be {verb}. "
        "The operator can allow it with the project setting allow_secret_paths."
    )
