"""Keep npm from adopting a project above the root.

npm works on the nearest folder that has a `package.json` or `node_modules`, and then on any
folder further up that lists that one as a workspace. `--prefix` stops both searches, so it is
given only where one of them could leave the root: inside it, npm's own rules hold.
"""

import os
from collections.abc import Callable
from pathlib import Path


def pinned_prefix(root: Path, cwd: Path, ask_npm: Callable[[], Path]) -> Path | None:
    """Return the folder to give as `--prefix`, or None if npm will stay inside by itself."""
    projects = projects_around(root, cwd)
    if not projects:
        return cwd
    if not any(map(_may_have_workspaces, root.parents)):
        return None
    # Only npm knows exactly what its workspace patterns match.
    if len(projects) > 1 and ask_npm() in projects:
        return None
    return projects[0]


def projects_around(root: Path, cwd: Path) -> list[Path]:
    """Return the folders from `cwd` up to the root that npm takes for projects, nearest first."""
    return [
        folder
        for folder in (cwd, *cwd.parents)
        if folder.is_relative_to(root)
        and (os.path.isfile(folder / "package.json") or os.path.isdir(folder / "node_modules"))
    ]


def _may_have_workspaces(folder: Path) -> bool:
    manifest = folder / "package.json"
    try:
        return manifest.is_file() and b"workspaces" in manifest.read_bytes()
    except OSError:  # npm cannot read it either.
        return False
