"""Regular expressions have to work on every Python that we support."""

import re
import sys
from importlib import import_module
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / "packages"


def unsafe(node):
    """Whether a parsed pattern has a possessive repeat of a group that is not atomic."""
    if isinstance(node, tuple) and str(node[0]) == "POSSESSIVE_REPEAT":
        steps = [str(operation) for operation, _ in node[1][2]]
        if steps not in (["ATOMIC_GROUP"], ["LITERAL"], ["NOT_LITERAL"], ["IN"], ["ANY"]):
            return True
    return isinstance(node, tuple | list | re._parser.SubPattern) and any(map(unsafe, node))


def test_a_group_that_repeats_possessively_is_atomic():
    """Before 3.11.5, which includes Debian 12's Python, `(?:ab?c)*+` matches all of "aca"."""
    assert unsafe(re._parser.parse("x|(?:ab?c)*+"))
    assert not unsafe(re._parser.parse("x|(?>ab?c)*+"))
    for path in PACKAGES.glob("*/src/*/_[a-z]*.py"):
        if path.stem != "_namespaces" or sys.platform == "linux":
            for name, value in vars(import_module(f"{path.parent.name}.{path.stem}")).items():
                if isinstance(value, re.Pattern):
                    assert not unsafe(re._parser.parse(value.pattern, value.flags)), (path, name)
