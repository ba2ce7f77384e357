"""Keep a model off the project name, volumes, networks and image tags of other projects."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence

from ._client import Client
from ._containers import Container, describe, label
from ._files import within
from ._findings import Findings
from ._model import Model
from ._mounts import check_volume_driver
from ._policy import COMPOSE_LABEL

# After `down` nothing says which folder a project's volumes came from. A label on them would make
# Compose offer to recreate them, so an empty volume beside them holds it. The 1 is its format.
_MARKER = "toolcall-owner-1_"
_OWNER = "toolcall.owner"
_OTHERS = "does not belong to this project"


class Resources:
    """What one Compose project may use of all that the engine holds."""

    def __init__(
        self, name: str, everyone: Sequence[Container], client: Client, findings: Findings
    ) -> None:
        self._name = name
        self._client = client
        self._findings = findings
        self._root = findings.files.root
        self._everyone = everyone
        self._claim: list[list[str]] = []
        self.containers = [container for container in everyone if container.project == name]

    def check_name(self) -> None:
        """Compose finds containers by the project's name alone, so no stranger may have it."""
        if any(not container.lives_in(self._root) for container in self.containers):
            self._name_taken("containers")

    def check(self, model: Model, *, rebuilds: bool) -> None:
        """Check all that the model would use or replace."""
        self.check_name()
        if "volumes" in model:
            self._check_volumes(model)
        if "networks" in model:
            self._check_networks(model)
        for name, service in model["services"].items():
            if build := service.get("build"):
                default = f"{self._name}-{name}"
                tags = build.get("tags", [])
                if rebuilds or service.get("pull_policy") == "build":
                    tags = [service.get("image", default), *tags]
                for tag in tags:
                    if self._is_taken(tag, default):
                        problem = f"the build would replace the image {tag}, which {_OTHERS}"
                        self._findings.add(f"services.{name}.image", problem, f"image={tag}")
                # Bake sets this label too, but the classic builder does not.
                build.setdefault("labels", {})[f"{COMPOSE_LABEL}project"] = self._name

    def separate_images(self, model: Model, tags: Iterable[str], *, rebuilds: bool) -> None:
        """Build under a name of our own what another project has built under the same one.

        Templates give each of their projects the same tag, such as Laravel Sail's sail-8.4/app.
        """
        owner = hashlib.sha256(os.fsencode(f"{self._root}/{self._name}")).hexdigest()[:12]
        for tag in tags:
            users = {n: s for n, s in model["services"].items() if s.get("image") == tag}
            words = "-".join(re.findall("[a-z0-9]+", tag.lower()))
            own = f"toolcall.invalid/{words}:{owner}"
            builds = any(
                "build" in service and (rebuilds or service.get("pull_policy") == "build")
                for service in users.values()
            )
            for name, service in users.items():
                default = f"{self._name}-{name}"
                if self._client.inspect("image", [own]) or (
                    builds and self._is_taken(tag, default)
                ):
                    change = f"is {own}, since {tag} {_OTHERS}"
                    if self._findings.adjusts(f"services.{name}.image", change, f"image={tag}"):
                        service["image"] = own

    def claim(self) -> None:
        """Record in the engine that the project's volumes are this folder's."""
        for command in self._claim:
            self._client.attempt("volume", *command)

    def _name_taken(self, what: str) -> None:
        problem = (
            f'the project name "{self._name}" has {what} that are not known to be this folder\'s; '
            'set another top-level "name"'
        )
        self._findings.add("name", problem, f"project={self._name}")

    def _is_sibling(self, project: str) -> bool:
        """Whether this is our project, or another one under the root."""
        theirs = [c.lives_in(self._root) for c in self._everyone if c.project == project]
        return project == self._name or bool(project and theirs and all(theirs))

    def _check_volumes(self, model: Model) -> None:
        rows = self._client.table(
            "volume", "ls", name=".Name", project=label("project"), owner=f'.Label "{_OWNER}"'
        )
        projects = {row["name"]: row["project"] for row in rows}
        owners = {row["name"]: row["owner"] for row in rows}
        marker = _MARKER + self._name
        if not self._is_root(owner := owners.get(marker)):
            named_so = {name for name, project in projects.items() if project == self._name}
            if named_so and not self._made_by_hand(named_so, owner):
                self._name_taken("volumes")
            elif not self._findings.allows(f"project={self._name}"):
                self._claim = [] if owner is None else [["rm", marker]]
                self._claim.append(["create", f"--label={_OWNER}={self._root}", marker])
        existing = []
        for key, volume in model["volumes"].items():
            name = volume["name"]
            if name.startswith(_MARKER):
                self._findings.add(f"volumes.{key}", f"the name {name} is reserved", None)
            elif name in projects:
                project = projects[name]
                ours = project == self._name or self._is_root(owners.get(_MARKER + project))
                if ours or self._findings.add(
                    f"volumes.{key}", f"{name} {_OTHERS}", f"volume={name}"
                ):
                    existing.append(name)
        # A volume keeps the options that it was made with, whatever the file says now.
        for found in self._client.inspect("volume", existing):
            where = f"volumes.{found['Name']}"
            check_volume_driver(where, found["Driver"], found["Options"], self._findings)

    def _is_root(self, owner: str | None) -> bool:
        return bool(owner and within(owner, self._root))

    def _made_by_hand(self, volumes: set[str], owner: str | None) -> bool:
        """Whether these are from a `docker compose up` in this folder, which leaves no marker."""
        # Unlike `name:` and the folders below it, the root's name is not the model's to choose.
        default = re.sub("[^a-z0-9_-]", "", os.path.basename(self._root).lower()).lstrip("_-")
        if self._name == default and not (owner and os.path.isdir(owner)):
            return True
        details = describe(self._client, [c for c in self.containers if c.lives_in(self._root)])
        return any(m.get("Name") in volumes for detail in details for m in detail["Mounts"])

    def _check_networks(self, model: Model) -> None:
        rows = self._client.table(
            "network", "ls", "--no-trunc", id=".ID", name=".Name", project=label("project")
        )
        for key, network in model["networks"].items():
            name = network["name"]
            found = [row["project"] for row in rows if name in (row["name"], row["id"])]
            if not all(map(self._is_sibling, found)) or (network.get("external") and not found):
                self._findings.add(f"networks.{key}", f"{name} {_OTHERS}", f"network={name}")

    def _is_taken(self, tag: str, default: str) -> bool:
        for image in self._client.inspect("image", [tag]):
            project = (image["Config"].get("Labels") or {}).get(f"{COMPOSE_LABEL}project", "")
            return not (self._is_sibling(project) if project else tag == default)
        return False
