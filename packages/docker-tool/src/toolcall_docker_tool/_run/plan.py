"""From a call to a model that may run: load it, adjust it, and check the result."""

from collections.abc import Sequence

import attrs

from toolcall_spi import InvalidToolCallError

from .._adjust.model import Adjustment, adjust_model, separate_images
from .._call import DockerCall
from .._check.model import check_model
from .._check.ownership import OWNER_LABEL, OWNER_VOLUME, Ownership
from .._engine.containers import Container, list_containers
from .._load.loader import Loader
from .._load.shell_variables import VARIABLES_LABEL
from .._load.stack_files import FILES_LABEL, files_label
from .._model import COMPOSE_LABEL, Model, select


@attrs.frozen
class Plan:
    """All that one call can build or start.

    Attributes:
        model: What Compose gets. It has passed the check.
        written: The same services as the files have them.
        adjustments: How the two differ, as far as a user would notice.
        everyone: The engine's containers at the time of the check.
        rebuilds: Whether images are built even if they exist.
    """

    model: Model
    written: Model
    adjustments: Sequence[Adjustment]
    everyone: Sequence[Container]
    rebuilds: bool

    def containers_of(self, service: str) -> list[Container]:
        """Return the containers that a service had, but not those of `compose run`."""
        ours = (c for c in self.everyone if c.project == self.model["name"] and not c.is_oneoff)
        return [container for container in ours if container.service == service]


def make_plan(call: DockerCall, loader: Loader) -> Plan:
    """Return the plan for an up, a run or a build.

    Raises:
        InvalidToolCallError: It reaches beyond the project. The message has every finding.
    """
    args, files = call.args, call.files
    building = args.action == "compose_build"
    rebuilds = building or args.build or args.no_cache
    everyone = list_containers(call.engine)
    whole = loader.load(everyone)
    names = [args.service] if args.service else whole["services"]
    written = select(whole, names, dependencies=not args.no_deps, building=building)
    ownership = Ownership(whole["name"], everyone, call.engine, files)

    model = select(written, written["services"])
    _apply_arguments(model, call, loader)
    adjustments = adjust_model(model, files, call.allowed)
    tags = {s["image"] for s in whole["services"].values() if "build" in s and "image" in s}
    adjustments += separate_images(
        model, tags, ownership, call.engine, files, call.allowed, rebuilds=rebuilds
    )

    findings = loader.findings
    check_model(model, files, findings)
    ownership.check(model, findings, rebuilds=rebuilds)
    findings.refuse()

    _mark_as_ours(model, ownership, call)
    return Plan(model, written, adjustments, everyone, rebuilds)


def _mark_as_ours(model: Model, ownership: Ownership, call: DockerCall) -> None:
    """Leave what `Ownership` needs to know the project's images and volumes in a later call."""
    name = model["name"]
    for service in model["services"].values():
        if "build" in service:
            # Bake sets this label too, but the classic builder does not.
            service["build"].setdefault("labels", {})[f"{COMPOSE_LABEL}project"] = name
    if "volumes" in model and not (ownership.is_marked(name) or f"project={name}" in call.allowed):
        call.engine.request("DELETE", f"/volumes/{OWNER_VOLUME}{name}")
        marker = {"Name": OWNER_VOLUME + name, "Labels": {OWNER_LABEL: call.files.root}}
        call.engine.request("POST", "/volumes/create", marker)


def _apply_arguments(model: Model, call: DockerCall, loader: Loader) -> None:
    """Put into the model what the call asks for, so that it is checked with the rest."""
    args = call.args
    if args.action == "compose_build":
        if "build" not in model["services"][args.service]:
            raise InvalidToolCallError(f'The service "{args.service}" has no "build" section.')
        model["services"][args.service]["build"].setdefault("args", {}).update(args.build_args)
    built = {s.get("image") for s in model["services"].values() if "build" in s}
    for name, service in model["services"].items():
        if "build" in service:
            service["build"] |= {key: True for key in ("pull", "no_cache") if getattr(args, key)}
        elif args.pull and service.get("image") not in built:
            service["pull_policy"] = "always"
        if name in loader.shell.inherited:
            names = ",".join(sorted(loader.shell.inherited[name]))
            service.setdefault("labels", {})[VARIABLES_LABEL] = names
        if loader.chosen.is_the_stacks:
            service.setdefault("labels", {})[FILES_LABEL] = files_label(loader.chosen)
