import os
import sys
from unittest import mock

import pytest

from toolcall_safe_path import PathPolicy, ProtectedPathError, Root, SecretPathError


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        ".ENV",
        ".env.local",
        "api/.env.production",
        "prod.env",
        ".env~",
        ".env.",
        ".e\u200cnv",
        "id_rsa",
        "id_ed25519_work",
        "tls/server.key",
        "server.\u212aey",
        "key.pem",
        ".npmrc",
        "auth.json",
        ".aws/credentials",
        ".ssh/anything",
        "credentials.json",
        "terraform.tfstate.backup",
        ".env.example.local",
        "service-account.json",
    ],
)
def test_a_secret_can_be_created_and_appended_to_but_nothing_else(root, project, path):
    root.write(path, b"A=1\n", "create_new", parents=True)
    root.write(path, b"B=2\n", "append")
    for operation in (
        root.read,
        root.open,
        root.delete,
        lambda p: root.write(p, b""),
        lambda p: root.move(p, "plain"),
    ):
        with pytest.raises(SecretPathError, match="allow_secret_paths"):
            operation(path)
    assert root.trusted.read(path) == b"A=1\nB=2\n"
    assert root.secret_files() == [path]
    assert Root(project, PathPolicy(allow_secret_paths=[path])).read(path) == b"A=1\nB=2\n"


@pytest.mark.parametrize(
    "path",
    [
        ".env.example",
        ".env.dist",
        ".env.local.sample",
        "example.env",
        "env.ts",
        ".environment",
        "id_rsa.pub",
        "cert.pem",
        "jwt/public.pem",
        "locales/en/auth.json",
        "src/auth.js",
        "keys.py",
        ".env/lib/site.py",
        "secrets.py",
        "credentials.example.json",
        ".gitignore",
        ".github/ci.yml",
        "docs/vscode/settings.json",
        "vendor/a/b/.git/index",
        "node_modules/a/.git/HEAD",
        "a.git/x",
    ],
)
def test_ordinary_files_are_left_alone(root, put, path):
    put("vendor/composer/installed.json", '{"packages": []}'), put("node_modules/b/index.js")
    root.write(path, b"one", parents=True)
    root.write(path, b"two")
    assert root.read(path) == b"two"
    root.delete(path)


def test_the_operator_adds_secret_names(project):
    root = Root(project, PathPolicy(secret_names=["*.VAULT", "config/prod.yml", "private/"]))
    secret = ["a/b.vault", "config/prod.yml", "a/private/b/c"]
    assert [p for p in [*secret, "a/config/prod.yml", "privateer"] if root.is_secret(p)] == secret


def test_links_do_not_reveal_a_secret(root, project, put):
    put("a/.env"), put("values.txt")
    (project / "soft").symlink_to("a/.env")
    (project / ".env.prod").symlink_to("values.txt")
    os.link(project / "a/.env", project / "hard")
    for path in ("soft", "hard", ".env.prod"):
        with pytest.raises(SecretPathError):
            root.read(path)
    with pytest.raises(SecretPathError):
        root.write("hard", b"", "append")  # which would make a copy that is no link
    with pytest.raises(SecretPathError):
        root.write("soft", b"")


@pytest.mark.parametrize("link", [".env", "apps/web/.env"])
def test_what_a_secret_link_leads_to_is_secret(root, project, put, link):
    put("config/local"), put("config/other"), put("apps/web/index.js")
    (project / "current").symlink_to("config")
    (project / link).symlink_to(project / "current/local")
    os.link(project / "config/local", project / "hard")
    for operation in (
        lambda: root.read("config/local"),
        lambda: root.read("hard"),
        lambda: root.write("config/local", b""),
        lambda: root.delete("config/local"),
        lambda: root.delete("current"),
        lambda: root.move("config", "elsewhere"),
        lambda: root.delete_folder("config"),
    ):
        with pytest.raises(SecretPathError, match=link):
            operation()
    root.write("config/local", b"!", "append")
    assert root.read("current/other") == b"text"
    for allowed in (link, "config/local"):
        policy = PathPolicy(allow_secret_paths=[allowed])
        assert Root(project, policy).read("config/local") == b"text!"


def test_a_secret_link_counts_from_when_it_is_made(root, project, put):
    put("a/values"), put("venv/bin/python")
    (project / ".env").symlink_to("venv")
    assert root.read("a/values") == root.read("venv/bin/python") == b"text"
    root.make_link("a/.env", "values")
    assert root.is_secret("a/values")


def test_a_batch_sees_the_rules_as_they_are_when_it_starts(root, put):
    with root.batch():
        root.write("hooks/a", b"", parents=True)
    put(".git/config", "[core]\nhooksPath = hooks\n")
    with root.batch(), pytest.raises(ProtectedPathError):
        root.write("hooks/b", b"")


def test_a_batch_does_not_list_the_folder_again_for_each_file(root, put, monkeypatch):
    files = [put(str(number)) for number in range(50)]
    scandir = mock.Mock(wraps=os.scandir)
    monkeypatch.setattr(os, "scandir", scandir)
    with root.batch():
        root.delete(files.pop())
        first = scandir.call_count
        for file in files:
            root.delete(file)
    assert scandir.call_count == first


def test_other_hard_links_read(root, project, put):
    put(".env")
    os.link(put("one"), project / "two")
    assert root.read("two") == b"text"


@pytest.mark.parametrize("inner", ["a/b/.env", "a/.aws/credentials", "a/vendor/.env"])
def test_a_folder_with_a_secret_is_neither_moved_nor_deleted(root, put, inner):
    first, secret = put("a/0"), put(inner)
    with pytest.raises(SecretPathError):
        root.delete_folder("a")
    with pytest.raises(SecretPathError):
        root.move("a", "node_modules/a", parents=True)
    assert first.exists()
    assert secret.exists()


def test_a_dependency_with_keys_and_a_git_folder_can_be_deleted(root, project, put):
    put("node_modules/tls/test/key.pem"), put("node_modules/tls/.git/HEAD")
    root.delete_folder("node_modules")
    assert os.listdir(project) == []


PROTECTED = [
    ".git/config",
    ".GIT/hooks/pre-commit",
    "a/b/.git",
    "a/.g\u200cit/config",
    "GIT~1/config",
    ".git./config",
    ".mcp.json",
    ".Claude/settings.json",
    ".cursor/mcp.json",
    ".vscode/tasks.json",
    ".v\u017fcode/tasks.json",
    ".idea/workspace.xml",
    "Vendor/a/.git/config",
]


@pytest.mark.parametrize("path", [*PROTECTED, ".envrc"])
def test_a_protected_path_cannot_be_created(root, project, put, path):
    put("file")
    for operation in (
        lambda: root.write(path, b"", parents=True),
        lambda: root.move("file", path, parents=True),
        lambda: root.make_folder(path),
        lambda: root.make_link(path, "file"),
    ):
        with pytest.raises(ProtectedPathError, match="allow_protected_paths"):
            operation()
    assert os.listdir(project) == ["file"]
    Root(project, PathPolicy(allow_protected_paths=[path])).write(path, b"", parents=True)


def test_a_protected_file_reads_but_does_not_change(root, project, put):
    put(".vscode/tasks.json")
    (project / "link").symlink_to(".vscode")
    assert root.read("link/tasks.json") == b"text"
    for operation in (
        lambda: root.write("link/tasks.json", b"", "append"),
        lambda: root.delete("link/tasks.json"),
        lambda: root.delete_folder(".vscode"),
        lambda: root.move(".vscode", "other"),
    ):
        with pytest.raises(ProtectedPathError):
            operation()


def test_moving_a_parent_neither_removes_nor_plants_a_protected_path(project, put):
    root = Root(
        project,
        PathPolicy(protected_paths=[str(project / "old/a.toml"), "new/a.toml", "/elsewhere"]),
    )
    put("old/a.toml"), put("staged/a.toml"), put("vendor/lib/.git/config"), put("plain/b.toml")
    (project / "link").symlink_to("staged")
    for source, destination in [
        ("old", "x"),
        ("staged", "new"),
        ("link", "new"),
        ("vendor/lib", "lib"),
    ]:
        with pytest.raises(ProtectedPathError):
            root.move(source, destination)
    with pytest.raises(ProtectedPathError):
        root.delete_folder("old")
    root.move("plain", "new")


def test_what_a_protected_link_leads_to_is_protected(root, project, put):
    put("shared/editor/tasks.json"), put("scripts/check"), put(".git/hooks/README")
    (project / "via").symlink_to("shared")
    (project / ".vscode").symlink_to("via/editor")
    (project / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    assert all(map(root.is_protected, ["shared/editor/new.json", "scripts/check", "via"]))
    assert not any(map(root.is_protected, ["via/other", "scripts/other"]))
    found = root.protected()
    assert found.links == (project / ".vscode", project / "via")
    assert found.existing == tuple(project / p for p in (".git", "scripts/check", "shared/editor"))


@pytest.mark.needs("git")
@pytest.mark.parametrize("hooks", [".githooks", "my hooks", 'odd;#"\\name', "żółw/hooks"])
def test_the_hooks_folder_is_protected_as_soon_as_git_names_it(root, git, hooks):
    git("init")
    assert not root.is_protected(f"{hooks}/pre-commit")
    git("config", "core.hooksPath", hooks)
    assert root.is_protected(f"{hooks}/pre-commit")


@pytest.mark.needs("git")
def test_included_settings_and_husky_are_protected(root, git, put):
    git("init")
    git("config", "includeIf.onbranch:later.path", "../team.gitconfig")
    put(
        "team.gitconfig",
        "\ufeff[Core] HooksPath = .husky/\\\r\n_ ; why\r\n[include]\r\npath=more\r\n",
    )
    assert git("config", "-f", "team.gitconfig", "core.hooksPath").stdout == b".husky/_\n"
    assert all(map(root.is_protected, ["team.gitconfig", "more", ".husky/pre-commit"]))


@pytest.mark.needs("git")
def test_repositories_above_and_below_the_root_count(project, git):
    git("init", "--separate-git-dir", "store")
    git("config", "core.hooksPath", "app/hooks")
    git("init", "app/inner")
    git("-C", "app/inner", "config", "core.hooksPath", "own")
    assert Root(project).is_protected("store/config")
    app = Root(project / "app")
    assert all(map(app.is_protected, ["hooks/pre-push", "inner/own/pre-push"]))
    assert app.protected().existing == (project / "app/inner/.git",)
    assert project / "app/inner/own" in app.protected().absent


def test_a_broken_git_folder_does_not_stop_the_listing(root, project, put):
    put("a/.git", "gitdir: " + "x" * 9000), put("b/.git/HEAD"), (project / "c").mkdir()
    os.mkfifo(project / "b/.git/config")
    (project / "c/.git").symlink_to(".git")
    assert root.protected().existing == (project / "a/.git", project / "b/.git")
    assert root.protected().links == (project / "c/.git",)


def test_the_running_environment_is_protected(project, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(project / ".venv"))
    assert Root(project).is_protected(".venv/lib/evil.pth")
    monkeypatch.setattr(sys, "prefix", str(project))
    assert [Root(project).is_protected(p) for p in ("lib/evil.pth", "src/a.py")] == [True, False]


def test_a_state_folder_inside_the_root_is_closed(project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    root = Root(project)
    assert root.is_secret("state/toolcall/snapshots/copy")
    assert root.is_protected("state/toolcall/snapshots/copy")


def test_a_bare_string_is_no_list():
    with pytest.raises(ValueError, match="list"):
        PathPolicy(protected_paths="config.toml")
