"""Decide whose work a difference in the tree is.

Nothing tells which process wrote a file. So the tree is compared whenever a call or a job begins
or ends, and what differs is put down to whatever was running since the last comparison:

- To nobody if nothing was. That is the person's work, and it is not recorded.
- To the call, if one was. Of several it is the one that is ending, or else the latest.
- To a change of its own if only jobs were. That may also be the person's work.

What is running is in the store, so this holds across processes, and after a kill.
"""

import contextlib
from collections.abc import Callable, Collection
from typing import NamedTuple

from .._lock import LiveFile
from .._root import Root
from ._journal import Journal, storable
from ._records import Doubt, Step, parents_of
from ._settings import UndoPolicy
from ._tree_copy import TreeCopy


class Activity(NamedTuple):
    """A call or a job that has begun."""

    name: str
    is_job: bool
    tool: str
    summary: str
    change: int | None
    """The call's change, once it has a step."""
    shared: int | None
    """The latest change that got steps while this call and another were both running."""


class Activities:
    """The calls and jobs of one project. The caller holds the store's lock.

    Attributes:
        unreported: The changes that jobs made between calls, until a result has named them.
    """

    def __init__(self, root: Root, journal: Journal, policy: UndoPolicy) -> None:
        self._index = root.index
        self._journal = journal
        self._store = journal.store
        self._tree = TreeCopy(root, journal, policy)
        self.unreported: list[int] = []

    def begin(
        self,
        tool: str,
        summary: str,
        *,
        is_job: bool = False,
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> LiveFile:
        """Keep the tree as it is, and note that something can change it from now on.

        If the result is closed without `end`, the activity counts as interrupted.
        """
        self._compare(cancelled=cancelled, progress=progress)
        with contextlib.ExitStack() as stack:
            live = LiveFile(self._store.folder / "running")
            stack.callback(live.close)
            values = (live.path.name, is_job, tool, storable(summary))
            self._store.run("INSERT INTO activities VALUES (?, ?, ?, ?, NULL, NULL)", *values)
            stack.pop_all()
        return live

    def end(
        self, live: LiveFile, progress: Callable[[str], object] | None = None
    ) -> Activity | None:
        """Record what changed, and return the activity. None means that the store was replaced."""
        name = live.path.name
        self._compare(ending=name, progress=progress)
        ended = next((activity for activity in self._all() if activity.name == name), None)
        with self._store.transaction():
            if ended and ended.change:
                self._forget_installed(ended.change)
            self._remove(name)
        return ended

    def catch_up(self, ours: Collection[str] = ()) -> None:
        """Record what running calls and jobs have changed so far. With none, this does nothing.

        `ours` are paths that were just changed on record. They and all beneath them are left out.
        """
        if self._store.one("SELECT 1 FROM activities"):
            self._compare(ours=frozenset(ours))

    def _forget_installed(self, change: int) -> None:
        """Drop the steps that added installed packages.

        An installer writes its record last, so a comparison during the call took them for sources.
        """
        added = (step for step in self._journal.steps(change) if step.before is None)
        self._journal.remove([s for s in added if self._index.role(s.path) == "dependency"])

    def _all(self) -> list[Activity]:
        return [
            Activity(*row) for row in self._store.run("SELECT * FROM activities ORDER BY rowid")
        ]

    def _remove(self, name: str) -> None:
        change = self._store.one("SELECT change FROM activities WHERE name = ?", name)
        self._store.run("DELETE FROM activities WHERE name = ?", name)
        if change:
            self._journal.drop_if_empty(change)

    def _compare(
        self,
        ending: str | None = None,
        ours: frozenset[str] = frozenset(),
        cancelled: Callable[[], bool] | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        """Update the copy of the tree, and record what differs under whatever was running."""
        running = self._all()
        folder = self._store.folder / "running"
        dead = [a for a in running if LiveFile.read(folder / a.name) is None]
        calls = [a for a in running if not a.is_job]
        owner = max(reversed(calls), key=lambda a: (a.name == ending, a not in dead), default=None)
        change = owner.change if owner else None

        def record(steps: list[Step]) -> None:
            nonlocal change
            if ours:
                steps = [s for s in steps if ours.isdisjoint([s.path, *parents_of(s.path)])]
            # A server's log would otherwise make a change between any two calls.
            if owner is None:
                steps = [step for step in steps if not step.rebuildable]
            if not steps:
                return
            if change:
                self._journal.extend(change, steps)
            else:
                change = self._begin_change(owner, running)
                self._journal.add(change, steps)
            if len(calls) > 1:
                self._journal.set_doubt(change, Doubt.SHARED)
                self._store.run("UPDATE activities SET shared = ? WHERE NOT is_job", change)
            if owner in dead:
                self._journal.set_doubt(change, Doubt.INTERRUPTED)

        self._tree.update(record if running else None, cancelled, progress)
        for activity in dead:
            self._remove(activity.name)
        if change and owner is None:
            self.unreported = [*self.unreported[-2:], change]

    def _begin_change(self, call: Activity | None, running: list[Activity]) -> int:
        if call is None:
            jobs = "; ".join(dict.fromkeys(job.summary for job in running))
            return self._journal.begin("", jobs, by_program=True, doubt=Doubt.BACKGROUND)
        change = self._journal.begin(call.tool, call.summary, by_program=True)
        self._store.run("UPDATE activities SET change = ? WHERE name = ?", change, call.name)
        return change
