"""File tools that keep an AI agent inside one project."""

from toolcall_safe_path.history import UndoPolicy

from ._factories import (
    directory_delete,
    file_delete,
    file_edit,
    file_list,
    file_move,
    file_read,
    file_search,
    file_undo,
    file_write,
)
from ._settings import FileSettings

__all__ = [
    "FileSettings",
    "UndoPolicy",
    "directory_delete",
    "file_delete",
    "file_edit",
    "file_list",
    "file_move",
    "file_read",
    "file_search",
    "file_undo",
    "file_write",
]
