"""Undo what a sandbox cannot prevent: a protected path that did not exist before."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._report import Report
    from .._root import Root

_MAX_NOTES = 10
_ALLOW = "The operator can allow it with the project setting allow_protected_paths."


class Guard:
    """Notes a project's protected paths now, so that `finish` can tell which ones are new.

    Attributes:
        paths: The protected paths that exist, absolute. Keep them read-only meanwhile.
    """

    def __init__(self, root: "Root") -> None:
        self._root = root
        before = root.protected()
        self.paths = before.existing
        self._absent = before.absent
        self._links = {link: _target(link) for link in before.links}
        self._parents = {path: _identity(path.parent) for path in self.paths}
        self._known = {_identity(path) for path in self.paths} - {None}

    def finish(self) -> tuple[str, ...]:
        """Move each new protected path aside. Return a sentence for the model about each."""
        if not self._root.path.is_dir():
            return ("The project folder no longer exists.",)
        notes = [self._move_aside(path) for path in self._planted()]
        for link, target in self._links.items():
            if target and _target(link) != target:
                notes.append(self._restore(link, target))
        try:
            notes += map(self._move_aside, self._new_repositories())
        except OSError as error:
            notes.append(f"The project could not be checked for a new .git: {error.strerror}.")
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"There were {len(notes) - _MAX_NOTES} more protected paths."]
        return tuple(notes)

    def _planted(self) -> Iterator[Path]:
        for path in (*self._absent, *self.paths, *self._links):
            folder = self._root.path
            for name in path.relative_to(folder).parts:
                if not os.access(folder, os.R_OK | os.X_OK):
                    _reopen(folder)
                folder /= name
                if folder in self._links or not os.path.lexists(folder):
                    break
                # A link on the way would lead the host to some other folder's content.
                if self._is_new(path) if folder == path else os.path.islink(folder):
                    yield folder
                    break

    def _is_new(self, path: Path) -> bool:
        if path not in self._parents:
            return True
        # A read-only path goes along when its folder is renamed, which frees its name. In the
        # same folder as before, only the user can have replaced it.
        return _identity(path.parent) != self._parents[path] and not self._is_known(path)

    def _new_repositories(self) -> Iterator[Path]:
        old = (*self.paths, *self._links)
        for git in self._root.repositories():
            path = self._root.path / git
            if any(map(path.is_relative_to, old)) or self._is_known(path):
                continue
            # Not being able to tell must not keep this one, or those after it, in place.
            with contextlib.suppress(OSError):
                if not self._root.is_protected(git):
                    continue
            yield path

    def _is_known(self, path: Path) -> bool:
        return _identity(path) in self._known

    def _move_aside(self, path: Path) -> str:
        name = path.relative_to(self._root.path)
        try:
            try:
                moved = self._root.move_aside(name)
            except PermissionError:
                _reopen(self._root.resolve(name.parent))
                moved = self._root.move_aside(name)
        except OSError as error:
            return (
                f"The command created the protected path {name}, and it could not be moved aside "
                f"({error.strerror or error}). Tell the user to remove it before anything runs it."
            )
        return f"{name} is protected, so the new one was moved aside to {moved}. {_ALLOW}"

    def _restore(self, link: Path, target: str) -> str:
        name = link.relative_to(self._root.path)
        note = self._move_aside(link) if os.path.lexists(link) else f"{name} is protected."
        try:
            os.symlink(target, self._root.resolve(name.parent) / name.name)
        except OSError as error:
            return f"{note} Its link could not be put back: {error.strerror or error}."
        return f"{note} The link that stood there was put back."


class ProjectGuard:
    """Keeps a workspace's protected paths while programs run."""

    def __init__(self, root: "Root") -> None:
        self._root = root

    @contextlib.contextmanager
    def around(self, report: "Report") -> Iterator[None]:
        """Judge what one call did to protected paths, and add notes to its report."""
        guard = Guard(self._root)
        try:
            yield
        finally:
            report.notes += guard.finish()


def _reopen(folder: Path) -> None:
    """A program may close a folder behind it, to keep what it planted in place."""
    with contextlib.suppress(OSError):
        if stat.S_ISDIR(mode := folder.lstat().st_mode):
            folder.chmod(mode | stat.S_IRWXU)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _target(link: Path) -> str | None:
    return os.readlink(link) if os.path.islink(link) else None
