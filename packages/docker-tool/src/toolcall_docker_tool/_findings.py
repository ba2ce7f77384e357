"""What a call may not do, and the entries of the `allow` setting that would let it."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable

from toolcall_spi import InvalidToolCallError

_SHOWN = 50
_LONGEST_PROBLEM = 1000


class Allowances:
    """The operator's `allow` setting.

    Args:
        entries: The setting.
        root: What `.` stands for in `path=./data`.
        redact: Masks text as the call's result will be masked.
    """

    def __init__(self, entries: Iterable[str], root: str, redact: Callable[[str], str]) -> None:
        self._root = root
        self._redact = redact
        starts = {".": root, "~": os.path.expanduser("~")}
        self._entries = {
            re.sub(r"^path=([.~])(?=/|:ro$|$)", lambda match: f"path={starts[match[1]]}", entry)
            for entry in entries
        }

    def __contains__(self, entry: str) -> bool:
        return bool(self._entries) and not self._entries.isdisjoint([entry, _digest(entry)])

    def hint(self, entry: str) -> str:
        """Return an entry as a message shows it, in a form that works when it is pasted.

        An entry that masking would spoil is given as its digest.
        """
        shown = re.sub(f"^path={re.escape(self._root)}(?=/|:ro$|$)", "path=.", entry)
        quoted = json.dumps(shown, ensure_ascii=False)
        if len(shown) > _LONGEST_PROBLEM or self._redact(quoted) != quoted:
            quoted = json.dumps(_digest(entry))
        return f"[allow: {quoted}]"


def _digest(entry: str) -> str:
    return "sha256:" + hashlib.sha256(entry.encode(errors="replace")).hexdigest()[:32]


class Findings:
    """Collects every reason to refuse a call, so that the model hears them all at once.

    It is true once it holds any.
    """

    def __init__(self, allowed: Allowances) -> None:
        self.allowed = allowed
        self._found: dict[tuple[str, str | None], None] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, where: str, problem: str, entry: str | None) -> None:
        """Record a finding, unless the operator has listed `entry`. None cannot be allowed."""
        if entry is None or entry not in self.allowed:
            self._found[f"{where}: {problem}", entry] = None

    def report(self) -> str:
        """List the findings, one a line."""
        lines = []
        for problem, entry in list(self._found)[:_SHOWN]:
            if len(problem) > _LONGEST_PROBLEM:
                problem = f"{problem[:_LONGEST_PROBLEM]}..."
            lines.append(f"- {problem} {self.allowed.hint(entry)}" if entry else f"- {problem}")
        if len(self._found) > _SHOWN:
            lines.append(f"- and {len(self._found) - _SHOWN} more")
        return "\n".join(lines)

    def refuse(self, advice: str = "Change the Compose file") -> None:
        """Raise `InvalidToolCallError` if there is any finding."""
        if self:
            raise InvalidToolCallError(
                f"Refused, because this would reach beyond the project:\n{self.report()}\n"
                f'{advice}, or ask the operator to add an entry shown to docker_tool\'s "allow" '
                "setting."
            )
