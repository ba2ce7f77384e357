"""What the index knows about one path."""

import os
import stat
from typing import Literal, NamedTuple

Role = Literal["own", "build", "dependency", "git"]
"""What kind of place a path is, or lies in.

- "own": the project's own files, whether git ignores them or not. All of them are indexed.
- "build": a folder of build output or a cache. Its folders are indexed, and of its files only the
  notable ones, such as secrets and databases.
- "dependency": a folder of installed packages. Only the folder itself is indexed.
- "git": a `.git`. All is indexed but what lies in its `objects`, `refs` and `logs`.
"""

# A tree has only a few modes, so its entries share those numbers instead of each holding one.
_MODES: dict[int, int] = {}


class Entry(NamedTuple):
    """A file, link or folder as `lstat` last saw it. A folder has no size and no times."""

    mode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int
    role: Role

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def entry_of(status: os.stat_result, role: Role) -> Entry:
    """Return the entry for what `lstat` found."""
    mode = _MODES.setdefault(status.st_mode, status.st_mode)
    if stat.S_ISDIR(mode):
        return Entry(mode, 0, 0, 0, status.st_ino, role)
    return Entry(mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, role)
