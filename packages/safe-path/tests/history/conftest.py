import subprocess

import pytest

from testing.history import tree_of
from toolcall_safe_path import Workspace, state_folder
from toolcall_safe_path.history import UndoPolicy


class Session:
    """A workspace, and short ways to run a script in it as a call and to take that back."""

    def __init__(self, path, **settings):
        self.path = path
        self.workspace = Workspace(path, UndoPolicy(**settings))
        self.history = self.workspace.history
        self.undo = self.history.undo

    def sh(self, script):
        """Run a script outside any call, as the person does."""
        subprocess.run(["sh", "-ec", script], cwd=self.path, check=True)

    def call(self, script, **options):
        with self.workspace.changing("shell", script, **options) as report:
            self.sh(script)
        return report

    def change(self, script):
        return self.call(script).changes["id"]

    def tree(self):
        return tree_of(self.path)

    def text(self, name):
        return (self.path / name).read_text()

    def stored_bytes(self):
        self.workspace.close()
        return sum(file.stat().st_size for file in state_folder("history").rglob("*.sqlite*"))


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def start(project):
    """Return a function that starts a session, as a new toolbox does."""
    sessions = []

    def start(path=project, **settings):
        sessions.append(Session(path, **settings))
        return sessions[-1]

    yield start
    for session in sessions:
        session.workspace.close()


@pytest.fixture
def shop(start):
    return start()
