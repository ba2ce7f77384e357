import contextlib
import os

import pytest

from toolcall_shell_tool import shell, shell_job
from toolcall_spi import Toolbox


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The home folder of a user who has no settings yet."""
    for name in [*os.environ]:
        if name.lower().startswith(("npm_config_", "pnpm_", "yarn_", "bun_", "composer_")):
            monkeypatch.delenv(name)
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "CI", "NODE_OPTIONS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def root(home):
    """A project where people keep theirs, below the home folder."""
    (home / "code/shop").mkdir(parents=True)
    return home / "code/shop"


@pytest.fixture
def make_box(root):
    with contextlib.ExitStack() as stack:

        def make(folder=root, **config):
            box = Toolbox.for_project(folder, config, factories=[shell, shell_job])
            stack.callback(box.close)
            return box

        yield make


@pytest.fixture
def box(make_box):
    return make_box()


@pytest.fixture
def sh(box):
    """Run a command line with default settings."""
    return lambda command, **more: box.call("shell", {"command": command, **more})
