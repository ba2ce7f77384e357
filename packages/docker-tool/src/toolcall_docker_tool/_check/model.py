"""Check a whole model, as it will be handed to Compose."""

import os
import re
from collections.abc import Iterator
from typing import Any

from .._files import ProjectFiles
from .._findings import Findings
from .._model import Model, Service, mounted_paths
from .keys import ATTACHMENT, SECTIONS, SERVICE, check_keys
from .mounts import check_mounts, check_volume_driver
from .paths import check_path

_ENGINE_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


def check_model(model: Model, files: ProjectFiles, findings: Findings) -> None:
    """Record all in a model that reaches the host. It asks nothing of the engine."""
    for name, service in model["services"].items():
        _check_service(f"services.{name}", service, files, findings)
        check_mounts(model, name, files, findings)
    for section, shape in SECTIONS.items():
        for name, entry in model.get(section, {}).items():
            where = f"{section}.{name}"
            check_keys(where, entry, shape, findings)
            if "file" in entry:
                _check_file(f"{where}.file", entry["file"], files, findings)
            # The engine would take "/etc" for a bind mount, and "container:x" for a mode.
            if section in ("volumes", "networks") and not _ENGINE_NAME.fullmatch(entry["name"]):
                findings.add(f"{where}.name", f"{entry['name']} is not a valid name", None)
            if section == "volumes":
                options = entry.get("driver_opts")
                check_volume_driver(where, entry.get("driver"), options, files, findings)


def paths_in_use(model: Model, files: ProjectFiles) -> set[str]:
    """Return the paths that the engine or a builder will look up, none of which has a link now.

    The check holds only for as long as that stays so.
    """
    named = {entry.get("file", "") for entry in model.get("secrets", {}).values()}
    followed: set[str] = set()
    for name, service in model["services"].items():
        named.update(mounted_paths(model, name))
        if "build" in service:
            named.update(path for _, path in _contexts(service["build"]))
            followed.update(path for _, path in _build_files(service["build"], files))
    # A Dockerfile may be a link within the project, and then it is its target that was checked.
    return named.union(filter(None, map(files.resolve, followed)))


def _check_service(where: str, service: Service, files: ProjectFiles, findings: Findings) -> None:
    check_keys(where, service, SERVICE, findings)
    for name, attachment in service.get("networks", {}).items():
        check_keys(f"{where}.networks.{name}", attachment, ATTACHMENT, findings)
    # These two share their `allow` entry with the other key that gives the same container.
    if service.get("use_api_socket"):
        entry = "path=/var/run/docker.sock"
        findings.add(f"{where}.use_api_socket", "hands over the engine's socket", entry)
    if service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices"):
        at = f"{where}.deploy.resources.reservations.devices"
        findings.add(at, "uses devices of the host", f"{where}.gpus")
    if "build" in service:
        _check_build(f"{where}.build", service["build"], files, findings)


def _check_file(where: str, path: str, files: ProjectFiles, findings: Findings) -> None:
    path = check_path(where, path, files, findings) or path
    # A builder gets it as "id=NAME,src=PATH", and expands templates in that.
    if re.search(r'[,"]|[$%]\{', path):
        findings.add(where, f"{path} has a comma, a quote or a ${{", None)
    if files.reaches_engine(path):
        findings.add(where, f"{path} is a socket or a device", f"path={path}")


def _check_build(
    where: str, build: dict[str, Any], files: ProjectFiles, findings: Findings
) -> None:
    for key, path in _contexts(build):
        at = f"{where}.{key}"
        if os.path.isabs(path):
            check_path(at, path, files, findings)
        else:
            findings.add(at, f"{path} is fetched from outside the project", f"{at}={path}")
    for key, path in _build_files(build, files):
        check_path(f"{where}.{key}", path, files, findings)
    # Buildx Bake evaluates templates in its input, and Compose escapes only some fields.
    for key, value in build.items():
        if key not in ("args", "dockerfile_inline", "labels") and re.search(r"[$%]\{", str(value)):
            findings.add(f"{where}.{key}", "holds a template, which the builder would expand", None)


def _contexts(build: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each context that is a folder or a URL, after its key."""
    yield "context", build.get("context", ".")
    for path in build.get("additional_contexts", {}).values():
        if not path.startswith(("docker-image://", "service:")):
            yield "additional_contexts", path


def _build_files(build: dict[str, Any], files: ProjectFiles) -> Iterator[tuple[str, str]]:
    """Yield the files that the client opens itself. Other links in a context are sent as links."""
    for _, folder in _contexts(build):
        if files.resolve(folder):
            yield "context", f"{folder}/.dockerignore"
    context, dockerfile = build.get("context", "."), build.get("dockerfile")
    if not dockerfile:
        return
    path = os.path.join(context, dockerfile)
    # Below a context that the operator has allowed, the Dockerfile is allowed with it.
    own_finding = os.path.isabs(dockerfile) or ".." in dockerfile or files.resolve(context)
    if own_finding and os.path.isabs(path):
        # The client may take ".." before or after following links.
        for form in dict.fromkeys([path, os.path.normpath(path)]):
            yield "dockerfile", form
            if files.resolve(form):
                yield "dockerfile", f"{form}.dockerignore"
