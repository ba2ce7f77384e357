"""Fixtures for tests that need a real Docker engine: import both `engine_host` and `engine`."""

import contextlib
import functools

import pytest

from docker_engine import EngineError, docker, engine_for_tests
from testing.plugin import missing

_hosts = pytest.StashKey()


@pytest.fixture(scope="session")
def engine_host(request):
    """The address of the tests' engine, started once however many modules import this."""
    if _hosts not in request.config.stash:
        stack = contextlib.ExitStack()
        request.config.add_cleanup(stack.close)
        try:
            request.config.stash[_hosts] = stack.enter_context(engine_for_tests())
        except EngineError as error:
            missing(str(error))
    return request.config.stash[_hosts]


@pytest.fixture
def engine(engine_host, monkeypatch):
    """Point DOCKER_HOST at the tests' engine, and return a function that runs bare docker."""
    monkeypatch.setenv("DOCKER_HOST", engine_host)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    return functools.partial(docker, engine_host)
