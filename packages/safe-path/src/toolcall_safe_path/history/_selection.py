"""Find the steps that a request to undo means."""

import contextlib
from typing import Literal

from .._errors import PathError
from .._names import beneath
from .._root import Root
from ._journal import Journal
from ._records import Change, Doubt, Step, same_content
from ._retention import what_was_dropped

Status = Literal["nothing_to_undo", "not_kept", "conflict"]


class UndoError(PathError):
    """An undo was refused, and nothing was changed.

    Attributes:
        status: Whether there is no such change, it was not kept, or files have changed since.
    """

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


def find_change(journal: Journal, number: int | None) -> Change:
    """Return the change with this id or, given None, the latest that is still in force."""
    change = journal.latest_in_force() if number is None else journal.change(number)
    if change:
        return change
    if number is None:
        raise _nothing(journal, "No change is left to undo.")
    latest = "".join(f" The latest is {change.id}." for change in journal.changes(1))
    raise _nothing(journal, f"No change {number} is on record.{latest}")


def select(
    journal: Journal, root: Root, number: int | None, path: str | None
) -> tuple[Change, list[Step]]:
    """Return a change and its steps to take back: all, or those for a path. Or raise `UndoError`.

    A path without a number means the path's latest change.
    """
    if path is None:
        change = find_change(journal, number)
        if number is None:
            _require_agents(change)
        steps = [step for step in journal.steps(change.id) if not step.undone]
        if not steps:
            raise UndoError("nothing_to_undo", f"Change {change.id} has already been undone.")
        return change, steps

    names = {root.relative(path, follow=False)}
    with contextlib.suppress(OSError):  # A link that leads nowhere can have been moved.
        names.add(root.relative(path))
    if number is None:
        latest = _latest_step(journal, names)
        number, names = latest.change, {name for name in names if _is_within(latest, name)}
    change = find_change(journal, number)
    in_force = [step for step in journal.steps(change.id) if not step.undone]
    chosen = [step for step in in_force if any(_is_within(step, name) for name in names)]
    if not chosen:
        raise UndoError("nothing_to_undo", f"Change {change.id} has nothing to undo at this path.")
    if any(step.destination for step in chosen):
        return change, in_force
    chosen = _latest_runs(chosen)
    # The folders that were made for the path, or deleted with it, go the same way.
    above = [
        step
        for step in in_force
        if step.is_folder
        and not (step.before and step.after)
        and any(name != step.path and beneath(name, step.path) for name in names)
    ]
    return change, sorted({*above, *chosen}, key=lambda step: step.id)


def _latest_step(journal: Journal, names: set[str]) -> Step:
    found = [step for step in map(journal.latest_step, names) if step]
    latest = max(found, key=lambda step: step.id, default=None)
    for move in journal.moves_after(latest.id if latest else 0):
        for moved in (move.destination, move.path):
            if moved and any(beneath(name, moved) for name in names):
                raise UndoError("conflict", f"{moved!r} was changed later. Undo that path first.")
    if latest is None:
        raise _nothing(journal, "No change of this path is on record.")
    _require_agents(find_change(journal, latest.change))
    return latest


def _require_agents(change: Change) -> None:
    """Refuse to pick, unasked, a change that may not be the agent's."""
    if change.possibly_the_persons:
        when = "while a job ran" if change.doubt is Doubt.BACKGROUND else "after a call was killed"
        raise UndoError(
            "conflict",
            f"The latest change, number {change.id}, was found {when}, and may be the person's "
            "own work. To take it back all the same, give its number.",
        )


def _latest_runs(steps: list[Step]) -> list[Step]:
    """Return each path's steps since another change last had its turn at that path."""
    runs: dict[str, list[Step]] = {}
    for step in steps:
        run = runs.setdefault(step.path, [])
        if run and not same_content(run[-1].after, step.before):
            run.clear()
        run.append(step)
    return [step for run in runs.values() for step in run]


def _is_within(step: Step, folder: str) -> bool:
    return any(beneath(path, folder) for path in (step.path, step.destination) if path)


def _nothing(journal: Journal, message: str) -> UndoError:
    return UndoError("nothing_to_undo", f"{message} {what_was_dropped(journal.store)}".strip())
