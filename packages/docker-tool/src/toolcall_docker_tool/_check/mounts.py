"""Check what a container mounts: binds, named volumes, and what it takes from other services."""

import os

from .._files import ProjectFiles, within
from .._findings import Findings
from .._model import TIME_ZONE_FILES, Model, Mount, mounts_of, target_of, volume_givers
from .._protected import guarded_targets, missing_mounts, writable_protected
from .paths import check_path

_PLAIN_OPTIONS = {"", "ro", "rw", "noexec", "nosuid", "nodev", "noatime"}
_TMPFS_OPTIONS = _PLAIN_OPTIONS | {"size", "uid", "gid", "mode", "exec"}


def check_sources(where: str, mounts: list[Mount], files: ProjectFiles, findings: Findings) -> None:
    """Check where each bind comes from, as the paths in the project are now."""
    for mount in mounts:
        source, writes = mount.get("source", ""), not mount.get("read_only")
        if mount["type"] != "bind" or (source in TIME_ZONE_FILES and not writes):
            continue
        real = check_path(where, source, files, findings, writes=writes)
        if real is None:
            continue
        # A socket takes writes through a read-only mount too.
        if files.reaches_engine(real):
            findings.add(where, f"{real} is or holds a socket or a device", f"path={real}")
        if ":" in real + mount["target"]:
            findings.add(where, f"{real} or its target has a colon, which splits a mount", None)


def check_mounts(model: Model, name: str, files: ProjectFiles, findings: Findings) -> None:
    """Check the mounts of a service whose container is yet to be made."""
    where = f"services.{name}.volumes"
    mounts = model["services"][name].get("volumes", [])
    check_sources(where, mounts, files, findings)
    for mount in mounts:
        source = mount.get("source", "")
        if mount["type"] == "bind" and files.is_protected(source) and not os.path.lexists(source):
            problem = f"{source} is protected, and the engine would create it"
            findings.add(where, problem, f"path={source}")
    for path in writable_protected(mounts, files, findings.allowed):
        findings.add(where, f"{path} is protected, but would be writable", f"path={path}")
    _check_targets(model, name, files, findings)
    _check_passed_on(model, name, files, findings)


def check_volume_driver(
    where: str,
    driver: str | None,
    options: dict[str, str] | None,
    files: ProjectFiles,
    findings: Findings,
) -> None:
    """Check a named volume, whose options are handed to mount(2) on the host."""
    if driver not in (None, "", "local"):
        findings.add(f"{where}.driver", f"{driver} reaches the host", f"driver={driver}")
        return
    if not options or options.keys() == {"size"}:
        return
    names = {option.partition("=")[0] for option in options.get("o", "").split(",")}
    if options.get("type") == "tmpfs" and names <= _TMPFS_OPTIONS:
        return
    where, device = f"{where}.driver_opts", options.get("device", "")
    if not is_bind_volume(options):
        findings.add(where, f"has the host mount {device or 'a device'}", f"device={device}")
        return
    source = check_path(where, device, files, findings, writes=True)
    if source is None:
        return
    if files.is_protected(source) or any(within(path, source) for path in files.protected):
        problem = f"{source} has protected paths, which only a plain bind mount can guard"
        findings.add(where, problem, f"path={source}")
    elif files.reaches_engine(source):
        findings.add(where, f"{source} is or holds a socket or a device", f"path={source}")


def is_bind_volume(options: dict[str, str]) -> bool:
    """Whether a named volume's options do no more than bind a folder of the host."""
    flags, binds = set(options.get("o", "").split(",")), {"bind", "rbind"}
    is_absolute = options.get("device", "").startswith("/")
    return is_absolute and bool(flags & binds) and flags <= _PLAIN_OPTIONS | binds


def _check_targets(model: Model, name: str, files: ProjectFiles, findings: Findings) -> None:
    """A link on the way to a mount's target would part it from the read-only mounts inside it."""
    for target in sorted(guarded_targets(model, name, files)):
        for outer in mounts_of(model, name):
            if outer["type"] == "bind" and within(target, target_of(outer)):
                host = os.path.normpath(outer["source"] + target.removeprefix(target_of(outer)))
                if files.has_link(host):
                    problem = f"{target} passes through a link at {host}; name its real place"
                    findings.add(f"services.{name}.volumes", problem, None)


def _check_passed_on(model: Model, name: str, files: ProjectFiles, findings: Findings) -> None:
    """Check the mounts that other containers take over, since engines do not pass on a tmpfs."""
    service = model["services"][name]
    givers = [("volumes_from", giver) for giver in volume_givers(service)]
    if service.get("pre_start"):
        givers.append(("pre_start", name))
    for key, giver in givers:
        mounts = mounts_of(model, giver) if giver in model["services"] else []
        hidden = {target_of(mount) for mount in mounts if mount["type"] == "tmpfs"}
        # Reversed, so that a service's own mount wins over an inherited one at the same target.
        passed_on = [mount for mount in reversed(mounts) if target_of(mount) not in hidden]
        for mount in missing_mounts(passed_on, files):
            if mount["read_only"] and any(within(mount["target"], top) for top in hidden):
                problem = f"{mount['source']} is protected, and only a tmpfs of {giver} hides it"
                findings.add(f"services.{name}.{key}", problem, f"path={mount['source']}")
