"""The line between a caller and one running call."""

from collections.abc import Callable


class Context:
    """Carries cancellation to a tool, and its progress back.

    `progress` is called in the thread that runs the tool.
    """

    __slots__ = ("_cancelled", "_progress")

    def __init__(self, progress: Callable[[str], object] | None = None) -> None:
        self._cancelled = False
        self._progress = progress

    def cancel(self) -> None:
        """Ask the tool to stop. Any thread may call this."""
        self._cancelled = True

    def cancelled(self) -> bool:
        """Whether the caller has given up. A slow tool polls this."""
        return self._cancelled

    def progress(self, message: str) -> None:
        """Tell the caller what the tool is doing."""
        if self._progress is not None and not self._cancelled:
            self._progress(message)
