"""Run one call, and give whatever comes of it as text for the model."""

from typing import Any, NamedTuple

from toolcall_spi import Context, Toolbox, ToolError, render


class Outcome(NamedTuple):
    text: str
    failed: bool


class ChildContext(Context):
    """Follows the caller's context, which outlives the cancellation of this one."""

    __slots__ = ("_parent",)

    def __init__(self, parent: Context | None) -> None:
        ask = parent.ask if parent and parent.can_ask else None
        super().__init__(parent.progress if parent else None, ask=ask)
        self._parent = parent

    def cancelled(self) -> bool:
        return super().cancelled() or (self._parent is not None and self._parent.cancelled())


def failure(reason: str) -> Outcome:
    return Outcome(render(ToolError(reason)), True)


def dispatch(box: Toolbox, name: str, arguments: Any, context: Context | None) -> Outcome:
    try:
        return Outcome(render(box.call(name, arguments, context=context)), False)
    except ToolError as error:
        return Outcome(render(error), True)


async def adispatch(box: Toolbox, name: str, arguments: Any, context: Context | None) -> Outcome:
    try:
        result = await box.acall(name, arguments, context=ChildContext(context))
        return Outcome(render(result), False)
    except ToolError as error:
        return Outcome(render(error), True)
