"""The pytest plugin that every package's tests run under."""

import os
import shutil
import uuid

import hypothesis
import pytest

pytest.register_assert_rewrite("testing.persons_work")


def missing(reason):
    """Skip the test, or fail it on a machine that is meant to have everything."""
    if os.environ.get("TOOLCALL_REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def fault_rounds(quick):
    """Return how long a fault test runs: `quick` rounds, or what `nox -s faults` asks for."""
    return int(os.environ.get("TOOLCALL_FAULT_ROUNDS", quick))


def pytest_configure(config):
    hypothesis.settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=fault_rounds(10) * 10
    )
    hypothesis.settings.load_profile("seeded")
    config.addinivalue_line("markers", "needs(*programs): programs that must be on PATH")
    config.addinivalue_line("markers", "engine: uses a Docker engine; set from the fixtures")
    config.addinivalue_line("markers", "faults: runs longer with TOOLCALL_FAULT_ROUNDS")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "engine_host" in item.fixturenames:
            item.add_marker("engine")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                missing(f"{program} is not installed")


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keep tests away from the contributor's state, caches, git settings and Docker engine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix:///tmp/no-engine-{uuid.uuid4().hex}.sock")
        # With GIT_CONFIG_GLOBAL, a test's own home folder would not keep git from that file.
        for name in ("DOCKER_CONTEXT", "GIT_CONFIG_GLOBAL"):
            patch.delenv(name, raising=False)
        for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield
