"""Remove a stack, and with the operator's or the user's leave its volumes."""

import re
from collections.abc import Sequence

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from .._call import DockerCall
from .._engine.api import EngineError
from .._engine.containers import Container, remove
from .._engine.output import outcomes
from .._load.loader import Loader
from .existing import ExistingProject
from .running import NO_CONTAINERS, services_of
from .starting import ONEOFF_PREFIX

_ANONYMOUS = re.compile("[0-9a-f]{64}")


def compose_down(call: DockerCall, loader: Loader) -> Outcome:
    project = ExistingProject(call, loader)
    containers = project.chosen()
    volumes = _volumes_to_remove(call, project, containers) if call.args.remove_volumes else []
    # Left by a `compose_run` whose clean-up was killed with it. Compose would pass over them.
    for container in project.containers:
        if container.is_oneoff and container.name.startswith(ONEOFF_PREFIX):
            remove(call.engine, container.id)
    others = [c for c in project.containers if not c.is_oneoff and c not in containers]
    if others and not containers:
        outcome = NO_CONTAINERS
    else:
        call.stack.stopping(containers)
        call.stack.removed.add(containers, call.describe(containers))
        compose, env = project.compose(containers)
        named = ["--", *services_of(containers)] if others else []
        outcome = call.cli.run(*compose, "down", *named, env=env, compact=outcomes)
    return _remove_volumes(call, volumes, outcome) if outcome.ok else outcome


def _volumes_to_remove(
    call: DockerCall, project: ExistingProject, containers: Sequence[Container]
) -> list[str]:
    """Return the volumes of the call's files, once their removal is allowed.

    Raises:
        InvalidToolCallError: They are another folder's, or nobody has allowed it.
    """
    findings = call.findings()
    project.ownership.check_volume_owner(findings)
    findings.refuse()
    declared = project.model.get("volumes", {}).values()
    mounted = {m["Name"] for c in containers for m in c.mounts if m["Type"] == "volume"}
    wanted = mounted | {volume["name"] for volume in declared}
    wanted -= {volume["name"] for volume in declared if volume.get("external")}
    named = sorted(wanted.intersection(project.ownership.volumes()))
    anonymous = sorted(filter(_ANONYMOUS.fullmatch, wanted & mounted))
    if not (named or anonymous) or call.settings.allow_volume_removal:
        return named + anonymous
    listing = ", ".join([*named, *[f"{len(anonymous)} without a name"] * bool(anonymous)])
    answer = call.context.ask(
        f"Remove the Docker volumes of {project.name} ({listing})? Their data is lost for good."
    )
    if answer:
        return named + anonymous
    reason = (
        "The user said no."
        if answer is False
        else "It needs the user's yes, and they could not be asked. They can run `docker compose "
        'down --volumes`, or the operator can set "allow_volume_removal".'
    )
    raise InvalidToolCallError(
        f"Nothing was removed, because removing volumes ({listing}) cannot be undone. {reason}"
    )


def _remove_volumes(call: DockerCall, volumes: Sequence[str], outcome: Outcome) -> Outcome:
    lines, exit_code = [], 0
    for name in volumes:
        try:
            call.engine.request("DELETE", f"/volumes/{name}")
            lines.append(f"Volume {name} Removed\n")
        except EngineError as error:
            lines.append(f"Volume {name} was not removed. {error}\n")
            exit_code = 1
    return attrs.evolve(outcome, stderr=outcome.stderr + "".join(lines), exit_code=exit_code)
