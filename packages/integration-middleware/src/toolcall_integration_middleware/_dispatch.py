"""Run one call, and give whatever comes of it in a form for the model."""

from typing import Any

from toolcall_spi import Context, Toolbox, ToolError, present, render

from ._outcome import Outcome

_NO_IMAGES = "[Images are turned off for this model, so the image is not shown.]"


class ChildContext(Context):
    """Follows the caller's context, which outlives the cancellation of this one."""

    __slots__ = ("_parent",)

    def __init__(self, parent: Context | None) -> None:
        ask = parent.ask if parent and parent.can_ask else None
        super().__init__(parent.progress if parent else None, ask=ask)
        self._parent = parent

    def cancelled(self) -> bool:
        return super().cancelled() or (self._parent is not None and self._parent.cancelled())


class Dispatcher:
    """Calls a toolbox's tools for a model. A `ToolError` becomes an outcome, and is not raised.

    Without `images`, a result that holds one says that it is not shown.
    """

    def __init__(self, box: Toolbox, context: Context | None, images: bool) -> None:
        self._box, self._context, self._images = box, context, images

    def run(self, name: str, arguments: Any) -> Outcome:
        """Make a call in this thread."""
        try:
            return self._shown(self._box.call(name, arguments, context=self._context))
        except ToolError as error:
            return Outcome(render(error, self._box.budget), True)

    async def arun(self, name: str, arguments: Any) -> Outcome:
        """Make a call that stops when the task is cancelled."""
        try:
            context = ChildContext(self._context)
            return self._shown(await self._box.acall(name, arguments, context=context))
        except ToolError as error:
            return Outcome(render(error, self._box.budget), True)

    def _shown(self, result: dict[str, Any]) -> Outcome:
        shown = present(result)
        if shown.images and not self._images:
            return Outcome(f"{shown.text}\n{_NO_IMAGES}", False)
        return Outcome(shown.text, False, shown.images)


def failure(reason: str) -> Outcome:
    """Return the outcome of a call that did not run, or did not finish."""
    return Outcome(render(ToolError(reason)), True)
