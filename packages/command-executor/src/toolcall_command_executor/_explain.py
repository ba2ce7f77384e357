"""Say so when a program's errors come from the sandbox, and name the setting that changes it.

The output is written by project code, so no note depends on whether a hidden path exists.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from toolcall_safe_path import Root

from ._environment import within
from ._sandbox.launch import Access

GIT_IS_READ_ONLY = "The repository's own data is read-only in the sandbox, so git can only read."
GIT_IS_ABOVE = (
    "The project root is only a part of its repository, and the sandbox hides the rest, with git's "
    "data. The operator can choose the repository as the root."
)
NO_ENGINE = "The sandbox cannot reach a container engine, since that would open the whole machine."

_ONLY_THE_PROJECT = (
    "The sandbox allows writing only in the project, ~ and $TMPDIR. If a scaffolder refuses the "
    "project's own folder, let it make a new one in $TMPDIR, and move the files here."
)

_MAX_NOTES = 3
_SEARCHED = 20_000  # Characters at each end of the output.
_REFUSED = re.compile(
    r"read-only file ?system|\bEROFS\b|\bEBUSY\b|resource busy|\bEPERM\b|operation not permitted"
    r"|ENOENT: no such file or directory, mkdir",  # Node's recursive mkdir hides the true error.
    re.IGNORECASE,
)
_MISSING = re.compile(
    r"no such file|\bENOENT\b|not found|cannot find (?:module|package)|does(?: not|n't) exist"
    r"|directory nonexistent|cannot open|can't open|can't cd|not a git repository",
    re.IGNORECASE,
)
_MISSING_TOOL = re.compile(
    r": (?:command )?not found|cannot find (?:module|package) '[@\w]|ERR_PNPM_WORKSPACE"
    r"|EUNSUPPORTEDPROTOCOL|doesn't seem to be part of the project|workspace not found",
    re.IGNORECASE,
)
# A program that checks before it writes may name no path. create-next-app checks the root's parent.
_NOT_WRITABLE = re.compile(r"\b(?:path|folder|directory) is not write?able", re.IGNORECASE)
_ENGINE = re.compile(r"connect to the docker (?:daemon|API)|docker is not running", re.IGNORECASE)
_GIT_WRITE = re.compile(
    r"unable to create temporary file|could not lock config file|cannot lock ref|cannot update the"
    r" ref|insufficient permission for adding an object",
    re.IGNORECASE,
)
# A quoted text, a text between the colons of `sh: line 1: a b: reason`, or a bare word.
_NAME = re.compile(
    r"""['"`\u2018]([^'"`\u2018\u2019\n]{1,1024})['"`\u2019]"""
    r"""|(?<=: )([./~](?:(?! \()[^:\n]){1,1024})(?=: )|([^\s'"`:,()\u2018\u2019]{1,1024})"""
)


@attrs.frozen
class Surroundings:
    """What one confined run could reach.

    Attributes:
        root: The project.
        cwd: Its working folder, absolute.
        access: The paths that were open to it.
    """

    root: Root
    cwd: str
    access: Access

    def explain(self, output: str, *, failed: bool) -> list[str]:
        """Return a few sentences on the errors in the output that the sandbox may have caused."""
        if len(output) > 2 * _SEARCHED:
            output = f"{output[:_SEARCHED]}\n{output[-_SEARCHED:]}"
        notes: list[str] = []
        # A later command of the same line can succeed, and a refused write still matters.
        for line in _lines(output, _REFUSED):
            notes += self._refusals(line)
        if failed:
            around = [*self._project_around(output)]
            notes += (
                [NO_ENGINE]
                if _ENGINE.search(output)
                else around or [*self._hidden_paths(output)][:1]
            )
            if not notes and self.access.root_writable and _NOT_WRITABLE.search(output):
                notes.append(_ONLY_THE_PROJECT)
        return [*dict.fromkeys(notes)][:_MAX_NOTES]

    def _refusals(self, line: str) -> Iterator[str]:
        root = str(self.root.path)
        if _GIT_WRITE.search(line) and self.access.root_writable:
            yield GIT_IS_READ_ONLY
            return
        for name in _names(line):
            path = os.path.normpath(os.path.join(self.cwd, name))
            if re.search(r"/\.git(?:/(?!hooks/)|$)", path) and self.access.root_writable:
                yield GIT_IS_READ_ONLY
                return
            # The root is shown as `.` in most output, wherever the program ran.
            for inner in (path, os.path.normpath(os.path.join(root, name))):
                if within(inner, root) and self._is_protected(inner):
                    yield (
                        f"{os.path.relpath(inner, root)} is protected, because the user's own tools"
                        " run or obey it outside the sandbox. Ask the user to make the change, or "
                        "the operator to allow it with the project setting allow_protected_paths."
                    )
                    return
            if _is_path(name) and not any(within(path, top) for top in self._writable()):
                yield (
                    f"{name} is outside the project, where the sandbox allows no writing. Use the "
                    "project, ~ or $TMPDIR, or ask the operator to add it to the project setting "
                    "write_paths."
                )
                return

    def _hidden_paths(self, output: str) -> Iterator[str]:
        shown = (str(self.root.path), *self.access.read, *self.access.write, "/proc", "/dev")
        for line in _lines(output, _MISSING):
            for name in filter(_is_path, _names(line)):
                path = os.path.normpath(os.path.join(self.cwd, name))
                # A URL's path, as in "GET /api/users: not found", starts with no such folder.
                is_local = os.path.isdir("/" + path.split("/")[1])
                if is_local and not any(within(path, top) for top in shown):
                    yield (
                        f"The sandbox has its own home and temporary folders, and hides the rest "
                        f"of the machine. If {name} is a path of the user's, the operator can open "
                        "it with the project setting read_paths or write_paths."
                    )

    def _project_around(self, output: str) -> Iterator[str]:
        """Explain what fails because the root is only a part of a repository."""
        needs_git = "not a git repository" in output and not (self.root.path / ".git").exists()
        needs_packages = _MISSING_TOOL.search(output)
        for folder in self.root.path.parents if needs_git or needs_packages else ():
            if any(within(str(folder), top) for top in self.access.read):
                return
            if needs_git and (folder / ".git").exists():
                yield GIT_IS_ABOVE
                return
            if needs_packages and _holds_packages(folder):
                yield (
                    f"The project root is only a part of the repository {folder.name!r}. The "
                    "sandbox hides the rest, with the packages that are installed there. The "
                    "operator can choose the repository as the root."
                )
                return

    def _writable(self) -> tuple[str, ...]:
        return (str(self.root.path), *self.access.write)

    def _is_protected(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            return self.root.is_protected(path)
        return False


def _holds_packages(folder: Path) -> bool:
    if (folder / "pnpm-workspace.yaml").exists():
        return True
    try:
        return b'"workspaces"' in (folder / "package.json").read_bytes()
    except OSError:
        return False


def _lines(output: str, error: re.Pattern[str]) -> list[str]:
    if not error.search(output):
        return []
    return [line[:2000] for line in dict.fromkeys(output.split("\n")) if error.search(line)][:20]


def _names(line: str) -> list[str]:
    """Return what may name a file in an error line, the last first, since programs end with it."""
    found = [next(filter(None, match.groups())) for match in _NAME.finditer(line)]
    # `/bin/sh: ...` starts with the program that complains.
    if found and line.startswith(f"{found[0]}: "):
        del found[0]
    return [name for name in reversed(found) if "." in name or "/" in name][:8]


def _is_path(name: str) -> bool:
    return name.startswith(("/", "../")) and not name.startswith("//")
