"""The actions on a stack that is up: exec, logs, wait, stop and restart."""

from collections.abc import Sequence

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from .._call import DockerCall
from .._engine.cli import compose_by_name, flags
from .._engine.containers import Container
from .._engine.output import outcomes
from .._load.loader import Loader
from .._run.diagnosis import explain_containers, explain_stale_mounts
from .._run.execute import execute
from .._run.keeping import RECREATE
from .._run.verifying import stop_if_misdirected
from .existing import ExistingProject

NO_CONTAINERS = Outcome("", "No container of this file's services exists.\n", 0)


def compose_exec(call: DockerCall, loader: Loader) -> Outcome:
    project = ExistingProject(call, loader)
    containers = project.chosen()
    running = [container for container in containers if container.state == "running"][:1]
    findings = call.findings()
    details = call.check(running, findings)
    if not details:
        raise InvalidToolCallError(
            f'The service "{call.args.service}" is not running ({containers[0].status}). '
            "See compose_logs, then call compose_up; or use compose_run."
        )
    findings.refuse(RECREATE)
    call.enter(running)
    call.notes += explain_stale_mounts(call, running)
    return execute(call, details[0])


def compose_logs(call: DockerCall, loader: Loader) -> Outcome:
    args, project = call.args, ExistingProject(call, loader)
    containers = project.chosen() if args.service else project.containers
    call.describe(containers)  # for the secrets that they were made with
    call.notes += explain_containers(call, containers)
    options = flags("--tail", [] if args.tail is None else [str(args.tail)])
    options += flags("--since", [args.since] if args.since else [])
    named = [args.service] if args.service else []
    return call.cli.run(
        *compose_by_name(project.name), "logs", "--no-color", *options, "--", *named
    )


def compose_wait(call: DockerCall, loader: Loader) -> Outcome:
    # Not `compose wait`, which overlooks a service that has already exited.
    containers = ExistingProject(call, loader).chosen()
    if any(container.state == "created" for container in containers):
        raise InvalidToolCallError(
            f'The service "{call.args.service}" has never started. Call compose_up first.'
        )
    outcome = call.cli.ask("wait", "--", *(container.id for container in containers))
    if not outcome.ok:
        return attrs.evolve(outcome, stdout="")
    codes = [int(code) for code in outcome.stdout.split()]
    lines = (f"{c.name} exited with code {n}\n" for c, n in zip(containers, codes, strict=True))
    return Outcome("".join(lines), "", next(filter(None, codes), 0))


def compose_stop(call: DockerCall, loader: Loader) -> Outcome:
    project = ExistingProject(call, loader)
    containers = project.chosen()
    if not containers:
        return NO_CONTAINERS
    compose, env = project.compose(containers)
    call.stack.stopping(containers)
    return call.cli.run(*compose, "stop", "--", *services_of(containers), env=env, compact=outcomes)


def compose_restart(call: DockerCall, loader: Loader) -> Outcome:
    project = ExistingProject(call, loader)
    containers = project.chosen()
    if not containers:
        return NO_CONTAINERS
    if not call.args.no_deps:
        containers = _with_dependents(containers, project.containers)
    findings = call.findings()
    call.check(containers, findings, only_starts=True)
    findings.refuse(RECREATE)
    compose, env = project.compose(containers)
    call.enter(containers)
    # With --no-deps, Compose restarts just the services that were checked.
    argv = [*compose, "restart", "--no-deps", "--", *services_of(containers)]
    try:
        return call.cli.run(*argv, env=env, compact=outcomes)
    finally:
        stop_if_misdirected(call, containers)


def services_of(containers: Sequence[Container]) -> list[str]:
    """Return the names of these containers' services."""
    return sorted({container.service for container in containers})


def _with_dependents(chosen: Sequence[Container], project: Sequence[Container]) -> list[Container]:
    """Add the containers whose `depends_on` asks to restart with one of these."""
    found = list(chosen)
    for container in found:
        for other in project:
            # The label lists SERVICE:CONDITION:RESTART.
            needs = [need.split(":") for need in other.label("depends_on").split(",")]
            follows = any(need[0] == container.service and need[2:] == ["true"] for need in needs)
            if follows and not other.is_oneoff and other not in found:
                found.append(other)
    return found
