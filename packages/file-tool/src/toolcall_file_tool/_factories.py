"""The nine factories. Each imports its tool only when that tool is built."""

import importlib

from toolcall_safe_path import PathPolicy
from toolcall_safe_path.history import UndoPolicy
from toolcall_spi import Factory, Project, Tool

from ._settings import FileSettings


def _factory(name: str, module: str, function: str = "create") -> Factory[FileSettings]:
    def create(settings: FileSettings, project: Project) -> Tool:
        built: Tool = getattr(importlib.import_module(module, __package__), function)(
            settings, project
        )
        return built

    return Factory(
        name,
        settings=FileSettings,
        create=create,
        for_project=lambda root: {"base_dir": root},
        project_settings=(PathPolicy, UndoPolicy),
    )


file_read = _factory("file_read", "._read")
file_write = _factory("file_write", "._write")
file_delete = _factory("file_delete", "._delete", "create_for_files")
directory_delete = _factory("directory_delete", "._delete", "create_for_directories")
file_edit = _factory("file_edit", "._edit")
file_list = _factory("file_list", "._list")
file_search = _factory("file_search", "._search")
file_move = _factory("file_move", "._move")
file_undo = _factory("file_undo", "._undo")
