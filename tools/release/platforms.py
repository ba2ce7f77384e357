"""Check that installing needs no compiler on the platforms that we support."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .workspace import ReleaseError, packages

PLATFORMS = [
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "aarch64-unknown-linux-musl",
    "x86_64-unknown-linux-musl",
    "aarch64-manylinux_2_28",
    "x86_64-manylinux_2_28",
]
PYTHON = (Path(__file__).parents[2] / ".python-version").read_text().strip()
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
    # Resolving mostly waits for the index.
    with ThreadPoolExecutor(len(PLATFORMS)) as pool:
        found = list(pool.map(partial(_without_wheels, requirements), PLATFORMS))
    problems = [
        f"- {platform}: {', '.join(lacking)}"
        for platform, lacking in zip(PLATFORMS, found, strict=True)
        if lacking
    ]
    if problems:
        raise ReleaseError("\n".join(["These would be built from source:", *problems]))
    print(f"Every dependency has a wheel on {len(PLATFORMS)} platforms.")


def _without_wheels(requirements, platform):
    # pip takes the newest version even if it must be built, so an older wheel does not help.
    chosen = _resolve(requirements, platform)
    return sorted(chosen - _resolve(requirements, platform, "--only-binary=:all:"))


def _resolve(requirements, platform, *options):
    """Return the `name==version` of everything that would be installed."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", *options]
    command += ["--no-header", "--no-annotate"]
    command += [f"--python-platform={platform}", f"--python-version={PYTHON}"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    done = subprocess.run(
        command, input="\n".join(requirements), env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise ReleaseError(f"Nothing resolves for {platform}:\n{done.stderr}")
    return set(done.stdout.split())
