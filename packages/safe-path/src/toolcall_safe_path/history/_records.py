"""What the history is made of: a change is a list of steps, each from one version to another."""

import enum
import stat
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from .._names import split

MAX_LISTED_PATHS = 30
MAX_LOG_BYTES = 8 << 20
"""A server's log grows between any two calls, and reading a larger one would slow each down."""


class Loss(enum.StrEnum):
    """Why a version was not kept. The values are stored, so they never change."""

    SIZE = "size"
    SPACE = "space"
    EVICTED = "evicted"
    UNREADABLE = "unreadable"
    SECRET_LINK = "secret-link"
    BUILD = "build"
    DEPENDENCY = "dependency"
    PARTIAL = "partial"
    LOG = "log"

    @property
    def reason(self) -> str:
        """The cause, in words that fit in brackets after a path."""
        return _REASONS[self]


_REASONS = {
    Loss.SIZE: "too large for the project setting undo_max_bytes",
    Loss.SPACE: "no room on the disk, or within the project setting undo_max_tree_bytes",
    Loss.EVICTED: "dropped to stay within the project setting undo_max_total_bytes",
    Loss.UNREADABLE: "could not be read",
    Loss.SECRET_LINK: "a hard link to a secret file",
    Loss.BUILD: "build output, which is not kept: build again",
    Loss.DEPENDENCY: "dependencies, which are not kept: install them again",
    Loss.PARTIAL: "only what git ignores in it",
    Loss.LOG: f"an ignored log or cache of more than {MAX_LOG_BYTES >> 20} MiB",
}


class Doubt(enum.StrEnum):
    """Why some of a change may not be the work of the call that it is listed under."""

    BACKGROUND = "background"  # Made between calls, while a job or a container ran.
    INTERRUPTED = "interrupted"  # The call's process died, so the call's end is unknown.
    SHARED = "shared"  # Another call ran at the same time.


class Version(NamedTuple):
    """A file, folder or link at one moment."""

    mode: int
    """The type and the permissions, as in `st_mode`."""
    size: int = 0
    digest: bytes = b""
    """Names a file's bytes or a link's target. It is empty for a folder."""
    loss: Loss | None = None

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder."""
        return stat.S_ISDIR(self.mode)


def same_content(one: Version | None, other: Version | None) -> bool:
    """Tell whether two versions are equal but for their permissions. None stands for absent."""
    if one is None or other is None:
        return one is other
    return stat.S_IFMT(one.mode) == stat.S_IFMT(other.mode) and one.digest == other.digest


def identical(one: Version | None, other: Version | None) -> bool:
    """Tell whether two versions are equal, permissions included."""
    return same_content(one, other) and (one and one.mode) == (other and other.mode)


@attrs.frozen
class Step:
    """What happened to one path. A version of None means that nothing was there."""

    path: str
    before: Version | None
    after: Version | None
    destination: str | None = None
    """For a move, where the path went. A move keeps no content."""
    rebuildable: bool = False
    """Whether a program can make it again, as with build output and logs."""
    undone: bool = False
    """Whether it has been taken back. A step that has not is said to be in force."""
    id: int = 0
    """Grows with each step that is stored. It is 0 before that, and so is `change`."""
    change: int = 0

    @property
    def is_folder(self) -> bool:
        """Whether nothing but a folder was there, before and after."""
        return all(version.is_folder for version in (self.before, self.after) if version)


@attrs.frozen
class Change:
    """All that one call did, or all that happened between two calls while a job ran."""

    id: int
    time: float
    """When it was made, in seconds since the epoch."""
    tool: str
    summary: str
    """The command or the paths, as the caller gave them. Mask it before you show it."""
    by_program: bool
    """Whether it was found by comparing the tree. If not, its maker named each path."""
    doubt: Doubt | None
    undoes: int | None
    """For an undo, the change that it took back."""

    @property
    def possibly_the_persons(self) -> bool:
        """Whether it may hold the person's own work, so that only its id takes it back."""
        return self.doubt in (Doubt.BACKGROUND, Doubt.INTERRUPTED)


def parents_of(path: str) -> Iterator[str]:
    """Yield the folders above a relative path, deepest first, without the root."""
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path


def printable_path(path: str) -> str:
    """Spell out the bytes of a name that are not UTF-8, which JSON cannot carry."""
    return path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def name_some(paths: Sequence[str], limit: int = 10) -> str:
    """Return the first paths for a sentence, and the number of the others."""
    named = ", ".join(f"'{printable_path(path)}'" for path in paths[:limit])
    return named if len(paths) <= limit else f"{named} and {len(paths) - limit:,} more"


def name_losses(losses: Iterable[tuple[str, Loss]]) -> str:
    """Return paths that were not kept for a sentence, grouped by the cause."""
    groups: dict[Loss, list[str]] = {}
    for path, loss in losses:
        groups.setdefault(loss, []).append(path)
    return "; ".join(f"{name_some(paths)} ({loss.reason})" for loss, paths in groups.items())


def net_steps(steps: Iterable[Step]) -> list[Step]:
    """Return one step for each path, from its first version to its last, sorted by path.

    A folder that came or went with its contents is left out, since they stand for it.
    """
    merged = _merged(steps)
    parents = {split(p)[0] for step in merged for p in (step.path, step.destination) if p}
    implied = _whole_folders(merged) & parents
    return [step for step in merged if step.path not in implied]


def outline(change: int, steps: Iterable[Step]) -> dict[str, Any]:
    """Return a result's `changes`: the id, short lists of paths, and how many `more` there are.

    In a list that would be too long, a folder that came or went stands for all that it held.
    """
    merged = _merged(steps)
    lists: dict[str, list[str]] = {"added": [], "modified": [], "deleted": []}
    for step in sorted(net_steps(merged), key=lambda step: step.rebuildable):
        slash = "/" if step.is_folder else ""
        kind = "added" if step.before is None else "modified" if step.after else "deleted"
        lists[kind].append(step.path + slash)
        if step.destination:
            lists["added"].append(step.destination + slash)
    result: dict[str, Any] = {"id": change}
    folders, more = _whole_folders(merged), 0
    for kind, paths in lists.items():
        listed = _by_folder(paths, folders) if len(paths) > MAX_LISTED_PATHS else paths
        result[kind] = [printable_path(path) for path in listed[:MAX_LISTED_PATHS]]
        more += len(listed[MAX_LISTED_PATHS:])
    return result | {"more": more} if more else result


def _merged(steps: Iterable[Step]) -> list[Step]:
    merged: dict[str, Step] = {}
    for step in steps:
        first = merged.get(step.path)
        merged[step.path] = attrs.evolve(step, before=first.before) if first else step
    return [merged[path] for path in sorted(merged)]


def _whole_folders(steps: list[Step]) -> set[str]:
    """Return the folders that were made or deleted."""
    return {s.path for s in steps if s.is_folder and not (s.destination or (s.before and s.after))}


def _by_folder(paths: list[str], folders: set[str]) -> list[str]:
    """Replace the paths that lie in some of these folders by the outermost one."""
    tops = ([f"{parent}/" for parent in parents_of(path) if parent in folders] for path in paths)
    return [*dict.fromkeys(top[-1] if top else path for path, top in zip(paths, tops, strict=True))]
