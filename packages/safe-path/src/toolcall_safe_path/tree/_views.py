"""The two ways to follow the index: all that changed since a moment, and a live set of paths."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

from ._entry import Entry

# For each path that may have changed: its entry before, and its entry now.
Changes = dict[str, tuple[Entry | None, Entry | None]]


class Mark:
    """A moment in the life of the index, from `Index.mark`.

    It learns of a change when the index is refreshed, and costs nothing once it is dropped.
    """

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._before: dict[str, Entry | None] = {}

    def changes(self) -> dict[str, Entry | None]:
        """Map each path that may have changed to its entry at that moment, or None if it is new.

        A file that was written again with the same content is among them. So is one that left
        the index because its folder turned out to hold dependencies, which `Index.role` tells.
        """
        with self._lock:
            return dict(self._before)

    def take(self) -> dict[str, Entry | None]:
        """Return the changes, and move the mark to now."""
        with self._lock:
            taken, self._before = self._before, {}
        return taken

    def apply(self, changes: Changes) -> None:
        """Learn what a refresh found. Only the index calls this."""
        for path, (before, after) in changes.items():
            # What came and went is forgotten, so temporary files cannot make a mark grow.
            if self._before.setdefault(path, before) is None and after is None:
                del self._before[path]


class Selection:
    """The indexed paths that pass a test, from `Index.select`. Each refresh keeps it current.

    Attributes:
        version: A number that grows whenever a selected path appears, changes or goes.
    """

    def __init__(
        self, wanted: Callable[[str, Entry], object], entries: Iterable[tuple[str, Entry]]
    ) -> None:
        self._wanted = wanted
        self._paths = frozenset(path for path, entry in entries if wanted(path, entry))
        self.version = 0

    def paths(self) -> frozenset[str]:
        """Return the paths as of the last refresh."""
        return self._paths

    def apply(self, changes: Changes) -> None:
        """Learn what a refresh found. Only the index calls this."""
        passing = {path for path, (_, now) in changes.items() if now and self._wanted(path, now)}
        known = {path for path in changes if path in self._paths}
        if passing != known:
            self._paths = (self._paths - known) | passing
        if passing or known:
            self.version += 1
