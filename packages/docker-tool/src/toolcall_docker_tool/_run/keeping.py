"""Decide which existing containers a call must not make again.

Compose recreates a container when its service differs from the one that it was made from. An
adjusted service always differs from the user's own, so left to itself Compose would replace
containers that the user's `docker compose up` leaves alone.
"""

import functools
import os
from collections.abc import Collection, Sequence

from .._engine.cli import Unfinished, compose_by_name
from .._engine.containers import Container
from .._model import image_of, shared_with, volume_givers
from .._protected import exposed_in
from .compose import ComposeRunner

RECREATE = (
    'Call compose_up with that "service" and "force_recreate", to make it again from its file'
)


class Keeping:
    """Chooses among the containers of one plan. Its images must be settled."""

    def __init__(self, compose: ComposeRunner) -> None:
        self._call = compose.call
        self._loader = compose.loader
        self._plan = compose.plan

    def choose(self, names: Collection[str], forced: Collection[str]) -> set[str]:
        """Return those of the named services whose containers stay as they are.

        Args:
            forced: The services that the call asks to recreate.

        Raises:
            InvalidToolCallError: One must stay, but could not be started or shared safely.
        """
        existing = [name for name in names if self._plan.containers_of(name)]
        current = {name for name in existing if name not in forced and self._is_current(name)}
        held = {}
        for name in (name for name in existing if name not in current):
            reason = self._reason_to_hold(name, forced=name in forced)
            if reason:
                held[name] = reason
        # A container cannot outlive the one whose network or mounts it uses.
        services = self._plan.model["services"]
        for _ in services:
            replaced = set(names) - current - held.keys()
            current = {name for name in current if not shared_with(services[name]) & replaced}

        findings = self._call.findings()
        for name, reason in held.items():
            self._call.notes.append(f'The container of "{name}" was not made again: {reason}')
            self._call.check(self._stopped(name), findings, only_starts=True)
        findings.refuse("Call compose_down first")
        return current | held.keys()

    def check_shared(self, made: Collection[str]) -> None:
        """Check the existing containers that these services' new ones would share with."""
        call, findings = self._call, self._call.findings()
        for name in made:
            service = self._plan.model["services"][name]
            for giver in sorted(shared_with(service).difference(made)):
                for detail in call.check(self._plan.containers_of(giver), findings):
                    takes_mounts = giver in volume_givers(service)
                    for path in (
                        exposed_in(detail, call.files, call.allowed) if takes_mounts else ()
                    ):
                        problem = f"{path} is protected, but writable in the container of {giver}"
                        findings.add(f"services.{name}.volumes_from", problem, f"path={path}")
        findings.refuse(RECREATE)

    def _is_current(self, name: str) -> bool:
        """Whether the user made a service's containers, and their own `up` would leave them."""
        containers, untouched = self._plan.containers_of(name), self._loader.shell.untouched
        if not any(container.is_by_hand for container in containers):
            return False
        by_hand = [container for container in containers if container.is_by_hand]
        same_service = all(c.id in untouched or self._has_same_hash(c) for c in by_hand)
        if not (same_service and all(map(self._has_same_resources, by_hand))):
            return False
        # One that could not be started as it is gives way to one that can.
        findings = self._call.findings()
        self._call.check(self._stopped(name), findings, only_starts=True)
        return not findings

    def _reason_to_hold(self, name: str, *, forced: bool) -> str | None:
        """Say what a new container would lack that a service's present one has, if anything."""
        args, chosen = self._call.args, self._loader.chosen
        by_hand = [c for c in self._plan.containers_of(name) if c.is_by_hand]
        if not by_hand:
            return None
        blank = self._loader.blank_grants(self._plan.model, name)
        unknown = self._loader.shell.unknown.get(name)
        if unknown and not all(map(self._has_same_hash, by_hand)):
            blank += sorted(unknown)
        if blank:
            return (
                f"it may have a value for {', '.join(blank)}, which would now be blank. Give the "
                'value in "environment" or an env file, or call compose_down first.'
            )
        theirs = by_hand[0].files
        more = [f for f in theirs if f not in chosen.compose and os.path.isfile(f)]
        if more and theirs[0] == chosen.compose[0] and not (args.override_files or forced):
            return (
                f'the user made it with {", ".join(more)} too. Name that in "override_files", or '
                'set "force_recreate" to do without it.'
            )
        return None

    def _stopped(self, name: str) -> Sequence[Container]:
        return [c for c in self._plan.containers_of(name) if not c.is_running]

    def _has_same_hash(self, container: Container) -> bool:
        return container.label("config-hash") == self._hashes.get(container.service)

    @functools.cached_property
    def _hashes(self) -> dict[str, str]:
        """What Compose would compare each container's label with, if nothing were adjusted."""
        written = self._plan.written
        file, env = self._loader.write(written)
        argv = [*compose_by_name(written["name"]), *file, "config", "--hash=*"]
        outcome = self._call.cli.ask(*argv, env=self._call.cli.environment() | env)
        if not outcome.ok:
            raise Unfinished(outcome)
        return dict(line.split() for line in outcome.stdout.splitlines())

    def _has_same_resources(self, container: Container) -> bool:
        """Compare the image, volumes and networks, which the hash does not cover."""
        plan, name = self._plan, container.service
        service = plan.written["services"][name]
        image = self._call.engine.image(
            image_of(plan.model if plan.rebuilds else plan.written, name)
        )
        sources = [m.get("source") for m in service.get("volumes", ()) if m["type"] == "volume"]
        volumes = {plan.written["volumes"][key]["name"] for key in sources if key}
        networks = {plan.written["networks"][key]["name"] for key in service.get("networks", ())}
        return all(
            image is not None
            and detail["Image"] == image["Id"]
            and volumes <= {mount.get("Name") for mount in detail["Mounts"]}
            and networks <= detail["NetworkSettings"]["Networks"].keys()
            for detail in self._call.describe([container])
        )
