import os
import subprocess
import sys
from pathlib import Path

import pytest

from toolcall_safe_path import Root


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_DIR", "GIT_INDEX_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    return (tmp_path / "shop").resolve()


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/canary").write_text("canary")
    return (tmp_path / "outside").resolve()


@pytest.fixture
def root(project):
    return Root(project)


@pytest.fixture
def put(project):
    def put(path, text="text"):
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_text(text)
        return project / path

    return put


@pytest.fixture
def git(project):
    return lambda *args: subprocess.run(
        ["git", *args], cwd=project, check=True, capture_output=True
    )


@pytest.fixture
def flood(put):
    """Return a function that makes more events in the root folder than an inotify queue holds."""
    if sys.platform != "linux":
        pytest.skip("inotify is Linux's")
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if limit > 100_000:
        pytest.skip("this machine's queue is too long to fill")
    noisy = [put("noise-a"), put("noise-b")]

    def flood():
        # The kernel merges an event with the same one before it, so two files take turns.
        for number in range(limit + 1):
            os.truncate(noisy[number % 2], 0)

    return flood
