"""Yarn 1 and Yarn 4: the user's settings, and the archives that Plug'n'Play reads.

`.pnp.cjs` names archives in Yarn's global cache by a relative path. The sandbox shows a private
folder at that cache's path, so the same `.pnp.cjs` holds for the person and the agent.
Where no sandbox can do that, as on macOS, each reads the cache of whoever installed last.
"""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._executor import Executor
from .._private import names_in, put_file
from . import npm
from ._files import (
    MALFORMED,
    as_references,
    is_malformed,
    only,
    read_table,
    read_text,
    without_login,
)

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

KnownArchives = dict[Path, tuple[int, set[str]]]
"""For each project, when its map last changed and which archives it names."""


def settings(passed: Mapping[str, str]) -> dict[str, Any]:
    """Return the user's Yarn 4 settings that carry over, with `globalFolder` made absolute.

    A login carries over only as a reference to one of the `passed` variables.
    """

    def login(table: object) -> dict[str, Any]:
        references = as_references(only(table, ["npmAuthToken", "npmAuthIdent"]), passed)
        return references and references | only(table, ["npmAlwaysAuth"])

    table = dict(read_table(_file()))
    for key in _CARRIED:
        variable = os.environ.get("YARN_" + re.sub("([A-Z])", r"_\1", key).upper())
        if variable:
            is_list = key.endswith(("Whitelist", "Packages", "Repositories"))
            table[key] = variable.split(",") if is_list else variable
    own = only(table, _CARRIED) | login(table)
    for group in ("npmScopes", "npmRegistries"):
        if isinstance(table.get(group), dict):
            own[group] = {
                without_login(name): only(inner, ["npmRegistryServer"]) | login(inner)
                for name, inner in table[group].items()
            }
    data = os.environ.get("XDG_DATA_HOME")
    folder = own.get("globalFolder") or (f"{data}/yarn/berry" if data else ".yarn/berry")
    own["globalFolder"] = os.path.join(os.path.expanduser("~"), os.path.expanduser(str(folder)))
    return own


def yarn_1_settings() -> dict[str, str]:
    """Return the user's Yarn 1 settings that carry over. It also reads `.npmrc`."""
    lines = dict(_YARN_1_LINE.findall(read_text(Path(os.path.expanduser("~/.yarnrc")))))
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
    text = MALFORMED if is_malformed(_file()) else json.dumps(table, default=str)
    return {".yarnrc.yml": text, ".yarnrc": "".join(lines)}


class GlobalFolder:
    """Yarn's global folder for one run.

    Attributes:
        users: The person's own.
        in_sandbox: The path at which the run finds its private one.
        read_paths: What the run must be able to read of the person's, once `enter` was called.
    """

    def __init__(self, executor: Executor, users: str, known: KnownArchives) -> None:
        self._executor = executor
        self._known = known
        self._expected: set[str] = set()
        self.users = self.in_sandbox = users
        self.read_paths: list[str] = []
        if not executor.has_lasting_paths:
            self.in_sandbox = str(executor.folders.in_place_of(users))

    def enter(self, folders: list[Path]) -> None:
        """Let the run read the archives that the person's last install has mapped."""
        self._expected = self._archives(folders)
        if self._expected and self.in_sandbox != self.users:
            self.read_paths.append(f"{self.users}/cache")
        elif self._expected:
            private = self._executor.folders.in_place_of(self.users)
            for name in self._expected - names_in(private, "cache"):
                with contextlib.suppress(FileNotFoundError):
                    put_file(private, f"cache/{name}", Path(self.users, "cache", name).read_bytes())

    def leave(self, folders: list[Path]) -> list[str]:
        """Return a note if the run has mapped archives that the person's cache lacks."""
        added = self._archives(folders) - self._expected if self.in_sandbox == self.users else ()
        in_project = [folder / ".yarn/cache" for folder in folders]
        caches = [Path(self.users, "cache"), *in_project]
        if all(any((cache / name).exists() for cache in caches) for name in added):
            return []
        return [
            "Yarn downloaded packages into the sandbox's own cache. Tell the user to run `yarn "
            "install` once before their next yarn command."
        ]

    def _archives(self, folders: list[Path]) -> set[str]:
        """Return the names of the archives that the nearest Plug'n'Play map expects in a cache."""
        folder = next((path for path in folders if os.path.isfile(path / ".pnp.cjs")), None)
        if folder is None:
            return set()
        changed = os.lstat(folder / ".pnp.cjs").st_ctime_ns
        if self._known.get(folder, (0,))[0] != changed:
            names = set()
            for file in (".pnp.cjs", ".pnp.data.json"):
                with contextlib.suppress(OSError):
                    text = self._executor.root.trusted.read(folder / file, 256 << 20)
                    names |= {name.decode() for name in _ARCHIVE.findall(text)}
            self._known[folder] = changed, names
        return self._known[folder][1]


def _file() -> Path:
    return Path(os.path.expanduser("~/.yarnrc.yml"))
