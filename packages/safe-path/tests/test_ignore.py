"""Git's settings decide which ignore rules apply, here as there."""

import pytest

from toolcall_safe_path.tree import Ignore

pytestmark = pytest.mark.needs("git")
NAMES = ["a.usual", "a.other", "a.local", "A.UPPER", "a.txt"]


def assert_agrees(project, git, folder="."):
    listed = git("-C", folder, "ls-files", "--others", "--exclude-standard").stdout.decode().split()
    ignore = Ignore(project)
    prefix = "" if folder == "." else f"{folder}/"
    ours = {name for name in NAMES if not ignore.covers(prefix + name)}
    assert ours == {*listed} & {*NAMES}
    return ours


@pytest.fixture
def home(tmp_path, git, put):
    home = tmp_path / "home"
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.usual\n*.upper\n")
    (home / "other").write_text("*.other\n")
    (home / "included").write_text("[core]\nexcludesFile = ~/other\n")
    git("init", "--initial-branch=topic/a")
    git("remote", "add", "origin", "https://example.invalid/team/shop")
    for name in NAMES:
        put(name)
    return home


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("gitdir:~/work/", False),
        ("gitdir:shop/", True),
        ("gitdir:shop/.git", True),
        ("gitdir:SHOP/", False),
        ("gitdir/i:SHOP/", True),
        ("gitdir:{project}/", True),
        ("gitdir:./shop/", False),
        ("onbranch:main", False),
        ("onbranch:topic/", True),
        ("hasconfig:remote.*.url:https://example.invalid/team/**", True),
        ("hasconfig:remote.*.url:https://example.invalid/*", False),
        ("unknown:shop", False),
    ],
)
def test_an_include_counts_only_while_its_condition_holds(project, git, home, condition, holds):
    condition = condition.format(project=project)
    (home / ".gitconfig").write_text(f'[includeIf "{condition}"]\npath = included\n')
    assert ("a.other" not in assert_agrees(project, git)) == holds


def test_an_empty_excludes_file_setting_turns_the_usual_one_off(project, git, home):
    git("config", "core.excludesFile", "")
    assert "a.usual" in assert_agrees(project, git)


@pytest.mark.parametrize("value", ["true", "false"])
def test_letter_case_counts_as_git_is_set(project, git, home, value):
    git("config", "core.ignoreCase", value)
    assert ("A.UPPER" in assert_agrees(project, git)) == (value == "false")


def test_a_nested_repository_has_rules_of_its_own(project, git, put, home):
    put(".gitignore", "*.txt\n"), git("init", "inner"), put("inner/.git/info/exclude", "*.local")
    for name in NAMES:
        put(f"inner/{name}")
    assert assert_agrees(project, git, "inner") & {"a.txt", "a.local", "a.usual"} == {"a.txt"}
