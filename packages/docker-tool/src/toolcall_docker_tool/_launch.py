"""Build or start a model that has been checked, and see that it stays as it was checked."""

import contextlib
import os
from collections.abc import Callable, MutableMapping, Sequence

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from ._client import Client, Unfinished
from ._containers import Container, list_containers
from ._findings import Findings
from ._model import Loader, Model, image_of
from ._output import outcomes
from ._targets import Image, guarded_targets, uncovered

_PLAIN = ("compose", "--ansi=never", "--progress=plain", f"--env-file={os.devnull}")
_IF_MISSING = (None, "missing", "if_not_present")


def by_name(model: Model) -> list[str]:
    """With a name and no file, Compose works from the containers' labels."""
    return [*_PLAIN, f"--project-name={model['name']}"]


@attrs.define
class Launch:
    """Runs Compose on one model. `before` is the engine's containers when it was checked."""

    model: Model
    before: Sequence[Container]
    client: Client
    findings: Findings
    loader: Loader
    targets: MutableMapping[tuple[str, str], str]
    log: str = ""
    """What the steps that prepared images have printed."""
    _swapped: str | None = None

    def prepare(self, *, rebuild: bool) -> None:
        """Get the images in which protected paths are mounted, and follow their links."""
        services = self.model["services"]
        builders = [name for name, service in services.items() if "build" in service]
        if rebuild and builders:
            self._step("build", builders)
        for name, service in services.items():
            if not guarded_targets(self.model, name, self.findings):
                continue
            self.findings.refuse()
            tag, policy = image_of(self.model, name), service.get("pull_policy")
            its_builders = [other for other in builders if image_of(self.model, other) == tag]
            found = self.client.inspect("image", [tag])
            if not (rebuild and its_builders):
                pulls = not found if policy in _IF_MISSING else policy not in ("never", "build")
                if pulls and "image" in service:
                    # As in Compose, an image that cannot be pulled is built.
                    with contextlib.suppress(*[Unfinished] * bool(its_builders)):
                        self._step("pull", [name])
                    found = self.client.inspect("image", [tag])
                if its_builders and (policy == "build" or not found):
                    self._step("build", its_builders)
                    found = self.client.inspect("image", [tag])
            if not found:
                raise InvalidToolCallError(f'The image {tag} of "{name}" does not exist.')
            for other in services:
                if image_of(self.model, other) == tag:
                    services[other]["pull_policy"] = "never"
            Image(found[0]["Id"], self.client, self.targets).straighten(
                self.model, name, self.findings
            )
        self.findings.refuse()

    def compose(self, *args: str, compact: Callable[[str], str] | None = outcomes) -> Outcome:
        """Run Compose, and end it as soon as a path that it uses turns into a link."""
        file, env = self.loader.write(self.model)
        argv = [*by_name(self.model), *file, *args]
        outcome = self.client.run(*argv, env=env, compact=compact, abort=self._notices_swap)
        if self._notices_swap():
            client = self.client.for_cleanup()
            # A new container's log may hold what it read. An older one may hold the user's data.
            old = {c.id for c in self.before}
            started = self._started(client)
            for verb, ids in (("kill", old & {*started}), ("rm --force", {*started} - old)):
                if ids:
                    client.attempt(*verb.split(), "--", *ids)
            raise InvalidToolCallError(
                f"Stopped, because {self._swapped} was replaced by a link after it was checked. "
                "The containers that this call started are stopped. Call again to have the link "
                "checked."
            )
        return outcome

    def verify(self) -> None:
        """Stop the containers of this call in which a protected path turned out writable."""
        if self.findings.writable and self.findings.files.protected:
            client = self.client.for_cleanup()
            stop_exposed(client, self._started(client), self.findings)

    def _step(self, verb: str, names: Sequence[str]) -> None:
        outcome = self.compose(verb, "--", *names)
        if not outcome.ok:
            raise Unfinished(outcome)
        self.log += outcome.stdout + outcome.stderr

    def _notices_swap(self) -> bool:
        links = filter(self.findings.files.has_link, self.findings.checked)
        self._swapped = self._swapped or next(links, None)
        return self._swapped is not None

    def _started(self, client: Client) -> list[str]:
        old = {container.id for container in self.before if container.state == "running"}
        ours = [c for c in list_containers(client) if c.project == self.model["name"]]
        return [container.id for container in ours if container.id not in old]


def stop_exposed(client: Client, ids: Sequence[str], findings: Findings) -> None:
    """Kill those of these containers that can write to a protected path, and say so."""
    for detail in client.inspect("container", ids):
        for path in uncovered(detail, findings):
            client.attempt("kill", "--", detail["Id"])
            problem = f"{path} is protected, but a link in the container left it writable"
            findings.add(detail["Name"][1:], problem, f"path={path}")
    findings.refuse(
        "The container was stopped, but it has run: tell the user to look for changes there. "
        "Mount the project at a path with no link on the way"
    )
