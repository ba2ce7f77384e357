"""Make the read-only mounts land on the protected paths.

The engine looks up each mount's target anew, so links on the way to the project's mount could send
it to one place and the read-only ones to another.
"""

import os
import posixpath
import re
import uuid
from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

import attrs

from ._client import Client, Unfinished
from ._files import within
from ._findings import Findings
from ._model import Model
from ._mounts import Mount, inherited_mounts, target_of


def guarded_targets(model: Model, name: str, findings: Findings) -> list[str]:
    """Return where a service mounts a writable folder with protected paths, outermost only."""
    mounts = [*model["services"][name].get("volumes", ()), *inherited_mounts(model, name)]
    targets = {
        target_of(mount)
        for mount in mounts
        if mount["type"] == "bind"
        and not mount.get("read_only")
        and any(within(path, mount["source"]) for path in findings.files.protected)
    }
    for target in targets:
        for outer in mounts:
            if outer["type"] == "bind" and within(target, target_of(outer)):
                host = os.path.normpath(outer["source"] + target.removeprefix(target_of(outer)))
                if findings.files.has_link(host):
                    problem = f"{target} passes through a link at {host}; name its real place"
                    findings.add(f"services.{name}.volumes", problem, None)
    return sorted(t for t in targets if not any(within(t, other) for other in targets - {t}))


@attrs.frozen
class Image:
    """Follows links in one image. `cache` outlives the call."""

    id: str
    client: Client
    cache: MutableMapping[tuple[str, str], str]

    def straighten(self, model: Model, name: str, findings: Findings) -> None:
        """Give a service's guarded mounts, and those in them, targets that pass no link."""
        mounts: list[Mount] = model["services"][name].get("volumes", [])
        for target in guarded_targets(model, name, findings):
            real = self._real(target)
            for mount in mounts if real != target else ():
                if within(target_of(mount), target):
                    mount["target"] = real + target_of(mount).removeprefix(target)

    def check(self, model: Model, name: str, findings: Findings) -> None:
        """Refuse a service's guarded mounts if their targets pass a link."""
        for target in guarded_targets(model, name, findings):
            if (real := self._real(target)) != target:
                problem = f"{target} is a link to {real} in the image; mount the project there"
                findings.add(f"services.{name}.volumes", problem, None)

    def _real(self, target: str) -> str:
        """The engine makes the working folder of a container that never starts, and says where."""
        if (self.id, target) not in self.cache:
            name = f"toolcall-probe-{uuid.uuid4().hex[:12]}"
            options = [f"--name={name}", "--network=none", f"--workdir={target}/{name}"]
            try:
                outcome = self.client.attempt("create", *options, "--", self.id, "none")
                outcome = self.client.attempt("diff", name) if outcome.ok else outcome
            finally:
                self.client.for_cleanup().attempt("rm", "--force", "--volumes", name)
            if not outcome.ok:
                raise Unfinished(attrs.evolve(outcome, stdout=""))
            found = re.search(f"^A (/.*)/{name}$", outcome.stdout, re.MULTILINE)
            self.cache[self.id, target] = found[1] if found else target
        return self.cache[self.id, target]


class _Entry(NamedTuple):
    """The first fields of a line of proc_pid_mountinfo(5)."""

    id: str
    parent: str
    device: str
    root: str
    point: str
    options: str


def uncovered(detail: dict[str, Any], findings: Findings) -> Iterator[str]:
    """Yield the protected paths that a running container can write to, by the kernel's own account.

    That is known only of an engine that shares this machine's processes.
    """
    theirs = _mount_table(detail["State"]["Pid"])
    if not any(detail["Id"] in entry.root for entry in theirs):
        return
    ours = _mount_table("self")
    for path in findings.files.protected:
        homes = [entry for entry in reversed(ours) if within(path, entry.point)]
        if not homes or findings.allows(f"path={path}"):
            continue
        home = max(homes, key=lambda entry: len(entry.point))
        place = _moved(path, home.point, home.root)
        for entry in theirs:
            writable = entry.device == home.device and entry.options.startswith("rw")
            if not (writable and within(place, entry.root)):
                continue
            seen = _moved(place, entry.root, entry.point)
            covered = any(c.parent == entry.id and within(seen, c.point) for c in theirs)
            source = _moved(entry.root, home.root, home.point)
            if not (covered or findings.allows(f"path={source}")):
                yield path
                break


def _moved(path: str, old: str, new: str) -> str:
    return posixpath.normpath(posixpath.join(new, posixpath.relpath(path, old)))


def _mount_table(process: int | str) -> list[_Entry]:
    def unescape(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), field))

    try:
        with open(f"/proc/{process}/mountinfo", "rb") as file:
            return [_Entry(*map(unescape, line.split(b" ")[:6])) for line in file]
    except OSError:
        return []
