"""Yarn 1 and Yarn 4: the user's settings, and the archives that Plug'n'Play reads.

`.pnp.cjs` names archives in Yarn's global cache by a relative path. The sandbox shows a private
folder at that cache's path, so the same `.pnp.cjs` holds for the person and the agent.
"""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from toolcall_safe_path import Root

from .._private import names_in, put_file
from . import npm
from ._files import only, read_table, read_text, without_login

_CARRIED = npm.names("""
    approvedGitRepositories checksumBehavior compressionLevel defaultSemverRangePrefix
    enableGlobalCache enableHardenedMode enableImmutableInstalls enableScripts enableStrictSsl
    globalFolder httpProxy httpRetry httpTimeout httpsCaFilePath httpsProxy nodeLinker
    npmMinimalAgeGate npmPreapprovedPackages npmRegistryServer unsafeHttpWhitelist
""")
_CARRIED_BY_YARN_1 = npm.names("""
    cafile https-proxy ignore-engines ignore-scripts network-timeout proxy registry save-exact
    save-prefix strict-ssl --ignore-scripts --install.ignore-scripts --add.ignore-scripts
""")
_YARN_1_LINE = re.compile(r"""^"?([^\s"]+)"?[ \t]+"?([^"\r\n]*)"?[ \t\r]*$""", re.MULTILINE)
_ARCHIVE = re.compile(rb'"packageLocation": "[^"\n]*/cache/([\w@+~.-]+\.zip)/')


def settings() -> dict[str, Any]:
    """Return the user's Yarn 4 settings that carry over, with `globalFolder` made absolute."""
    table = dict(read_table(Path(os.path.expanduser("~/.yarnrc.yml"))))
    for key in _CARRIED:
        variable = os.environ.get("YARN_" + re.sub("([A-Z])", r"_\1", key).upper())
        if variable:
            is_list = key.endswith(("Whitelist", "Packages", "Repositories"))
            table[key] = variable.split(",") if is_list else variable
    own = only(table, _CARRIED)
    if isinstance(table.get("npmScopes"), dict):
        scopes = table["npmScopes"].items()
        own["npmScopes"] = {name: only(scope, ["npmRegistryServer"]) for name, scope in scopes}
    data = os.environ.get("XDG_DATA_HOME")
    folder = own.get("globalFolder") or (f"{data}/yarn/berry" if data else ".yarn/berry")
    own["globalFolder"] = os.path.join(os.path.expanduser("~"), os.path.expanduser(str(folder)))
    return own


def yarn_1_settings() -> dict[str, str]:
    """Return the user's Yarn 1 settings that carry over. It also reads `.npmrc`."""
    lines = dict(_YARN_1_LINE.findall(read_text(Path(os.path.expanduser("~/.yarnrc")))))
    if os.environ.get("YARN_REGISTRY"):
        lines["registry"] = os.environ["YARN_REGISTRY"]
    scoped = {key: without_login(url) for key, url in lines.items() if key.endswith(":registry")}
    return only(lines, _CARRIED_BY_YARN_1) | scoped


def home_files(own: dict[str, Any], yarn_1: dict[str, str]) -> dict[str, str]:
    """Return both versions' files for the private home folder."""
    # Under CI=true Yarn would refuse to update the lock file, which is not what the person gets.
    table = {"enableImmutableInstalls": False, "enableTelemetry": False} | own
    lines = (
        f"{json.dumps(key)} {value if value in ('true', 'false') else json.dumps(value)}\n"
        for key, value in (yarn_1 | {"disable-self-update-check": "true"}).items()
    )
    return {".yarnrc.yml": json.dumps(table, default=str), ".yarnrc": "".join(lines)}


def archives(root: Root, project: Path) -> set[str]:
    """Return the names of the archives that a project's Plug'n'Play map expects in a cache."""
    names = set()
    for file in (".pnp.cjs", ".pnp.data.json"):
        with contextlib.suppress(OSError):
            names |= set(_ARCHIVE.findall(root.trusted.read(project / file, 256 << 20)))
    return {name.decode() for name in names}


def copy_archives(names: set[str], users_folder: str, private: Path) -> None:
    """Copy those of the archives that only the user's global folder has into the private one."""
    for name in names - names_in(private, "cache"):
        with contextlib.suppress(FileNotFoundError):
            put_file(private, f"cache/{name}", Path(users_folder, "cache", name).read_bytes())
