"""Paths as text: relative to a root, which is ".". Nothing here touches the disk."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator

StrPath = str | os.PathLike[str]
_SET_ASIDE = re.compile(r"\.blocked-[0-9a-f]{8}$")


def join(folder: str, name: str) -> str:
    """Return the path of a name in a folder."""
    return name if folder == "." else f"{folder}/{name}"


def split(path: str) -> tuple[str, str]:
    """Return a path's folder and its last name."""
    folder, _, name = path.rpartition("/")
    return folder or ".", name


def fold(path: str) -> str:
    """Return one spelling for all the names that some file system takes as the same.

    That covers letter case, Unicode forms, the invisible characters that HFS+ skips, and the
    dots and spaces that Windows drives drop from the end of a name.
    """
    if not path.isascii():
        path = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", path).casefold())
        path = "".join(c for c in path if unicodedata.category(c) != "Cf")
    path = path.lower()
    if path.endswith((".", " ")) or "./" in path or " /" in path:
        path = "/".join(part.rstrip(". ") or part for part in path.split("/"))
    return path


def beneath(path: str, folder: str) -> bool:
    """Tell whether `path` is `folder` or lies in it. Both are relative, and the root is "."."""
    return folder in (".", path) or path.startswith(folder + "/")


def upwards(path: str) -> Iterator[str]:
    """Yield a path from the root and each folder above it, the root last."""
    while path != ".":
        yield path
        path = split(path)[0]
    yield path


def outermost(paths: Iterable[str]) -> list[str]:
    """Return the paths that lie in none of the others, each folder's in a row."""
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: (path != ".", path.split("/"))):
        if not kept or not beneath(path, kept[-1]):
            kept.append(path)
    return kept


def original_name(name: str) -> str:
    """Return the name that a file had before it was set aside as `NAME.blocked-…`."""
    return _SET_ASIDE.sub("", name) if ".blocked-" in name else name


class Globs:
    """Matches the folded paths that the patterns name, and all that lies beneath them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        folded = [fold(pattern) for pattern in patterns]
        self._literals = folded  # `app/[id]` is a path before it is a glob
        either = "|".join(fnmatch.translate(p + tail) for p in folded for tail in ("", "/*"))
        self._match = re.compile(either).match if folded else None

    def __contains__(self, folded: str) -> bool:
        return self._match is not None and (
            self._match(folded) is not None or any(beneath(folded, p) for p in self._literals)
        )


def is_git_name(name: str) -> bool:
    """Tell whether some file system takes a name for `.git`. Windows drives have `git~1` too."""
    return fold(name) in (".git", "git~1")
