"""What one tool may touch: its own settings, and those of the tools whose powers it shares."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

from toolcall_safe_path import Workspace, fold
from toolcall_spi import Project

from ._results import RefusalError
from ._settings import FileSettings

Rule = Callable[[str], None]


class Scope:
    """The view that the tool `name` has of the project. It also obeys the `shared` tools' settings.

    The `check` and `require` methods refuse by raising `RefusalError`.

    Attributes:
        root: Access to the files, under those rules.
        restricted: Whether there is any rule beyond those of the whole project.
    """

    def __init__(self, name: str, settings: FileSettings, project: Project, *shared: str) -> None:
        self.name = name
        self._project = project
        self._obeyed = {name: settings}
        for other in shared:
            found = project.settings(other)
            if isinstance(found, FileSettings):
                self._obeyed[other] = found
        self.workspace = Workspace.shared(project, settings.base_dir, "base_dir")
        base = self.workspace.root.path
        # Each other base_dir that leaves some of ours out, as the prefix of the paths inside it.
        self._bases: dict[str, str] = {}
        for other, found in self._obeyed.items():
            theirs = Path(os.path.realpath(found.base_dir))
            if not base.is_relative_to(theirs):
                # No relative path starts with "/", which stands for a folder outside ours.
                inside = theirs.is_relative_to(base)
                self._bases[other] = f"{theirs.relative_to(base)}/" if inside else "/"
        self._rules = [
            _extension_rule(other, found)
            for other, found in self._obeyed.items()
            if found.allow_extensions is not None or found.deny_extensions
        ]
        self.restricted = bool(self._rules or self._bases)
        root = self.workspace.root
        self.root = root.checked(self.check) if self.restricted else root

    def check(self, path: str) -> None:
        """Refuse a file that an extension rule, or another tool's base_dir, keeps out."""
        self.check_place(path)
        for rule in self._rules:
            rule(path)

    def check_place(self, path: str) -> None:
        """Refuse a resolved path that lies outside another tool's base_dir."""
        for name, prefix in self._bases.items():
            if not path.startswith(prefix):
                message = f"{path!r} is outside {name}.base_dir, which this tool obeys too."
                raise RefusalError("outside_root", message)

    def leads_in(self, folder: str) -> bool:
        """Tell whether a folder, given with a final slash, can hold anything within reach."""
        return all(folder.startswith(p) or p.startswith(folder) for p in self._bases.values())

    def require_binary(self) -> None:
        """Refuse if Base64 is turned off."""
        for name, settings in self._obeyed.items():
            if not settings.allow_binary:
                raise RefusalError(
                    "binary_not_allowed",
                    f"Base64 is turned off. The operator can allow it with {name}.allow_binary.",
                )

    def require_size(self, size: int, what: str, advice: str) -> None:
        """Refuse too many bytes. `what` starts the message, and `advice` ends it."""
        for name, settings in self._obeyed.items():
            if size > settings.max_file_size_bytes:
                raise RefusalError(
                    "too_large",
                    f"{what} has {size} bytes, and {name}.max_file_size_bytes is "
                    f"{settings.max_file_size_bytes}. {advice}",
                )

    def parents_for(self, path: str) -> list[str]:
        """Return the folders that a resolved path lacks, deepest first, if they may be made."""
        missing = []
        folder = os.path.dirname(path)
        while folder and not self.root.stat(folder, follow=False):
            missing.append(folder)
            folder = os.path.dirname(folder)
        for name, settings in self._obeyed.items():
            if missing and not settings.create_directories:
                raise RefusalError(
                    "not_found",
                    f"The directory {missing[-1]!r} does not exist. The operator can have it "
                    f"made with {name}.create_directories.",
                )
        return missing

    def mention(self, tool: str, text: str) -> str:
        """Return advice about another tool, if the model has that tool."""
        return f" {text}" if tool in self._project.tools else ""


def _extension_rule(name: str, settings: FileSettings) -> Rule:
    allowed, denied = settings.allow_extensions, settings.deny_extensions or ()

    def rule(path: str) -> None:
        has = functools.partial(_has_extension, fold(path.rpartition("/")[2]))
        if any(map(has, denied)):
            reason = f"{name}.deny_extensions lists its extension"
        elif allowed is not None and not any(map(has, allowed)):
            listed = ", ".join(f'"{e}"' for e in allowed if e not in denied) or "nothing"
            reason = f"{name}.allow_extensions allows only {listed}"
        else:
            return
        raise RefusalError("extension_not_allowed", f"{path!r} is refused: {reason}.")

    return rule


def _has_extension(name: str, extension: str) -> bool:
    return name.endswith(f".{extension}") if extension else "." not in name
