"""The engine's containers: whose they are, and what they mount."""

import fnmatch
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from .._files import ProjectFiles, within
from .._model import COMPOSE_LABEL, TIME_ZONE_FILES, Mount
from .api import Engine, EngineError

Detail = dict[str, Any]
"""A container as `docker inspect` describes it."""

SCRATCH_PREFIX = "toolcall-compose-"
"""Starts the name of the folder from which Compose reads a checked model."""

_CHECKED_COPY = re.compile(rf".*/{SCRATCH_PREFIX}[^/]*/model(?=/)", re.DOTALL)
_WSL_BIND = re.compile(r"/run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/[^/]+/(\w{64})")


@attrs.frozen
class Container:
    """An entry of the engine's list of containers. `created` is in seconds since the epoch."""

    id: str
    name: str
    image: str
    state: str
    status: str
    created: int
    labels: dict[str, str]
    ports: list[dict[str, Any]]
    mounts: list[dict[str, Any]]

    def label(self, name: str) -> str:
        """Return one of Compose's labels, or nothing."""
        return self.labels.get(COMPOSE_LABEL + name, "")

    @property
    def project(self) -> str:
        """The Compose project that made it, if any."""
        # `docker run` passes on the project label of an image that Compose built, but not these.
        made_by_compose = self.label("oneoff") or self.label("project.working_dir")
        return self.label("project") if made_by_compose else ""

    @property
    def service(self) -> str:
        return self.label("service")

    @property
    def is_oneoff(self) -> bool:
        """Whether `compose run` made it."""
        return self.label("oneoff") == "True"

    @property
    def is_running(self) -> bool:
        return self.state in ("running", "restarting", "paused")

    @property
    def is_by_hand(self) -> bool:
        """Whether the user's own Compose made it, from files that nobody checked or adjusted."""
        return not _CHECKED_COPY.match(self.label("project.config_files"))

    @property
    def files(self) -> list[str]:
        """The Compose files that it was made from. Of this tool's, only the first is known."""
        label = self.label("project.config_files")
        return _paths_in(label) if self.is_by_hand else [_CHECKED_COPY.sub("", label)]

    @property
    def env_files(self) -> list[str]:
        """The files that `--env-file` named when it was made."""
        label = self.label("project.environment_file")
        return _paths_in(label) if label else []

    def lives_in(self, root: str) -> bool:
        """Whether Compose made it for a project under this folder."""
        return made_under(self.labels, root)

    def is_reachable(self, root: str, allow_containers: Sequence[str] | None) -> bool:
        """Whether list, start, stop and restart may see it."""
        if allow_containers is not None:
            return any(fnmatch.fnmatchcase(self.name, glob) for glob in allow_containers)
        return not self.project or self.lives_in(root)


def _paths_in(label: str) -> list[str]:
    # The user's shell may have reached the project through a link.
    paths = map(os.path.split, re.split(",(?=/)", label))
    return [os.path.join(os.path.realpath(folder), name) for folder, name in paths]


def made_under(labels: Mapping[str, str], root: str) -> bool:
    """Whether these are the labels of a container whose Compose project lies under a folder."""
    folder = labels.get(f"{COMPOSE_LABEL}project.working_dir", "")
    return os.path.isabs(folder) and within(os.path.realpath(folder), root)


def list_containers(engine: Engine) -> list[Container]:
    """Return all of the engine's containers, running or not, by name."""
    containers = [
        Container(
            id=row["Id"],
            # A container that another links to has a second name below that one's.
            name=min(row["Names"] or [row["Id"]], key=lambda name: name.count("/")).lstrip("/"),
            image=row["Image"],
            state=row["State"],
            status=row["Status"],
            created=row["Created"],
            labels=row["Labels"] or {},
            ports=row["Ports"] or [],
            mounts=row["Mounts"] or [],
        )
        for row in engine.get("/containers/json", all="1") or ()
    ]
    return sorted(containers, key=lambda container: container.name)


def inspect(engine: Engine, container_id: str) -> Detail | None:
    """Describe a container, unless it has been removed."""
    detail: Detail | None = engine.get(f"/containers/{container_id}/json")
    return detail


def kill(engine: Engine, container_id: str) -> None:
    """Stop a container at once, if it still runs."""
    engine.request("POST", f"/containers/{container_id}/stop", t="0")


def remove(engine: Engine, container_id: str) -> None:
    """Kill and remove a container, with its anonymous volumes."""
    try:
        engine.request("DELETE", f"/containers/{container_id}", force="1", v="1")
    except EngineError as error:
        if "already in progress" not in str(error):
            raise


def environment_of(detail: Detail) -> dict[str, str]:
    """Return a container's variables."""
    pairs = (entry.partition("=") for entry in detail["Config"].get("Env") or ())
    return {name: value for name, _, value in pairs}


def time_of(stamp: str) -> float:
    """Return one of the engine's times in seconds since the epoch."""
    return datetime.fromisoformat(stamp).timestamp()


def binds_of(mounts: Iterable[dict[str, Any]], files: ProjectFiles) -> list[Mount]:
    """Return those of a container's mounts that are binds, as a Compose model would have them."""
    return [
        {
            "type": "bind",
            "source": _host_path(mount.get("Source", ""), files),
            "target": mount["Destination"],
            "read_only": not mount["RW"],
        }
        for mount in mounts
        if mount["Type"] == "bind"
    ]


def _host_path(source: str, files: ProjectFiles) -> str:
    """Docker Desktop reports a source as its virtual machine sees it."""
    bind = _WSL_BIND.fullmatch(source)
    if bind:
        # A path in the WSL distribution is named by the SHA-256 of how it was spelled.
        for path in itertools.chain([files.root, *TIME_ZONE_FILES], files.walk()):
            spellings = (os.fsencode(path), os.fsencode(f"{path}/"))
            if bind[1] in (hashlib.sha256(spelling).hexdigest() for spelling in spellings):
                return path
    source = re.sub("^/run/desktop/mnt/host/(?=[a-z]/)", "/mnt/", source)
    return re.sub("^/host_mnt(?=/)", "", source)
