"""Work out and check all that an undo will do, before it writes anything."""

import collections
import errno
import itertools
import os
import stat
from collections.abc import Sequence

import attrs

from .._errors import ProtectedPathError
from .._names import fold, join, split
from .._root import Root
from ._disk import Reader, can_be_kept, unkept
from ._journal import Journal
from ._records import Change, Loss, Step, Version, identical, name_some, parents_of, same_content
from ._selection import UndoError


@attrs.frozen
class UndoRules:
    """The views of a root whose rules an undo obeys when it writes, deletes or moves a path."""

    writing: Root
    deleting: Root
    moving: Root


class UndoPlan:
    """The steps that lead from the project as it is to the project as it was.

    What they would destroy is stored on the way, so build it inside a transaction.

    Attributes:
        steps: For each path to change, the step from what it holds now to what it held.
        move: The step that moves something back, with the root that may do so.
        settled: The paths that will be as they were, whether that takes a step or not.
        conflicts: The paths that have changed since.
        lost: The paths whose earlier version was not kept.
        protected: The paths that no undo may touch.
        occupied: New folders that stay because they hold other things, and logs that have grown.
        unsaved: Files that stay, because what they hold now cannot be kept.
        stored: The digests of all that was stored.
    """

    def __init__(self, reader: Reader, journal: Journal, rules: UndoRules, max_bytes: int) -> None:
        self._reader = reader
        self._journal = journal
        self._contents = journal.contents
        self._rules = rules
        self._max_bytes = max_bytes
        self._respelled: set[str] = set()  # Paths that differ from another only in case.
        self._unkept: set[bytes] = set()  # The digests of earlier versions that were not kept.
        self._begun: set[str] = set()  # Paths at which an undo may have been killed.
        self.steps: dict[str, Step] = {}
        self.move: tuple[Step, Root] | None = None
        self.settled: set[str] = set()
        self.conflicts: list[str] = []
        self.lost: list[tuple[str, Loss]] = []
        self.protected: list[str] = []
        self.occupied: list[str] = []
        self.unsaved: list[str] = []
        self.stored: list[bytes] = []

    def build(self, change: Change, steps: Sequence[Step], *, revives: bool) -> None:
        """Plan to take back steps of a change, given oldest first.

        Args:
            change: The change.
            steps: Those of its steps that are meant.
            revives: Whether a file that has been deleted since comes back, or is a conflict.
        """
        by_path: dict[str, list[Step]] = {}
        for step in steps:
            if step.destination:
                self._add_move(step, step.destination)
            else:
                by_path.setdefault(step.path, []).append(step)
        spellings = collections.Counter(map(fold, by_path))
        self._respelled = {path for path in by_path if spellings[fold(path)] > 1}
        # A file that was not kept may live on under a new name.
        self._unkept = {s.before.digest for s in steps if s.before and s.before.loss} - {b""}
        self._begun = self._journal.paths_begun(change.id)
        # Whatever lies in a folder that a later change has moved away must wait for that move.
        moved = {move.path for move in self._journal.moves_after(steps[-1].id)}
        for path in sorted(by_path, key=split):
            if moved and not moved.isdisjoint([path, *parents_of(path)]):
                self.conflicts.append(path)
            else:
                self._add(by_path[path], revives)
        self._check_rules(skips_protected=change.by_program)
        self._keep_occupied_folders()
        self._add_parents(change.id)
        self._check_permissions()

    def _add(self, steps: list[Step], revives: bool) -> None:
        """Plan for one path, given the change's steps at it.

        Three versions count: `wanted` from before the change, `left` by it, and `now`.
        """
        path, wanted, left = steps[0].path, steps[0].before, steps[-1].after
        if wanted and wanted.loss is Loss.PARTIAL:
            self.lost.append((path, wanted.loss))
        elif wanted and not self._can_restore(wanted, left):
            self.lost.append((path, wanted.loss or Loss.EVICTED))
            if not (wanted.is_folder and left):
                return
            wanted = None
        status = self._reader.status(path)
        if status and path in self._respelled and not self._is_spelled(path):
            status = None
        now = self._present(path, status, wanted, left)
        if now and now.is_folder and path in self._begun and _same_type(now, wanted):
            left = now  # An undo sets a folder's permissions after it has made the folder.
        if now and wanted and _same_type(now, wanted):
            # Permissions that the change did not touch stay as they are now.
            if not _same_type(wanted, left) or (left and left.mode == wanted.mode):
                wanted = wanted._replace(mode=now.mode)
            elif left and now.mode not in (left.mode, wanted.mode):
                self._refuse(steps[0])
                return
        if identical(now, wanted):
            self.settled.add(path)
            return

        if status is None:
            # An undo that was killed between removing one type and making another leaves nothing.
            is_as_left = revives or not _same_type(wanted, left)
        else:
            is_unread = left is not None and left.digest == unkept(status, Loss.SIZE).digest
            is_as_left = same_content(now, left) or (is_unread and _same_type(now, left))
        # Between two steps of one change, another change may have had its turn.
        is_unbroken = all(same_content(a.after, b.before) for a, b in itertools.pairwise(steps))
        if not (is_as_left and is_unbroken):
            self._refuse(steps[0])
        elif now and not same_content(now, wanted) and self._is_last_copy(now, left):
            self.unsaved.append(path)
        else:
            self.steps[path] = Step(path, now, wanted, rebuildable=steps[0].rebuildable)
            self.settled.add(path)

    def _is_spelled(self, path: str) -> bool:
        """Tell whether the disk has this very spelling, and not just one in another case."""
        parts = map(split, (path, *parents_of(path)))
        return all(name in self._reader.names_in(folder) for folder, name in parts)

    def _is_last_copy(self, now: Version, left: Version | None) -> bool:
        """Tell whether a file holds content that would be gone for good if it were replaced."""
        if now.loss:
            return now.loss is not Loss.SECRET_LINK  # That content has the secret's name too.
        return bool(left and left.digest in self._unkept and not self._contents.has(left.digest))

    def _can_restore(self, wanted: Version, left: Version | None) -> bool:
        if wanted.is_folder:
            return not wanted.loss
        return same_content(wanted, left) or self._contents.has(wanted.digest)

    def _present(
        self, path: str, status: os.stat_result | None, wanted: Version | None, left: Version | None
    ) -> Version | None:
        """Store what a path holds now, and return that version."""
        if status is None:
            return None
        if not can_be_kept(status.st_mode):
            return unkept(status, Loss.UNREADABLE)
        now = self._reader.keep(path, status, self._max_bytes)
        self.stored.append(now.digest)
        # To take back a change of permissions alone, the file need not be readable.
        if left and now.loss and same_content(wanted, left) and _same_type(now, left):
            return left._replace(mode=now.mode)
        return now

    def _refuse(self, step: Step) -> None:
        # A log that has grown since must not stand in the way of all the rest.
        if step.rebuildable and not step.is_folder:
            self.occupied.append(step.path)
        else:
            self.conflicts.append(step.path)

    def _add_move(self, step: Step, destination: str) -> None:
        source, status = step.path, self._reader.status(destination)
        if status is None:
            if self._reader.status(source) is None:
                raise UndoError("conflict", f"It was moved to {destination!r}, and is gone there.")
            self.settled.add(source)
            return
        root, version = self._rules.moving, Version(status.st_mode)
        if step.before and step.before.digest and stat.S_ISREG(status.st_mode):
            version = self._reader.keep(destination, status, self._max_bytes)
            if same_content(version, step.before):
                # It has a secret's name, but holds only what it held under an ordinary one.
                root.check_new([(source, status.st_mode)])
                root.check_new([(destination, status.st_mode)])
                root = root.trusted
        try:
            root.move(destination, source, parents=True, dry_run=True)
        except FileExistsError:
            raise UndoError("conflict", changed_since([source], step.change)) from None
        self.move = Step(destination, version, None, source), root
        self.settled.add(source)

    def _check_rules(self, *, skips_protected: bool) -> None:
        """Check all paths at once, which is quick, and one by one only if some are protected."""
        try:
            self._rules.deleting.check_new(self._removals())
            self._rules.writing.check_new(self._arrivals())
        except ProtectedPathError:
            self._check_each(skips_protected=skips_protected)
            # Some names are harmless one by one, but together make a bare repository.
            self._rules.writing.check_new(self._arrivals())

    def _arrivals(self) -> list[tuple[str, int]]:
        return sorted((path, step.after.mode) for path, step in self.steps.items() if step.after)

    def _removals(self) -> list[tuple[str, int]]:
        return sorted((p, s.before.mode) for p, s in self.steps.items() if s.before and not s.after)

    def _check_each(self, *, skips_protected: bool) -> None:
        checks = [(self._rules.deleting, entry) for entry in self._removals()]
        checks += [(self._rules.writing, entry) for entry in self._arrivals()]
        for root, (path, mode) in checks:
            try:
                root.check_new([(path, mode)])
            except ProtectedPathError:
                # A program cannot write there, so this was the person's work during its call.
                if not skips_protected:
                    raise
                self.protected.append(path)
                self._drop(path)

    def _keep_occupied_folders(self) -> None:
        """Drop the removal of each folder that would not be empty by then."""
        moved = self.move[0].path if self.move else None
        for path, step in sorted(self.steps.items(), reverse=True):
            if not (step.before and step.before.is_folder) or _same_type(step.before, step.after):
                continue
            inside = (join(path, name) for name in self._reader.names_in(path))
            if any(p != moved and (p not in self.steps or self.steps[p].after) for p in inside):
                self._drop(path)
                (self.conflicts if step.after else self.occupied).append(path)

    def _add_parents(self, change: int) -> None:
        """Plan the missing folders above all that comes back."""
        arrivals = [path for path, _ in self._arrivals()]
        if self.move and self.move[0].destination:
            arrivals.append(self.move[0].destination)
        folders: dict[str, Version | None] = {".": Version(stat.S_IFDIR | 0o755)}
        for path in sorted(arrivals):
            is_known = split(path)[0] in folders
            for parent in () if is_known else reversed([*parents_of(path)]):
                if parent not in folders:
                    folders[parent] = self._folder_at(parent, folders[split(parent)[0]])
            if folders[split(path)[0]] is None:
                if path not in self.steps:
                    raise UndoError("conflict", changed_since([split(path)[0]], change))
                self._drop(path)
                self.conflicts.append(path)

    def _folder_at(self, path: str, above: Version | None) -> Version | None:
        """Return the folder that will be at a path, or None if something else is in the way."""
        if above is None:
            return None
        if path in self.steps:
            version = self.steps[path].after
        else:
            status = self._reader.status(path)
            version = Version(status.st_mode if status else above.mode)
            if status is None:
                self.steps[path] = Step(path, None, version)
        return version if version and version.is_folder else None

    def _check_permissions(self) -> None:
        for path, step in sorted(self.steps.items()):
            folder = split(path)[0]
            if folder in self.steps or same_content(step.before, step.after):
                continue
            if not self._reader.can_change(path):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), folder)

    def _drop(self, path: str) -> None:
        del self.steps[path]
        self.settled.discard(path)


def changed_since(paths: Sequence[str], change: int) -> str:
    """Return the message that refuses to undo a change for these paths."""
    verb = "has" if len(paths) == 1 else "have"
    return (
        f"{name_some(sorted(paths))} {verb} changed since change {change}, and undo would destroy "
        "that newer work. Nothing was changed."
    )


def _same_type(one: Version | None, other: Version | None) -> bool:
    return bool(one and other and stat.S_IFMT(one.mode) == stat.S_IFMT(other.mode))
