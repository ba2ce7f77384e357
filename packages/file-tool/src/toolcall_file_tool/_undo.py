"""file_undo"""

import contextlib
import stat
from typing import Annotated

import attrs

from toolcall_safe_path import Root, Snapshot, Snapshots
from toolcall_spi import Context, Project, Tool, tool

from ._history import change, digest, snapshots_of
from ._move import SHARED
from ._results import RefusalError, Result
from ._scope import Scope
from ._settings import FileSettings

_ALREADY = "It is already as it was before that change."


@attrs.define
class UndoArguments:
    path: Annotated[str, "The changed file or directory; for a move, either path."]


def create(settings: FileSettings, project: Project) -> Tool:
    writing = Scope("file_undo", settings, project, "file_write")
    deleting = Scope("file_undo", settings, project, "file_write", "file_delete")
    moving = Scope("file_undo", settings, project, *SHARED)
    root, snapshots = writing.root, snapshots_of(writing)

    def undo(path: str) -> Result:
        if snapshots is None:
            message = (
                "Undo is turned off. The operator can turn it on with the project setting undo."
            )
            raise RefusalError("nothing_to_undo", message)
        snapshot = _latest(snapshots, path)
        note = snapshot.note
        if note.get("lost"):
            raise RefusalError("not_kept", "Its latest change was not kept, and cannot be undone.")
        if note["action"] == "move":
            message = _undo_move(moving.root, snapshot)
        elif note["action"] == "delete":
            message = _undo_delete(root, snapshot)
        else:
            if not snapshot.entries():
                deleting.check(snapshot.paths[0])
            message = _undo_write(root, snapshot)
        for folder in note.get("made", ()):
            with contextlib.suppress(OSError):  # it stays if it has been put to use
                root.delete_folder(folder, recursive=False)
        snapshot.discard()
        return {"message": message}

    def file_undo(args: UndoArguments, context: Context) -> Result:
        return change(writing, [(args.path, lambda _: undo(args.path))], context)[0]

    return tool(
        file_undo,
        description="Take back the file tools' latest write, edit, move or delete of a path. "
        "Call again to go further back. Refuses if that would destroy newer content.",
        tags=("file", "write"),
        open_world=False,
    )


def _latest(snapshots: Snapshots, path: str) -> Snapshot:
    """Find the path's latest change, unless a later one must be undone first."""
    names = {snapshots.root.relative(path, follow=False)}
    with contextlib.suppress(OSError):  # a link that leads nowhere can have been moved
        names.add(snapshots.root.relative(path))
    later: set[str] = set()
    for snapshot in snapshots:
        paths = snapshot.note["paths"]
        if names.intersection(paths):
            _require_no_later(later, paths)
            return snapshot
        later.update(paths)
    _require_no_later(later, sorted(names))
    raise RefusalError(
        "nothing_to_undo",
        "No change of this path is on record. Only the file tools' own changes are kept, "
        f"for {snapshots.max_age_days:g} days.",
    )


def _require_no_later(later: set[str], paths: list[str]) -> None:
    for other in sorted(later):
        if any(f"{path}/".startswith(f"{other}/") for path in paths):
            raise RefusalError("conflict", f"{other!r} was changed later. Undo that path first.")


def _undo_write(root: Root, snapshot: Snapshot) -> str:
    [path], entries = snapshot.paths, snapshot.entries()
    found = root.stat(path, follow=False)
    if snapshot.matches(entries[0]) if entries else not found:
        return _ALREADY
    if found and not (stat.S_ISREG(found.st_mode) and digest(root, path) == snapshot.note["after"]):
        raise _newer(path)
    snapshot.restore(keep_permissions=True)
    return "Its earlier content is back." if entries else "It was new, and has been removed."


def _undo_delete(root: Root, snapshot: Snapshot) -> str:
    for entry in snapshot.entries() if root.stat(snapshot.paths[0], follow=False) else ():
        if root.stat(entry.path, follow=False) and not snapshot.matches(entry):
            raise _newer(entry.path)
    snapshot.restore(keep_permissions=True)
    return (
        "It is back, but for what git ignores." if snapshot.note.get("partial") else "It is back."
    )


def _undo_move(root: Root, snapshot: Snapshot) -> str:
    source, destination = snapshot.note["paths"]
    if not root.stat(destination, follow=False):
        if root.stat(source, follow=False):
            return _ALREADY
        raise RefusalError("conflict", f"It was moved to {destination!r}, and is gone from there.")
    # A template that was given a secret's name may go back only while it holds nothing new.
    if "after" in snapshot.note and digest(root, destination) == snapshot.note["after"]:
        root.check_new([(source, stat.S_IFREG)])
        root.check_new([(destination, stat.S_IFREG)])
        root = root.trusted
    try:
        root.move(destination, source, parents=True)
    except FileExistsError:
        raise _newer(source) from None
    return f"It is back at {source!r}."


def _newer(path: str) -> RefusalError:
    return RefusalError(
        "conflict", f"{path!r} has newer content, which undo would destroy. Nothing was changed."
    )
