"""Keep commands to the project where its root is only a part of the work tree, as in a monorepo.

The sandbox is what keeps the other files unchanged. This module makes a command that would cover
the whole work tree cover the project instead, and refuses a path that leaves it.
"""

import os
import re
from collections.abc import Iterable

import attrs

from toolcall_spi import InvalidToolCallError

from ._git import Git
from ._request import WHOLE_TREE, Changing, Reading

# A pathspec that starts at the top of the work tree, wherever git runs.
_FROM_TOP = re.compile(r":[!^]*/|:\([^)]*\btop\b")
_SWEEPING = ("-A", "--all", "-u", "--update", "-a")


def narrow_changing(git: Git, request: Changing) -> Changing:
    """Return the request with the project in the place of the whole work tree."""
    if not (git.is_part and request.takes_paths):
        return request
    sweeps = request.name == "stash push" or request.has(*_SWEEPING)
    if request.operands == [WHOLE_TREE] or (sweeps and not request.operands):
        # With paths, `commit` takes their tracked files as they are, and refuses -a.
        dropped = ("-a", "--all") if request.name == "commit" else ()
        options = [option for option in request.options if option[0] not in dropped]
        return attrs.evolve(request, options=options, operands=[_project(git)])
    _require_inside(git, request.operands)
    return request


def narrow_reading(git: Git, request: Reading) -> Reading:
    """Return the request with the project as its path, if it takes paths and has none."""
    if not git.is_part:
        return request
    operands = [word for word in request.words if not word.startswith("-")]
    _require_inside(git, operands)
    if request.name == "describe" and any(word.startswith("--dirty") for word in request.words):
        raise InvalidToolCallError(
            'git describe --dirty would look at files outside the project\'s root. Use "status".'
        )
    has_paths = "--" in request.words[:-1] or any(
        word.startswith(("-L", ":")) or "*" in word or os.path.lexists(git.folder / word)
        for word in request.words
    )
    if has_paths or request.name not in ("diff", "log", "shortlog", "status"):
        return request
    words = [word for word in request.words if word != "--"]
    return Reading(request.name, [*words, "--", _project(git)])


def _project(git: Git) -> str:
    return f":(top,literal){git.workspace.root.path.relative_to(git.top)}"


def _require_inside(git: Git, words: Iterable[str]) -> None:
    for word in words:
        if _FROM_TOP.match(word) or git.is_outside(str(git.folder / word.rpartition(":")[2])):
            raise InvalidToolCallError(
                f"{word!r:.200} reaches outside the project's root, which is only a part of its "
                "repository. The operator can choose the repository as the root."
            )
