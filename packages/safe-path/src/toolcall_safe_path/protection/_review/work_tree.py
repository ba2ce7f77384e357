"""Ask a repository whether it vouches for a file."""

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from ..._git.index_file import IndexEntry, entries_in
from ..._git.repository import Repository, read_text, work_tree_around
from ..._names import beneath, split
from .versions import MAX_BYTES, Version

# The project's own folders can be on the host's PATH, so git is only taken from these.
_SYSTEM_PATH = "/usr/local/bin:/opt/homebrew/bin:/usr/bin:/bin"
# What `git lfs` installs by itself in each repository that uses it.
_LFS_HOOK = re.compile(
    r"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (?:echo|printf) >&2 "
    r"""(?:"(?:[^"$`\\]|\\n)*" ?)+; exit 2; \}\ngit lfs [a-z-]+ "\$@"\n"""
)


class WorkTree:
    """The repository around a folder of the root, as it is when the object is made.

    Attributes:
        top: Its work tree, absolute.
        git_dir: Its git folder: from the root, or absolute if that lies outside.
    """

    def __init__(self, root: str, top: Path) -> None:
        self._root = root
        self._repository = Repository(str(top))
        self._is_sha256 = self._repository.get("extensions.objectformat") == "sha256"
        self.top = top
        self.git_dir = self._from_root(self._repository.git_dir)

    @classmethod
    def around(cls, root: str, folder: str) -> WorkTree | None:
        top = work_tree_around(Path(root, folder))
        return cls(root, top) if top else None

    def is_busy(self, seconds: float) -> bool:
        """Tell whether git has been at work for less than this. It writes the index last."""
        try:
            locked_at = os.lstat(f"{self._repository.git_dir}/index.lock").st_ctime
        except OSError:
            return False
        return locked_at > time.time() - seconds

    def entries(self) -> dict[str, IndexEntry]:
        return entries_in(self._repository.git_dir, 32 if self._is_sha256 else 20)

    def entry(self, path: str) -> IndexEntry | None:
        """Return what the index has for a path from the root."""
        return self.entries().get(os.path.relpath(f"{self._root}/{path}", self.top))

    @property
    def written_ns(self) -> int:
        """When its index was last written, or 0 if it has none."""
        try:
            return os.stat(f"{self._repository.git_dir}/index").st_ctime_ns
        except OSError:
            return 0

    def is_blob(self, blob: bytes, data: bytes) -> bool:
        """Tell whether git would store these bytes as this blob, with either kind of line end."""
        digest = hashlib.sha256 if self._is_sha256 else hashlib.sha1
        return any(
            digest(b"blob %d\0%s" % (len(form), form)).digest() == blob
            for form in {data, data.replace(b"\r\n", b"\n")}
        )

    def read_blob(self, blob: bytes) -> bytes | None:
        """Return a blob's bytes. This runs git, so the repository's settings must be trusted."""
        git = shutil.which("git", path=_SYSTEM_PATH)
        if git is None:
            return None
        try:
            data = subprocess.run(
                [git, f"--git-dir={self._repository.git_dir}", "cat-file", "blob", blob.hex()],
                env={"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=5,
                check=True,
            ).stdout
        except OSError, subprocess.SubprocessError:
            return None
        return data if len(data) <= MAX_BYTES and self.is_blob(blob, data) else None

    def has_hook_of(self, manager: str) -> bool:
        """Tell whether the repository has a hook, or a hooks folder, that mentions a program."""
        folders = self._repository.paths("core.hookspath")
        hooks = Path(self._repository.common, "hooks").glob("*")
        texts = (read_text(str(hook)) for hook in hooks if hook.suffix != ".sample")
        return bool(folders) or any(manager in text.lower() for text in texts)

    def _from_root(self, path: str) -> str:
        real = Path(os.path.realpath(path))
        return str(real.relative_to(self._root) if real.is_relative_to(self._root) else real)


def is_being_cloned(folder: str) -> bool:
    """Tell whether a `git clone` outside any sandbox is filling a folder. Only Linux can tell."""
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError):
            program, *words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
            if os.path.basename(program) != "git" or "clone" not in words:
                continue
            if os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
                continue
            # With no folder among its arguments, git takes the last name in the address.
            names = [*words, *(re.sub(r"^.*[/:]|\.git$", "", word.rstrip("/")) for word in words)]
            cwd = os.readlink(f"/proc/{pid}/cwd")
            if any(os.path.realpath(os.path.join(cwd, name)) == folder for name in names):
                return True
    return False


def comes_with_git(root: str, version: Version) -> bool:
    """Tell whether a hook is one that the person's git puts into each new repository."""
    folder, name = split(version.real)
    if split(folder)[1] != "hooks":
        return False
    if _LFS_HOOK.fullmatch(version.text):
        return True
    # With no repository, only the person's own settings are read.
    templates = Repository(os.devnull).paths("init.templatedir")
    templates += filter(None, [os.environ.get("GIT_TEMPLATE_DIR")])
    return any(
        read_text(f"{template}/hooks/{name}") == version.text
        for template in templates
        if not beneath(os.path.realpath(template), root)
    )
