"""What the operator sets."""

from typing import Annotated

import attrs
from annotated_types import Ge, Gt


@attrs.frozen
class UndoPolicy:
    """The `project` settings that say how much is kept for undo, and for how long."""

    undo: Annotated[bool, "Whether earlier versions are kept."] = True
    undo_max_bytes: Annotated[
        int, Ge(8192), "The largest file that is kept, and the most for one deleted folder."
    ] = 256 << 20
    undo_max_total_bytes: Annotated[int, Ge(8192), "The most for all earlier versions."] = 1 << 30
    undo_max_tree_bytes: Annotated[
        int, Ge(8192), "The most for the copy of the project as it is now."
    ] = 4 << 30
    undo_max_age_days: Annotated[float, Gt(0), "How long a version is kept."] = 14
