"""Keep the host from importing a module that a model has added to the project.

A script's own folder comes first on `sys.path`. If that is the project, a new `jsonschema.py`
there would run in the host, unconfined, as soon as any library imports that name on first use.
"""

import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from importlib import machinery
from pathlib import Path
from types import ModuleType

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
)
_lock = threading.Lock()


class _KnownModules(machinery.FileFinder):
    """Finds only the modules that its folder holds when the finder is made."""

    def __init__(self, path: str) -> None:
        super().__init__(path, *_LOADERS)
        self.guards: dict[ImportGuard, str] = {}  # Each guard that needs it, with its entry.
        names = os.listdir(path) if os.access(path, os.R_OK) and os.path.isdir(path) else []
        specs = map(super().find_spec, {name.partition(".")[0] for name in names})
        # The origin tells a plain folder from the package that an `__init__.py` would make of it.
        self._known = {(spec.name, spec.origin) for spec in specs if spec}

    def find_spec(
        self, fullname: str, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        if spec is None or (fullname.rpartition(".")[2], spec.origin) in self._known:
            return spec
        if spec.origin:
            warnings.warn(
                f"{spec.origin} is not imported, because it appeared while a model could write "
                "there. The operator can allow that with project.guard_imports = false.",
                stacklevel=2,
            )
        return None


class ImportGuard:
    """Hides new modules in the import path's entries within `folders`, until it is closed."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._finders: list[_KnownModules] = []
        with _lock:
            for entry in _entries_within(folders):
                finder = sys.path_importer_cache.get(entry)
                # Another toolbox's finder stays, since its model may have added a module by now.
                if not isinstance(finder, _KnownModules):
                    finder = sys.path_importer_cache[entry] = _KnownModules(entry)
                finder.guards[self] = entry
                self._finders.append(finder)

    def close(self) -> None:
        """Let Python find every module again, in the entries that no other toolbox guards."""
        with _lock:
            for finder in self._finders:
                entry = finder.guards.pop(self, None)
                if entry and not finder.guards and sys.path_importer_cache.get(entry) is finder:
                    del sys.path_importer_cache[entry]


def _entries_within(folders: Iterable[Path]) -> Iterator[str]:
    roots = {_real(folder) for folder in folders}
    prefixes = {_real(sys.prefix), _real(sys.base_prefix)}
    # An environment in the project is the operator's to add to, and no tool can write there.
    spared = [p for p in prefixes if any(root in p.parents for root in roots)]
    for entry in [*sys.path]:
        try:
            # Python keeps the finder of "" under the name of the current folder.
            entry = entry or os.getcwd()
            place = _real(entry)
        except FileNotFoundError:
            continue
        if (
            any(map(place.is_relative_to, roots))
            and not any(map(place.is_relative_to, spared))
            and not os.path.isfile(entry)
        ):
            yield entry


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))
