"""What was done to a project's files, kept so that it can be shown and taken back.

Start at `_history.History`. Changes reach the journal in two ways. For a program, `_activities`
compares the project with `_tree_copy` before and after the call. A file tool names its paths to
`_recording` instead. An undo goes through `_selection`, `_plan` and `_undo`. Beneath them all,
`_journal` and `_contents` keep steps and bytes in the one database of `_store`.
"""

from ._history import BackgroundWork, History, has_history
from ._plan import UndoRules
from ._recording import NotKeptError, Recording
from ._records import Change, Doubt, Loss, Step, Version
from ._selection import UndoError
from ._settings import UndoPolicy
from ._snapshot import Snapshot
from ._snapshots import Snapshots
from ._undo import Undone

__all__ = [
    "BackgroundWork",
    "Change",
    "Doubt",
    "History",
    "Loss",
    "NotKeptError",
    "Recording",
    "Snapshot",
    "Snapshots",
    "Step",
    "UndoError",
    "UndoPolicy",
    "UndoRules",
    "Undone",
    "Version",
    "has_history",
]
