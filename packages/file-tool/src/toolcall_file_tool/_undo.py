"""The tool file_undo, which takes back a change of any tool."""

from typing import Annotated

import attrs

from toolcall_safe_path import Report
from toolcall_safe_path.history import UndoError, UndoRules
from toolcall_spi import Context, Project, Tool, tool

from ._move import SHARED
from ._paths import understand
from ._results import RefusalError, Result, each
from ._scope import Scope
from ._settings import FileSettings


@attrs.define
class UndoArguments:
    path: Annotated[str | None, "Only this file or directory."] = None
    change: Annotated[int | None, "The id in a result's changes."] = None
    skip_changed: Annotated[bool, "Leave files that changed since, and undo the rest."] = False

    def __attrs_post_init__(self) -> None:
        if not (self.path or self.change):
            raise ValueError("Give path, or change: the id in the changes of a call's result.")


def create(settings: FileSettings, project: Project) -> Tool:
    writing = Scope("file_undo", settings, project, "file_write")
    rules = UndoRules(
        writing=writing.root,
        deleting=Scope("file_undo", settings, project, "file_write", "file_delete").root,
        moving=Scope("file_undo", settings, project, *SHARED).root,
    )

    def undo(args: UndoArguments, context: Context) -> Result:
        report = Report("file_undo", args.path or f"change {args.change}")
        try:
            with writing.workspace.guard.around(report):
                undone = writing.workspace.history.undo(
                    args.change or None,
                    args.path and understand(writing, args.path),
                    skip_changed=args.skip_changed,
                    tool="file_undo",
                    rules=rules,
                    cancelled=context.cancelled,
                )
        except UndoError as error:
            raise RefusalError(error.status, str(error)) from None
        message = " ".join([undone.message, *report.notes])
        return {"message": message} | ({"changes": undone.changes} if undone.changes else {})

    def file_undo(args: UndoArguments, context: Context) -> Result:
        [result] = each([(args.path or "", lambda: undo(args, context))], context.cancelled)
        if args.path is None:
            del result["path"]
        return result

    return tool(
        file_undo,
        description="Take back what any call did to files: a whole change, or a path's latest "
        "(again goes further back). Never destroys newer work.",
        tags=("file", "write"),
        open_world=False,
    )
