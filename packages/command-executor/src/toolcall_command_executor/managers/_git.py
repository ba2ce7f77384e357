"""The few of the user's git settings that shape what git reports, and who makes a commit."""

import json
from pathlib import Path

from toolcall_safe_path.tree import Repository

_CARRIED = ("user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol")
# To compare a file, Git LFS stores it, and the repository is read-only.
_LFS_STORAGE = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "lfs.storage",
    "GIT_CONFIG_VALUE_0": "~/.cache/git-lfs",
}


def setup(root: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Return git's files for the private home folder, and its variables."""
    # Another user may own the project, as in a container. Inside the sandbox that is no risk.
    lines = ["[safe]\n\tdirectory = *\n"]
    repository = Repository(str(root))
    for key in filter(repository.get, _CARRIED):
        section, name = key.split(".")
        lines.append(f"[{section}]\n\t{name} = {_quoted(repository.get(key))}\n")
    lfs = [s for s in repository.active if s.name.startswith("filter.*.") and s.subsection == "lfs"]
    for setting in lfs:
        name = setting.name.rpartition(".")[2]
        lines.append(f'[filter "lfs"]\n\t{name} = {_quoted(setting.value)}\n')
    files = {
        ".config/git/config": "".join(lines),
        ".config/git/ignore": repository.users_excludes(),
    }
    return files, _LFS_STORAGE if lfs else {}


def _quoted(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)
