"""What the project's tree holds, what changed in it, and what git ignores."""

from .._git.repository import Repository
from .._wildcards import Glob
from ._entry import Entry, Role
from ._ignore import Ignore
from ._index import Index
from ._views import Mark, Selection

__all__ = ["Entry", "Glob", "Ignore", "Index", "Mark", "Repository", "Role", "Selection"]
