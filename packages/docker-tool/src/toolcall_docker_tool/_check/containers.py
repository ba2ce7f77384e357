"""Check a container that exists already, whoever made it."""

from .._engine.api import Engine
from .._engine.containers import Detail, binds_of, list_containers
from .._files import ProjectFiles, within
from .._findings import Findings
from .._model import COMPOSE_LABEL, TIME_ZONE_FILES
from .keys import SERVICE, check_keys
from .mounts import check_sources, check_volume_driver
from .paths import check_path


def check_container(
    detail: Detail,
    engine: Engine,
    files: ProjectFiles,
    findings: Findings,
    *,
    only_starts: bool = False,
) -> None:
    """Hold a container of the project to the policy.

    Protected paths are no finding here: `exposed_in` lists those that the call must compare.

    Args:
        only_starts: The call runs no command of its own there. If the container also mounts
            nothing of the project, the model has no say in what it runs, and it may keep the
            habits that `adjust_model` would have taken from it.
    """
    host = detail["HostConfig"]
    where = f"services.{detail['Config']['Labels'].get(COMPOSE_LABEL + 'service')}"

    def foreign(key: str) -> str | None:
        mode: str = host.get(key) or ""
        if mode.startswith("container:"):
            ours = {c.id for c in list_containers(engine) if c.lives_in(files.root)}
            return None if mode.removeprefix("container:") in ours else mode
        return mode if mode == "host" else None

    # The engine adds label=disable by itself to a container that has one of these.
    implied = host.get("Privileged") or "host" in (host.get("PidMode"), host.get("IpcMode"))
    options = [o for o in host.get("SecurityOpt") or () if not (implied and o == "label=disable")]
    capabilities = host.get("CapAdd") or []
    ipc = foreign("IpcMode")
    binds = binds_of(detail["Mounts"], files)
    if only_starts and not any(within(mount["source"], files.root) for mount in binds):
        capabilities = [name for name in capabilities if not name.upper().endswith("SYS_NICE")]
        ipc = None if ipc == "host" else ipc
        binds = [mount for mount in binds if mount["source"] not in ("/dev/shm", *TIME_ZONE_FILES)]
    service = {
        "privileged": host.get("Privileged"),
        "cap_add": capabilities,
        "devices": [device["PathOnHost"] for device in host.get("Devices") or ()],
        "device_cgroup_rules": host.get("DeviceCgroupRules"),
        "gpus": host.get("DeviceRequests"),
        "security_opt": options,
        "network_mode": foreign("NetworkMode"),
        "pid": foreign("PidMode"),
        "ipc": ipc,
        "uts": foreign("UTSMode"),
        "userns_mode": foreign("UsernsMode"),
    }
    check_keys(where, service, SERVICE, findings)
    check_sources(f"{where}.volumes", binds, files, findings)
    for mount in detail["Mounts"]:
        volume = engine.get(f"/volumes/{mount['Name']}") if mount["Type"] == "volume" else None
        if volume:
            at = f"volumes.{volume['Name']}"
            check_volume_driver(at, volume["Driver"], volume["Options"], files, findings)


def check_plain_container(detail: Detail, files: ProjectFiles, findings: Findings) -> None:
    """Check a container of no project. Its mounts are its maker's choice, unless they are ours."""
    for mount in binds_of(detail["Mounts"], files):
        if within(mount["source"], files.root):
            name, writes = detail["Name"].lstrip("/"), not mount["read_only"]
            check_path(name, mount["source"], files, findings, writes=writes)
