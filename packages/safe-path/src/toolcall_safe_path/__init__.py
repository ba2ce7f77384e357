"""Filesystem access that cannot leave a root folder."""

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
from ._policy import PathPolicy, fold
from ._protection import Protected
from ._resolve import Folder
from ._root import Root
from ._snapshots import Snapshot, Snapshots
from ._state import state_folder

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
    "Root",
    "SecretPathError",
    "Snapshot",
    "Snapshots",
    "StateError",
    "TooLargeError",
    "fold",
    "state_folder",
]
