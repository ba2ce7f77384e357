"""Which mounts keep the project's protected paths, such as `.git`, read-only in a container."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

from ._engine.containers import Detail, binds_of
from ._engine.mount_table import MountTable
from ._files import ProjectFiles, within
from ._findings import Allowances
from ._model import Model, Mount, mounts_of, target_of


def missing_mounts(mounts: list[Mount], files: ProjectFiles) -> Iterator[Mount]:
    """Yield the mounts that must be added so that no protected path is writable through `mounts`.

    The path itself is mounted read-only. Each folder above it is mounted onto itself, since a mount
    point cannot be renamed. The order is always the same, so that Compose sees no change.
    """
    targets = {target_of(mount): mount for mount in mounts}
    for target, mount in list(targets.items()):
        source = mount.get("source", "")
        if mount["type"] != "bind" or mount.get("read_only") or files.is_protected(source):
            continue
        for path in files.protected:
            if not within(path, source):
                continue
            parts = os.path.relpath(path, source).split("/")
            for depth in range(1, len(parts) + 1):
                inner = posixpath.join(target, *parts[:depth])
                host = os.path.join(source, *parts[:depth])
                if inner not in targets:
                    targets[inner] = {
                        "type": "bind",
                        "source": host,
                        "target": inner,
                        "read_only": depth == len(parts),
                        "bind": {"create_host_path": False},
                    }
                    yield targets[inner]
                # What the service itself mounts there hides the rest, and is checked on its own.
                elif targets[inner].get("source") != host or targets[inner].get("read_only"):
                    break


def writable_protected(mounts: list[Mount], files: ProjectFiles, allowed: Allowances) -> list[str]:
    """Return the protected paths that these mounts leave writable without the operator's leave."""
    direct = [
        mount["source"]
        for mount in mounts
        if mount["type"] == "bind"
        and not mount.get("read_only")
        and files.is_protected(mount["source"])
    ]
    below = [mount["source"] for mount in missing_mounts(mounts, files) if mount["read_only"]]
    return [path for path in dict.fromkeys([*direct, *below]) if f"path={path}" not in allowed]


def exposed_in(detail: Detail, files: ProjectFiles, allowed: Allowances) -> list[str]:
    """Return the protected paths that an existing container can write to, for whatever reason."""
    unmounted = writable_protected(real_binds(detail["Mounts"], files), files, allowed)
    return sorted({*unmounted, *failed_mounts(detail, files, allowed)})


def failed_mounts(detail: Detail, files: ProjectFiles, allowed: Allowances) -> list[str]:
    """Return the protected paths that a running container can write to despite a read-only mount.

    The kernel drops a mount when the host replaces the file under it, and a link in the container
    can send one elsewhere. This is known only of an engine that shares this machine's processes.
    """
    binds = real_binds(detail["Mounts"], files)
    read_only = {mount["source"] for mount in binds if mount["read_only"]}
    paths = [p for p in files.protected if p in read_only and f"path={p}" not in allowed]
    table = MountTable.of(detail) if paths else None
    if table is None:
        return []
    unmounted = writable_protected(binds, files, allowed)
    return [
        path
        for path in paths
        if path not in unmounted
        and any(f"path={folder}" not in allowed for folder in table.writable_through(path))
    ]


def guarded_targets(model: Model, name: str, files: ProjectFiles) -> set[str]:
    """Return where a service mounts a writable folder that holds protected paths."""
    return {
        target_of(mount)
        for mount in mounts_of(model, name)
        if mount["type"] == "bind"
        and not mount.get("read_only")
        and any(within(path, mount["source"]) for path in files.protected)
    }


def real_binds(mounts: Iterable[dict[str, Any]], files: ProjectFiles) -> list[Mount]:
    """Return the binds among a container's mounts, each source by where it leads now."""
    binds = binds_of(mounts, files)
    return [mount | {"source": os.path.realpath(mount["source"])} for mount in binds]
