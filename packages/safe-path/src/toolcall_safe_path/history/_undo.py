"""Take a change back, as a change of its own."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import Any

import attrs

from .._names import beneath
from .._root import Root
from ._disk import Reader, Writer
from ._journal import Journal
from ._plan import UndoPlan, UndoRules, changed_since
from ._records import Change, Step, name_losses, name_some, outline, same_content
from ._selection import UndoError, select

_MANIFESTS = {"package.json", "composer.json", "pyproject.toml", "requirements.txt", "Gemfile"}
_LOCK_FILES = {
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"),
    *("bun.lockb", "composer.lock", "uv.lock", "poetry.lock", "Pipfile.lock", "Gemfile.lock"),
}


@attrs.frozen
class Undone:
    """What an undo did.

    Attributes:
        change: The change that was taken back.
        message: Sentences on what is back, what is not, and what is left to do.
        changes: The undo's own `id` and paths, as in a `Report`. None if it changed nothing.
    """

    change: Change
    message: str
    changes: dict[str, Any] | None


@attrs.frozen
class UndoRequest:
    """The arguments of `History.undo`."""

    change: int | None
    path: str | None
    skip_changed: bool
    tool: str
    rules: UndoRules


def undo(
    root: Root, journal: Journal, request: UndoRequest, max_bytes: int
) -> tuple[Undone, list[str]]:
    """Carry out a request, and also return the paths that it touched. The caller holds both locks.

    The undo is on record before its first write, and the change counts as undone only after its
    last. One that is cut short can therefore be run again, and loses nothing.
    """
    change, steps = select(journal, root, request.change, request.path)
    name = "." if request.path is None else root.relative(request.path, follow=False)
    with journal.store.transaction():
        with Reader(root, journal.contents) as reader:
            plan = UndoPlan(reader, journal, request.rules, max_bytes)
            plan.build(change, steps, revives=request.path is not None)
        _require_feasible(plan, request, change)
        planned = [*plan.steps.values(), *(plan.move[:1] if plan.move else ())]
        recorded = []
        if planned:
            summary = f"change {change.id}" + ("" if name == "." else f", {name}")
            recorded = journal.add(journal.begin(request.tool, summary, undoes=change.id), planned)
        journal.contents.release(plan.stored)

    begun: set[str] = set()
    try:
        for path in _apply(plan, Writer(root), journal):
            begun.add(path)
    except OSError:
        with contextlib.suppress(OSError), journal.store.transaction():
            journal.remove([step for step in recorded if step.path not in begun])
            journal.drop_if_empty(recorded[0].change)
        raise

    # A folder above the path that is still in use can go with a later undo. Any other stays.
    left_alone = {*plan.occupied, *plan.protected, *(path for path, _ in plan.lost)}
    above = {p for p in plan.occupied if not beneath(p, name)}
    finished = plan.settled | (set() if plan.conflicts else left_alone - above)
    with journal.store.transaction():
        journal.mark_undone([step for step in steps if step.path in finished])
    message = " ".join(_describe(plan, change, above))
    changes = outline(recorded[0].change, recorded) if recorded else None
    touched = [path for step in planned for path in (step.path, step.destination) if path]
    return Undone(change, message, changes), touched


def _require_feasible(plan: UndoPlan, request: UndoRequest, change: Change) -> None:
    has_work = plan.steps or plan.move
    if plan.conflicts and not (request.skip_changed and has_work):
        advice = " The other files can be undone alone, with skip_changed." if has_work else ""
        raise UndoError("conflict", changed_since(plan.conflicts, change.id) + advice)
    if has_work:
        return
    if plan.lost:
        raise UndoError("not_kept", f"Undo cannot bring back {name_losses(plan.lost)}.")
    if plan.unsaved:
        raise UndoError("not_kept", _unsaved(plan))


def _apply(plan: UndoPlan, writer: Writer, journal: Journal) -> Iterator[str]:
    """Make the plan's steps, and yield the path of each that has changed something."""
    steps = [step for _, step in sorted(plan.steps.items())]
    for step in steps:
        if step.before and step.before.is_folder and _is_closed(step.before.mode):
            writer.set_permissions(step.path, step.before.mode | stat.S_IRWXU)
    if plan.move:
        move, root = plan.move
        assert move.destination
        yield from _put_back(steps, writer, journal)
        root.move(move.path, move.destination)
        yield move.path
        yield from _remove(steps, writer)
    else:
        yield from _remove(steps, writer)
        yield from _put_back(steps, writer, journal)
    for step in reversed(steps):  # Last, since a folder may have been read-only.
        if step.after and step.after.is_folder and (step.before or _is_closed(step.after.mode)):
            writer.set_permissions(step.path, step.after.mode)
            yield step.path


def _remove(steps: list[Step], writer: Writer) -> Iterator[str]:
    for step in reversed(steps):
        is_replaced = step.after and step.before and step.after.is_folder == step.before.is_folder
        if step.before and not is_replaced:
            writer.remove(step.path)
            yield step.path


def _put_back(steps: list[Step], writer: Writer, journal: Journal) -> Iterator[str]:
    for step in steps:
        version = step.after
        if version is None:
            continue
        if not same_content(step.before, version):
            writer.put(step.path, version.mode, journal.contents.read(version.digest))
        elif stat.S_ISREG(version.mode):
            writer.set_permissions(step.path, version.mode)
        yield step.path


def _is_closed(mode: int) -> bool:
    return mode & stat.S_IRWXU != stat.S_IRWXU


def _describe(plan: UndoPlan, change: Change, above: set[str]) -> Iterator[str]:
    files = [step for step in plan.steps.values() if not step.is_folder]
    if plan.move:
        yield f"It is back at {name_some([plan.move[0].destination or ''])}."
    elif not plan.steps:
        is_all = not (plan.protected or set(plan.occupied) - above)
        yield "It is already as it was before that change." if is_all else "Nothing was changed."
    elif len(files) == 1:
        name = name_some([files[0].path])
        yield f"{name} is back as it was." if files[0].after else f"{name} was new, and is removed."
    else:
        count = f"{len(files):,} files" if files else "the folders"
        yield f"Took back {count} of change {change.id}."
    if plan.lost:
        yield f"Undo cannot bring back {name_losses(plan.lost)}."
    if plan.conflicts:
        yield f"Left alone, as changed since: {name_some(sorted(plan.conflicts))}."
    occupied = sorted(set(plan.occupied) - above)
    if occupied:
        yield f"Left alone, as holding more than the change made: {name_some(occupied)}."
    if plan.protected:
        yield f"Left alone, as protected: {name_some(plan.protected)}."
    if plan.unsaved:
        yield _unsaved(plan)
    names = _LOCK_FILES | _MANIFESTS if change.by_program else _LOCK_FILES
    manifests = sorted(path for path in plan.steps if os.path.basename(path) in names)
    if manifests:
        yield f"Undo leaves packages alone: run an install to match {name_some(manifests)}."


def _unsaved(plan: UndoPlan) -> str:
    return (
        f"Left alone: {name_some(plan.unsaved)}. What is there now was too large to keep or "
        "cannot be read, so undo would lose it for good."
    )
