"""Change a model so that ordinary files pass the check, and say what was changed."""

import hashlib
import os
import re
from collections.abc import Collection

import attrs

from .._check.mounts import is_bind_volume
from .._check.ownership import NOT_OURS, Ownership
from .._check.paths import permitted_path
from .._engine.api import Engine
from .._files import ProjectFiles, within
from .._findings import Allowances
from .._model import TIME_ZONE_FILES, Model, Service, mounted_paths, target_of
from .._protected import missing_mounts

RESTART_LABEL = "toolcall.restart"
"""Holds the restart policy of a container that this tool restarts in the engine's place."""

_CONDITIONS = {"any": "always", "none": "no"}


@attrs.frozen
class Adjustment:
    """One way in which a service runs otherwise than its file says.

    Attributes:
        entry: The entry of the `allow` setting that runs it as written.
    """

    service: str
    key: str
    change: str
    entry: str

    def sentence(self, allowed: Allowances) -> str:
        return f"services.{self.service}.{self.key}: {self.change}. {allowed.hint(self.entry)}"


def adjust_model(model: Model, files: ProjectFiles, allowed: Allowances) -> list[Adjustment]:
    """Adjust a model in place, without the engine. Return the changes that a user would notice.

    Besides those, its paths become real ones, and protected paths are mounted read-only.
    """
    adjustments = []
    for name, service in model["services"].items():
        adjustments += _replace_habits(name, service, allowed)
    _resolve_links(model, files, allowed)
    for service in model["services"].values():
        _protect(service, files, allowed)
    for name in model["services"]:
        adjustments += _take_over_restarts(model, name, files, allowed)
    return adjustments


def separate_images(
    model: Model,
    tags: Collection[str],
    ownership: Ownership,
    engine: Engine,
    files: ProjectFiles,
    allowed: Allowances,
    *,
    rebuilds: bool,
) -> list[Adjustment]:
    """Build under a tag of our own what another project has built under one of `tags`.

    Templates give each of their projects the same tag, such as Laravel Sail's sail-8.4/app.
    """
    adjustments = []
    owner = hashlib.sha256(os.fsencode(f"{files.root}/{model['name']}")).hexdigest()[:12]
    for tag in sorted(tag for tag in tags if f"image={tag}" not in allowed):
        users = {name: s for name, s in model["services"].items() if s.get("image") == tag}
        own = f"toolcall.invalid/{'-'.join(re.findall('[a-z0-9]+', tag.lower()))}:{owner}"
        builds = any(
            "build" in service and (rebuilds or service.get("pull_policy") == "build")
            for service in users.values()
        )
        for name, service in users.items():
            if engine.image(own) or (builds and ownership.is_foreign_image(tag, name)):
                service["image"] = own
                change = f"is {own}, since {tag} {NOT_OURS}"
                adjustments.append(Adjustment(name, "image", change, f"image={tag}"))
    return adjustments


def _replace_habits(name: str, service: Service, allowed: Allowances) -> list[Adjustment]:
    """Serve the purpose of what ordinary files ask of the host, without the host."""
    made = []

    def adjusts(key: str, change: str, entry: str) -> bool:
        if entry not in allowed:
            made.append(Adjustment(name, key, change, entry))
        return entry not in allowed

    # This and the mount of /dev/shm are the usual ways to give a browser more than Docker's 64 MB.
    if service.get("ipc") == "host" and adjusts(
        "ipc", "is the container's own, with its own /dev/shm", f"services.{name}.ipc=host"
    ):
        del service["ipc"]
        service.setdefault("shm_size", "2gb")
    for mount in [m for m in service.get("volumes", ()) if m["type"] == "bind"]:
        source = mount.get("source")
        if source == target_of(mount) == "/dev/shm":
            if adjusts("volumes", "/dev/shm is the container's own", "path=/dev/shm"):
                service["volumes"].remove(mount)
                service.setdefault("shm_size", "2gb")
        elif source in TIME_ZONE_FILES and f"path={source}" not in allowed:
            mount["read_only"] = True
            if not os.path.isfile(source):  # the engine would make a folder there
                service["volumes"].remove(mount)
    # MySQL logs a harmless "mbind: Operation not permitted" without it.
    capabilities = service.get("cap_add", [])
    others = [c for c in capabilities if c.upper().removeprefix("CAP_") != "SYS_NICE"]
    if others != capabilities and adjusts(
        "cap_add", "SYS_NICE is left out", f"services.{name}.cap_add=SYS_NICE"
    ):
        service["cap_add"] = others
    return made


def _resolve_links(model: Model, files: ProjectFiles, allowed: Allowances) -> None:
    """Name each path by where it leads now, so that changing a link later changes nothing.

    A path that is off limits stays as it is, for the check to name.
    """

    def resolve(holder: dict[str, str], key: str, *, writes: bool = False) -> None:
        if os.path.isabs(holder.get(key, "")):
            holder[key] = permitted_path(holder[key], files, allowed, writes=writes) or holder[key]

    for service in model["services"].values():
        for mount in service.get("volumes", ()):
            if mount["type"] == "bind":
                resolve(mount, "source", writes=not mount.get("read_only"))
        build = service.get("build", {})
        resolve(build, "context")
        for key in build.get("additional_contexts", ()):
            resolve(build["additional_contexts"], key)
    for entry in (*model.get("secrets", {}).values(), *model.get("configs", {}).values()):
        resolve(entry, "file")
    for volume in model.get("volumes", {}).values():
        if is_bind_volume(volume.get("driver_opts", {})):
            resolve(volume["driver_opts"], "device", writes=True)


def _protect(service: Service, files: ProjectFiles, allowed: Allowances) -> None:
    mounts = service.get("volumes", [])
    for mount in mounts:
        is_protected = mount["type"] == "bind" and files.is_protected(mount["source"])
        if is_protected and f"path={mount['source']}" not in allowed:
            mount["read_only"] = True
    mounts += [m for m in missing_mounts(mounts, files) if f"path={m['source']}" not in allowed]


def _take_over_restarts(
    model: Model, name: str, files: ProjectFiles, allowed: Allowances
) -> list[Adjustment]:
    """Keep the engine from starting a container by itself if a link could take a source's place.

    It looks each source up again at every start. Only the root and the protected paths directly
    in it cannot be replaced. `Restarter` follows the policy instead, and checks the mounts first.
    """
    service, entry = model["services"][name], f"services.{name}.restart"
    policy = _restart_policy(service)
    if policy == "no" or entry in allowed:
        return []
    fixed = {files.root, *(p for p in files.protected if os.path.dirname(p) == files.root)}
    for path in mounted_paths(model, name):
        if within(path, files.root) and path not in fixed:
            service.pop("restart", None)
            service.get("deploy", {}).pop("restart_policy", None)
            service.setdefault("labels", {})[RESTART_LABEL] = policy
            change = (
                f"is done by this tool, which checks {path} before each start. Once the tool is "
                "closed, a container that exits stays stopped"
            )
            return [Adjustment(name, "restart", change, entry)]
    return []


def _restart_policy(service: Service) -> str:
    """Return a service's policy as `restart` spells it. As in Compose, `deploy` wins."""
    deploy = service.get("deploy", {}).get("restart_policy")
    if deploy is None:
        return str(service.get("restart") or "no")
    condition = deploy.get("condition") or "no"
    attempts = f":{deploy['max_attempts']}" if deploy.get("max_attempts") else ""
    return f"{_CONDITIONS.get(condition, condition)}{attempts if condition == 'on-failure' else ''}"
