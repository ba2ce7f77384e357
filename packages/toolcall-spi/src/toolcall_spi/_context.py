"""The line between a caller and one running call."""

from collections.abc import Callable


class Context:
    """Carries cancellation to a tool, and its progress and questions back.

    Args:
        progress: Receives the tool's progress lines, in the thread that runs the tool.
        ask: Puts a yes-or-no question to the person, never to the model, and waits for the
            answer. It returns None if no answer came. Any thread may call it.
    """

    __slots__ = ("_ask", "_cancelled", "_progress")

    def __init__(
        self,
        progress: Callable[[str], object] | None = None,
        *,
        ask: Callable[[str], bool | None] | None = None,
    ) -> None:
        self._ask = ask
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

    @property
    def can_ask(self) -> bool:
        """Whether the caller has offered a way to ask the person."""
        return self._ask is not None

    def ask(self, question: str) -> bool | None:
        """Ask the person, and wait. Return yes or no, or None if nobody could answer."""
        if self._ask is None or self.cancelled():
            return None
        return self._ask(question)
