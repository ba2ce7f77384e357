"""What git ignores, by the rules of gitignore(5). It never ignores what it tracks."""

import functools
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable
from typing import NamedTuple

from toolcall_safe_path import Folder, Root

from ._glob import translate

_MAX_BYTES = 1 << 20
_MAX_PATTERN = 1024
_Match = Callable[[str], object]


class _Run(NamedTuple):
    """Neighbouring patterns that all ignore, or all take back."""

    ignores: bool
    by_name: tuple[_Match | None, _Match | None]  # for files, for folders
    by_path: tuple[_Match | None, _Match | None]


class _Layer(NamedTuple):
    runs: tuple[_Run, ...]
    cut: int  # so many characters of a path from the root lead to the file's own folder
    prefix: str = ""  # or, for a file above the root, this leads from its folder to the root


class Ignore:
    """Answers for one walk, which reads each `.gitignore` once."""

    def __init__(self, root: Root) -> None:
        self._root = root.trusted
        self._outer = tuple(_Layer(_parse(text), 0, prefix) for prefix, text in root.git_excludes())
        self._layers: dict[str, tuple[_Layer, ...]] = {}
        self._repositories = {"."}
        self._index = functools.cache(root.git_tracked)
        self._entered: set[str] = set()  # ignored folders that hold something tracked

    def prune(self, folder: Folder) -> list[str]:
        """Take the ignored entries out of a step of a walk, and return their names."""
        names = [entry.name for entry in folder.files]
        layers = self._layers_of(folder.path, names + folder.folders)
        if folder.path in self._entered and folder.path not in self._repositories:
            folders, files = set(folder.folders), set(names)
        else:
            folders = _ignored(layers, folder.path, folder.folders, is_folder=True)
            files = _ignored(layers, folder.path, names, is_folder=False)
        if folders or files:
            tracked = self._tracked(folder.path, folders | files)
            self._entered.update(_prefix(folder.path) + name for name in tracked & folders)
            folders, files = folders - tracked, files - tracked
        if folders:
            folder.folders[:] = [name for name in folder.folders if name not in folders]
        if files:
            folder.files[:] = [entry for entry in folder.files if entry.name not in files]
        return [*(f"{name}/" for name in sorted(folders)), *sorted(files)]

    def covers(self, path: str) -> bool:
        """Tell whether git ignores all of a resolved path. If not, `prune` can start there."""
        if not self._matches(path):
            return False
        self._entered.add(path)
        folder, name = os.path.split(path)
        return not self._tracked(folder or ".", {name})

    def _tracked(self, folder: str, names: set[str]) -> set[str]:
        top = folder
        while top not in self._repositories:
            top = os.path.dirname(top) or "."
        is_tracked, within = self._index(top), _prefix(folder).removeprefix(_prefix(top))
        return {name for name in names if is_tracked(within + name)}

    def _matches(self, path: str) -> bool:
        found = self._root.stat(path, follow=False)
        is_folder = found is not None and stat.S_ISDIR(found.st_mode)
        while path:
            path, name = os.path.split(path)
            if _ignored(self._layers_of(path or "."), path or ".", [name], is_folder=is_folder):
                return True
            is_folder = True
        return False

    def _layers_of(self, folder: str, names: list[str] | None = None) -> tuple[_Layer, ...]:
        if folder in self._layers:
            return self._layers[folder]
        prefix = _prefix(folder)
        if names is None:
            names = [n for n in (".git", ".gitignore") if self._root.stat(prefix + n, follow=False)]
        if folder == ".":
            layers = self._outer
        elif ".git" in names:  # a repository of its own
            layers = ()
            self._repositories.add(folder)
        else:
            layers = self._layers_of(folder.rpartition("/")[0] or ".")
        if ".gitignore" in names:
            layers += (_Layer(_parse(self._read(f"{prefix}.gitignore")), len(prefix)),)
        self._layers[folder] = layers
        return layers

    def _read(self, path: str) -> str:
        found = self._root.stat(path, follow=False)
        if not found or not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_BYTES:
            return ""  # git follows no link here either
        try:
            return self._root.read(path, _MAX_BYTES).decode("utf-8-sig", "surrogateescape")
        except (PermissionError, FileNotFoundError):
            return ""


def _prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder}/"


def _ignored(
    layers: tuple[_Layer, ...], folder: str, names: list[str], *, is_folder: bool
) -> set[str]:
    ignored: set[str] = set()
    for runs, cut, prefix in layers if names else ():
        prefix += _prefix(folder)[cut:]
        for run in runs:  # the last pattern that matches decides
            if not (run.ignores or ignored):
                continue
            apply = ignored.update if run.ignores else ignored.difference_update
            if by_name := run.by_name[is_folder]:
                apply(filter(by_name, names))
            if by_path := run.by_path[is_folder]:
                apply([name for name in names if by_path(prefix + name)])
    return ignored


class _Pattern(NamedTuple):
    ignores: bool
    anchored: bool
    only_folders: bool
    expression: str


@functools.lru_cache(256)
def _parse(text: str) -> tuple[_Run, ...]:
    patterns = filter(None, map(_pattern, text.replace("\r\n", "\n").split("\n")))
    runs = []
    for ignores, group in itertools.groupby(patterns, lambda pattern: pattern.ignores):
        members = [*group]
        by_name = _matchers([p for p in members if not p.anchored])
        runs.append(_Run(ignores, by_name, _matchers([p for p in members if p.anchored])))
    return tuple(runs)


def _pattern(line: str) -> _Pattern | None:
    stripped = line.rstrip(" ")
    if stripped != line and (len(stripped) - len(stripped.rstrip("\\"))) % 2:
        stripped += " "  # that one was escaped
    body = stripped.removeprefix("!").removesuffix("/")
    if not body or line.startswith("#") or len(body) > _MAX_PATTERN:
        return None
    expression = translate(body.removeprefix("/"))
    return _Pattern(not line.startswith("!"), "/" in body, stripped.endswith("/"), expression)


def _matchers(patterns: list[_Pattern]) -> tuple[_Match | None, _Match | None]:
    def either(chosen: Iterable[_Pattern]) -> _Match | None:
        source = "|".join(pattern.expression for pattern in chosen)
        return re.compile(source, re.DOTALL).fullmatch if source else None

    return either(p for p in patterns if not p.only_folders), either(patterns)
