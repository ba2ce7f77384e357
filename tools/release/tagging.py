"""Check that a package can be released, and make its commit and tag."""

import re

from packaging.version import InvalidVersion, Version

from .workspace import ReleaseError, git, packages

# PyPI allows one pending publisher for a repository, workflow and environment. A first upload
# turns it into an ordinary publisher, of which there may be any number.
_FIRST_RELEASE = """\
This is the first release of {name}. Before you push the tag:
1. Wait until the previous package's first upload has finished.
2. At https://pypi.org/manage/account/publishing/, add a pending publisher for {name}, with this
   repository, the workflow release.yml and the environment pypi.
"""


def tag(package, text, *, dry_run):
    """Commit and tag version `text` of a package, or raise `ReleaseError` with every obstacle."""
    version = _version(text)
    name = f"{package.folder}-v{version}"
    changelog, pyproject = package.path / "CHANGELOG.md", package.path / "pyproject.toml"
    notes = changelog.read_text("utf-8")
    if not _section(notes, version):
        notes = re.sub(r"(?m)^## Unreleased$", f"## {version}", notes, count=1)

    problems = [*_tree_problems(package, version), *_bound_problems(package, version)]
    if not _section(notes, version):
        problems.append(f'{changelog} has no entry under "## Unreleased" or "## {version}".')
    elif _section(notes, "Unreleased"):
        problems.append(f'{changelog} still has entries under "## Unreleased".')
    if problems:
        raise ReleaseError("\n".join([f"Cannot release {name}:", *(f"- {p}" for p in problems)]))
    first_steps = "" if package.releases() else _FIRST_RELEASE.format(name=package.name)
    if dry_run:
        print(f"Would tag {name}, with these notes:\n{_section(notes, version)}")
        print(first_steps, end="")
        return

    # A source archive has no tags, so its version comes from the fallback.
    line = f'fallback-version = "{version}"'
    config = re.sub(r"(?m)^fallback-version = .*$", line, pyproject.read_text("utf-8"))
    pyproject.write_text(config, "utf-8")
    changelog.write_text(notes, "utf-8")
    git("commit", "--allow-empty", "-m", f"Release {package.name} {version}", changelog, pyproject)
    git("tag", "--annotate", "-m", f"{package.name} {version}", name)
    print(f"Tagged {name}.\n{first_steps}To publish it: git push origin main {name}")


def _version(text):
    try:
        version = Version(text)
    except InvalidVersion:
        version = None
    if (
        not version
        or not re.fullmatch(r"\d+\.\d+\.\d+((a|b|rc)\d+)?", text)
        or text != str(version)
    ):
        raise ReleaseError(f'"{text}" is not a version such as 1.2.3 or 1.2.3rc1.')
    return version


def _section(notes, heading):
    found = re.search(rf"(?ms)^## {re.escape(str(heading))}(?: [^\n]*)?$(.*?)(?=^## |\Z)", notes)
    return found[1].strip() if found else ""


def _tree_problems(package, version):
    if git("status", "--porcelain"):
        yield "The working tree has changes. Commit or remove them."
    if git("branch", "--show-current") != "main":
        yield "Releases are made from main."
    if git("rev-parse", "--is-shallow-repository") == "true":
        yield "The clone is shallow and may lack tags. Run git fetch --unshallow --tags."
    if (released := package.releases()) and version <= released[-1]:
        yield f"The version must be higher than {released[-1]}, which is already tagged."


def _bound_problems(package, version):
    for other in packages():
        bound = other.bounds().get(package.name)
        if bound and not bound.specifier.contains(version, prereleases=True):
            yield f"{other.name} requires {bound}. Widen that bound first."
        bound = package.bounds().get(other.name)
        if bound and not any(bound.specifier.filter(other.releases())):
            # Otherwise pip fails, or finds a stranger's package under the unclaimed name.
            yield f"No release satisfies {bound}. Release {other.folder} first."
