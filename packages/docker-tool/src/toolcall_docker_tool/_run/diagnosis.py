"""Say what is wrong with a container, where Compose's own output does not."""

import os
from collections.abc import Iterable, Iterator

from toolcall_command_executor import shorten

from .._call import DockerCall
from .._engine.containers import Container, Detail, binds_of, time_of
from .._engine.mount_table import MountTable
from .._files import within

_HEALTH_OUTPUT = 1000
_MOST_NOTES = 10


def explain_containers(call: DockerCall, containers: Iterable[Container]) -> list[str]:
    """Return a note for each container whose health check fails, or that ran out of memory."""
    notes = []
    doubtful = [c for c in containers if "health" in c.status or c.state == "exited"]
    for detail in call.describe(doubtful):
        name, state = detail["Name"].lstrip("/"), detail["State"]
        health = state.get("Health") or {}
        if state["OOMKilled"] and not state["Running"]:
            notes.append(f"{name} was killed because it ran out of memory.")
        elif state["Running"] and health.get("Status") != "healthy" and health.get("Log"):
            last = health["Log"][-1]
            # Masked before it is cut, or the cut could leave half a secret unrecognised.
            output = shorten(call.redact(last["Output"].strip()), _HEALTH_OUTPUT)
            verdict = "is unhealthy" if health["Status"] == "unhealthy" else "is not healthy yet"
            notes.append(
                f"{name} {verdict}. Its last health check exited with code {last['ExitCode']}"
                + (f" and printed: {output}" if output else " and printed nothing.")
            )
    return notes[:_MOST_NOTES]


def explain_stale_mounts(call: DockerCall, containers: Iterable[Container]) -> list[str]:
    """Return a note for each running container that still sees a file that the host replaced.

    A bind mount holds on to the file itself, and editors save by putting a new one in its place.
    """
    notes = []
    running = [container for container in containers if container.state == "running"]
    for container in running:
        for detail in call.describe([container]):
            paths = ", ".join(_replaced_paths(call, detail))
            if paths:
                notes.append(
                    f"{container.name} may still see the old {paths}, which changed after it "
                    f'started. Call compose_restart with the service "{container.service}".'
                )
    return notes[:_MOST_NOTES]


def _replaced_paths(call: DockerCall, detail: Detail) -> Iterator[str]:
    files = call.files
    sources = {os.path.realpath(mount["source"]) for mount in binds_of(detail["Mounts"], files)}
    inside = sorted(path for path in sources if within(path, files.root) and path != files.root)
    table = MountTable.of(detail) if inside else None
    for path in inside:
        if files.is_protected(path) or not os.path.exists(path):
            continue
        if table is not None:
            if not table.mounts(path):
                yield path
        elif os.path.isfile(path) and os.stat(path).st_ctime > time_of(
            detail["State"]["StartedAt"]
        ):
            yield path
