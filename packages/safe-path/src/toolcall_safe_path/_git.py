"""Find what git runs, or takes its settings from, without running git."""

import bisect
import os
import re
import stat
import unicodedata
from collections.abc import Callable, Container, Iterator
from pathlib import Path

from ._errors import raise_if_exhausted
from ._index import paths_in

MARKS = {"head": "HEAD", "commondir": "commondir", "objects": "objects", "refs": "refs"}
_MAX_BYTES = 1 << 20
_MAX_CONFIGS = 100
_MAX_INCLUDE_DEPTH = 10  # git's own limit
_TOKEN = re.compile(
    r"""\[ (?P<section>[\w.-]+) (?P<subsection>[ \t]+"(?:\\.|[^"\\\n])*")? \]
      | (?P<key>[a-zA-Z][\w-]*) [ \t]* (?: = (?P<value>
            (?> "(?>\\.|[^"\\\n])*+" | \\. | [^"\\\n\#;] )*+ ) )?
      | [^\s][^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}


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


class _Repository:
    """A work tree's git folders, config files and settings, whether they exist or not."""

    def __init__(self, worktree: str, *, bare: bool = False) -> None:
        self.git_dir = worktree if bare else os.path.join(worktree, ".git")
        if (pointer := _read(self.git_dir)).startswith("gitdir:"):
            self.git_dir = os.path.join(worktree, pointer.removeprefix("gitdir:").strip())
        self.common = os.path.join(self.git_dir, _read(f"{self.git_dir}/commondir").strip())
        self.user_dir = (
            f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git"
        )
        self.configs: list[str] = []
        self.settings: list[tuple[str, str]] = []  # a later one wins
        for config in (
            os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
            f"{self.user_dir}/config",
            os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig"),
            os.path.join(self.common, "config"),
            os.path.join(self.git_dir, "config.worktree"),
        ):
            self._load(config, 0)

    def _load(self, config: str, depth: int) -> None:
        self.configs.append(config)
        for key, value in _settings(_read(config)):
            # A condition that is false today may be true after the next checkout.
            if key not in ("include.path", "includeif.*.path"):
                self.settings.append((key, value))
            elif depth < _MAX_INCLUDE_DEPTH and len(self.configs) < _MAX_CONFIGS:
                self._load(
                    os.path.join(os.path.dirname(config), os.path.expanduser(value)), depth + 1
                )

    def paths(self, key: str) -> list[str]:
        return [os.path.expanduser(value) for name, value in self.settings if name == key]


def control_paths(folder: str) -> Iterator[str]:
    """Yield the git folders, config files and hooks that count there, existing or not."""
    for bare in (False, True) if is_git_folder(folder) else (False,):
        repository = _Repository(folder, bare=bare)
        yield from (repository.git_dir, repository.common, os.path.join(repository.common, "hooks"))
        yield from repository.configs
        for value in repository.paths("core.hookspath"):
            yield (hooks := os.path.join(folder, value).rstrip("/"))
            if os.path.basename(hooks) == "_":  # husky's stubs run the scripts one level up
                yield os.path.dirname(hooks)


def _top(folder: Path) -> Path | None:
    return next((p for p in (folder, *folder.parents) if os.path.lexists(p / ".git")), None)


def tracked(folder: Path) -> Callable[[str], bool]:
    if (top := _top(folder)) is None:
        return lambda path: False
    repository = _Repository(str(top))
    sha256 = ("extensions.objectformat", "sha256") in repository.settings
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


def excludes(root: Path) -> list[tuple[str, str]]:
    top = _top(root)
    if top is None:
        return []
    repository = _Repository(str(top))
    *_, own = f"{repository.user_dir}/ignore", *repository.paths("core.excludesfile")
    files = [(top, top / own), (top, Path(repository.common, "info/exclude"))]
    files += [(p, p / ".gitignore") for p in reversed(root.parents) if p.is_relative_to(top)]
    return [
        ("" if base == root else f"{root.relative_to(base)}/", _read(str(file)))
        for base, file in files
    ]


def _settings(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for token in _TOKEN.finditer(text):
        if token["section"]:
            section = token["section"] + (".*" if token["subsection"] else "")
        elif raw := (token["value"] or "").strip():
            value = re.sub(r'(?s)\\(.)|"', lambda m: _ESCAPES.get(m[1], m[1] or ""), raw)
            if value:
                yield f"{section}.{token['key']}".lower(), value


def _read(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        raise_if_exhausted(error)
        return ""
    with open(fd, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read(_MAX_BYTES).replace("\0", "")
