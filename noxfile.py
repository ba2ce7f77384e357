"""Every task of the project. `nox` runs lint, types and tests; `nox -l` lists the rest."""

import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests"]

PACKAGES = sorted(path.parent for path in Path("packages").glob("*/pyproject.toml"))
EDITABLE = [f"--editable={package}" for package in PACKAGES]


def group(name):
    """Return a dependency group, gathered from the root and every package."""
    files = (nox.project.load_toml(folder / "pyproject.toml") for folder in [Path(), *PACKAGES])
    return sorted({item for file in files for item in file["dependency-groups"].get(name, [])})


def release_tool(session, *arguments):
    session.install(*group("release"))
    session.run("python", "-m", "release", *arguments, env={"PYTHONPATH": "tools"})


@nox.session
def lint(session):
    """Run ruff on all code, and hold the packages to their import rules."""
    session.install(*EDITABLE, *group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")


@nox.session
def types(session):
    """Run strict mypy on the source."""
    session.install(*EDITABLE, *group("types"))
    session.run("mypy", *(f"{package}/src" for package in PACKAGES))


@nox.session
def tests(session):
    """Run the tests. Arguments after -- go to pytest."""
    session.install(*EDITABLE, *group("test"))
    session.run("pytest", *(session.posargs or ["--numprocesses=auto"]))


@nox.session
def quick(session):
    """Run the packages' fast tests, for use between edits. Arguments after -- go to pytest."""
    session.install(*EDITABLE, *group("test"))
    chosen = ["-m", "not (engine or needs or faults or hypothesis)", "-k", "not readme"]
    places = [f"{package}/tests" for package in PACKAGES if package.name != "cli"]
    session.run("pytest", "--numprocesses=auto", *chosen, *(session.posargs or places))


@nox.session
def real(session):
    """Work in public projects over MCP, beside a simulated person. Needs the internet."""
    session.install(*map(str, PACKAGES), *group("test"))
    session.run("pytest", "tools/real_projects", "--timeout=1800", *session.posargs)


@nox.session
def lowest(session):
    """Test packages (all, or those named), each alone on the lowest versions that it declares."""
    release_tool(session, "lowest", *session.posargs)


@nox.session
def faults(session):
    """Run the kill, soak and fuzz tests at full length."""
    session.install(*EDITABLE, *group("test"))
    rounds = {"TOOLCALL_FAULT_ROUNDS": "200"}
    chosen = ["-m", "faults or hypothesis", "--timeout=1800"]
    session.run("pytest", *chosen, *session.posargs, env=rounds)


@nox.session
def bench(session):
    """Time toolcall beside its peers. Takes topics, or --write to update the docs."""
    session.install(*EDITABLE, *group("test"), "-r", "tools/benchmarks/requirements.txt")
    session.run("python", "tools/benchmarks/run.py", *session.posargs)


@nox.session
def conformance(session):
    """Run the official MCP conformance scenarios, and the Inspector, against the server."""
    session.install(*EDITABLE)
    session.run("python", "tools/conformance.py", session.create_tmp())


@nox.session
def workflows(session):
    """Check the GitHub workflows. Needs actionlint on PATH."""
    session.install("zizmor")
    session.run("zizmor", "--offline", ".github/workflows")
    session.run("actionlint", external=True)


@nox.session
def build(session):
    """Build packages (all, or those named) into dist/, and try each one alone."""
    shutil.rmtree("dist", ignore_errors=True)
    release_tool(session, "build", *session.posargs)


@nox.session
def platforms(session):
    """Check that every dependency has a wheel for macOS 13, Alpine and other Linux."""
    release_tool(session, "platforms")


@nox.session
def release(session):
    """Check, commit and tag one package: nox -s release -- file-tool 1.2.3 [--dry-run]."""
    release_tool(session, "tag", *session.posargs)


@nox.session
def build_tag(session):
    """Build just the package of a tag into dist/, and test it on its published siblings."""
    shutil.rmtree("dist", ignore_errors=True)
    release_tool(session, "build-tag", *session.posargs)


@nox.session
def rehearse(session):
    """Install from a scratch clone, and release from it to an index on loopback."""
    session.install("pypiserver", "nox[uv]", *group("release"))
    session.run("python", "-m", "release.rehearsal", env={"PYTHONPATH": "tools"})
