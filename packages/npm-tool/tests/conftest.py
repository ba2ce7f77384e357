import contextlib
import os
import sys

import pytest

from testing.npm import Registry, project
from toolcall_npm_tool import npm_job, npm_tool
from toolcall_spi import Toolbox


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture
def home(tmp_path, monkeypatch, registry):
    """A user whose only registry is the test's own."""
    for name in [*os.environ]:
        if name.lower().startswith("npm_config_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".npmrc").write_text(f"registry={registry.url}\nfetch-retries=0\n")
    monkeypatch.setenv("npm_config_userconfig", str(home / ".npmrc"))
    monkeypatch.setenv("npm_config_globalconfig", str(home / "global-npmrc"))
    return home


@pytest.fixture
def root(tmp_path):
    return project(tmp_path / "shop")


@pytest.fixture
def make_box(root, home):
    with contextlib.ExitStack() as stack:

        def make(base_path=root, *, shared=None, job=None, **settings):
            config = {
                "npm_tool": {"base_path": str(base_path), **settings},
                "project": shared or {},
            }
            if job is not None:
                config["npm_job"] = job
            box = Toolbox.from_config(config, factories=[npm_tool, npm_job])
            stack.callback(box.close)
            return box

        yield make


@pytest.fixture
def npm(make_box):
    """Make one call, with default settings unless others are given."""

    def call(command, cwd=".", **settings):
        return make_box(**settings).call("npm_tool", {"command": command, "cwd": cwd})

    return call


@pytest.fixture
def no_sandbox():
    """Project settings that ask for a sandbox which this system cannot have."""
    return {"sandbox": "bubblewrap" if sys.platform == "darwin" else "sandbox-exec"}
