"""The packages of a checkout, and what git knows about them."""

import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version


class ReleaseError(Exception):
    """The message says what the maintainer must do."""


def git(*arguments):
    done = subprocess.run(["git", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ReleaseError(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Package:
    path: Path

    @property
    def folder(self):
        return self.path.name

    @property
    def config(self):
        return tomllib.loads((self.path / "pyproject.toml").read_text("utf-8"))

    @property
    def name(self):
        return self.config["project"]["name"]

    def requirements(self):
        """Return what the package always needs, by name."""
        return {r.name: r for r in map(Requirement, self.config["project"]["dependencies"])}

    def declared(self):
        """Return what the package or one of its extras needs, by name."""
        extras = self.config["project"].get("optional-dependencies", {}).values()
        optional = {r.name: r for extra in extras for r in map(Requirement, extra)}
        return optional | self.requirements()

    def bounds(self):
        """Return those of the declared requirements that name a package of ours."""
        ours = {other.name for other in packages()}
        return {name: r for name, r in self.declared().items() if name in ours}

    def siblings(self):
        """Return the packages of ours that this one can need, directly or not."""
        direct = [other for other in packages() if other.name in self.bounds()]
        return [*dict.fromkeys([deep for p in direct for deep in p.siblings()] + direct)]

    def releases(self):
        """Return the tagged versions, from the oldest."""
        prefix = f"{self.folder}-v"
        tags = git("tag", "--list", f"{prefix}[0-9]*").split()
        return sorted(Version(tag.removeprefix(prefix)) for tag in tags)


def packages():
    return [Package(path.parent) for path in sorted(Path("packages").glob("*/pyproject.toml"))]


def find(folder):
    known = {package.folder: package for package in packages()}
    if folder not in known:
        raise ReleaseError(f'There is no package "{folder}". Choose from: {", ".join(known)}.')
    return known[folder]
