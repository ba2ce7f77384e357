"""What one call did to the project, as the bracket around it finds out."""

from collections.abc import Callable
from typing import Any

import attrs


@attrs.define
class Report:
    """One call that can change files. `Workspace.changing` fills it in when the call ends.

    Attributes:
        tool: The tool's name.
        summary: What it was asked to do, such as its command line.
        cancelled: Tells whether the caller has given up.
        progress: Takes a line about slow work.
        notes: Sentences for the model.
        changes: The change's `id` with its `added`, `modified` and `deleted` paths, or None.
    """

    tool: str
    summary: str
    cancelled: Callable[[], bool] | None = None
    progress: Callable[[str], object] | None = None
    notes: list[str] = attrs.Factory(list)
    changes: dict[str, Any] | None = None
