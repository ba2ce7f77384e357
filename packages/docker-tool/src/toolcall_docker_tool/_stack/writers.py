"""Tell the workspace which containers can write to the project, and for how long."""

import contextlib
import functools
import json
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import attrs

from toolcall_safe_path import Workspace
from toolcall_safe_path.protection import Guard, Writer
from toolcall_spi import ToolError

from .._engine.containers import Container, inspect, list_containers, made_under, time_of
from .._files import ProjectFiles, within
from .._inspector import Inspector
from .._model import Mount
from .._protected import exposed_in, real_binds

_DEATHS = json.dumps({"type": ["container"], "event": ["die"]})


def writer_for(
    mounts: Iterable[Mount], exposed: Collection[str], files: ProjectFiles
) -> Writer | None:
    """Describe a container with these mounts to the guard, if it can write to the project.

    Args:
        exposed: The protected paths that it can write to, whatever its mounts say.
    """
    binds = [mount for mount in mounts if mount["type"] == "bind"]
    folders = _writable_folders(binds, files.root)
    if not folders:
        return None
    read_only = {m["source"] for m in binds if m.get("read_only")}.intersection(files.protected)
    return Writer(folders=folders, read_only=sorted(read_only - set(exposed)), exposed=[*exposed])


def _writable_folders(binds: Iterable[Mount], root: str) -> list[str]:
    sources = {mount["source"] for mount in binds if not mount.get("read_only")}
    return sorted(path for path in sources if within(path, root) or within(root, path))


class Writers:
    """The containers that can write between calls. The caller keeps threads apart.

    While there is one, history records what changes. Each that this tool made also has a watch of
    the guard. One that the user made has none: between calls, what it writes is as much theirs as
    what their editor writes.

    Attributes:
        entered: The containers that a call has started or run a command in.
    """

    def __init__(self, workspace: Workspace, inspector: Callable[[], Inspector]) -> None:
        self._workspace = workspace
        self._inspector = inspector
        self._lease: contextlib.ExitStack | None = None
        self._watches: dict[tuple[str, str], Guard] = {}  # by container, and the time of its start
        self._ended_ns: dict[str, int] = {}
        self.entered: set[str] = set()

    def notice(self, event: dict[str, Any]) -> None:
        """Learn when a container ended, which the engine forgets once it is removed."""
        container_id = event["Actor"]["ID"]
        if event["Action"] == "die" and any(key[0] == container_id for key in [*self._watches]):
            self._ended_ns[container_id] = event["timeNano"]

    def judge_earlier(self) -> None:
        """Have the guard judge what containers wrote after an earlier toolbox was closed."""
        self._workspace.guard.watch(
            Writer(folders=[], read_only=[], ended=self._all_ended)
        ).finish()

    def update(self, live: Sequence[Container], inspector: Inspector) -> None:
        """Follow the containers that run now, or are about to run again."""
        files = inspector.files
        ours = [c for c in live if c.lives_in(files.root) and not c.is_by_hand]
        entered = [c for c in live if c.id in self.entered and c not in ours]
        writing = [
            container
            for container in (*ours, *entered)
            if _writable_folders(real_binds(container.mounts, files), files.root)
        ]
        if writing and self._lease is None:
            self._lease = self._workspace.background("docker containers")

        current = set()
        for detail in inspector.describe(c for c in writing if c in ours and not c.is_oneoff):
            key = (detail["Id"], detail["State"]["StartedAt"])
            current.add(key)
            if key in self._watches:
                continue
            exposed = exposed_in(detail, files, inspector.allowed)
            writer = writer_for(real_binds(detail["Mounts"], files), exposed, files)
            if writer:
                ended = functools.partial(self._ended, detail["Id"])
                standing = attrs.evolve(writer, background=True, exposed=(), ended=ended)
                self._watches[key] = self._workspace.guard.watch(standing)
        # Only now, so that a container which has started again is never without a watch.
        for key in self._watches.keys() - current:
            self._watches[key].finish()
            del self._watches[key]
            self._ended_ns.pop(key[0], None)

        if not writing:
            self.close()

    def close(self) -> None:
        """End the recording. The watches stay open, for the next toolbox to judge what follows."""
        lease, self._lease = self._lease, None
        if lease:
            lease.close()

    def _ended(self, container_id: str) -> int | None:
        try:
            with self._inspector() as inspector:
                detail = inspect(inspector.engine, container_id)
        except ToolError:
            return None  # it may still run
        if detail is None:
            return self._ended_ns.get(container_id, time.time_ns())
        state = detail["State"]
        return None if state["Running"] else int(time_of(state["FinishedAt"]) * 1e9)

    def _all_ended(self) -> int | None:
        """Return when the last container that this tool made here ended, as far as is known."""
        try:
            with self._inspector() as inspector:
                root, engine = inspector.files.root, inspector.engine
                ours = [c for c in list_containers(engine) if c.lives_in(root) and not c.is_by_hand]
                if any(container.is_running for container in ours):
                    return None
                ends = [time_of(d["State"]["FinishedAt"]) * 1e9 for d in inspector.describe(ours)]
                # Of a container that was removed, only the engine's recent events still tell.
                query = {"since": "1", "until": f"{time.time():.6f}", "filters": _DEATHS}
                for event in engine.stream("/events", **query):
                    if made_under(event["Actor"]["Attributes"], root):
                        ends.append(event["timeNano"])
        except ToolError:
            return None
        return int(max([0, *ends]))
