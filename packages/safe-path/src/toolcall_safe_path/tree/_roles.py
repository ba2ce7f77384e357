"""Tell dependency and build folders from the project's own, by evidence.

Project code can write all of this evidence but git's index. So a folder in which git tracks
anything is always the project's own, and the index never hands over one that it found as such
at its start.
"""

import json
import os
from collections.abc import Container
from pathlib import Path

from .._errors import raise_if_exhausted
from .._names import is_git_name
from ._entry import Role
from ._ignore import Ignore

# A change to one of these names can alter the role of the folder that holds it, or of one beside.
EVIDENCE = frozenset({"pyvenv.cfg", "conda-meta", "installed.json"})
# What a git folder holds that can be large, and from which git takes no orders.
GIT_DATA = frozenset({"objects", "refs", "logs", "lfs", "rr-cache", "reftable"})

# People also keep their own code beside `pyvenv.cfg`, so only these are taken for its packages.
_IN_PYTHON_ENVIRONMENT = frozenset(
    {"bin", "include", "lib", "lib64", "share", "Include", "Lib", "Scripts"}
)
# Only a program would choose one of these names.
_ALWAYS_GENERATED = frozenset(
    {".angular", ".astro", ".docusaurus", ".gradle", ".next", ".nox", ".nuxt", ".parcel-cache"}
    | {".pydantic-ai-harness"}
    | {".pnpm-store", ".svelte-kit", ".tox", ".turbo", ".vite", "__pycache__"}
)
# These are generated if git ignores them. Other ignored folders may hold uploads or notes.
_GENERATED_IF_IGNORED = frozenset(
    {".cache", ".output", ".terraform", ".venv", "_build", "bower_components", "build", "cache"}
    | {"coverage", "dist", "htmlcov", "obj", "Pods", "storybook-static", "target", "unplugged"}
    | {"vendor", "venv"}
)
_DATABASE_ENDINGS = (".sqlite", ".sqlite3", ".db", ".duckdb", "-wal", "-journal")
_MAX_RECORD_BYTES = 64 << 20


def is_database(name: str) -> bool:
    """Tell whether a file has the name of a database, which no build can bring back."""
    return name.lower().endswith(_DATABASE_ENDINGS)


class Roles:
    """Decides the role of each folder of one root.

    Attributes:
        packages: The folders outside its vendor folder into which Composer has put a package,
            as its installer plugins do for WordPress and Drupal.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._ignore: Ignore | None = None
        self.packages: set[str] = set()

    @property
    def ignore(self) -> Ignore:
        """Git's rules, as they were read since the last `forget_rules`."""
        if self._ignore is None:
            self._ignore = Ignore(Path(self._root))
        return self._ignore

    def forget_rules(self) -> None:
        self._ignore = None

    def by_place(self, path: str, around: Role, beside: Container[str]) -> Role:
        """Return a folder's role as far as its name, its neighbours and its parent's role tell."""
        parent, _, name = path.rpartition("/")
        if around == "git" or is_git_name(name):
            return "git"
        installed = (
            name == "node_modules"
            # That `node_modules` is only entered since git tracks some other package in it.
            or parent.rpartition("/")[2] == "node_modules"
            or path in self.packages
            or (name in _IN_PYTHON_ENVIRONMENT and _is_python_environment(beside))
        )
        if installed and not self.ignore.is_tracked(path):
            return "dependency"
        generated = around == "build" or (
            not self.ignore.is_tracked(path)
            if name in _ALWAYS_GENERATED
            else name in _GENERATED_IF_IGNORED and self.ignore.covers(path)
        )
        return "build" if generated else "own"

    def by_content(self, path: str, role: Role, names: Container[str]) -> Role:
        """Return a folder's role, given what `by_place` said and the names that it holds."""
        if role == "git" or path == ".":
            return role
        if "composer" in names and self._read_composer_record(path):
            return role if self.ignore.is_tracked(path) else "dependency"
        if role == "own" and "CACHEDIR.TAG" in names and not self.ignore.is_tracked(path):
            return "build"
        return role

    def is_no_longer_ignored(self, path: str) -> bool:
        """Tell whether a build folder owed that role to a rule of git's that is now gone."""
        return os.path.basename(path) in _GENERATED_IF_IGNORED and not self.ignore.covers(path)

    def _read_composer_record(self, vendor: str) -> bool:
        """Tell whether Composer has installed into this folder, and note where its packages are."""
        record = f"{self._root}/{vendor}/composer/installed.json"
        try:
            if not os.path.isfile(record) or os.path.getsize(record) > _MAX_RECORD_BYTES:
                return False
            packages = json.loads(Path(record).read_bytes())["packages"]
            places = [package.get("install-path") for package in packages]
        except OSError as error:
            raise_if_exhausted(error)
            return False
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            return False
        for place in places:
            # The folder of a path repository is the person's own. Composer's is a link to it.
            if isinstance(place, str):
                path = os.path.normpath(f"{vendor}/composer/{place}")
                if not f"{path}/".startswith((f"{vendor}/", "../", "./")):
                    self.packages.add(path)
        return True


def _is_python_environment(names: Container[str]) -> bool:
    return "pyvenv.cfg" in names or "conda-meta" in names
