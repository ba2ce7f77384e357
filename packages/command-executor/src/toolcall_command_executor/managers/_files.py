"""Read the user's settings files, and keep only what may enter a sandbox."""

import functools
import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

_USER_INFO = re.compile(r"(?i)^(https?://)[^/]*@")


def config_home() -> Path:
    """Return the user's XDG configuration folder."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def read_text(path: Path) -> str:
    """Return a settings file's text, or nothing if it cannot be read."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def read_table(path: Path) -> dict[str, Any]:
    """Return a TOML or YAML file's settings. Do not change them, since they are cached.

    Raises:
        OSError: The file is malformed. Going on without the user's registry could fetch another
            package of the same name from a public one.
    """
    text = read_text(path)
    return _parse(text, path.name) if text else {}


@functools.lru_cache(maxsize=8)
def _parse(text: str, name: str) -> dict[str, Any]:
    # Imported on use: most users have none of these files, and the parsers slow every start.
    import tomllib

    import yaml

    try:
        table = tomllib.loads(text) if name.endswith(".toml") else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError) as error:
        # The parser's message quotes the line, which may hold a token.
        raise OSError(f"The user's own {name} is malformed") from error
    return table if isinstance(table, dict) else {}


def only(table: object, keys: Container[str]) -> dict[str, Any]:
    """Return the settings that have one of these keys, with no login in a registry's address."""
    items = table.items() if isinstance(table, Mapping) else ()
    return {
        key: value if "proxy" in key.lower() else without_login(value)
        for key, value in items
        if key in keys
    }


def without_login(value: Any) -> Any:
    """Return a URL without its user name and password, and any other value as it is."""
    return _USER_INFO.sub(r"\1", value) if isinstance(value, str) else value
