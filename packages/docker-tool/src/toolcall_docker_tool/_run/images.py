"""Get a plan's images before any container starts, where something depends on what they hold."""

from collections.abc import Collection

from toolcall_spi import InvalidToolCallError

from .._adjust.targets import ImageLinks
from .._engine.cli import Unfinished
from .._model import Model, image_of
from .._protected import guarded_targets
from .compose import ComposeRunner

_IF_MISSING = (None, "missing", "if_not_present")
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def prepare_images(compose: ComposeRunner) -> None:
    """Pull and build ahead of Compose, and follow the links in images that get protected paths.

    That is needed to place read-only mounts, to tell whether a container that the user made is out
    of date, and to keep a build's output out of a run's. Other pulls are left to Compose.
    """
    call, plan, model = compose.call, compose.plan, compose.plan.model
    guarded = [name for name in model["services"] if guarded_targets(model, name, call.files)]
    by_hand = [n for n in model["services"] if any(c.is_by_hand for c in plan.containers_of(n))]
    tags = {tag for name in guarded for tag in _images(model, name)}
    tags |= {image_of(model, name) for name in by_hand}
    _settle(compose, tags)
    findings = call.findings()
    for name in guarded:
        own, *of_hooks = (_links_in(compose, tag, name) for tag in _images(model, name))
        own.straighten(model, name, call.files)
        for links in (own, *of_hooks):
            for target, real in links.crooked_targets(model, name, call.files).items():
                problem = f"{target} is a link to {real} in the image; mount the project there"
                findings.add(f"services.{name}.volumes", problem, None)
    findings.refuse()


def _images(model: Model, name: str) -> list[str]:
    """Return a service's image, then those of its init containers, which share its mounts."""
    hooks = model["services"][name].get("pre_start", ())
    return [image_of(model, name), *(hook["image"] for hook in hooks if hook.get("image"))]


def _links_in(compose: ComposeRunner, tag: str, name: str) -> ImageLinks:
    image = compose.call.engine.image(tag)
    if image is None:
        raise InvalidToolCallError(f'The image {tag} of "{name}" does not exist.')
    return ImageLinks(image["Id"], compose.call.engine, compose.call.caches.targets)


def _settle(compose: ComposeRunner, tags: Collection[str]) -> None:
    """Pull and build as Compose would, so that it will leave these images as they are."""
    engine, model, rebuilds = compose.call.engine, compose.plan.model, compose.plan.rebuilds
    services = model["services"]
    images = {name: image_of(model, name) for name in services}
    builders = [name for name in services if "build" in services[name]]
    built = {images[name] for name in builders}
    settled = [name for name in services if images[name] in tags or images[name] in built]
    for name in settled:
        if "image" in services[name] and not (rebuilds and images[name] in built):
            _pull(compose, name, can_build=images[name] in built)
    stale = [
        name
        for name in builders
        if rebuilds
        or services[name].get("pull_policy") == "build"
        or not engine.image(images[name])
    ]
    # In one step, so that they are built side by side, and a base before what is made from it.
    if stale:
        compose.step("build", "--", *stale)
    for name in settled:
        services[name]["pull_policy"] = "never"
    for tag in sorted(set(tags).difference(images.values())):
        if not engine.image(tag):
            compose.record(compose.call.cli.run("pull", "--quiet", "--", tag))


def _pull(compose: ComposeRunner, name: str, *, can_build: bool) -> None:
    service = compose.plan.model["services"][name]
    policy, found = service.get("pull_policy"), compose.call.engine.image(service["image"])
    platform = [_ARCHITECTURES.get(part, part) for part in service.get("platform", "").split("/")]
    fits = found and (platform == [""] or found["Architecture"] in platform)
    if policy in ("never", "build") or (fits and policy in _IF_MISSING):
        return
    try:
        compose.step("pull", "--", name)
    except Unfinished:
        if not can_build and (policy == "always" or not found):
            raise
