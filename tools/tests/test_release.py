import shutil
from pathlib import Path

import pytest

from release.tagging import tag
from release.workspace import ReleaseError, find, git

pytestmark = pytest.mark.needs("git")

PACKAGE = """[project]
name = "toolcall-{name}"
dependencies = {dependencies}

[tool.hatch.version]
fallback-version = "0.1.0"
"""


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "absent"))
    for name, dependencies in [("base", []), ("top", ["toolcall-base>=0.1,<1"])]:
        (folder := Path("packages", name)).mkdir(parents=True)
        (folder / "pyproject.toml").write_text(PACKAGE.format(name=name, dependencies=dependencies))
        (folder / "CHANGELOG.md").write_text("# Changelog\n\n## Unreleased\n\n- New.\n")
    git("init", "-b", "main")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.invalid")
    git("add", ".")
    git("commit", "-m", "Start")


def release(folder, version, dry_run=False):
    tag(find(folder), version, dry_run=dry_run)


def test_each_package_gets_its_own_tag_changelog_and_fallback():
    release("base", "0.2.0")
    release("top", "1.2.3")
    assert git("tag").split() == ["base-v0.2.0", "top-v1.2.3"]
    assert '"1.2.3"' in git("show", "top-v1.2.3:packages/top/pyproject.toml")
    assert "## 1.2.3\n\n- New." in git("show", "top-v1.2.3:packages/top/CHANGELOG.md")
    assert not git("status", "--porcelain")


def test_only_a_first_release_asks_for_a_pending_publisher(capsys):
    release("base", "0.2.0")
    assert "add a pending publisher for toolcall-base" in capsys.readouterr().out
    Path("packages/base/CHANGELOG.md").write_text("## Unreleased\n\n- More.\n")
    git("commit", "-am", "More")
    release("base", "0.3.0")
    assert "pending" not in capsys.readouterr().out


def test_the_bound_of_an_extra_counts_too():
    extra = '[project.optional-dependencies]\nmore = ["toolcall-base>=0.3"]\n'
    Path("packages/top/pyproject.toml").write_text(
        PACKAGE.format(name="top", dependencies=[]) + extra
    )
    git("commit", "-am", "Make it optional")
    with pytest.raises(ReleaseError, match="Release base first"):
        release("top", "0.2.0")


def test_a_dry_run_changes_nothing():
    head = git("rev-parse", "HEAD")
    release("base", "0.2.0", dry_run=True)
    assert (git("tag"), git("status", "--porcelain"), git("rev-parse", "HEAD")) == ("", "", head)


@pytest.mark.parametrize(
    ("prepare", "folder", "version", "reason"),
    [
        (lambda: Path("stray").touch(), "base", "0.2.0", "working tree"),
        (lambda: git("checkout", "-b", "side"), "base", "0.2.0", "from main"),
        (lambda: release("base", "0.2.0"), "base", "0.2.0", "higher than 0.2.0"),
        (lambda: release("base", "0.2.0"), "base", "0.3.0", "no entry"),
        (lambda: shutil.rmtree("packages/top"), "top", "0.2.0", "Choose from: base"),
        (None, "base", "1.0.0", "Widen that bound"),
        (None, "top", "0.2.0", "Release base first"),
        (None, "base", "v0.2", "not a version"),
    ],
)
def test_a_release_is_refused(prepare, folder, version, reason):
    if prepare:
        prepare()
    before = git("tag")
    with pytest.raises(ReleaseError, match=reason):
        release(folder, version)
    assert git("tag") == before
