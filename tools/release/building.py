"""Build a package, and try its wheel in a venv that holds only what it declares."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from testing.readme import blocks

from .workspace import ReleaseError, find, packages

DIST = Path("dist")


def run(*command, **options):
    """Show a command and run it. Raises `ReleaseError` if it fails."""
    print("+", *command, flush=True)
    if subprocess.run([*map(str, command)], **options).returncode:
        raise ReleaseError(f"This failed: {' '.join(map(str, command))}")


def tool(*command):
    """Run a module of this Python environment."""
    run(sys.executable, "-m", *command)


def build(chosen, *, test):
    """Build and try packages, on siblings that are built from this checkout too."""
    chosen = chosen or packages()
    needed = dict.fromkeys(p for package in chosen for p in [*package.siblings(), package])
    wheels = {package: _wheel(package) for package in needed}
    for package in chosen:
        _try_alone(package, [wheels[p] for p in [*package.siblings(), package]], test=test)


def build_tag(tag):
    """Build a tag's package, and test it on the oldest published siblings that it admits.

    So a package that needs something new of a sibling cannot be released without raising its bound.
    """
    folder, _, version = tag.rpartition("-v")
    package = find(folder)
    wheel = _wheel(package)
    if (built := str(parse_wheel_filename(wheel.name)[1])) != version:
        raise ReleaseError(f"The wheel's version is {built}. Check out {tag}, with a clean tree.")
    oldest = ["--resolution=lowest-direct", *package.bounds().values()]
    _try_alone(package, [wheel, *oldest], test=True)


def try_lowest(chosen):
    """Test each package on the lowest versions that it declares, those of its extras too.

    Each has a venv of its own, since one package's dependency would raise another's.
    """
    for package in chosen or packages():
        sources = [f"--editable={each.path}" for each in [*package.siblings(), package]]
        others = [r for name, r in package.declared().items() if name not in package.bounds()]
        _try_alone(package, ["--resolution=lowest-direct", *sources, *others], test=True)


def _wheel(package):
    # With no target named, `build` makes the wheel from the sdist, which tests both.
    tool("build", "--quiet", "--installer=uv", "--outdir", DIST, package.path)
    files = sorted(DIST.glob(package.name.replace("-", "_") + "-*"))
    tool("twine", "check", "--strict", *files)
    [wheel] = [file for file in files if file.suffix == ".whl"]
    return wheel


def _try_alone(package, to_install, *, test):
    """Run the README's first example, and with `test` the package's tests, in a new venv."""
    with tempfile.TemporaryDirectory() as scratch:
        venv, empty = Path(scratch, "venv"), Path(scratch, "empty")
        python = venv / "bin" / "python"
        env = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
        env.pop("PYTHONPATH", None)
        tool("uv", "venv", "--quiet", "--python", sys.executable, venv)
        tool("uv", "pip", "install", "--quiet", "--python", python, *to_install)

        empty.mkdir()
        (example := Path(scratch, "example.py")).write_text(blocks(package.path / "README.md")[0])
        private = dict.fromkeys(["XDG_STATE_HOME", "XDG_CACHE_HOME"], f"{scratch}/state")
        run(python, example, cwd=empty, env=env | private)
        if test:
            root = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
            extra = [r for c in (root, package.config) for r in c["dependency-groups"]["test"]]
            # What the package declares is held, so that no test dependency raises it unnoticed.
            (pins := Path(scratch, "pins.txt")).write_text(_pins(package, python))
            tool("uv", "pip", "install", "--quiet", "--python", python, "-c", pins, *extra)
            run(python, "-m", "pytest", "-q", "--numprocesses=auto", package.path, env=env)


def _pins(package, python):
    """Return a constraints file with the installed version of all that the package declares."""
    freeze = [sys.executable, "-m", "uv", "pip", "freeze", "--python", python]
    declared = {*map(canonicalize_name, package.declared())}
    lines = subprocess.check_output(freeze, text=True).splitlines()
    return "\n".join(line for line in lines if line.partition("==")[0] in declared)
