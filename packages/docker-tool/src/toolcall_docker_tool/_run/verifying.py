"""See that the read-only mounts of a container that has just started are where they belong."""

from collections.abc import Iterable

from .._engine.containers import Container, kill
from .._inspector import Inspector
from .._protected import failed_mounts


def stop_if_misdirected(inspector: Inspector, containers: Iterable[Container]) -> None:
    """Kill those of these containers in which a link has left a protected path writable.

    Raises:
        InvalidToolCallError: There was one.
    """
    findings = inspector.findings()
    for detail in inspector.describe(containers):
        paths = failed_mounts(detail, inspector.files, inspector.allowed)
        if paths:
            kill(inspector.engine, detail["Id"])
        for path in paths:
            problem = f"{path} is protected, but a link in the container left it writable"
            findings.add(detail["Name"].lstrip("/"), problem, f"path={path}")
    findings.refuse(
        "The container was stopped, but it has run: tell the user to look for changes there. "
        "Mount the project at a path with no link on the way"
    )
