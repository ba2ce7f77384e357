"""Where a repository keeps its folders, and which settings and tracked paths it has."""

import bisect
import os
import re
import unicodedata
from collections.abc import Callable, Container
from pathlib import Path

from .._errors import raise_if_exhausted
from .._wildcards import translate
from .index_file import paths_in
from .settings import Setting, parse_settings

# The names that make a folder a repository, by their spelling in lower case.
MARKS = {"head": "HEAD", "commondir": "commondir", "objects": "objects", "refs": "refs"}
_MAX_BYTES = 1 << 20
_MAX_CONFIGS = 100
_MAX_INCLUDE_DEPTH = 10  # This is git's own limit.


def is_git_folder(folder: str, planned: Container[str] = ()) -> bool:
    """Tell whether git may take the folder for a repository, once the planned marks are there.

    Only names count, since the content of `HEAD` can change without a trace in the folder.
    """

    def has(mark: str) -> bool:
        path = f"{folder}/{MARKS[mark]}"
        if mark in planned:
            return True
        return os.path.lexists(path) and (
            mark != "head" or os.path.islink(path) or not os.path.isdir(path)
        )

    return has("head") and (has("commondir") or (has("objects") and has("refs")))


def work_tree_around(folder: Path) -> Path | None:
    """Return the nearest folder with a `.git`, from this one upwards."""
    return next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), None)


class Repository:
    """A work tree's git folders and settings, as they are when the object is made.

    Attributes:
        git_dir: The work tree's own git folder. Like the other paths, it need not exist.
        common: The git folder that all the repository's work trees share.
        configs: Each configuration file that git reads, or would under another condition.
        settings: The assignments in all of those files. A later one wins.
        active: Those of the assignments that git obeys now.
    """

    def __init__(self, worktree: str, *, bare: bool = False) -> None:
        self.git_dir = worktree if bare else os.path.join(worktree, ".git")
        pointer = read_text(self.git_dir)
        if pointer.startswith("gitdir:"):
            self.git_dir = os.path.join(worktree, pointer.removeprefix("gitdir:").strip())
        self.common = os.path.join(self.git_dir, read_text(f"{self.git_dir}/commondir").strip())
        self._worktree = worktree
        self._user_dir = (
            f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git"
        )
        self.configs: list[str] = []
        self.settings: list[Setting] = []
        self.active: list[Setting] = []
        for config in (
            os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
            f"{self._user_dir}/config",
            os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig"),
        ):
            self._load(config, depth=0, active=True)
        self._users_excludes = self.get("core.excludesfile", f"{self._user_dir}/ignore")
        for config in (
            os.path.join(self.common, "config"),
            os.path.join(self.git_dir, "config.worktree"),
        ):
            self._load(config, depth=0, active=True)

    def get(self, name: str, default: str = "") -> str:
        """Return the value that git uses for a setting such as `core.excludesfile`."""
        return next((s.value for s in reversed(self.active) if s.name == name), default)

    def is_on(self, name: str) -> bool:
        """Tell whether a boolean setting is true."""
        return self.get(name).lower() in ("true", "yes", "on", "1")

    def paths(self, name: str) -> list[str]:
        """Return each path that a setting names, also under a condition that is false today."""
        return [os.path.expanduser(s.value) for s in self.settings if s.name == name and s.value]

    def exclude_files(self) -> list[str]:
        """Return the files of ignore rules that lie outside the work tree, weakest first."""
        users = self.get("core.excludesfile", f"{self._user_dir}/ignore")
        found = [os.path.join(self._worktree, os.path.expanduser(users))] if users else []
        return [*found, os.path.join(self.common, "info/exclude")]

    def users_excludes(self) -> str:
        """Return the user's own ignore rules. No setting of the project can choose that file."""
        return read_text(os.path.expanduser(self._users_excludes))

    def _load(self, config: str, *, depth: int, active: bool) -> None:
        self.configs.append(config)
        for setting in parse_settings(read_text(config)):
            if setting.name not in ("include.path", "includeif.*.path"):
                self.settings.append(setting)
                if active:
                    self.active.append(setting)
            elif setting.value and depth < _MAX_INCLUDE_DEPTH and len(self.configs) < _MAX_CONFIGS:
                included = os.path.join(os.path.dirname(config), os.path.expanduser(setting.value))
                holds = setting.subsection is None or self._holds(setting.subsection, config)
                self._load(included, depth=depth + 1, active=active and holds)

    def _holds(self, condition: str, config: str) -> bool:
        """Tell whether the condition of an `includeIf` in this file is true."""
        kind, _, pattern = condition.partition(":")
        if kind in ("gitdir", "gitdir/i"):
            subjects = [os.path.abspath(self.git_dir), os.path.realpath(self.git_dir)]
            if pattern.startswith("./"):
                pattern = os.path.dirname(os.path.realpath(config)) + pattern[1:]
            elif not (pattern := os.path.expanduser(pattern)).startswith("/"):
                pattern = f"/**/{pattern}"
        elif kind == "onbranch":
            subjects = re.findall(r"^ref: refs/heads/(.+)", read_text(f"{self.git_dir}/HEAD"))
        elif condition.startswith("hasconfig:remote.*.url:"):
            pattern = pattern.partition(":")[2]
            own = parse_settings(read_text(os.path.join(self.common, "config")))
            subjects = [setting.value for setting in own if setting.name == "remote.*.url"]
        else:
            return False
        expression = translate(pattern + "**" if pattern.endswith("/") else pattern)
        flags = re.DOTALL | (re.IGNORECASE if kind == "gitdir/i" else 0)
        return any(re.fullmatch(expression, subject, flags) for subject in subjects)


def tracked(folder: Path) -> Callable[[str], bool]:
    """Return a test of whether git's index has a path from this folder, or any beneath it."""
    top = work_tree_around(folder)
    if top is None:
        return lambda path: False
    repository = Repository(str(top))
    sha256 = repository.get("extensions.objectformat") == "sha256"
    paths = paths_in(repository.git_dir, 32 if sha256 else 20)
    prefix = "" if top == folder else f"{folder.relative_to(top)}/"

    def first_from(path: str) -> str:
        at = bisect.bisect_left(paths, path)
        return paths[at] if at < len(paths) else ""

    def holds(path: str) -> bool:
        return first_from(path) == path or first_from(f"{path}/").startswith(f"{path}/")

    # On macOS, git stores the composed form of a name that the disk may have decomposed.
    return lambda path: any(
        map(holds, {prefix + path, unicodedata.normalize("NFC", prefix + path)})
    )


def excludes(folder: Path) -> list[tuple[str, str]]:
    """Return the ignore rules that reach a folder from outside it, weakest first.

    Each text comes with the folder's path from where its patterns apply, such as "apps/shop/".
    """
    top = work_tree_around(folder)
    if top is None:
        return []
    files = [(top, file) for file in Repository(str(top)).exclude_files()]
    files += [(p, f"{p}/.gitignore") for p in reversed(folder.parents) if p.is_relative_to(top)]
    return [
        ("" if base == folder else f"{folder.relative_to(base)}/", read_text(file))
        for base, file in files
    ]


def read_text(path: str) -> str:
    """Return the start of one of git's small files, or nothing if it is no readable file."""
    if not os.path.isfile(path):
        return ""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise_if_exhausted(error)
        return ""
    with open(fd, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read(_MAX_BYTES).replace("\0", "")
