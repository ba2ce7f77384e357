"""Filesystem access that cannot leave a root folder."""

from ._access.resolve import Folder
from ._errors import (
    InvalidPathError,
    LockError,
    NotAFileError,
    OutsideRootError,
    PathError,
    ProtectedPathError,
    SecretPathError,
    StateError,
    TooLargeError,
)
from ._names import fold
from ._policy import PathPolicy
from ._report import Report
from ._root import Root
from ._state import state_folder
from ._workspace import Workspace
from .history import Snapshot, Snapshots
from .protection import Protected

__all__ = [
    "Folder",
    "InvalidPathError",
    "LockError",
    "NotAFileError",
    "OutsideRootError",
    "PathError",
    "PathPolicy",
    "Protected",
    "ProtectedPathError",
    "Report",
    "Root",
    "SecretPathError",
    "Snapshot",
    "Snapshots",
    "StateError",
    "TooLargeError",
    "Workspace",
    "fold",
    "state_folder",
]
