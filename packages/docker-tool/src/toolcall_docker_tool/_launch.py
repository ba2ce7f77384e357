"""Build or start a model that has been checked, and see that it stays as it was checked."""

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
        model, services = self.model, self.model["services"]
        guarded = [name for name in services if guarded_targets(model, name, self.findings)]
        self.findings.refuse()
        if guarded or rebuild:
            self._settle({tag for name in guarded for tag in _images(model, name)}, rebuild)
        for name in guarded:
            own, *of_hooks = (self._image(tag, name) for tag in _images(model, name))
            own.straighten(model, name, self.findings)
            for image in (own, *of_hooks):
                image.check(model, name, self.findings)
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

    def _settle(self, tags: set[str], rebuild: bool) -> None:
        """Pull and build as Compose would, so that it will leave these images as they are."""
        services = self.model["services"]
        images = {name: image_of(self.model, name) for name in services}
        builders = [name for name in services if "build" in services[name]]
        built = {images[name] for name in builders}
        settled = [name for name in services if images[name] in tags | built]
        for name in settled:
            if "image" in services[name] and not (rebuild and images[name] in built):
                self._pull(name, can_build=images[name] in built)
        stale = [
            name
            for name in builders
            if rebuild
            or services[name].get("pull_policy") == "build"
            or not self.client.inspect("image", [images[name]])
        ]
        # In one step, so that they are built side by side, and a base before what is made from it.
        if stale:
            self._step("build", stale)
        for name in settled:
            services[name]["pull_policy"] = "never"
        for tag in sorted(tags.difference(images.values())):
            if not self.client.inspect("image", [tag]):
                self._record(self.client.run("pull", "--quiet", "--", tag))

    def _pull(self, name: str, *, can_build: bool) -> None:
        service = self.model["services"][name]
        policy, found = service.get("pull_policy"), self.client.inspect("image", [service["image"]])
        platform = (
            service.get("platform", "").replace("x86_64", "amd64").replace("aarch64", "arm64")
        )
        fits = found and (not platform or found[0]["Architecture"] in platform.split("/"))
        if policy in ("never", "build") or (fits and policy in _IF_MISSING):
            return
        try:
            self._step("pull", [name])
        except Unfinished:
            if not can_build and (policy == "always" or not found):
                raise

    def _image(self, tag: str, name: str) -> Image:
        if not (found := self.client.inspect("image", [tag])):
            raise InvalidToolCallError(f'The image {tag} of "{name}" does not exist.')
        return Image(found[0]["Id"], self.client, self.targets)

    def _step(self, verb: str, names: Sequence[str]) -> None:
        self._record(self.compose(verb, "--", *names))

    def _record(self, outcome: Outcome) -> None:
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


def _images(model: Model, name: str) -> list[str]:
    """Return a service's image, then those of its init containers, which share its mounts."""
    hooks = model["services"][name].get("pre_start", ())
    return [image_of(model, name), *(hook["image"] for hook in hooks if hook.get("image"))]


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
