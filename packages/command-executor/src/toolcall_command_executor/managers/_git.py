"""The few of the user's git settings that shape what git reports, and who makes a commit."""

import json
from pathlib import Path

from toolcall_safe_path.tree import Repository

_CARRIED = ("user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol")


def home_files(root: Path) -> dict[str, str]:
    """Return git's files for the private home folder, for `XDG_CONFIG_HOME=~/.config`."""
    # Another user may own the project, as in a container. Inside the sandbox that is no risk.
    lines = ["[safe]\n\tdirectory = *\n"]
    repository = Repository(str(root))
    for key in filter(repository.get, _CARRIED):
        section, name = key.split(".")
        value = json.dumps(repository.get(key), ensure_ascii=False)
        lines.append(f"[{section}]\n\t{name} = {value}\n")
    return {
        ".config/git/config": "".join(lines),
        ".config/git/ignore": repository.users_excludes(),
    }
