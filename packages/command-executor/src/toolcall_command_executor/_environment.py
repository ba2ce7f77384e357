"""Which of the host's variables and programs a command gets."""

import fnmatch
import os
import re
import shutil
from collections.abc import Sequence

from ._command import StrPath

CERTIFICATE_VARIABLES = (
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
)
_ALLOWED = re.compile(
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|(?i:(?:https?|all|no)_proxy)|"
    + "|".join(CERTIFICATE_VARIABLES)
)


def within(path: str, folder: str) -> bool:
    """Whether one normalised absolute path is the other or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def scrubbed(pass_env: Sequence[str], root: str) -> dict[str, str]:
    """Return the allow-listed variables, and those that the operator passes."""
    env = {name: os.environ[name] for name in os.environ if _ALLOWED.fullmatch(name)}
    env["PATH"] = os.pathsep.join(search_path(root)) or os.defpath
    for pattern in pass_env:
        env |= {name: os.environ[name] for name in fnmatch.filter(os.environ, pattern)}
    return env


def search_path(root: str | None) -> list[str]:
    """Return the folders of PATH whose content the project does not control."""
    entries = dict.fromkeys(os.path.normpath(entry) for entry in os.get_exec_path())
    return [entry for entry in entries if os.path.isabs(entry) and not inside(entry, root)]


def find_program(name: str, root: StrPath | None = None) -> str | None:
    """Return the absolute path of a program, or None.

    A bare name is looked up on PATH, but never found in a relative entry, inside `root`, or through
    a link into it. A name with a slash is taken at its word, relative to `root`.
    """
    real = None if root is None else os.path.realpath(root)
    if "/" in name:
        return shutil.which(os.path.abspath(os.path.join(real or "", os.path.expanduser(name))))
    for entry in filter(os.path.isabs, os.get_exec_path()):
        if os.access(f"{entry}/{name}", os.X_OK):
            path = os.path.normpath(os.path.join(entry, name))
            if not os.path.isdir(path) and not inside(path, real):
                return path
    return None


def inside(path: str, root: str | None) -> bool:
    """Whether the project has a say in what this absolute path leads to."""
    if root is None:
        return False
    real, links = resolve(path)
    return any(within(step, root) for step in (real, *links))


def resolve(path: str) -> tuple[str, dict[str, str]]:
    """Return an absolute path's real form, and each symlink on the way with its target."""
    links: dict[str, str] = {}
    parts, at, hops = path.split("/"), "", 0
    while parts:
        part = parts.pop(0)
        if part == "..":
            at = at.rpartition("/")[0]
        elif part not in ("", "."):
            step = f"{at}/{part}"
            if hops == 40 or not os.path.islink(step):
                at = step
                continue
            hops += 1
            target = links[step] = os.readlink(step)
            parts[:0] = target.split("/")
            at = "" if target.startswith("/") else at
    return at or "/", links
