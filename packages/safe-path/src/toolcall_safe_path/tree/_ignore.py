"""What git ignores, by the rules of gitignore(5). It never ignores what it tracks."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from .._access.resolve import Folder
from .._git.repository import Repository, excludes, read_text, tracked, work_tree_around
from .._names import split
from .._wildcards import translate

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
    """Git's ignore rules beneath a root, which is an absolute path without links.

    Each file of rules and each repository's index is read once, so only a new object sees changes.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._layers: dict[str, tuple[_Layer, ...]] = {}
        self._tops: dict[str, str] = {}  # For each folder, the one where its repository starts.
        self._index = functools.cache(lambda top: tracked(root / top))
        self._folds_case = functools.cache(lambda top: _folds_case(root / top))
        self._entered: set[str] = set()  # Ignored folders that hold something tracked.

    def prune(self, folder: Folder) -> list[str]:
        """Take the ignored entries out of a step of a walk, and return their names."""
        names = [entry.name for entry in folder.files]
        layers = self._layers_of(folder.path, names + folder.folders)
        if folder.path in self._entered and self._tops[folder.path] != folder.path:
            folders, files = set(folder.folders), set(names)
        else:
            folders = _ignored(layers, folder.path, folder.folders, is_folder=True)
            files = _ignored(layers, folder.path, names, is_folder=False)
        if folders or files:
            kept = self._tracked(folder.path, folders | files)
            self._entered.update(_prefix(folder.path) + name for name in kept & folders)
            folders, files = folders - kept, files - kept
        if folders:
            folder.folders[:] = [name for name in folder.folders if name not in folders]
        if files:
            folder.files[:] = [entry for entry in folder.files if entry.name not in files]
        return [*(f"{name}/" for name in sorted(folders)), *sorted(files)]

    def covers(self, path: str) -> bool:
        """Tell whether git ignores all of a resolved path. If not, `prune` can start there."""
        if not self._matches(path):
            return False
        is_tracked = self.is_tracked(path)
        if is_tracked:
            self._entered.add(path)
        return not is_tracked

    def is_tracked(self, path: str) -> bool:
        """Tell whether git's index has a resolved path, or any beneath it."""
        folder, name = split(path)
        self._layers_of(folder)
        return bool(self._tracked(folder, {name}))

    def _tracked(self, folder: str, names: set[str]) -> set[str]:
        top = self._tops[folder]
        is_tracked, within = self._index(top), _prefix(folder).removeprefix(_prefix(top))
        return {name for name in names if is_tracked(within + name)}

    def _matches(self, path: str) -> bool:
        absolute = f"{self._root}/{path}"
        is_folder = os.path.isdir(absolute) and not os.path.islink(absolute)
        while path != ".":
            path, name = split(path)
            if _ignored(self._layers_of(path), path, [name], is_folder=is_folder):
                return True
            is_folder = True
        return False

    def _layers_of(self, folder: str, names: list[str] | None = None) -> tuple[_Layer, ...]:
        """Return the rules that apply in a folder. Its `names`, if known, save asking the disk."""
        if folder in self._layers:
            return self._layers[folder]
        unread = [folder]
        while unread[-1] != "." and split(unread[-1])[0] not in self._layers:
            unread.append(split(unread[-1])[0])
        for step in reversed(unread):
            self._layers[step] = self._read(step, names if step == folder else None)
        return self._layers[folder]

    def _read(self, folder: str, names: list[str] | None) -> tuple[_Layer, ...]:
        absolute, cut = f"{self._root}/{folder}", len(_prefix(folder))
        if names is None:
            names = [n for n in (".git", ".gitignore") if os.path.lexists(f"{absolute}/{n}")]
        if folder == "." or ".git" in names:
            top = folder
            layers = tuple(
                _Layer(_parse(text, self._folds_case(top)), cut, prefix)
                for prefix, text in excludes(self._root / folder)
            )
        else:
            top, layers = self._tops[split(folder)[0]], self._layers[split(folder)[0]]
        self._tops[folder] = top
        # Git follows no link here.
        if ".gitignore" in names and not os.path.islink(f"{absolute}/.gitignore"):
            text = read_text(f"{absolute}/.gitignore")
            layers += (_Layer(_parse(text, self._folds_case(top)), cut),)
        return layers


def _folds_case(folder: Path) -> bool:
    """Tell whether git ignores letter case there, as it does by default on macOS."""
    top = work_tree_around(folder)
    return top is not None and Repository(str(top)).is_on("core.ignorecase")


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
def _parse(text: str, folds_case: bool) -> tuple[_Run, ...]:
    patterns = filter(None, map(_pattern, text.replace("\r\n", "\n").split("\n")))
    runs = []
    for ignores, group in itertools.groupby(patterns, lambda pattern: pattern.ignores):
        members = [*group]
        by_name = _matchers([p for p in members if not p.anchored], folds_case)
        runs.append(
            _Run(ignores, by_name, _matchers([p for p in members if p.anchored], folds_case))
        )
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


def _matchers(patterns: list[_Pattern], folds_case: bool) -> tuple[_Match | None, _Match | None]:
    def either(chosen: Iterable[_Pattern]) -> _Match | None:
        source = "|".join(pattern.expression for pattern in chosen)
        flags = re.DOTALL | (re.IGNORECASE if folds_case else 0)
        return re.compile(source, flags).fullmatch if source else None

    return either(p for p in patterns if not p.only_folders), either(patterns)
