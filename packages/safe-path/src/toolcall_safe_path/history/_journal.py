"""The list of changes and their steps."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from ._contents import Contents
from ._records import Change, Doubt, Loss, Step, Version, identical
from ._store import Store

MAX_SUMMARY_CHARACTERS = 2000
STEP_BYTES = 400
"""About what one step costs in the database, with its indexes."""

_AT_OR_BENEATH = "({0} = ?1 OR ({0} > ?2 AND {0} < ?3))"
_NOT_AN_UNDO = "(SELECT undoes FROM changes WHERE id = change) IS NULL"


def version_from(mode: int, size: int, digest: bytes, loss: str | None) -> Version | None:
    """Return the version that four columns hold, or None if nothing was there."""
    return Version(mode, size, digest, Loss(loss) if loss else None) if mode else None


def storable(summary: str) -> str:
    """Return a summary as short and valid text."""
    return summary[:MAX_SUMMARY_CHARACTERS].encode("utf-8", "backslashreplace").decode()


class Journal:
    """The changes of one store. The caller holds its lock, and a transaction for each write."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.contents = Contents(store)

    def begin(
        self,
        tool: str,
        summary: str,
        *,
        by_program: bool = False,
        doubt: Doubt | None = None,
        undoes: int | None = None,
        when: float | None = None,
    ) -> int:
        """Add a change without steps, and return its id."""
        values = (when or time.time(), tool, storable(summary), by_program, doubt, undoes)
        return self.store.insert("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)

    def add(self, change: int, steps: Iterable[Step]) -> list[Step]:
        """Add steps to a change, and return them with their ids."""
        added, size = [], 0
        for step in steps:
            number = self.store.insert(
                f"INSERT INTO steps VALUES (NULL{', ?' * 13})",
                *(change, os.fsencode(step.path), _encoded(step.destination), step.rebuildable, 0),
                *(step.before or Version(0)),
                *(step.after or Version(0)),
            )
            added.append(attrs.evolve(step, id=number, change=change))
            size += STEP_BYTES + sum(v.size for v in (step.before, step.after) if v and not v.loss)
        # Measuring the history is slow, so it is only done once this upper bound passes the cap.
        self.store.set_fact("bytes_at_most", (self.store.fact("bytes_at_most") or 0) + size)
        return added

    def extend(self, change: int, steps: Iterable[Step]) -> None:
        """Add steps to a change that has some. One that continues a step is merged with it."""
        merged, replaced = [], []
        for step in steps:
            earlier = self._steps("path = ? ORDER BY id DESC LIMIT 1", os.fsencode(step.path))
            if earlier and earlier[0].change == change and identical(earlier[0].after, step.before):
                replaced.append(earlier[0])
                step = attrs.evolve(step, before=earlier[0].before)
            if not identical(step.before, step.after):
                merged.append(step)
        self.add(change, merged)
        self.remove(replaced)

    def remove(self, steps: Sequence[Step]) -> None:
        """Delete steps, with the content that only they needed."""
        self.store.run_many("DELETE FROM steps WHERE id = ?", [(step.id,) for step in steps])
        self.contents.release(v.digest for s in steps for v in (s.before, s.after) if v)

    def forget(self, change: int) -> None:
        """Delete a change, with its steps and the content that only they needed."""
        self.remove(self.steps(change))
        self.store.run("DELETE FROM changes WHERE id = ?", change)

    def drop_if_empty(self, change: int) -> None:
        """Delete a change if it has no steps."""
        if not self.store.one("SELECT 1 FROM steps WHERE change = ?", change):
            self.store.run("DELETE FROM changes WHERE id = ?", change)

    def set_doubt(self, change: int, doubt: Doubt) -> None:
        """Note why some of a change may not be its call's work."""
        self.store.run("UPDATE changes SET doubt = ? WHERE id = ?", doubt, change)

    def mark_undone(self, steps: Sequence[Step]) -> None:
        """Note that steps of one change were taken back.

        If that change was itself an undo, what it had taken back is in force again, and so on
        down the chain.
        """
        self.store.run_many("UPDATE steps SET undone = 1 WHERE id = ?", [(s.id,) for s in steps])
        paths = {os.fsencode(path) for s in steps for path in (s.path, s.destination) if path}
        change, undone = self.change(steps[0].change) if steps else None, False
        while change and change.undoes:
            rows = [(undone, change.undoes, path) for path in paths]
            self.store.run_many("UPDATE steps SET undone = ? WHERE +change = ? AND path = ?", rows)
            change, undone = self.change(change.undoes), not undone

    def change(self, number: int) -> Change | None:
        """Return the change with this id, or None."""
        found = self._changes("id = ?", number) if 0 < number < 1 << 63 else []
        return found[0] if found else None

    def changes(self, limit: int) -> list[Change]:
        """Return the latest changes, newest first."""
        return self._changes("1 ORDER BY id DESC LIMIT ?", limit)

    def latest_in_force(self) -> Change | None:
        """Return the latest change of a call to the project's own files that is still in force."""
        found = self._changes(
            "undoes IS NULL AND doubt IS NOT ? "
            "AND EXISTS (SELECT 1 FROM steps "
            "WHERE change = changes.id AND NOT undone AND NOT rebuildable) "
            "ORDER BY id DESC LIMIT 1",
            Doubt.BACKGROUND,
        )
        return found[0] if found else None

    def steps(self, change: int) -> list[Step]:
        """Return a change's steps, oldest first."""
        return self._steps("change = ? ORDER BY id", change)

    def paths(self) -> list[str]:
        """Return every path that has a step."""
        return [os.fsdecode(path) for (path,) in self.store.run("SELECT DISTINCT path FROM steps")]

    def steps_at(self, path: str) -> list[Step]:
        """Return all steps from or to exactly this path, newest first."""
        return self._steps("path = ?1 OR destination = ?1 ORDER BY id DESC", os.fsencode(path))

    def latest_step(self, path: str) -> Step | None:
        """Return the latest step at or beneath a path that is in force and part of no undo."""
        name = os.fsencode(path)
        # "0" is the character after "/", so the range holds all that begins with the folder.
        bounds = (b"", b"\xff\xff") if path == "." else (name + b"/", name + b"0")
        where = " OR ".join(_AT_OR_BENEATH.format(column) for column in ("path", "destination"))
        found = self._steps(
            f"({where}) AND NOT undone AND {_NOT_AN_UNDO} ORDER BY +id DESC LIMIT 1", name, *bounds
        )
        return found[0] if found else None

    def moves_after(self, step: int) -> list[Step]:
        """Return the moves since a step that are in force and part of no undo, newest first."""
        return self._steps(
            f"destination IS NOT NULL AND +id > ? AND NOT undone AND {_NOT_AN_UNDO} "
            "ORDER BY +id DESC",
            step,
        )

    def paths_begun(self, change: int) -> set[str]:
        """Return the paths that an earlier undo of a change set out to restore."""
        undos = "change IN (SELECT id FROM changes WHERE id > ?1 AND undoes = ?1)"
        return {step.path for step in self._steps(f"{undos} AND NOT undone", change)}

    def _changes(self, where: str, *values: object) -> list[Change]:
        rows = self.store.run(f"SELECT * FROM changes WHERE {where}", *values)
        return [
            Change(number, when, tool, summary, bool(by_program), doubt and Doubt(doubt), undoes)
            for number, when, tool, summary, by_program, doubt, undoes in rows
        ]

    def _steps(self, where: str, *values: object) -> list[Step]:
        return [_step(row) for row in self.store.run(f"SELECT * FROM steps WHERE {where}", *values)]


def _encoded(path: str | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


def _step(row: Sequence[Any]) -> Step:
    number, change, path, destination, rebuildable, undone = row[:6]
    return Step(
        os.fsdecode(path),
        version_from(*row[6:10]),
        version_from(*row[10:14]),
        destination and os.fsdecode(destination),
        bool(rebuildable),
        bool(undone),
        number,
        change,
    )
