"""Find the repository of a root whose `.git` is only a pointer, so that git can read it."""

import os
import re
import stat

_MAX_BYTES = 64 * 1024


def repository_outside(root: str) -> str | None:
    """Return the git folder of a linked worktree or a submodule, if that folder confirms it.

    Project code may have written the pointer, and could aim it at any repository. So the pointer
    counts only if the git folder, which project code cannot write, points back at the root.
    """
    pointer = _read(f"{root}/.git")
    if not pointer.startswith("gitdir:") or "\0" in pointer:
        return None
    git_dir = os.path.realpath(os.path.join(root, pointer.removeprefix("gitdir:").strip()))
    if not os.path.isfile(f"{git_dir}/HEAD"):
        return None

    def leads_to(text: str, path: str) -> bool:
        return bool(text) and os.path.realpath(os.path.join(git_dir, text)) == path

    common, worktrees = os.path.split(os.path.dirname(git_dir))
    if worktrees == "worktrees" and leads_to(_read(f"{git_dir}/gitdir").strip(), f"{root}/.git"):
        return common if leads_to(_read(f"{git_dir}/commondir").strip(), common) else None
    named = re.search(r'^\s*worktree\s*=\s*"?(.+?)"?\s*$', _read(f"{git_dir}/config"), re.MULTILINE)
    return git_dir if named and leads_to(named[1], root) else None


def _read(path: str) -> str:
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return ""
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return os.fsdecode(file.read(_MAX_BYTES))
    except OSError:
        return ""
