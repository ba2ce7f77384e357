"""What a call may not do, and the entries of the `allow` setting that would let it."""

import json
import os
from collections.abc import Collection

from toolcall_spi import InvalidToolCallError

from ._files import Files, within

_SHOWN = 50


class Findings:
    """Collects every reason to refuse one call, so that the model hears them all at once."""

    def __init__(self, files: Files, allow: Collection[str]) -> None:
        self.files = files
        self._allow = allow
        self.lines: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        """What was changed so that the call could go ahead."""
        self.checked: set[str] = set()
        """The real paths in the project that have passed."""
        self.writable: set[str] = set()

    def allows(self, permit: str) -> bool:
        """Whether the operator has listed this entry."""
        return permit in self._allow

    def add(self, where: str, problem: str, permit: str | None) -> bool:
        """Record a finding unless the operator has allowed `permit`. Return whether they have."""
        if permit in self._allow:
            return True
        remedy = f" [allow: {json.dumps(permit, ensure_ascii=False)}]" if permit else ""
        self.lines[f"- {where}: {problem}{remedy}"] = None
        return False

    def adjusts(self, where: str, change: str, permit: str) -> bool:
        """Record a change to the model unless the operator has allowed `permit`."""
        if permit not in self._allow:
            self.notes[f"{where}: {change} [allow: {json.dumps(permit, ensure_ascii=False)}]"] = (
                None
            )
        return permit not in self._allow

    def path(self, where: str, path: str, *, writes: bool = False) -> str | None:
        """Return the real form of an absolute host path, or record that it is off limits."""
        if (real := self.files.resolve(path)) is not None:
            self.checked.add(real)
            if writes:
                self.writable.add(real)
            return real
        # A link in the project is the model's to change, so the operator allows what it leads to.
        path = os.path.normpath(path)
        linked = within(path, self.files.root)
        target = os.path.realpath(path) if linked else path
        problem = f"{path} {'leads' if linked else 'is'} outside the project"
        permit = f"path={target}"
        if permit in self._allow or self.add(where, problem, permit if writes else f"{permit}:ro"):
            return target
        return None

    def report(self) -> str:
        """List the findings."""
        lines = list(self.lines)
        if len(lines) > _SHOWN:
            lines[_SHOWN:] = [f"- and {len(lines) - _SHOWN} more"]
        return "\n".join(line if len(line) < 1000 else f"{line[:1000]}..." for line in lines)

    def refuse(self, advice: str = "Change the Compose file") -> None:
        """Raise if there is any finding."""
        if self.lines:
            raise InvalidToolCallError(
                f"Refused, because this would reach beyond the project:\n{self.report()}\n"
                f'{advice}, or ask the operator to add an entry shown to docker_tool\'s "allow" '
                "setting."
            )
