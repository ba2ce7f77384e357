"""The tool file_move."""

import functools
from typing import Annotated

import attrs

from toolcall_spi import Context, Project, Tool, tool

from ._history import Recorder, change
from ._paths import existing, understand
from ._results import RefusalError, Result, printable
from ._scope import Scope
from ._settings import FileSettings

# A move deletes one name and writes another, and could make a denied file readable.
SHARED = ("file_read", "file_write", "file_delete", "directory_delete")


@attrs.define
class MoveArguments:
    source: Annotated[str, "A file or directory."]
    destination: Annotated[str, "Its full new path, which must not exist."]


def create(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_move", settings, project, *SHARED)
    root = scope.root

    def move(args: MoveArguments, recorder: Recorder) -> Result:
        if args.destination.endswith("/") and not args.source.endswith("/"):
            message = "Give the destination's full new path, with no slash at its end."
            raise RefusalError("invalid_path", message)
        source = existing(scope, args.source)
        destination = root.relative(understand(scope, args.destination), follow=False)
        scope.check_place(source)
        scope.check_place(destination)
        made = scope.parents_for(destination)
        try:
            with recorder.move(source, destination, made):
                root.move(source, destination, parents=bool(made))
        except FileExistsError:
            message = "The destination exists, and is never replaced. Give the full new path."
            raise RefusalError("already_exists", message) from None
        return {"destination": printable(destination)}

    def file_move(args: MoveArguments, context: Context) -> Result:
        jobs = [(args.source, functools.partial(move, args))]
        return change(scope, jobs, context, destinations=[args.destination])[0]

    return tool(
        file_move,
        description="Move or rename a file or directory. Never replaces anything.",
        tags=("file", "write"),
        destructive=False,
        open_world=False,
    )
