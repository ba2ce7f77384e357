import subprocess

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
