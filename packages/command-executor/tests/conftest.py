import contextlib

import pytest

from testing.canary import SANDBOXES, canary, sandbox  # noqa: F401
from testing.plugin import missing
from toolcall_command_executor import Executor, SandboxPolicy, diagnose


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture(params=[*SANDBOXES, "unconfined"])
def policy(request):
    """Each way to run a program, since limits and output must not depend on it."""
    if request.param == "unconfined":
        return SandboxPolicy(confine=False)
    policy = SandboxPolicy(sandbox=request.param)
    works, detail = diagnose(policy)
    if not works:
        missing(detail)
    return policy


@pytest.fixture
def executor(project, policy):
    return Executor(project, policy)


@pytest.fixture
def plain(project):
    """For what happens to output after it has left the program."""
    return Executor(project, SandboxPolicy(confine=False))


@pytest.fixture
def confined(project, sandbox):  # noqa: F811
    return Executor(project, SandboxPolicy(sandbox=sandbox), cache="test")


@pytest.fixture
def confined_by(project, sandbox):  # noqa: F811
    """Makes executors with given settings in each sandbox, and closes them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda root=project, **settings: stack.enter_context(
            Executor(root, SandboxPolicy(sandbox=sandbox, **settings))
        )
