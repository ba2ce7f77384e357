"""The folder of a project that a call works in, and Composer's files in it."""

import contextlib
import json
import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import attrs

from toolcall_command_executor.managers.composer import parse
from toolcall_command_executor.tools import Programs
from toolcall_safe_path import OutsideRootError, Root, TooLargeError

from ._manifest import LOCK, MANIFEST, MAX_BYTES, TOO_LARGE, section

MAX_LOCK_BYTES = 64 << 20
_MAX_NAMED = 10


@attrs.frozen
class Folder:
    """A folder that has, or is to get, a composer.json.

    Attributes:
        root: The whole project.
        path: The folder, from the root.
    """

    root: Root
    path: str

    @classmethod
    def of(cls, programs: Programs, cwd: str) -> Self:
        """Return the folder that a `cwd` parameter names, or raise `FolderError`."""
        return cls(programs.root, programs.root.relative(programs.folder(cwd)))

    def file(self, name: str) -> str:
        """Return the path of one of its files, from the root."""
        return posixpath.normpath(posixpath.join(self.path, name))

    def own_files(self) -> list[str]:
        """Return composer.json and composer.lock, and where they lead if they are links."""
        # Composer writes through a link, and a script may replace the link itself.
        names = [self.file(MANIFEST), self.file(LOCK)]
        return [*dict.fromkeys([*names, *map(self.root.relative, names)])]

    def manifest(self) -> bytes | None:
        """Return composer.json, or None if there is none."""
        try:
            return self.root.read(self.file(MANIFEST), MAX_BYTES)
        except FileNotFoundError:
            return None
        except TooLargeError:
            raise TooLargeError(TOO_LARGE) from None

    def text(self, name: str, limit: int = MAX_LOCK_BYTES) -> str:
        """Return a file for Composer's eyes, even a secret one, or "" if it has none."""
        # A link to the user's own auth.json is common. The sandbox hides its target.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, OutsideRootError):
            return self.root.trusted.read(self.file(name), limit).decode(errors="replace")
        return ""

    def vendor(self) -> str:
        """Return `vendor-dir` as composer.json gives it."""
        config = section(parse(self.text(MANIFEST)), "config")
        return str(config.get("vendor-dir", "vendor"))

    def installed(self) -> set[str] | None:
        """Return a line for each package in Composer's record, or None if that cannot be read."""
        try:
            record = json.loads(self.text(f"{self.vendor()}/composer/installed.json"))
            return {_identity(package) for package in record["packages"]}
        except OSError, ValueError, LookupError, TypeError, AttributeError:
            return None

    def others(self) -> str:
        """Return a sentence that names the other folders with a composer.json, or ""."""
        index = self.root.index
        index.refresh()
        found = [
            posixpath.dirname(path) or "."
            for path, entry in index.entries()
            if entry.role == "own" and posixpath.basename(path) == MANIFEST
        ]
        found.sort(key=lambda path: (path.count("/"), path))
        named = ", ".join(json.dumps(path, ensure_ascii=False) for path in found[:_MAX_NAMED])
        return named and f'This folder has no {MANIFEST}. Send "cwd" with one that has: {named}.'

    def unwritable_setting(
        self, manifest: dict[str, Any], write_paths: Iterable[str | Path]
    ) -> str | None:
        """Return `vendor-dir` or `bin-dir`, if it leads where a confined Composer cannot write."""
        base = self.root.path
        writable = [base, *(_real(base, path) for path in write_paths)]
        config = section(manifest, "config")
        vendor = str(config.get("vendor-dir", "vendor"))
        binaries = str(config.get("bin-dir", vendor)).replace("{$vendor-dir}", vendor)
        for key, folder in (("vendor-dir", vendor), ("bin-dir", binaries)):
            # Composer expands these to its private home, or to any variable.
            if re.match(r"~/|[$%{]", folder) or "\0" in folder:
                return key
            if not any(map(_real(base / self.path, folder).is_relative_to, writable)):
                return key
        return None


def _identity(package: dict[str, Any]) -> str:
    source = package.get("dist") or package.get("source") or {}
    return f"{package['name']} {package['version']} {source.get('reference')}"


def _real(base: Path, path: str | Path) -> Path:
    return Path(os.path.realpath(base / os.path.expanduser(path)))
