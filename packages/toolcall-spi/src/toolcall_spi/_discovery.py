"""Find factories by name, and import only the ones that are asked for."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from ._errors import ToolConfigurationError
from ._factory import ToolFactory

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

GROUP = "toolcall.tools"

Loaders = dict[str, Callable[[], ToolFactory]]


def loaders(factories: Iterable[ToolFactory] | None) -> Loaders:
    """Map each name to a loader: of the given factories, or else of the installed ones."""
    if factories is not None:
        return {factory.name: partial(lambda found: found, factory) for factory in factories}
    from importlib.metadata import entry_points  # It is slow to import.

    claims: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=GROUP):
        claims.setdefault(point.name, []).append(point)
    return {name: partial(_load, name, claims[name]) for name in sorted(claims)}


def _load(name: str, points: list[EntryPoint]) -> ToolFactory:
    targets = sorted({point.value for point in points})
    if len(targets) > 1:
        raise ToolConfigurationError(
            f"{name} is offered by both {' and '.join(targets)}. Uninstall one of them."
        )
    try:
        factory: ToolFactory = points[0].load()
        found = factory.name
    except (Exception, SystemExit) as error:
        message = f"{name} could not be loaded from {targets[0]}: {error!r}"
        raise ToolConfigurationError(message) from error
    if found != name:
        raise ToolConfigurationError(f'The entry point "{name}" refers to the factory of {found}.')
    return factory
