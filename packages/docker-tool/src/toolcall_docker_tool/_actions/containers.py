"""The actions on single containers, which need no Compose file: list, start, stop and restart."""

from collections.abc import Sequence

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from .._call import DockerCall
from .._check.containers import check_plain_container
from .._engine.containers import Container, list_containers
from .._run.diagnosis import explain_containers
from .._run.keeping import RECREATE
from .._run.verifying import stop_if_misdirected


def list_reachable(call: DockerCall) -> Outcome:
    everyone = list_containers(call.engine)
    root, globs = call.files.root, call.settings.allow_containers
    shown = [container for container in everyone if container.is_reachable(root, globs)]
    rows = [("NAME", "SERVICE", "STATUS", "IMAGE", "PORTS")]
    rows += [(c.name, c.service or "-", c.status, c.image, _ports(c)) for c in shown]
    lines = [" | ".join(filter(None, row)) for row in rows] if shown else ["No containers."]
    if len(shown) < len(everyone):
        hidden = len(everyone) - len(shown)
        lines.append(f'{hidden} more are out of reach (the operator\'s "allow_containers").')
    call.notes += explain_containers(call, [c for c in shown if c.lives_in(root)])
    return Outcome(call.redact("\n".join(lines)) + "\n", "", 0)


def control(call: DockerCall) -> Outcome:
    """Start, stop or restart one container."""
    verb, name, root = call.args.action, str(call.args.container), call.files.root
    everyone = list_containers(call.engine)
    container = _find(everyone, name, root)
    globs = call.settings.allow_containers
    if not container.is_reachable(root, globs):
        reason = "belongs to another Compose project" if globs is None else "is not allowed"
        raise InvalidToolCallError(
            f'The container {name} {reason}. The operator can list it in "allow_containers".'
        )
    starts = verb == "restart" or (verb == "start" and not container.is_running)
    findings = call.findings()
    if verb == "stop":
        call.stack.stopping([container])
    elif container.lives_in(root):
        call.check([container], findings, only_starts=True)
        findings.refuse(RECREATE)
    else:
        for detail in call.describe([container]):
            check_plain_container(detail, call.files, findings)
        findings.refuse("Replace the link")
    if starts:
        call.enter([container])
    outcome = call.cli.run(verb, "--", container.id)
    if starts and container.lives_in(root):
        stop_if_misdirected(call, [container])
    return attrs.evolve(outcome, stdout=outcome.stdout.replace(container.id, container.name))


def _find(containers: Sequence[Container], name: str, root: str) -> Container:
    """Return the container with this name, or the only one of this service or with this ID."""
    found = (
        [c for c in containers if c.name == name]
        or [c for c in containers if c.service == name and c.lives_in(root) and not c.is_oneoff]
        or [c for c in containers if c.id.startswith(name) and len(name) >= 4]
    )
    if len(found) != 1:
        raise InvalidToolCallError(f'No single container is called "{name}". "list" shows them.')
    return found[0]


def _ports(container: Container) -> str:
    """Return a container's ports as `docker ps` words them."""
    texts = []
    for port in sorted(container.ports, key=lambda port: (port["PrivatePort"], port.get("IP", ""))):
        address = f"[{port['IP']}]" if ":" in port.get("IP", "") else port.get("IP")
        published = f"{address}:{port['PublicPort']}->" if port.get("PublicPort") else ""
        texts.append(f"{published}{port['PrivatePort']}/{port['Type']}")
    return ", ".join(texts)
