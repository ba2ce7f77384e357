"""Check that installing needs no compiler on the platforms that we support."""

import os
import subprocess
import sys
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
PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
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
    problems = []
    for platform, python in product(PLATFORMS, PYTHONS):
        # pip takes the newest version even if it must be built, so an older wheel does not help.
        chosen = _resolve(requirements, platform, python)
        with_wheels = _resolve(requirements, platform, python, "--only-binary=:all:")
        lacking = ", ".join(sorted(chosen - with_wheels))
        print(f"{platform}, Python {python}: {lacking or f'all {len(chosen)} have wheels'}")
        if lacking:
            problems.append(f"- {platform}, Python {python}: {lacking}")
    if problems:
        raise ReleaseError("\n".join(["These would be built from source:", *problems]))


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
