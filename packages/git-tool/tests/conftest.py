import subprocess

import pytest

from testing.canary import canary, sandbox  # noqa: F401
from testing.plugin import missing
from toolcall_command_executor import SandboxPolicy, diagnose
from toolcall_git_tool import git
from toolcall_spi import Toolbox


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home folder whose owner has told git their name."""
    works, detail = diagnose(SandboxPolicy())
    if not works:
        missing(detail)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = The Owner\nemail = owner@example.invalid\n")
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_DIR", "GIT_INDEX_FILE"):
        monkeypatch.delenv(name, raising=False)
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.delenv(f"GIT_{who}_NAME", raising=False)
        monkeypatch.delenv(f"GIT_{who}_EMAIL", raising=False)
    return home


class Shop:
    """A folder in which the tool and a person both use git."""

    def __init__(self, path, git_path="git", **project):
        self.path = path
        config = {"project": project, "git": {"git_path": git_path}}
        self.box = Toolbox.for_project(path, config, factories=[git])

    def put(self, name, text="text\n", mode=None):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        if mode:
            file.chmod(mode)
        return file

    def person(self, *args):
        done = subprocess.run(["git", *args], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files, message="Work"):
        for name, text in files.items():
            self.put(name, text)
        self.person("add", "--force", "--", *files)
        self.person("commit", "--no-verify", "-m", message)

    def call(self, command, **more):
        return self.box.call("git", {"command": command, **more})

    def ok(self, command, **more):
        result = self.call(command, **more)
        assert result["exit_code"] == 0, result
        return result

    def status(self):
        return self.person("status", "--short", "--untracked-files=all").splitlines()


@pytest.fixture
def open_shop():
    opened = []

    def open_shop(path, **settings):
        path.mkdir(exist_ok=True)
        opened.append(Shop(path.resolve(), **settings))
        return opened[-1]

    yield open_shop
    for shop in opened:
        shop.box.close()


@pytest.fixture
def shop(tmp_path, open_shop):
    shop = open_shop(tmp_path / "shop")
    shop.person("init", "--initial-branch=main")
    shop.commit({"app.js": "one\n"}, "Start")
    return shop
