"""A resolved Compose model, and questions about it that need neither the disk nor the engine."""

import copy
import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from toolcall_spi import InvalidToolCallError

Model = dict[str, Any]
"""Compose's canonical JSON form of a project, with each `$` standing for itself."""
Service = dict[str, Any]
"""An entry of a model's `services`."""
Mount = dict[str, Any]
"""An entry of a service's `volumes`, in the long syntax."""

COMPOSE_LABEL = "com.docker.compose."
TIME_ZONE_FILES = ("/etc/localtime", "/etc/timezone")
"""Many files mount these to give a container the host's time zone, and they tell nothing else."""

# Compose has applied these keys already. Left in, they would have it read the files again.
_APPLIED = ("env_file", "label_file", "extends", "profiles")
_FOR_BUILD = ("build", "image", "platform")


def map_strings(value: Any, change: Callable[[str], str], *, keys: bool = True) -> Any:
    """Return JSON data with each string changed."""
    if isinstance(value, dict):
        return {
            change(key) if keys else key: map_strings(item, change, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [map_strings(item, change, keys=keys) for item in value]
    return change(value) if isinstance(value, str) else value


def image_of(model: Model, name: str) -> str:
    """Return the image that a service runs."""
    return str(model["services"][name].get("image", f"{model['name']}-{name}"))


def variable_tables(service: Service) -> list[dict[str, str | None]]:
    """Return a service's environment and its build arguments."""
    return [service.get("environment", {}), service.get("build", {}).get("args", {})]


def target_of(mount: Mount) -> str:
    """Return a mount's place in the container, in normal form."""
    target: str = mount.get("target", "")
    return posixpath.normpath("/" + target.lstrip("/"))


def volume_givers(service: Service) -> list[str]:
    """Return the services whose mounts this one takes with `volumes_from`."""
    return [source.partition(":")[0] for source in service.get("volumes_from", ())]


def shared_with(service: Service) -> set[str]:
    """Return the services whose mounts or namespaces this one takes."""
    modes = (service.get(key, "") for key in ("network_mode", "pid", "ipc"))
    joined = {mode.removeprefix("service:") for mode in modes if mode.startswith("service:")}
    return joined.union(volume_givers(service))


def mounts_of(model: Model, name: str) -> list[Mount]:
    """Return a service's own mounts, then those that it gets through `volumes_from`."""
    services = model["services"]
    names = [name]
    for taker in names:
        names += sorted(set(volume_givers(services[taker])).intersection(services) - set(names))
    return [mount for giver in names for mount in services[giver].get("volumes", ())]


def mounted_paths(model: Model, name: str) -> Iterator[str]:
    """Yield each host path that the engine looks up when it starts a service's container."""
    for mount in mounts_of(model, name):
        if mount["type"] == "bind":
            yield mount.get("source", "")
        else:
            volume = model.get("volumes", {}).get(mount.get("source"), {})
            yield volume.get("driver_opts", {}).get("device", "")
    for section in ("secrets", "configs"):
        for grant in model["services"][name].get(section, ()):
            yield model.get(section, {}).get(grant["source"], {}).get("file", "")


def select(
    model: Model, names: Iterable[str], *, dependencies: bool = True, building: bool = False
) -> Model:
    """Return a copy with only these services, those that they need, and what all of those use.

    Args:
        dependencies: If false, leave out those that only `depends_on` names.
        building: Keep only what a build needs of each service.

    Raises:
        InvalidToolCallError: The model has no such service.
    """
    services = model["services"]
    pending = list(names)
    for name in pending:
        if name not in services:
            known = ", ".join(sorted(services)[:50]) or "none"
            raise InvalidToolCallError(
                f'The Compose file has no service "{name}". It has: {known}.'
            )
    kept: dict[str, Service] = {}
    while pending:
        name = pending.pop()
        if name in kept or name not in services:
            continue
        service = kept[name] = {
            key: value
            for key, value in services[name].items()
            if (key in _FOR_BUILD if building else key not in _APPLIED)
        }
        # Compose lists links, volumes_from and `service:` modes under depends_on too.
        needs = {n: how for n, how in service.pop("depends_on", {}).items() if n in services}
        if not dependencies:
            linked = {link.partition(":")[0] for link in service.get("links", ())}
            needs = {n: how for n, how in needs.items() if n in linked | shared_with(service)}
        if needs:
            service["depends_on"] = needs
        contexts = service.get("build", {}).get("additional_contexts", {}).values()
        bases = [c.removeprefix("service:") for c in contexts if c.startswith("service:")]
        pending += [*needs, *bases]

    selected = {"name": model["name"], "services": dict(sorted(kept.items()))}
    for section, keys in _used_by(kept.values()).items():
        entries = {key: entry for key, entry in model.get(section, {}).items() if key in keys}
        if entries:
            selected[section] = entries
    if "models" in model and any("models" in service for service in kept.values()):
        selected["models"] = model["models"]
    return copy.deepcopy(selected)


def _used_by(services: Iterable[Service]) -> dict[str, set[str]]:
    used: dict[str, set[str]] = {
        key: set() for key in ("networks", "volumes", "secrets", "configs")
    }
    for service in services:
        for part in (service, service.get("build", {})):
            used["networks"].update(part.get("networks", ()))
            for section in ("volumes", "secrets", "configs"):
                used[section].update(entry.get("source") for entry in part.get(section, ()))
    return used
