"""file_delete and directory_delete"""

import functools
from typing import Annotated

import attrs
from annotated_types import MaxLen

from toolcall_spi import Context, Project, Tool, tool

from ._history import PERMANENT, History, change
from ._results import RefusalError, Result
from ._scope import Scope
from ._settings import FileSettings


@attrs.define
class DeleteArguments:
    paths: Annotated[list[str], MaxLen(1000), "Relative to the project root; no globs."]
    permanent: Annotated[bool, PERMANENT] = False


def create_for_files(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_delete", settings, project)
    root = scope.root

    def delete(path: str, history: History) -> Result:
        try:
            root.delete(path, dry_run=True)
        except IsADirectoryError:
            advice = scope.mention("directory_delete", "Use directory_delete.")
            raise RefusalError("not_a_file", f"It is a directory.{advice}") from None
        path = root.relative(path, follow=False)
        with history.delete(path, folder=False) as fields:
            root.delete(path)
        return fields

    def file_delete(args: DeleteArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(delete, path)) for path in args.paths]
        return {"files": change(scope, jobs, context, permanent=args.permanent)}

    return tool(
        file_delete,
        description="Delete files. A link is deleted itself, not its target.",
        tags=("file", "delete"),
        idempotent=True,
        open_world=False,
    )


def create_for_directories(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("directory_delete", settings, project, "file_delete")
    root = scope.root

    def delete(path: str, history: History) -> Result:
        try:
            root.delete_folder(path, dry_run=True)
        except NotADirectoryError:
            advice = scope.mention("file_delete", "For a file or a link, use file_delete.")
            raise RefusalError("not_a_directory", f"It is not a directory.{advice}") from None
        except PermissionError as error:
            message = f"{error.filename!r} is closed or read-only. Nothing was deleted."
            raise RefusalError("permission_denied", message) from None
        path = root.relative(path, follow=False)
        scope.check_place(path)
        with history.delete(path, folder=True) as fields:
            root.delete_folder(path)
        return fields

    def directory_delete(args: DeleteArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(delete, path)) for path in args.paths]
        return {"directories": change(scope, jobs, context, permanent=args.permanent)}

    return tool(
        directory_delete,
        description="Delete directories with all that is in them. One that holds a secret or "
        "protected file is left whole.",
        tags=("file", "delete"),
        idempotent=True,
        open_world=False,
    )
