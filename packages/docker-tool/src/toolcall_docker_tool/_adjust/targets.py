"""Follow the links in an image, so that the read-only mounts land on the protected paths.

The engine looks up each mount's target anew. Links on the way to the project's mount could
therefore send it to one place, and the read-only mounts that belong inside it to another.
"""

import uuid
from collections.abc import MutableMapping

import attrs

from .._engine.api import Engine
from .._engine.containers import remove
from .._files import ProjectFiles, within
from .._model import Model, target_of
from .._protected import guarded_targets


@attrs.frozen
class ImageLinks:
    """The links in one image. `cache` outlives the call."""

    image_id: str
    engine: Engine
    cache: MutableMapping[tuple[str, str], str]

    def crooked_targets(self, model: Model, name: str, files: ProjectFiles) -> dict[str, str]:
        """Map each guarded target of a service that passes a link to where it leads."""
        targets = guarded_targets(model, name, files)
        outermost = [t for t in targets if not any(within(t, other) for other in targets - {t})]
        leads = {target: self._follow(target) for target in sorted(outermost)}
        return {target: real for target, real in leads.items() if real != target}

    def straighten(self, model: Model, name: str, files: ProjectFiles) -> None:
        """Give a service's guarded mounts, and those inside them, targets that pass no link."""
        for target, real in self.crooked_targets(model, name, files).items():
            for mount in model["services"][name].get("volumes", ()):
                if within(target_of(mount), target):
                    mount["target"] = real + target_of(mount).removeprefix(target)

    def _follow(self, target: str) -> str:
        """The engine makes the working folder of a container that never starts, and says where."""
        if (self.image_id, target) not in self.cache:
            name = f"toolcall-probe-{uuid.uuid4().hex[:12]}"
            probe = {
                "Image": self.image_id,
                "Cmd": ["none"],
                "WorkingDir": f"{target}/{name}",
                "HostConfig": {"NetworkMode": "none"},
            }
            try:
                self.engine.request("POST", "/containers/create", probe, name=name)
                changes = self.engine.get(f"/containers/{name}/changes") or ()
            finally:
                remove(self.engine, name)
            made = [c["Path"] for c in changes if c["Path"].endswith(f"/{name}")]
            self.cache[self.image_id, target] = made[0].rpartition("/")[0] if made else target
        return self.cache[self.image_id, target]
