"""Remember the containers that `compose_down` has removed.

They showed which files and variables the user started the stack with. Without them, a down and an
up would leave the user with another stack than the one that they had.
"""

import threading
from collections.abc import Iterable, Sequence

from .._engine.containers import Container, Detail


class RemovedContainers:
    """At most one container for each service of each project. Any thread may call."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[tuple[str, str], tuple[Container, Detail]] = {}

    def add(self, containers: Iterable[Container], details: Iterable[Detail]) -> None:
        """Keep the descriptions of containers that are about to be removed."""
        by_id = {detail["Id"]: detail for detail in details}
        with self._lock:
            for container in (c for c in containers if c.id in by_id):
                self._kept[container.project, container.service] = container, by_id[container.id]

    def beside(self, existing: Sequence[Container]) -> dict[str, tuple[Container, Detail]]:
        """Return those that nothing has replaced, by ID, and forget the others.

        A container replaces that of its service. One that the user made replaces a whole project.
        """
        services = {(container.project, container.service) for container in existing}
        projects = {container.project for container in existing if container.is_by_hand}
        with self._lock:
            self._kept = {
                key: kept
                for key, kept in self._kept.items()
                if key not in services and key[0] not in projects
            }
            return {kept[0].id: kept for kept in self._kept.values()}
