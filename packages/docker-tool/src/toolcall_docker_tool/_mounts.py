"""Keep mounts inside the project, and its protected paths read-only in them."""

import os
import posixpath
from collections.abc import Iterator
from typing import Any

from ._files import Files, within
from ._findings import Findings

Mount = dict[str, Any]
"""An entry of a service's `volumes`, in the long syntax."""


# Many files mount these to give a container the host's time zone, and they tell nothing else.
_TIME_ZONE = ("/etc/localtime", "/etc/timezone")


def replace_stock_mounts(where: str, service: dict[str, Any], findings: Findings) -> None:
    """Serve the purpose of the few host mounts that ordinary files have, without the host."""
    for mount in list(service.get("volumes", ())):
        source = mount.get("source")
        if mount["type"] != "bind":
            continue
        # The usual way to give a browser more than Docker's 64 MB.
        if source == target_of(mount) == "/dev/shm":
            if findings.adjusts(where, "/dev/shm is the container's own", "path=/dev/shm"):
                service["volumes"].remove(mount)
                service.setdefault("shm_size", "2gb")
        elif source in _TIME_ZONE and not findings.allows(f"path={source}"):
            mount["read_only"] = True
            if not os.path.isfile(source):  # the engine would make a folder there
                service["volumes"].remove(mount)


def inherited_mounts(model: dict[str, Any], name: str) -> list[Mount]:
    """Return the mounts that a service gets through `volumes_from`."""
    services = model["services"]
    names = [name]
    for taker in names:
        givers = {source.partition(":")[0] for source in services[taker].get("volumes_from", ())}
        names += sorted(givers.intersection(services).difference(names))
    return [mount for giver in names[1:] for mount in services[giver].get("volumes", ())]


def check_shared_mounts(model: dict[str, Any], name: str, findings: Findings) -> None:
    """Check the mounts that other containers take over, since engines do not pass on a tmpfs."""
    services = model["services"]
    givers = [("volumes_from", s.partition(":")[0]) for s in services[name].get("volumes_from", ())]
    for key, giver in [*givers, ("pre_start", name)]:
        if services[name].get(key) and giver in services:
            mounts = [*inherited_mounts(model, giver), *services[giver].get("volumes", ())]
            hidden = {target_of(mount) for mount in mounts if mount["type"] == "tmpfs"}
            for cover in _covers([m for m in mounts if target_of(m) not in hidden], findings.files):
                problem = f"{cover['source']} is protected, and only a tmpfs of {giver} hides it"
                if cover["read_only"] and any(within(cover["target"], top) for top in hidden):
                    findings.add(f"services.{name}.{key}", problem, f"path={cover['source']}")


def limit_restarts(model: dict[str, Any], name: str, findings: Findings) -> None:
    """Keep the engine from starting a container by itself if a link could take a source's place.

    It looks each source up again at every start. Only the root and the protected paths directly
    in it cannot be replaced.
    """
    service, files = model["services"][name], findings.files
    deploy = service.get("deploy", {})
    if service.get("restart", "no") == "no" and "restart_policy" not in deploy:
        return
    sources = []
    for mount in (*service.get("volumes", ()), *inherited_mounts(model, name)):
        volume = model.get("volumes", {}).get(mount.get("source"), {})
        device = volume.get("driver_opts", {}).get("device", "")
        sources.append(mount["source"] if mount["type"] == "bind" else device)
    for section in ("secrets", "configs"):
        for grant in service.get(section, ()):
            sources.append(model.get(section, {}).get(grant["source"], {}).get("file", ""))
    fixed = {files.root, *(p for p in files.protected if os.path.dirname(p) == files.root)}
    for source in sources:
        if within(source, files.root) and source not in fixed:
            at = f"services.{name}.restart"
            change = f"is off, as {source} must be checked before each start; compose_up does that"
            if findings.adjusts(at, change, at):
                service.pop("restart", None)
                deploy.pop("restart_policy", None)
            return


def secure_mounts(where: str, mounts: list[Mount], findings: Findings) -> None:
    """Check a service's binds, give them real sources, and add the read-only mounts they need."""
    files = findings.files
    for mount in _check_sources(where, mounts, findings):
        if not files.is_protected(mount["source"]):
            continue
        if not os.path.lexists(mount["source"]):
            problem = f"{mount['source']} is protected, and the engine would create it"
            findings.add(where, problem, f"path={mount['source']}")
        if not findings.allows(f"path={mount['source']}"):
            mount["read_only"] = True
    mounts.extend([cover for cover in _covers(mounts, files) if not _lifted(cover, findings)])


def check_mounts(where: str, mounts: list[Mount], findings: Findings) -> None:
    """Check the mounts of a container that exists, as the paths in the project are now."""
    files = findings.files
    binds = _check_sources(where, mounts, findings)
    exposed = [m for m in binds if not m["read_only"] and files.is_protected(m["source"])]
    for mount in (*exposed, *(cover for cover in _covers(mounts, files) if cover["read_only"])):
        problem = f"{mount['source']} is protected, but writable at {mount['target']}"
        findings.add(where, problem, f"path={mount['source']}")


def check_volume_driver(
    where: str, driver: str | None, options: dict[str, str] | None, findings: Findings
) -> None:
    """Check a named volume, whose options are handed to mount(2) on the host."""
    if driver not in (None, "", "local"):
        findings.add(f"{where}.driver", f"{driver} reaches the host", f"driver={driver}")
        return
    if not options or options.keys() == {"size"}:
        return
    at = f"{where}.driver_opts"
    device = options.get("device", "")
    flags = set(options.get("o", "").split(","))
    names = {flag.partition("=")[0] for flag in flags}
    usual = {"", "ro", "rw", "noexec", "nosuid", "nodev", "noatime"}
    if options.get("type") == "tmpfs" and names <= usual | {"size", "uid", "gid", "mode", "exec"}:
        return
    if not (flags & {"bind", "rbind"} and flags <= usual | {"bind", "rbind"} and device[:1] == "/"):
        findings.add(at, f"has the host mount {device or 'a device'}", f"device={device}")
    elif source := findings.path(at, device, writes=True):
        files = findings.files
        options["device"] = source
        if files.is_protected(source) or any(within(path, source) for path in files.protected):
            problem = f"{source} has protected paths, which only a plain bind mount can guard"
            findings.add(at, problem, f"path={source}")
        elif files.reaches_engine(source):
            findings.add(at, f"{source} is or holds a socket or a device", f"path={source}")


def _check_sources(where: str, mounts: list[Mount], findings: Findings) -> list[Mount]:
    binds = []
    for mount in mounts:
        if mount["type"] != "bind":
            continue
        if mount.get("source") in _TIME_ZONE and mount.get("read_only"):
            continue
        source = findings.path(where, mount.get("source", ""), writes=not mount.get("read_only"))
        if source is None:
            continue
        # A socket takes writes through a read-only mount too.
        if findings.files.reaches_engine(source):
            findings.add(where, f"{source} is or holds a socket or a device", f"path={source}")
        if ":" in source + mount["target"]:
            findings.add(where, f"{source} or its target has a colon, which splits a mount", None)
        mount["source"] = source
        binds.append(mount)
    return binds


def _lifted(cover: Mount, findings: Findings) -> bool:
    return findings.allows(f"path={cover['source']}")


def _covers(mounts: list[Mount], files: Files) -> Iterator[Mount]:
    """Yield the mounts that are missing, always in one order so that Compose sees no change."""
    targets = {target_of(mount): mount for mount in mounts}
    for target, mount in list(targets.items()):
        source = mount.get("source", "")
        if mount["type"] != "bind" or mount.get("read_only") or files.is_protected(source):
            continue
        for path in files.protected:
            if not within(path, source):
                continue
            # The folders above it become mount points too, as those cannot be renamed.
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


def target_of(mount: Mount) -> str:
    """Return a mount's place in the container, in normal form."""
    target: str = mount.get("target", "")
    return posixpath.normpath("/" + target.lstrip("/"))
