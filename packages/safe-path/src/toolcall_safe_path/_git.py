"""Find what git runs, or takes its settings from, without running git."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from ._errors import raise_if_exhausted

_MAX_BYTES = 1 << 20
_MAX_CONFIGS = 100
_MAX_INCLUDE_DEPTH = 10  # git's own limit
_TOKEN = re.compile(
    r"""\[ (?P<section>[\w.-]+) (?P<subsection>[ \t]+"(?:\\.|[^"\\\n])*")? \]
      | (?P<key>[a-zA-Z][\w-]*) [ \t]* (?: = (?P<value>
            (?: "(?:\\.|[^"\\\n])*+" | \\. | [^"\\\n\#;] )*+ ) )?
      | [^\s][^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}


class _Repository:
    """A work tree's git folders, config files and settings, whether they exist or not."""

    def __init__(self, worktree: str) -> None:
        self.git_dir = os.path.join(worktree, ".git")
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


def control_paths(worktree: str) -> Iterator[str]:
    """Yield a work tree's git folders, config files and hooks, whether they exist or not."""
    repository = _Repository(worktree)
    yield from (repository.git_dir, repository.common, os.path.join(repository.common, "hooks"))
    yield from repository.configs
    for value in repository.paths("core.hookspath"):
        yield (hooks := os.path.join(worktree, value).rstrip("/"))
        if os.path.basename(hooks) == "_":  # husky's stubs run the scripts one level up
            yield os.path.dirname(hooks)


def excludes(root: Path) -> list[tuple[str, str]]:
    top = next((p for p in (root, *root.parents) if os.path.lexists(p / ".git")), None)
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
