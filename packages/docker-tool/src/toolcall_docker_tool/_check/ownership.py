"""Keep a model off the project name, volumes, networks and image tags of other projects."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

from .._engine.api import Engine
from .._engine.containers import Container
from .._files import ProjectFiles, within
from .._findings import Findings
from .._model import COMPOSE_LABEL, Model
from .mounts import check_volume_driver

# After `down` nothing says which folder a project's volumes came from. A label on them would make
# Compose offer to recreate them, so an empty volume beside them holds it. The 1 is its format.
OWNER_VOLUME = "toolcall-owner-1_"
OWNER_LABEL = "toolcall.owner"
NOT_OURS = "does not belong to this project"


class Ownership:
    """What one Compose project may use of all that the engine holds.

    Attributes:
        containers: Those that have the project's name, whichever folder they came from.
    """

    def __init__(
        self, name: str, everyone: Sequence[Container], engine: Engine, files: ProjectFiles
    ) -> None:
        self._name = name
        self._everyone = everyone
        self._engine = engine
        self._files = files
        self.containers = [container for container in everyone if container.project == name]

    def check(self, model: Model, findings: Findings, *, rebuilds: bool) -> None:
        """Check all that the model would use or replace."""
        self.check_containers(findings)
        if "volumes" in model:
            self.check_volume_owner(findings)
            self._check_volumes(model["volumes"], findings)
        if "networks" in model:
            self._check_networks(model["networks"], findings)
        for name, service in model["services"].items():
            tags = service.get("build", {}).get("tags", [])
            if "build" in service and (rebuilds or service.get("pull_policy") == "build"):
                tags = [service.get("image", f"{self._name}-{name}"), *tags]
            for tag in tags:
                if self.is_foreign_image(tag, name):
                    problem = f"the build would replace the image {tag}, which {NOT_OURS}"
                    findings.add(f"services.{name}.image", problem, f"image={tag}")

    def check_containers(self, findings: Findings) -> None:
        """Compose finds containers by the project's name alone, so no stranger may have it."""
        if any(not container.lives_in(self._files.root) for container in self.containers):
            self._name_is_taken("containers", findings)

    def check_volume_owner(self, findings: Findings) -> None:
        """Check that the volumes under the project's name are this folder's."""
        if self.volumes() and not (self.is_marked(self._name) or self._made_by_hand()):
            self._name_is_taken("volumes", findings)

    def volumes(self) -> list[str]:
        """Return the volumes that Compose made under the project's name."""
        return [name for name, found in self._volumes.items() if _project(found) == self._name]

    def is_foreign_image(self, tag: str, service: str) -> bool:
        """Whether building a service under this tag would replace an image that is not ours."""
        image = self._engine.image(tag)
        if image is None:
            return False
        project = _project(image["Config"])
        return not (self._is_under_root(project) if project else tag == f"{self._name}-{service}")

    @functools.cached_property
    def _volumes(self) -> dict[str, dict[str, Any]]:
        return {volume["Name"]: volume for volume in self._engine.get("/volumes")["Volumes"] or ()}

    def _owner(self, project: str) -> str | None:
        labels = self._volumes.get(OWNER_VOLUME + project, {}).get("Labels") or {}
        return labels.get(OWNER_LABEL)

    def is_marked(self, project: str) -> bool:
        """Whether the engine has a record that a project's volumes belong under the root."""
        owner = self._owner(project)
        return bool(owner and within(owner, self._files.root))

    def _is_under_root(self, project: str) -> bool:
        """Whether this is our project, or another one under the root."""
        theirs = [c.lives_in(self._files.root) for c in self._everyone if c.project == project]
        return project == self._name or bool(project and theirs and all(theirs))

    def _made_by_hand(self) -> bool:
        """Whether the volumes are from the user's `up` in this folder, which leaves no marker."""
        root, owner = self._files.root, self._owner(self._name)
        # Unlike `name:` and the folders below it, the root's name is not the model's to choose.
        default = re.sub("[^a-z0-9_-]", "", os.path.basename(root).lower()).lstrip("_-")
        if self._name == default and not (owner and os.path.isdir(owner)):
            return True
        mounted = {m.get("Name") for c in self.containers if c.lives_in(root) for m in c.mounts}
        return not mounted.isdisjoint(self.volumes())

    def _name_is_taken(self, what: str, findings: Findings) -> None:
        problem = (
            f'the project name "{self._name}" has {what} that are not known to be this folder\'s; '
            'set another top-level "name"'
        )
        findings.add("name", problem, f"project={self._name}")

    def _check_volumes(self, volumes: dict[str, Any], findings: Findings) -> None:
        for key, volume in volumes.items():
            name = volume["name"]
            found = self._volumes.get(name)
            if name.startswith(OWNER_VOLUME):
                findings.add(f"volumes.{key}", f"the name {name} is reserved", None)
            elif found:
                project = _project(found)
                if project != self._name and not self.is_marked(project):
                    findings.add(f"volumes.{key}", f"{name} {NOT_OURS}", f"volume={name}")
                # A volume keeps the options that it was made with, whatever the file says now.
                driver, options = found["Driver"], found["Options"]
                check_volume_driver(f"volumes.{name}", driver, options, self._files, findings)

    def _check_networks(self, networks: dict[str, Any], findings: Findings) -> None:
        existing = self._engine.get("/networks")
        for key, network in networks.items():
            name = network["name"]
            found = [_project(n) for n in existing if name in (n["Name"], n["Id"])]
            if not all(map(self._is_under_root, found)) or (network.get("external") and not found):
                findings.add(f"networks.{key}", f"{name} {NOT_OURS}", f"network={name}")


def _project(labelled: dict[str, Any]) -> str:
    return str((labelled.get("Labels") or {}).get(f"{COMPOSE_LABEL}project", ""))
