"""Bun: the user's install settings. It also reads `.npmrc`."""

import os
from pathlib import Path
from typing import Any

from . import npm
from ._files import MALFORMED, as_toml, config_home, is_malformed, only, read_table, without_login

_CARRIED = npm.names(
    "cafile exact ignoreScripts linker minimumReleaseAge minimumReleaseAgeExcludes registry"
)


def settings() -> dict[str, Any]:
    """Return what carries over of the `install` table, with each registry as a bare address."""
    install = read_table(_file()).get("install")
    own = only(install, _CARRIED)
    if "registry" in own:
        own["registry"] = _address(own["registry"])
    scopes = install.get("scopes") if isinstance(install, dict) else None
    if isinstance(scopes, dict):
        own["scopes"] = {name: _address(registry) for name, registry in scopes.items()}
    return own


def home_files(own: dict[str, Any]) -> dict[str, str]:
    """Return Bun's file for the private home folder, for `XDG_CONFIG_HOME=~/.config`."""
    tables = {
        "install": {key: value for key, value in own.items() if key != "scopes" and value != ""},
        "install.scopes": {name: url for name, url in own.get("scopes", {}).items() if url},
    }
    text = "".join(f"[{name}]\n{as_toml(table)}" for name, table in tables.items())
    return {".config/.bunfig.toml": MALFORMED if is_malformed(_file()) else text}


def _file() -> Path:
    in_config = config_home() / ".bunfig.toml"
    return in_config if in_config.exists() else Path(os.path.expanduser("~/.bunfig.toml"))


def _address(registry: object) -> str:
    url = registry.get("url", "") if isinstance(registry, dict) else registry
    return str(without_login(url))
