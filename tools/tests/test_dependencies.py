"""Each package declares what it imports, since a user may install it with nothing else."""

import ast
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

from release.workspace import Package

FOLDERS = sorted(
    path.parent for path in Path(__file__).parents[2].glob("packages/*/pyproject.toml")
)
# Modules that are part of a declared framework's own interface, and that framework.
COMES_WITH = {"langchain_core": "langchain", "pydantic_core": "pydantic-ai-slim"}


def imported(folder):
    """Yield the top-level name of each absolute import in a package's source."""
    for path in folder.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def providers():
    return packages_distributions()


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_every_import_is_declared(folder, providers):
    package = Package(folder)
    declared = {*map(canonicalize_name, [package.name, *package.declared()])}

    def is_declared(module):
        candidates = [module, COMES_WITH.get(module, module), *providers.get(module, ())]
        return any(canonicalize_name(name) in declared for name in candidates)

    modules = set(imported(folder)) - sys.stdlib_module_names
    assert [module for module in sorted(modules) if not is_declared(module)] == []
