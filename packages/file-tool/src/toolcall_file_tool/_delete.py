"""The tools file_delete and directory_delete."""

import functools
import posixpath
import stat
from collections.abc import Iterator
from typing import Annotated

import attrs
from annotated_types import MaxLen

from toolcall_safe_path import Root, SecretPathError
from toolcall_spi import Context, Outputs, Parameters, Project, Tool, tool

from ._history import PERMANENT, Recorder, change, hidden_without_undo
from ._paths import existing
from ._results import RefusalError, Result
from ._scope import Scope
from ._settings import FileSettings
from ._views import items_view


@attrs.define
class DeleteArguments:
    paths: Annotated[list[str], MaxLen(1000), "No globs."]
    permanent: Annotated[bool, PERMANENT] = False


def create_for_files(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("file_delete", settings, project)

    def delete(given: str, recorder: Recorder) -> Result:
        root = scope.root
        path = existing(scope, given)
        try:
            root.delete(path, dry_run=True)
        except IsADirectoryError:
            advice = scope.mention("directory_delete", "Use directory_delete.")
            raise RefusalError("not_a_file", f"It is a directory.{advice}") from None
        except SecretPathError:
            if not scope.workspace.history.is_agents_own(path):
                raise
            root = root.trusted  # The other rules were checked before the one for secrets.
        with recorder.delete(path) as fields:
            root.delete(path)
        return fields

    def file_delete(args: DeleteArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(delete, path)) for path in args.paths]
        return {"files": change(scope, jobs, context, permanent=args.permanent)}

    return tool(
        file_delete,
        description="Delete files. A link is deleted itself, not its target.",
        parameters=Parameters(DeleteArguments, "file_delete", hidden=hidden_without_undo(project)),
        view=items_view("files", project.shared(Outputs, Outputs)),
        tags=("file", "delete"),
        idempotent=True,
        open_world=False,
    )


def create_for_directories(settings: FileSettings, project: Project) -> Tool:
    scope = Scope("directory_delete", settings, project, "file_delete")

    def delete(given: str, recorder: Recorder) -> Result:
        path = existing(scope, given)
        try:
            root = _root_that_may_delete(scope, path)
        except NotADirectoryError:
            advice = scope.mention("file_delete", "For a file or a link, use file_delete.")
            raise RefusalError("not_a_directory", f"It is not a directory.{advice}") from None
        except PermissionError as error:
            message = f"{error.filename!r} is closed or read-only. Nothing was deleted."
            raise RefusalError("permission_denied", message) from None
        scope.check_place(path)
        with recorder.delete(path) as fields:
            root.delete_folder(path)
        return fields

    def directory_delete(args: DeleteArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(delete, path)) for path in args.paths]
        return {"directories": change(scope, jobs, context, permanent=args.permanent)}

    return tool(
        directory_delete,
        description="Delete directories with all in them, unless that is secret or protected.",
        parameters=Parameters(
            DeleteArguments, "directory_delete", hidden=hidden_without_undo(project)
        ),
        view=items_view("directories", project.shared(Outputs, Outputs)),
        tags=("file", "delete"),
        idempotent=True,
        open_world=False,
    )


def _root_that_may_delete(scope: Scope, folder: str) -> Root:
    """Check all that a folder holds. Secret files may go only if the agent made each of them."""
    root, workspace = scope.root, scope.workspace
    try:
        root.delete_folder(folder, dry_run=True)
    except SecretPathError:
        inside = [*_contents(root, folder)]
        for path, mode in inside:
            # The test keys of installed packages are nobody's secrets.
            if stat.S_ISREG(mode) and workspace.index.role(path) == "dependency":
                continue
            try:
                if not stat.S_ISDIR(mode):
                    root.delete(path, dry_run=True)
            except SecretPathError:
                if not workspace.history.is_agents_own(path):
                    raise
        root.check_new(inside)
        root.trusted.delete_folder(folder, dry_run=True)
        return root.trusted
    return root


def _contents(root: Root, top: str) -> Iterator[tuple[str, int]]:
    """Yield the path and mode of a folder and of all its folders, files and links."""
    for folder in root.walk(top):
        yield folder.path, stat.S_IFDIR
        for file in folder.files:
            mode = file.stat(follow_symlinks=False).st_mode
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                yield posixpath.join(folder.path, file.name), mode
