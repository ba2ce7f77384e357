"""What we assume about git, against git itself."""

import os
import subprocess

import pytest

from toolcall_safe_path import PathPolicy, ProtectedPathError, Root, SecretPathError

pytestmark = pytest.mark.needs("git")
BARE = {"HEAD": b"ref: refs/heads/main\n", "objects/keep": b"", "refs/keep": b""}


def is_repository(folder):
    found = subprocess.run(
        ["git", "rev-parse", "--git-dir"], cwd=folder, capture_output=True, check=False
    )
    return found.stdout == b".\n"


@pytest.mark.parametrize("objects", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "4"])
@pytest.mark.parametrize("split", [False, True])
def test_tracked_paths_agree_with_git(root, git, put, objects, version, split):
    names = [f"a/{n:03}" for n in range(300)] + ["a.b", "a0", "x" * 200, "żółw/ż", "z/late"]
    for name in names:
        put(name)
    git("init", f"--object-format={objects}")
    git("config", "splitIndex.maxPercentChange", "100")
    git("add", *names[:-1])
    git("update-index", "--index-version", version, *["--split-index"] * split)
    assert root.git_tracked()("a/100")
    put("a/001", "changed"), git("add", "a/001")
    git("rm", "--cached", "-f", "a/003", "a0", *names[60:260])
    git("add", "--intent-to-add", "z/late")  # an entry with extended flags
    theirs = git("ls-files", "-z").stdout.decode().split("\0")[:-1]
    tracked = root.git_tracked()
    assert sorted(filter(tracked, names)) == sorted(theirs)
    assert [tracked(path) for path in ("a", "żółw", "a/0", "x", "zz")] == [1, 1, 0, 0, 0]
    assert root.git_tracked("a")("001")


def test_a_damaged_index_gives_an_answer(root, project, git, put):
    put("a"), put("b"), git("init"), git("add", ".")
    git("update-index", "--index-version", "4", "--split-index")
    whole = (index := project / ".git/index").read_bytes()
    for cut in range(len(whole)):
        index.write_bytes(whole[:cut] + b"\xff" * (cut % 3 * 40))
        assert not root.git_tracked()("c")
    index.unlink(), os.mkfifo(index)
    assert not root.git_tracked()("a")


def test_a_token_in_gits_settings_is_not_shown(root, project, git, put):
    git("init"), git("init", "--separate-git-dir", "store", "inner")
    git("remote", "add", "origin", "https://canary@example.invalid/shop")
    others = [".git/modules/a/config", ".git/logs/HEAD", ".git/FETCH_HEAD", "vendor/a/.git/config"]
    for name in others:
        put(name)
    (project / "link").symlink_to(".git")
    for path in (".git/config", "link/config", "store/config", *others):
        with pytest.raises(SecretPathError):
            root.read(path)
    assert root.read(".git/HEAD").startswith(b"ref:")
    assert root.read(put("app/config")) == b"text"
    assert {".git/config", ".git/modules/a/config"} <= {*root.secret_files()}
    allowed = Root(project, PathPolicy(allow_secret_paths=[".git/config"]))
    assert b"canary" in allowed.read(".git/config")


@pytest.mark.parametrize("folder", [".", "docs/a"])
@pytest.mark.parametrize("last", BARE)
def test_a_bare_repository_cannot_be_completed(root, project, put, folder, last):
    put("spare")
    with root.batch():
        for name in BARE.keys() - {last}:
            root.write(f"{folder}/{name}", BARE[name], parents=True)
        for operation in (
            lambda path: root.write(path, BARE[last], parents=True),
            lambda path: root.move("spare", path, parents=True),
            lambda path: root.make_link(path, "spare"),
        ):
            with pytest.raises(ProtectedPathError, match="allow_protected_paths"):
                operation(f"{folder}/{last}")
    assert not is_repository(project / folder)
    allowed = Root(project, PathPolicy(allow_protected_paths=[folder]))
    allowed.write(f"{folder}/{last}", BARE[last], parents=True)
    assert is_repository(project / folder)
    assert root.is_protected(f"{folder}/config")


def test_a_bare_repository_comes_neither_by_commondir_nor_from_a_dependency(root, put):
    put("vendor/composer/installed.json", '{"packages": []}')
    for name, data in BARE.items():
        root.write(f"vendor/a/b/{name}", data, parents=True)
    with pytest.raises(ProtectedPathError):
        root.move("vendor/a", "a")
    root.write("docs/commondir", b"../vendor/a/b", parents=True)
    with pytest.raises(ProtectedPathError):
        root.write("docs/HEAD", BARE["HEAD"])
    root.delete_folder("vendor")


def test_an_existing_bare_repository_is_protected(root, project, git):
    git("init", "--bare", "tests/origin")
    git("-C", "tests/origin", "config", "core.hooksPath", "../hooks")
    assert root.repositories() == ["tests/origin/HEAD"]
    assert root.protected().existing == (project / "tests/origin",)
    assert project / "tests/hooks" in root.protected().absent
    for operation in (
        lambda: root.write("tests/origin/config", b"", "append"),
        lambda: root.delete_folder("tests"),
    ):
        with pytest.raises(ProtectedPathError):
            operation()


def test_names_like_gits_are_ordinary_on_their_own(root):
    for name in ("a/head/x", "a/objects/x", "a/refs/x", "a/config", "b/HEAD", "b/refs/x"):
        root.write(f"src/{name}", b"", parents=True)
    root.move("src", "lib")
    assert (root.repositories(), root.read("lib/a/config")) == ([], b"")
    root.delete_folder("lib")


def test_what_is_moved_aside_is_no_repository_any_more(root, project, git):
    git("init", "a"), git("init", "--bare", "b")
    assert is_repository(project / "a/.git")
    moved = [root.move_aside(path) for path in root.repositories()]
    assert [is_repository(project / folder) for folder in (moved[0], "b")] == [False, False]
    assert root.repositories() == []
