"""Check that installing needs no compiler on the platforms that we support."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from .workspace import ReleaseError, packages

PLATFORMS = [
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "aarch64-unknown-linux-musl",
    "x86_64-unknown-linux-musl",
    "aarch64-manylinux_2_28",
    "x86_64-manylinux_2_28",
]
# The oldest and the newest. A project that has wheels for both has them for those between.
PYTHONS = ["3.11", "3.14"]
OLDEST_MACOS = "13.0"


def check():
    """Raise `ReleaseError` if the version that pip would choose of any dependency has no wheel."""
    ours = {package.name for package in packages()}
    requirements = {
        str(requirement)
        for package in packages()
        for requirement in package.requirements().values()
        if requirement.name not in ours
    }
    targets = list(product(PLATFORMS, PYTHONS))
    # Resolving mostly waits for the index.
    with ThreadPoolExecutor(len(targets)) as pool:
        found = list(pool.map(lambda target: _without_wheels(requirements, *target), targets))
    problems = [
        f"- {platform}, Python {python}: {', '.join(lacking)}"
        for (platform, python), lacking in zip(targets, found, strict=True)
        if lacking
    ]
    if problems:
        raise ReleaseError("\n".join(["These would be built from source:", *problems]))
    print(f"Every dependency has a wheel on {len(PLATFORMS)} platforms.")


def _without_wheels(requirements, platform, python):
    # pip takes the newest version even if it must be built, so an older wheel does not help.
    chosen = _resolve(requirements, platform, python)
    return sorted(chosen - _resolve(requirements, platform, python, "--only-binary=:all:"))


def _resolve(requirements, platform, python, *options):
    """Return the `name==version` of everything that would be installed."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", *options]
    command += ["--no-header", "--no-annotate"]
    command += [f"--python-platform={platform}", f"--python-version={python}"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    done = subprocess.run(
        command, input="\n".join(requirements), env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise ReleaseError(f"Nothing resolves for {platform}, Python {python}:\n{done.stderr}")
    return set(done.stdout.split())
