"""Ports of the host's loopback that a project's programs may reach, such as its Compose stack's."""

from collections.abc import Callable, Iterable


class HostPorts:
    """Gathers the ports from their sources. Any thread may use it.

    Args:
        on_refresh: Brings the programs that are running up to date.
    """

    def __init__(self, on_refresh: Callable[[], object] = tuple) -> None:
        self._on_refresh = on_refresh
        self._sources: list[Callable[[], Iterable[int]]] = []

    def add_source(self, source: Callable[[], Iterable[int]]) -> None:
        """Add a function that returns TCP ports. It is called before each run, so make it quick."""
        self._sources.append(source)

    def refresh(self) -> None:
        """Call the sources now, so that jobs that are already running follow a change."""
        self._on_refresh()

    def current(self) -> set[int]:
        """Return the ports of all sources."""
        return {port for source in list(self._sources) for port in source()}
