"""The engine's containers: whose they are, and whether one that exists is within bounds."""

import fnmatch
import os
import uuid
from collections.abc import Sequence
from typing import Any

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from ._client import Client
from ._files import within
from ._findings import Findings
from ._mounts import check_mounts, check_volume_driver
from ._policy import COMPOSE_LABEL, check_service

# Kills each process that inherited the marker in $1, with all others of its session.
_KILL = """
found=1
for round in 1 2; do
  sessions=" "
  for p in /proc/[0-9]*; do
    if grep -q "$1" "$p/environ" && read -r stat < "$p/stat"; then
      sessions="$sessions$(set -- ${stat##*) }; echo "$4") "
    fi
  done
  for p in /proc/[0-9]*; do
    read -r stat < "$p/stat" || continue
    case "$sessions" in *" $(set -- ${stat##*) }; echo "$4") "*)
      kill -9 "${p#/proc/}" && found=0
    esac
  done
done
exit $found
"""


def label(name: str) -> str:
    """Return the Go template for one of Compose's labels."""
    return f'.Label "{COMPOSE_LABEL}{name}"'


@attrs.frozen
class Container:
    """A row of `docker ps`. The last five come from Compose's labels."""

    id: str
    names: str
    image: str
    state: str
    status: str
    ports: str
    project: str
    folder: str
    files: str
    service: str
    oneoff: str

    @property
    def name(self) -> str:
        return min(self.names.split(","), key=lambda name: "/" in name)

    def lives_in(self, root: str) -> bool:
        """Whether Compose made it for a project under this folder."""
        return os.path.isabs(self.folder) and within(os.path.realpath(self.folder), root)

    def comes_from(self, file: str) -> bool:
        """Whether this Compose file was among those that made it."""
        return f"{file}," in f"{self.files},"

    def is_reachable(self, root: str, allow_containers: Sequence[str] | None) -> bool:
        """Whether list, start, stop and restart may see it."""
        if allow_containers is not None:
            return any(fnmatch.fnmatchcase(self.name, glob) for glob in allow_containers)
        return not self.project or self.lives_in(root)


def list_containers(client: Client) -> list[Container]:
    """Return all of the engine's containers, running or not."""
    rows = client.table(
        *("ps", "--all", "--no-trunc"),
        id=".ID",
        names=".Names",
        image=".Image",
        state=".State",
        status=".Status",
        ports=".Ports",
        project=label("project"),
        folder=label("project.working_dir"),
        files=label("project.config_files"),
        service=label("service"),
        oneoff=label("oneoff"),
    )
    # `docker run` passes on the project label of an image that Compose built, but not this one.
    rows = [row if row["oneoff"] or row["folder"] else row | {"project": ""} for row in rows]
    return sorted((Container(**row) for row in rows), key=lambda container: container.name)


def find_container(containers: Sequence[Container], name: str) -> Container:
    """Return the container with this name, or the only one whose ID starts so."""
    found = [c for c in containers if c.name == name]
    found = found or [c for c in containers if c.id.startswith(name) and len(name) >= 4]
    if len(found) != 1:
        raise InvalidToolCallError(f'No single container is called "{name}". "list" shows them.')
    return found[0]


def describe(client: Client, containers: Sequence[Container]) -> list[dict[str, Any]]:
    """Inspect containers, and have the secrets in their environments masked from now on."""
    details = client.inspect("container", [container.id for container in containers])
    for detail in details:
        pairs = (entry.partition("=") for entry in detail["Config"].get("Env") or ())
        client.variables += [(name, value) for name, _, value in pairs]
    return details


def check_container(
    client: Client, detail: dict[str, Any], everyone: Sequence[Container], findings: Findings
) -> None:
    """Hold an existing container of the project to the policy, whoever made it."""
    host = detail["HostConfig"]
    where = f"services.{detail['Config']['Labels'].get(COMPOSE_LABEL + 'service')}"
    ours = {f"container:{c.id}" for c in everyone if c.lives_in(findings.files.root)}

    def shared(key: str) -> str | None:
        mode: str = host.get(key) or ""
        return (
            mode if mode == "host" or (mode.startswith("container:") and mode not in ours) else None
        )

    # The engine adds label=disable by itself to a container that has one of these.
    implied = host.get("Privileged") or "host" in (host.get("PidMode"), host.get("IpcMode"))
    options = [o for o in host.get("SecurityOpt") or () if not (implied and o == "label=disable")]
    service = {
        "privileged": host.get("Privileged"),
        "cap_add": host.get("CapAdd") or [],
        "devices": [device["PathOnHost"] for device in host.get("Devices") or ()],
        "device_cgroup_rules": host.get("DeviceCgroupRules"),
        "gpus": host.get("DeviceRequests"),
        "security_opt": options,
        "network_mode": shared("NetworkMode"),
        "pid": shared("PidMode"),
        "ipc": shared("IpcMode"),
        "uts": shared("UTSMode"),
        "userns_mode": shared("UsernsMode"),
    }
    check_service(where, service, findings)
    check_mounts(f"{where}.volumes", [_mount(mount) for mount in detail["Mounts"]], findings)
    for volume in client.inspect("volume", [m["Name"] for m in detail["Mounts"] if m.get("Name")]):
        check_volume_driver(
            f"volumes.{volume['Name']}", volume["Driver"], volume["Options"], findings
        )


def check_links(detail: dict[str, Any], findings: Findings) -> None:
    """Check a container of no project, whose mounts are its maker's choice unless they are ours."""
    for mount in map(_mount, detail["Mounts"]):
        if mount["type"] == "bind" and within(mount["source"], findings.files.root):
            findings.path(detail["Name"][1:], mount["source"], writes=not mount["read_only"])


def writable_sources(detail: dict[str, Any]) -> list[str]:
    """Return the host paths that a container has bound for writing."""
    mounts = map(_mount, detail["Mounts"])
    return [
        os.path.realpath(m["source"]) for m in mounts if m["type"] == "bind" and not m["read_only"]
    ]


def _mount(mount: dict[str, Any]) -> dict[str, Any]:
    source = mount.get("Source", "")
    if source.startswith("/host_mnt/"):  # where Docker Desktop's machine sees the host
        source = source.removeprefix("/host_mnt")
    return {
        "type": mount["Type"],
        "source": source,
        "target": mount["Destination"],
        "read_only": not mount["RW"],
    }


def execute(
    client: Client, detail: dict[str, Any], options: list[str], command: Sequence[str]
) -> Outcome:
    """Run a command in a container. The engine would let it go on after its client is ended."""
    marker = f"TOOLCALL_EXEC={uuid.uuid4().hex}"
    outcome = None
    try:
        outcome = client.run("exec", *options, f"--env={marker}", "--", detail["Id"], *command)
    finally:
        unfinished = outcome is None or outcome.ending != "exited"
        notes = _end(client.for_cleanup(), detail, options, marker) if unfinished else ()
    return attrs.evolve(outcome, notes=notes)


def _end(
    client: Client, detail: dict[str, Any], options: list[str], marker: str
) -> tuple[str, ...]:
    # As the same user, since root in a container cannot read another user's environment.
    user = [option for option in options if option.startswith("--user=")]
    if client.run("exec", *user, "--", detail["Id"], "sh", "-c", _KILL, "sh", marker).ok:
        return ()
    for now in client.inspect("container", [detail["Id"]]):
        if set(now.get("ExecIDs") or ()) - set(detail.get("ExecIDs") or ()):
            if client.run("restart", "-t", "2", "--", detail["Id"]).ok:
                return ("The command could not be ended alone, so its container was restarted.",)
            return ("The command could not be ended, and may still run. Stop its container.",)
    return ()
