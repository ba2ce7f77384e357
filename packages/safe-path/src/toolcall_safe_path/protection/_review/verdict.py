"""Decide whether one changed file stays. Nothing here changes the disk.

A file does not say who wrote it. So it stays if no program could have written it, if it starts
nothing new, or if something that no program could forge vouches for it.
"""

import enum
import math
import os
import time
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._names import beneath, split, upwards
from .._rules.judges import GIT_POINTER, MANAGED_HOOKS, Judge
from .._rules.paths import ProtectedPaths
from .._rules.sites import Link, Source
from .._writers.reach import Reach
from .ledger import Ledger
from .versions import Stamp, Version, is_same
from .work_tree import WorkTree, comes_with_git

# A hook manager sets `core.hooksPath`, and fills that folder a moment later.
_INSTALL_SECONDS = 2.0
_GIT_COMMAND_NS = 5_000_000_000
_MAX_EARLIER = 20


class Verdict(enum.Enum):
    """What becomes of a change."""

    PERSONS = "It is the person's own."
    HARMLESS = "It may be a program's, but starts nothing new."
    WAIT = "Git is at work, and may vouch for it in a moment."
    SET_ASIDE = "It would start a program, and nothing vouches for it."


class Change(NamedTuple):
    """A file that differs from what was last accepted.

    Attributes:
        key: The path under which the host opens it.
        source: How the host gets there and reads it.
        before: The accepted version, or None if it is new.
        now: What it holds.
        made_ns: When the last of the file and its new links changed.
        new_links: The links on the way that were not there before.
        suspects: The writers that could have made the change.
        is_rewritten: The person deleted the mounted file, and then it was written exactly once.
        since: When the file was first found changed, by `time.monotonic`.
    """

    key: str
    source: Source
    before: Version | None
    now: Version
    made_ns: int
    new_links: Sequence[Link]
    suspects: Sequence[Reach]
    is_rewritten: bool
    since: float

    @property
    def waited(self) -> float:
        """The seconds for which it has had no verdict."""
        return time.monotonic() - self.since

    @property
    def new_pieces(self) -> set[str]:
        """What it would start that the accepted version would not."""
        judge = self.source.judge
        return self.now.pieces(judge) - (self.before.pieces(judge) if self.before else set())

    @property
    def was_read_only(self) -> bool:
        """Whether the file existed under a mount, which someone has since taken away."""
        return bool(self.before) and all(s.was_read_only(self.now.real) for s in self.suspects)


class Accepted:
    """What is known to be the person's, or harmless.

    Attributes:
        files: The current version of each file that could start a program.
        links: The links that lead to those files, with their targets.
        earlier: The digests of the last versions of each file, which a `git stash` can bring back.
        configured_at: When the person last changed git's settings, by `time.monotonic`.
        is_saved: Whether the ledger has all this.
    """

    def __init__(self, files: dict[str, Version], links: dict[str, str]) -> None:
        self.files = files
        self.links = links
        self.earlier: dict[str, list[str]] = {}
        self.configured_at = -math.inf
        self.is_saved = False

    def put(self, key: str, version: Version | None) -> None:
        """Accept a version of a file, or that it is gone."""
        before = self.files.pop(key, None)
        if version:
            self.files[key] = version
        if not is_same(before, version):
            self.is_saved = False
            if before:
                self.earlier[key] = [*self.earlier.get(key, ())[-_MAX_EARLIER:], before.digest]


class Evidence:
    """Weighs the changes of one review.

    Args:
        paths: The protected rule.
        ledger: The decisions that the project's guards share.
        writers: All that can write now.
        accepted: What there was before.
        gone: The status of each accepted file that has just vanished.
    """

    def __init__(
        self,
        paths: ProtectedPaths,
        ledger: Ledger,
        writers: Sequence[Reach],
        accepted: Accepted,
        gone: Container[Stamp],
    ) -> None:
        self._paths = paths
        self._ledger = ledger
        self._writers = writers
        self._accepted = accepted
        self._gone = gone

    def weigh(self, change: Change, *, patience: float) -> Verdict:
        """Return the verdict on a change. Git is waited for up to `patience` seconds."""
        runs = self._would_run(change)
        if not runs and not change.was_read_only:
            return Verdict.HARMLESS
        tree = self.trusted_tree(change.key)
        # The lock is looked at first, so the index that is read is at least as new as the file.
        is_busy = bool(tree and change.waited < patience and tree.is_busy(patience))
        if (tree and self._is_tracked(tree, change)) or self._is_known(change):
            return Verdict.PERSONS
        if is_busy:
            return Verdict.WAIT
        return Verdict.SET_ASIDE if runs else Verdict.HARMLESS

    def trusted_tree(self, path: str) -> WorkTree | None:
        """Return the repository around a path, unless project code could have written its index."""
        tree = WorkTree.around(self._paths.root, split(path)[0])
        if tree is None or self._paths.index.role(path) == "git":
            return None
        # A program that may write hooks, or has no sandbox, has no need to forge anything.
        if self._paths.is_lifted(f"{tree.git_dir}/hooks/pre-commit"):
            return tree
        trusted = all(
            reach.writer.confinement == "none"
            or (reach.writer.git == "checkout" and not self._ledger.was_open(tree.git_dir))
            or reach.cannot_change(tree.git_dir)
            for reach in self._writers
        )
        return tree if trusted else None

    def _would_run(self, change: Change) -> bool:
        source = change.source
        if source.judge is GIT_POINTER:
            # A git folder in the root is judged itself. One that is not there could be anywhere,
            # since a path such as /proc/self/cwd leads each process to another place.
            target = source.target or "."
            is_safe = os.path.isdir(target) and not any(s.can_forge(target) for s in self._writers)
            return os.path.isabs(target) and not is_safe
        if change.was_read_only and _is_newly_broken(source.judge, change):
            return True
        return bool(change.new_pieces) and not self._is_dormant(change)

    def _is_dormant(self, change: Change) -> bool:
        """Tell whether a file is for a hook manager that has no hook in its repository."""
        home = change.source.home
        # In the root, the person's next install may bring the hook.
        if change.source.judge is not MANAGED_HOOKS or home == ".":
            return False
        tree = WorkTree.around(self._paths.root, home)
        if tree is None:
            return True
        if tree.top == Path(self._paths.root, home):
            return not tree.has_hook_of("")
        # Only prek looks for its files below the top of the repository.
        is_preks = "pre-commit-config" in change.key or "prek" in change.key
        return not (is_preks and tree.has_hook_of("prek"))

    def _is_tracked(self, tree: WorkTree, change: Change) -> bool:
        def has(path: str, data: bytes | None) -> bool:
            entry = tree.entry(path)
            if entry is None or data is None or self._ledger.is_distrusted(entry.blob):
                return False
            return tree.is_blob(entry.blob, data)

        real = change.now.real
        # An older index may have been forged while an earlier program could write the repository.
        index_later_ns = tree.written_ns - change.made_ns
        if index_later_ns < 0:
            return False
        # A conflict, or a stash that comes back, is git's work although the index has other text.
        if change.is_rewritten and tree.entry(real) and index_later_ns < _GIT_COMMAND_NS:
            return True
        is_safe = all(suspect.cannot_change(real) for suspect in change.suspects)
        return all(has(link, os.fsencode(target)) for link, target in change.new_links) and (
            (is_safe and bool(change.new_links))
            or (not os.path.isabs(real) and has(real, change.now.data))
        )

    def _is_known(self, change: Change) -> bool:
        """Tell whether the person has had this very content before, here or in a like place."""
        now, home = change.now, change.source.home
        if now.digest in self._accepted.earlier.get(change.key, ()):
            return True
        if not change.new_links and self._ledger.decision(now):
            return True
        # Only a move of its folder leaves a file's status as it was. What reaches the root that way
        # was not meant for it, and a hook manager's file may have been harmless only where it was.
        if now.stamp in self._gone and home != "." and change.source.judge is not MANAGED_HOOKS:
            return True
        return (
            self._is_copy_of_the_projects(change)
            or self._is_being_installed(now.real)
            or comes_with_git(self._paths.root, now)
        )

    def _is_copy_of_the_projects(self, change: Change) -> bool:
        """Tell whether a clone or a work tree of the project has the same file as the root."""
        folders = upwards(change.source.home)
        top = next((f for f in folders if os.path.lexists(f"{self._paths.root}/{f}/.git")), ".")
        key = change.key.removeprefix(f"{top}/")
        own = self._accepted.files.get(key)
        digests = [*self._accepted.earlier.get(key, ()), *([own.digest] if own else ())]
        return top != "." and change.now.digest in digests

    def _is_being_installed(self, path: str) -> bool:
        """Tell whether a hook is in a folder that the person has just named in git's settings."""
        since = time.monotonic() - _INSTALL_SECONDS
        with self._paths.catalog.lock:
            return self._accepted.configured_at > since and any(
                beneath(path, folder) and named > since
                for folder, named in self._paths.catalog.new_hook_folders.items()
            )


def _is_newly_broken(judge: Judge, change: Change) -> bool:
    before = change.before
    return judge.is_broken(change.now.text) and not (before and judge.is_broken(before.text))
