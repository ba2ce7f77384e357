"""The one guard of a workspace: it knows who can write, and has their changes reviewed."""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from .._git.index_file import IndexEntry
from .._names import StrPath, beneath
from .._report import Report
from ._review.ledger import Ledger
from ._review.mover import Mover
from ._review.patience import Urgency
from ._review.recovery import Recovery
from ._review.reviewer import Reviewer
from ._review.verdict import Accepted
from ._review.work_tree import WorkTree
from ._rules.catalog import is_notable
from ._rules.paths import ProtectedPaths
from ._watcher import Watcher
from ._writers.reach import MAX_JOB_MOUNTS, MAX_MOUNTS, FileTools, Reach, Writer, relative_to

_MAX_NOTES = 10
_HEARTBEAT_SECONDS = 1.0
_COMMAND = Writer()
_log = logging.getLogger("toolcall")


class Guard:
    """The watch on one program, from `ProjectGuard.watch`. Any thread may use it.

    Attributes:
        paths: The protected paths to keep read-only for the program, absolute.
    """

    def __init__(self, guard: ProjectGuard, reach: Reach, paths: tuple[Path, ...]) -> None:
        self._guard = guard
        self._reach = reach
        self.paths = paths

    def attach(self, protect: Callable[[list[str]], Iterable[StrPath]]) -> None:
        """Give the function that makes absolute paths read-only again, and returns the failures."""
        self._guard._attach(self._reach, protect)

    def sweep(self) -> tuple[str, ...]:
        """Judge what has changed, and return the sentences for the model that nobody has taken."""
        return self._guard._sweep(self._reach, is_last=False)

    def finish(self) -> tuple[str, ...]:
        """Do the same for the last time, once the program has ended.

        Where calls run in `Workspace.changing`, the sentences go to their reports instead.
        """
        return self._guard._sweep(self._reach, is_last=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()


class ProjectGuard:
    """Keeps programs from leaving anything for the host to run, and leaves the person's work alone.

    A change is the person's if no watched program could have made it. Any other is judged by what
    it would run. A piece that would start a program is set aside, and the model and the `toolcall`
    logger are told. Making a guard judges what a killed process left unjudged.
    """

    def __init__(self, paths: ProtectedPaths) -> None:
        self._paths = paths
        self._root = paths.root
        self._lock = threading.RLock()
        self._ledger = Ledger(Path(paths.root))
        self._reviewer = Reviewer(paths, self._ledger, Accepted({}, {}), self._tell)
        self._writers: list[Reach] = []
        self._staged: dict[Reach, tuple[WorkTree, dict[str, IndexEntry]]] = {}
        self._unlisted: set[str] = set()
        self._notes: dict[str, None] = {}
        self._watcher: Watcher | None = None
        self._has_reports = False
        self._has_told_of_limit = False
        self._described_at = -math.inf
        self._recovery = Recovery(paths, self._ledger, self._tell)
        self._ledger.prune()
        self._recovery.run()

    def paths(self) -> tuple[Path, ...]:
        """Return what a program that started now would get read-only."""
        if self._paths.is_off:
            return ()
        with self._lock:
            self._paths.catalog.refresh()
            return tuple(Path(self._root, path) for path in self._read_only_for(_COMMAND))

    def watch(self, writer: Writer = _COMMAND) -> Guard:
        """Start watching a program that is about to run. Call `finish` when it has ended."""
        with self._lock:
            if self._paths.is_off:
                return Guard(self, Reach(self._root, writer, ()), ())
            self._recovery.run(writer.ended)
            self._review("call")
            if not self._programs():
                self._unlisted = set(self._paths.index.unlisted())
            paths = self._read_only_for(writer)
            if writer.confinement == "mounts" and not writer.git:
                self._reviewer.saves.follow(paths)
            reach = Reach(self._root, writer, paths, self._paths.existing())
            if reach.can_forge(".git"):
                self._ledger.note_open(".git")
            if writer.git == "data":
                tree = WorkTree.around(self._root, os.fspath(writer.cwd or "."))
                self._staged.update({reach: (tree, tree.entries())} if tree else {})
            self._writers.append(reach)
            self._reviewer.saves.note_mounts(self._writers)
            self._describe()
            self._watcher = self._watcher or Watcher(self._paths.index, self._look, self._is_urgent)
            return Guard(self, reach, tuple(Path(self._root, path) for path in paths))

    @contextlib.contextmanager
    def around(self, report: Report) -> Iterator[None]:
        """Watch what a call writes by itself, and put all the waiting notes in its report."""
        if self._paths.is_off or not os.path.isdir(self._root):
            yield
            return
        tools = FileTools(self._paths)
        with self._lock:
            self._has_reports = True
            self._recovery.run()
            self._review_safely("call", quick=True, recheck=self._paths.index.is_polled)
            self._writers.append(tools)
        try:
            yield
        finally:
            with self._lock:
                self._end(tools, "call" if self._programs() else "final", quick=True)
                report.notes += self._taken_notes()

    def take_notes(self) -> list[str]:
        """Return the sentences for the model that nobody has taken, for a call with no report."""
        with self._lock:
            if self._programs():
                self._review_safely("call")
            return self._taken_notes()

    def _taken_notes(self) -> list[str]:
        notes, self._notes = [*self._notes], {}
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"There were {len(notes) - _MAX_NOTES} more protected paths."]
        return notes

    def close(self) -> None:
        """Judge for the last time. What containers write from now on is left to the next guard."""
        with self._lock:
            if self._writers:
                self._review_safely("final", recheck=True)
            # A program that the caller has not stopped stays watched until it ends.
            if any(reach.writer.ended is None for reach in self._programs()):
                return
            self._writers = self._programs()
            if self._writers:
                self._describe()
            self._ledger.close(keep_run=bool(self._writers))
            self._reviewer.accepted.is_saved = False
            self._reviewer.saves.close()
            while self._writers:
                self._writers.pop().close()
            watcher, self._watcher = self._watcher, None
        if watcher:
            watcher.stop(wait=True)

    def _read_only_for(self, writer: Writer) -> list[str]:
        """Return the paths from the root that a writer gets read-only at its start."""
        if writer.read_only is not None:
            return relative_to(self._root, writer.read_only)
        if writer.confinement == "none":
            return []
        paths = self._paths.existing()
        exposed = relative_to(self._root, writer.exposed)
        if exposed:
            paths = [path for path in paths if not any(beneath(path, e) for e in exposed)]
        frozen = relative_to(self._root, writer.frozen)
        # What was set aside is read-only for a job, so that only the person can rename it back.
        aside = sorted(self._paths.set_aside.paths()) if writer.background else []
        wanted = [*dict.fromkeys([*paths, *aside])]
        most = MAX_JOB_MOUNTS if writer.background else MAX_MOUNTS
        if len(wanted) > most:
            self._tell_of_limit(most)
        return [*dict.fromkeys([*frozen, *wanted[:most]])]

    def _tell_of_limit(self, most: int) -> None:
        """Tell the model and the operator, once, that some protected paths have no mount."""
        if not self._has_told_of_limit:
            self._has_told_of_limit = True
            said = (
                f"Only the {most} protected paths nearest the root are read-only for programs, "
                "and this project has more. In the others, a change that would start a program is "
                "set aside, but a change to a nested repository's .git cannot be undone."
            )
            self._tell(said)
            _log.warning("In %s: %s To avoid that, serve a smaller folder.", self._root, said)

    def _attach(self, reach: Reach, protect: Callable[[list[str]], Iterable[StrPath]]) -> None:
        with self._lock:
            reach.attach(protect)

    def _sweep(self, reach: Reach, *, is_last: bool) -> tuple[str, ...]:
        with self._lock:
            if reach not in self._writers:
                return ()
            if not is_last:
                self._review_safely("final", recheck=True)
                return tuple(self._taken_notes())
            self._end(reach, "final", recheck=True)
            is_in_call = any(isinstance(writer, FileTools) for writer in self._writers)
            if is_in_call or (self._has_reports and reach.writer.background):
                return ()
            return tuple(self._taken_notes())

    def _end(self, reach: Reach, urgency: Urgency, **options: bool) -> None:
        """Review with a writer for the last time, and forget it."""
        if reach not in self._writers:
            return
        try:
            reach.protect = None
            self._review_safely(urgency, **options)
            if reach in self._staged:
                self._distrust_staged(*self._staged.pop(reach))
        finally:
            self._writers.remove(reach)
            reach.close()
            if not isinstance(reach, FileTools):
                self._describe()
            if self._watcher and not self._programs():
                self._watcher.stop()
                self._watcher = None

    def _review_safely(self, urgency: Urgency, **options: bool) -> None:
        """Review after a program has run, when an error would hide what that program did."""
        if not os.path.isdir(self._root):
            self._tell("The project folder no longer exists.")
            return
        try:
            self._review(urgency, **options)
            if urgency == "final" and self._programs():
                while self._reopen_folders():
                    self._review(urgency, **options)
        except OSError as error:
            self._tell(f"Protected paths could not be checked: {error.strerror or error}.")

    def _reopen_folders(self) -> bool:
        """Open the folders that were closed while programs ran, which could hide what they left."""
        closed = {*self._paths.index.unlisted()} - self._unlisted
        self._unlisted |= closed
        for folder in closed:
            Mover(self._root).reopen(folder)
        return bool(closed)

    def _review(self, urgency: Urgency, **options: bool) -> None:
        self._reviewer.review(self._writers, urgency, **options)
        for reach in self._writers:
            if reach.is_full:
                self._tell_of_limit(len(reach.paths))

    def _look(self) -> bool:
        """Review for the watching thread, and return whether a file still waits."""
        with self._lock:
            if not self._programs():
                return False
            self._review("idle")
            is_due = time.monotonic() > self._described_at + _HEARTBEAT_SECONDS
            if is_due or not self._reviewer.accepted.is_saved:
                self._describe()
            return self._reviewer.is_waiting

    def _is_urgent(self) -> bool:
        """Give a sign of life for the resting thread, and tell whether a mount may be lost."""
        with self._lock:
            if self._programs() and time.monotonic() > self._described_at + _HEARTBEAT_SECONDS:
                self._describe()
            return self._reviewer.saves.read_events()

    def _describe(self) -> None:
        """Write down what the next guard needs, should this process be killed."""
        accepted, programs = self._reviewer.accepted, self._programs()
        if programs and not accepted.is_saved:
            self._ledger.save_accepted(accepted.files, accepted.links)
            accepted.is_saved = True
        self._ledger.save_writers([reach.describe() for reach in programs])
        self._described_at = time.monotonic()

    def _distrust_staged(self, tree: WorkTree, before: dict[str, IndexEntry]) -> None:
        """Note what the model gave git for a protected path, so that it vouches for nothing."""
        after = tree.entries()
        for name, entry in () if after is before else after.items() - before.items():
            path = os.path.relpath(tree.top / name, self._root)
            if name in before and before[name].blob == entry.blob:
                continue
            if is_notable(path) or self._paths.covers(path):
                own = self._reviewer.accepted.files.get(path)
                link = self._reviewer.accepted.links.get(path)
                data = os.fsencode(link) if link else own.data if own else None
                if data is None or not tree.is_blob(entry.blob, data):
                    self._ledger.distrust(entry.blob)

    def _programs(self) -> list[Reach]:
        return [reach for reach in self._writers if not isinstance(reach, FileTools)]

    def _tell(self, note: str) -> None:
        self._notes[note] = None
