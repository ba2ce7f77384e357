import pytest

from toolcall_safe_path import Workspace


@pytest.fixture
def secrets(project):
    with Workspace(project) as workspace:
        yield workspace.secrets
