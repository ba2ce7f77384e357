"""Which JavaScript package manager a folder belongs to, and where its workspace starts."""

import fnmatch
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from toolcall_safe_path import Root

from ._files import parse_table, read_text

LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
# What each manager leaves of its last install. npm's comes last, since the others do not remove it.
_INSTALL_RECORDS = {
    "node_modules/.modules.yaml": "pnpm",
    "node_modules/.yarn-state.yml": "yarn",
    "node_modules/.yarn-integrity": "yarn",
    ".pnp.cjs": "yarn",
    "node_modules/.package-lock.json": "npm",
}


@attrs.frozen
class Manager:
    """A project's package manager.

    Attributes:
        name: "npm", "pnpm", "yarn" or "bun".
        evidence: The file or field that shows it.
        is_yarn_1: It is the Yarn whose commands differ from those of later versions.
    """

    name: str
    evidence: str
    is_yarn_1: bool = False


def folders_up(root: Path, folder: Path) -> list[Path]:
    """Return the folder and each one above it, as far as the root."""
    return [path for path in (folder, *folder.parents) if path.is_relative_to(root)]


def manager_of(root: Root, folder: Path) -> Manager | None:
    """Return the manager of the project that holds `folder`, or None if nothing tells.

    The nearest package.json decides, and then each workspace above that lists its folder.
    """
    projects = [path for path in folders_up(root.path, folder) if (path / "package.json").exists()]
    nearest = projects[0] if projects else folder
    for path in folders_up(root.path, nearest):
        if path == nearest or _lists(root, path, nearest):
            found = _manager_in(root, path)
            if found:
                return attrs.evolve(
                    found, is_yarn_1=found.name == "yarn" and _is_yarn_1(root, path)
                )
    return None


def workspace_above(root: Path) -> Path | None:
    """Return the folder above the root whose workspace has the root as one of its packages."""
    return next((path for path in root.parents if _lists(None, path, root)), None)


def _manager_in(root: Root, folder: Path) -> Manager | None:
    def shown(name: str) -> str:
        return str((folder / name).relative_to(root.path))

    declared = str(_manifest(root, folder).get("packageManager", "")).partition("@")[0]
    if declared in LOCK_FILES.values():
        return Manager(declared, f'"packageManager" in {shown("package.json")}')
    locks = {name: tool for name, tool in LOCK_FILES.items() if os.path.lexists(folder / name)}
    # With a stray second lock file, the manager that made the last install is the one in use.
    for record, tool in _INSTALL_RECORDS.items():
        if os.path.lexists(folder / record) and (tool != "npm" or tool in locks.values()):
            return Manager(tool, shown(next((n for n in locks if locks[n] == tool), record)))
    for name, tool in locks.items():
        return Manager(tool, shown(name))
    if os.path.lexists(folder / "pnpm-workspace.yaml"):
        return Manager("pnpm", shown("pnpm-workspace.yaml"))
    return None


def _is_yarn_1(root: Root, folder: Path) -> bool:
    try:
        with root.trusted.open(folder / "yarn.lock") as lock:
            return b"yarn lockfile v1" in lock.read(200)
    except OSError:
        return str(_manifest(root, folder).get("packageManager")).startswith("yarn@1.")


def _lists(root: Root | None, workspace: Path, package: Path) -> bool:
    """Whether a workspace's patterns take in the package. No root: the workspace is above it."""
    relative = package.relative_to(workspace).parts
    listed = False
    for pattern in _patterns(root, workspace):
        parts = [part for part in pattern.lstrip("!").split("/") if part not in ("", ".")]
        if _matches(parts, relative):
            listed = not pattern.startswith("!")
    return listed


def _patterns(root: Root | None, workspace: Path) -> Iterator[str]:
    found = _manifest(root, workspace).get("workspaces")
    table = parse_table(_text(root, workspace / "pnpm-workspace.yaml"), ".yaml")
    if table and "packages" in table:
        found = table["packages"]
    if isinstance(found, dict):
        found = found.get("packages")
    for pattern in found[:1000] if isinstance(found, list) else ():
        if not isinstance(pattern, str):
            continue
        choice = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", pattern[:1000])
        if choice:
            yield from (choice[1] + word + choice[3] for word in choice[2].split(","))
        else:
            yield pattern[:1000]


def _matches(pattern: list[str], path: tuple[str, ...]) -> bool:
    """Match a glob's parts by keeping each length of the path that they can have used up."""
    lengths = {0}
    for part in pattern:
        if part == "**":
            lengths = set(range(min(lengths, default=len(path) + 1), len(path) + 1))
        else:
            lengths = {n + 1 for n in lengths if n < len(path) and fnmatch.fnmatch(path[n], part)}
    return len(path) in lengths


def _manifest(root: Root | None, folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(_text(root, folder / "package.json"))
    except ValueError, RecursionError:
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _text(root: Root | None, path: Path) -> str:
    """Return a file's text, or nothing. A file in the root is not followed out of it."""
    if root is None:
        return read_text(path) if path.is_file() else ""
    try:
        return root.trusted.read(path, 4 << 20).decode("utf-8-sig", "replace")
    except OSError:
        return ""
