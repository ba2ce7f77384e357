"""Globs as models write them: one, several, or with "!" for those to leave out."""

import re
from collections.abc import Callable

from toolcall_safe_path.tree import Glob
from toolcall_spi import InvalidToolCallError

SYNTAX = 'A glob starts at path, and takes *, ?, [a-z], **, {a,b} and a leading "!".'

# A separator that is outside braces and brackets, and not escaped.
_SEPARATOR = re.compile(r"(?<!\\)[,;|\s]+(?![^{]*\}|[^\[]*\]|[^(]*\))")
_MAX_GLOBS = 32


class Globs:
    """Chooses paths, which are relative to the folder where a walk starts.

    With `any_depth`, a glob without a slash matches a name in any folder. One that excludes
    always does. Raises `InvalidToolCallError` for a glob that cannot be used.
    """

    def __init__(self, text: str, *, any_depth: bool) -> None:
        patterns = [pattern for pattern in _SEPARATOR.split(text) if pattern]
        # A name may hold a comma or a space, so it is a list only if every part is a glob.
        if not patterns or not all("*" in p or p.startswith("!") for p in patterns):
            patterns = [text]
        if len(patterns) > _MAX_GLOBS:
            raise InvalidToolCallError(f"Give at most {_MAX_GLOBS} globs.")
        self._wanted = [_compile(p, any_depth) for p in patterns if not p.startswith("!")]
        self._unwanted = [_compile(p[1:], True) for p in patterns if p.startswith("!")]
        # One glob is the usual case, and asking it directly makes a long listing much faster.
        is_single = len(self._wanted) == 1 and not self._unwanted
        self.match: Callable[[str], object] = self._wanted[0].match if is_single else self._match
        """Tells whether a file or folder is chosen."""

    def _match(self, path: str) -> bool:
        wanted = not self._wanted or any(glob.match(path) for glob in self._wanted)
        return wanted and not any(glob.match(path) for glob in self._unwanted)

    def may_lie_in(self, folder: str) -> bool:
        """Tell whether a folder, given with a final slash, can hold anything that is chosen."""
        wanted = not self._wanted or any(glob.may_lie_in(folder) for glob in self._wanted)
        return wanted and not any(glob.match(folder[:-1]) for glob in self._unwanted)


def _compile(pattern: str, any_depth: bool) -> Glob:
    try:
        return Glob(f"**/{pattern}" if any_depth and "/" not in pattern.rstrip("/") else pattern)
    except ValueError as error:
        raise InvalidToolCallError(str(error)) from None
