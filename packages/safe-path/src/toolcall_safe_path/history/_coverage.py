"""Which of a project's files are kept, and which of those a program can make again."""

import re

from .._access.resolve import MAX_DEPTH
from .._access.writing import TEMPORARY_PREFIX
from .._names import split
from .._root import Root
from ..tree import Entry
from ..tree._roles import is_database
from ._disk import can_be_kept
from ._records import Loss

FOLDER_LOSSES = {"build": Loss.BUILD, "dependency": Loss.DEPENDENCY}
# What programs leave among the sources. Such a name counts only where git ignores it.
_BY_PRODUCT_ENDINGS = (".log", ".pid", ".pyc", ".o", ".class", ".tsbuildinfo", "cache", ".DS_Store")
_BY_PRODUCT_FOLDERS = re.compile(r"(^|/)(cache|storage/framework|\.nyc_output)/")


class Coverage:
    """Answers from the index, as of its last refresh."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._index = root.index

    def follows(self, path: str, entry: Entry | None) -> bool:
        """Tell whether the copy of the tree has a row for an indexed path.

        A build or dependency folder has one for itself, so that its removal can be reported.
        """
        if entry is None or entry.role == "git" or not can_be_kept(entry.mode):
            return False
        if path.count("/") >= MAX_DEPTH:
            return False
        if entry.role == "own":
            return TEMPORARY_PREFIX not in path
        if entry.is_folder:
            return self._index.role(split(path)[0]) == "own"
        return entry.is_file and self._is_data(path)

    def loss_of(self, path: str) -> Loss | None:
        """Return why a path is not worth keeping, if it is or lies in a generated folder."""
        loss = FOLDER_LOSSES.get(self._index.role(path))
        if loss is Loss.BUILD:
            entry = self._index.get(path)
            if entry and entry.is_file and self._is_data(path):
                return None
        return loss

    def is_by_product(self, path: str) -> bool:
        """Tell whether a file among the project's own is a log, a cached view or the like."""
        is_named = path.endswith(_BY_PRODUCT_ENDINGS) or _BY_PRODUCT_FOLDERS.search(path)
        return bool(is_named) and self.can_give_way(path)

    def can_give_way(self, path: str) -> bool:
        """Tell whether a file is among the first to be left out when room is short."""
        return self._index.ignored(path) and not self._is_data(path)

    def _is_data(self, path: str) -> bool:
        """Tell whether no program could make a file again, wherever it lies."""
        return is_database(split(path)[1]) or self._root._secret_paths.is_secret(path)
