"""Read from the disk what the host runs at one site.

A site is one place that the host takes orders from: a repository, a name in the table of rules, or
the operator's list. It can reach further through links and through git's settings.
"""

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from ..._access.resolve import MAX_LINKS
from ..._errors import raise_if_exhausted
from ..._git.repository import MARKS, Repository, is_git_folder
from ..._names import original_name
from .judges import ANY_CONTENT, GIT_POINTER, GIT_SETTINGS, MARKDOWN_HOOKS, SCRIPT, Judge
from .table import Rule, globs_of, is_instructions, matches

Kind = Literal["existing", "absent", "link"]
Link = tuple[str, str]  # A link's path from the root, and its target.

# Deeper than this, a folder of an agent host is protected whole.
_MAX_AGENT_DEPTH = 4
# The files that are never run, among those that a pattern such as `hooks/*` names.
_NEVER_RUN = "*.blocked-???????? *.{md,sample,log,jsonl,txt,lock} *~ .git{ignore,keep} .ds_store"
# pre-commit runs the hook that it replaced, and many hooks run all that is in NAME.d.
_HOOKS = dict.fromkeys(globs_of("GIT_HOOK{,.legacy,.d/*}"), SCRIPT)


class Source(NamedTuple):
    """A file that could start a program.

    Attributes:
        real: Where it is: from the root, or absolute if links lead out of the root.
        links: The links in the root through which the host gets there.
        judge: How it is read.
        home: The folder that it gives orders for, such as the one that holds its `.vscode`.
        target: For one of git's pointer files, the folder that it names, spelled like `real`.
    """

    real: str
    links: tuple[Link, ...]
    judge: Judge
    home: str
    target: str | None = None

    @property
    def steers_git(self) -> bool:
        """Whether it is one of git's settings or pointers, which decide what else git reads."""
        return self.judge is GIT_SETTINGS or self.judge is GIT_POINTER


class Site:
    """What was found at one site. Paths are from the root, or absolute if they lie outside it.

    Attributes:
        sources: The files that could start a program, by the path under which the host opens them.
        protected: The paths that must not change.
        links: The links in the root that lead to any of those.
        hook_folders: The folders that git's `core.hooksPath` names.
        named: The paths whose change makes this reading stale.
        listed: The folders in which any change makes it stale.
    """

    def __init__(self, root: str, home: str) -> None:
        self._root = root
        self._prefix = os.path.join(root, "")
        self._listings: dict[str, dict[str, bool]] = {}
        self.home = home
        self.sources: dict[str, Source] = {}
        self.protected: dict[str, Kind] = {}
        self.links: dict[str, str] = {}
        self.hook_folders: set[str] = set()
        self.named: set[str] = set()
        self.listed: set[str] = set()

    def read_rule(self, path: str, rule: Rule) -> None:
        """Read a file or folder that has a name from the table."""
        real, links = self._follow(path)
        if rule.kind == "whole":
            self._protect_with_links_inside(path)
        else:
            self.protected.update((link, "link") for link, _ in links)
        if rule.kind == "agent":
            self.protected.update(self._agent_settings(real, []) or {})
        elif rule.kind == "shared":
            for name in self._list(real):
                if rule.protects([name], is_folder=False):
                    self._protect_with_links_inside(f"{path}/{name}")
        self._add_matching(path, rule.files)

    def read_repository(self, folder: str, *, bare: bool = False) -> None:
        """Read the git folders, settings and hooks that count in a work tree or a git folder."""
        repository = Repository(os.path.normpath(os.path.join(self._root, folder)), bare=bare)
        own = folder if bare else os.path.join(folder, ".git")
        self._protect(own)
        git_dir = self._follow(repository.git_dir)[0]
        if os.path.isfile(self._absolute(own)):
            self._add(own, GIT_POINTER, target=git_dir)
            if not self._is_git_folder(git_dir):
                return
        common = self._follow(repository.common)[0]
        self._add(f"{repository.git_dir}/commondir", GIT_POINTER, target=common)
        for path in (git_dir, common):
            if self._is_git_folder(path, or_common=True):
                self._protect(path)
        for config in repository.configs:
            self._protect(config)
            self._add(config, GIT_SETTINGS)
        self._add_hooks(os.path.join(repository.common, "hooks"))
        for value in repository.paths("core.hookspath"):
            hooks = os.path.join(folder, value).rstrip("/") or "/"
            # Husky's stubs, in a folder called `_`, run the scripts one level up.
            for path in (hooks, os.path.dirname(hooks)) if hooks.endswith("/_") else (hooks,):
                self._add_hooks(path)
                self.hook_folders.add(self._follow(path)[0])

    def read_repositories_above(self) -> None:
        """Read the repositories that the root lies in, whose hooks can be kept inside it."""
        for parent in Path(self._root).parents:
            self.named.add(str(parent / ".git"))
            if os.path.lexists(parent / ".git"):
                self.read_repository(str(parent))

    def read_host(self, judged: Iterable[str], only_protected: Iterable[str]) -> None:
        """Read the operator's paths, and the Python environment that runs this process."""
        for prefix in {sys.prefix, sys.base_prefix}:
            is_root = os.path.realpath(prefix) == self._root
            for path in ("bin", "lib", "lib64", "pyvenv.cfg") if is_root else (prefix,):
                self._protect(path)
        for path in only_protected:
            self._protect(path)
        pending = [*judged]
        for path in pending:
            self._protect(path)
        while pending:
            path = pending.pop()
            real = self._follow(path)[0]
            if not os.path.isabs(real):
                self._add(path, ANY_CONTENT)
                for name, is_folder in self._list(real).items():
                    if is_folder:
                        pending.append(f"{path}/{name}")
                    elif original_name(name) == name:
                        self._add(f"{path}/{name}", ANY_CONTENT)

    def _add_hooks(self, folder: str) -> None:
        self._protect(folder)
        self._add_matching(folder, _HOOKS)

    def _add_matching(self, path: str, files: Mapping[str, Judge]) -> None:
        """Add the files that fit these globs, which start at `path`. The glob "" is the path."""
        if "" in files:
            self._add(path, files[""])
        for name in self._list(self._follow(path)[0]) if any(files) else ():
            is_never_run = matches(name, _NEVER_RUN)
            inner: dict[str, Judge] = {}
            for glob, judge in files.items():
                if judge is MARKDOWN_HOOKS or not is_never_run:
                    first, _, rest = glob.partition("/")
                    if first and matches(name, first):
                        inner.setdefault(rest, judge)
            self._add_matching(f"{path}/{name}", inner)

    def _add(self, path: str, judge: Judge, target: str | None = None) -> None:
        real, links = self._follow(path)
        mode = self._mode(real)
        if stat.S_ISDIR(mode) or not (links or (mode and not os.path.isabs(real))):
            return
        spelled = self._relative(os.path.normpath(self._absolute(path)))
        source = Source(real, links, judge, self.home, target)
        self.sources.setdefault(spelled if links and not os.path.isabs(spelled) else real, source)
        if links and judge is not MARKDOWN_HOOKS:
            self._protect(path)

    def _protect(self, path: str) -> None:
        """Protect where a path leads, and each link on the way there."""
        real, links = self._follow(path)
        self.protected.update((link, "link") for link, _ in links)
        # A hooks folder that is the root itself must not freeze the project.
        is_bare = real == "." and is_git_folder(self._root) and not self._mode(".git")
        if not os.path.isabs(real) and (real != "." or is_bare):
            self.protected[real] = "existing" if self._mode(real) else "absent"

    def _protect_with_links_inside(self, path: str) -> None:
        self._protect(path)
        real = self._follow(path)[0]
        for name, is_folder in self._list(real).items():
            if not is_folder and stat.S_ISLNK(self._mode(f"{real}/{name}")):
                self._protect(f"{real}/{name}")

    def _agent_settings(self, folder: str, inner: list[str]) -> dict[str, Kind] | None:
        """Return the largest parts of an agent host's folder that hold no instructions.

        None means that this is true of the whole folder.
        """
        if len(inner) > _MAX_AGENT_DEPTH or inner[-1:] == ["node_modules"]:
            return None
        if os.path.isabs(folder) or folder == ".":
            return {}
        found: dict[str, Kind] = {}
        names = self._list(folder)
        # An empty folder may be meant for instructions.
        is_mixed = not inner or not names
        for name, is_folder in names.items():
            path = f"{folder}/{name}"
            parts: dict[str, Kind] | None = None
            if is_instructions([*inner, name]) or original_name(name) != name:
                parts = {}
            elif is_folder:
                parts = self._agent_settings(path, [*inner, name])
            if parts is None:
                found[path] = "link" if stat.S_ISLNK(self._mode(path)) else "existing"
            else:
                found.update(parts)
                is_mixed = True
        return found if is_mixed else None

    def _is_git_folder(self, path: str, *, or_common: bool = False) -> bool:
        self.named.update(os.path.normpath(f"{path}/{name}") for name in MARKS.values())
        return is_git_folder(self._absolute(path), ("head",) if or_common else ())

    def _list(self, real: str) -> dict[str, bool]:
        """Map each name in a folder to whether it is a folder itself."""
        if real not in self._listings:
            self.listed.add(real)
            try:
                with os.scandir(self._absolute(real)) as entries:
                    found = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
            except (OSError, ValueError) as error:
                if isinstance(error, OSError):
                    raise_if_exhausted(error)
                found = {}
            self._listings[real] = found
        return self._listings[real]

    def _follow(self, path: str) -> tuple[str, tuple[Link, ...]]:
        """Return where a path leads, as the kernel would take it, and the links in the root."""
        absolute = self._absolute(path)
        inside = absolute.startswith(self._prefix)
        here = self._root if inside else "/"
        pending = absolute[len(here) :].split("/")[::-1]
        links: list[Link] = []
        hops = 0
        while pending:
            name = pending.pop()
            if name in ("", "."):
                continue
            step = os.path.dirname(here) if name == ".." else os.path.join(here, name)
            relative = self._relative(step)
            if not os.path.isabs(relative):
                self.named.add(relative)
            try:
                target = os.readlink(step) if hops < MAX_LINKS else None
            except OSError, ValueError:
                target = None
            if target is None:
                here = step
                continue
            hops += 1
            if not os.path.isabs(relative):
                links.append((relative, target))
            pending += target.split("/")[::-1]
            here = "/" if target.startswith("/") else here
        real = self._relative(here)
        self.named.add(real)
        self.links.update(links)
        return real, tuple(links)

    def _mode(self, real: str) -> int:
        """Return the type and permissions of a path itself, or 0 if nothing is there."""
        try:
            return os.lstat(self._absolute(real)).st_mode
        except OSError, ValueError:
            return 0

    def _absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._prefix + path

    def _relative(self, absolute: str) -> str:
        return "." if absolute == self._root else absolute.removeprefix(self._prefix)
