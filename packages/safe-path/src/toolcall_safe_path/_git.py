"""Find what git runs, or takes its settings from, without running git."""

import os
import re
import stat
from collections.abc import Iterator

_MAX_BYTES = 1 << 20
_MAX_CONFIGS = 100
_TOKEN = re.compile(
    r"""\[ (?P<section>[\w.-]+) (?P<subsection>[ \t]+"(?:\\.|[^"\\\n])*")? \]
      | (?P<key>[a-zA-Z][\w-]*) [ \t]* (?: = (?P<value>
            (?: "(?:\\.|[^"\\\n])*+" | \\. | [^"\\\n\#;] )*+ ) )?
      | [^\s][^\n]*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"\n": "", "n": "\n", "t": "\t", "b": "\b"}


def control_paths(worktree: str) -> Iterator[str]:
    """Yield a work tree's git folders, config files and hooks, whether they exist or not."""
    git_dir = os.path.join(worktree, ".git")
    if (pointer := _read(git_dir)).startswith("gitdir:"):
        git_dir = os.path.join(worktree, pointer.removeprefix("gitdir:").strip())
    common = os.path.join(git_dir, _read(os.path.join(git_dir, "commondir")).strip())
    yield from (git_dir, common, os.path.join(common, "hooks"))

    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    configs = [
        os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
        os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig"),
        os.path.join(home, "git/config"),
        os.path.join(common, "config"),
        os.path.join(git_dir, "config.worktree"),
    ]
    for config in configs:  # grows as includes are found
        yield config
        for key, value in _settings(_read(config)):
            value = os.path.expanduser(value)
            if key == "core.hookspath":
                hooks = os.path.join(worktree, value).rstrip("/")
                yield hooks
                if os.path.basename(hooks) == "_":  # husky's stubs run the scripts one level up
                    yield os.path.dirname(hooks)
            # A condition that is false today may be true after the next checkout.
            elif key in ("include.path", "includeif.*.path") and len(configs) < _MAX_CONFIGS:
                configs.append(os.path.join(os.path.dirname(config), value))


def _settings(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for token in _TOKEN.finditer(text):
        if token["section"]:
            section = token["section"] + (".*" if token["subsection"] else "")
        elif raw := (token["value"] or "").strip():
            value = re.sub(r'(?s)\\(.)|"', lambda m: _ESCAPES.get(m[1], m[1] or ""), raw)
            if value:
                yield f"{section}.{token['key']}".lower(), value


def _read(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""
    except OSError as error:
        # Unread settings must not pass for no settings.
        raise OSError(error.errno, error.strerror) from None
    with open(fd, encoding="utf-8-sig", errors="surrogateescape") as file:
        return file.read(_MAX_BYTES).replace("\0", "")
