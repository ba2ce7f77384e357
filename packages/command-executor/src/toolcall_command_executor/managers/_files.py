"""Read the user's settings files, and keep only what may enter a sandbox."""

import functools
import json
import os
import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

_USER_INFO = re.compile(r"(?i)^(https?://)[^/]*@")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)")

MALFORMED = "[ The user's own copy of this file is malformed, so ask them to mend it.\n"
"""The private copy of a malformed file. Its program then fails as it does for the user, where going
on without their registry could fetch another package of the same name from a public one."""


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
    """Return a TOML or YAML file's settings, or none if it is missing or malformed."""
    return parse_table(read_text(path), path.suffix) or {}


def is_malformed(path: Path) -> bool:
    """Whether a TOML or YAML file exists and cannot be parsed."""
    return parse_table(read_text(path), path.suffix) is None


@functools.lru_cache(maxsize=8)
def parse_table(text: str, suffix: str) -> dict[str, Any] | None:
    """Return the settings, or None for malformed text. Do not change them: they are cached."""
    if not text:
        return {}
    # Imported on use: most users have none of these files, and the parsers slow every start.
    import tomllib

    import yaml

    try:
        table = tomllib.loads(text) if suffix == ".toml" else yaml.safe_load(text)
    except ValueError, RecursionError, yaml.YAMLError:
        return None
    return table if isinstance(table, dict) else {}


def as_toml(table: Mapping[str, Any]) -> str:
    """Return the lines of a flat table. JSON's strings, numbers and lists are TOML too."""
    return "".join(f"{json.dumps(k)} = {json.dumps(v, default=str)}\n" for k, v in table.items())


def only(table: object, keys: Container[str]) -> dict[str, Any]:
    """Return the settings that have one of these keys, with no login in a registry's address."""
    items = table.items() if isinstance(table, Mapping) else ()
    return {
        key: value if "proxy" in key.lower() else without_login(value)
        for key, value in items
        if key in keys
    }


def as_references(credentials: Mapping[str, Any], passed: Mapping[str, str]) -> dict[str, str]:
    """Return the credentials that programs get as variables anyway, each as `${NAME}`.

    So a token that the operator lists in `pass_env` works, and is never written to a file.
    """
    names = {value: name for name, value in passed.items() if value and name.isidentifier()}
    values = {key: _expanded(str(value)) for key, value in credentials.items()}
    return {key: f"${{{names[value]}}}" for key, value in values.items() if value in names}


def without_login(value: Any) -> Any:
    """Return a URL, or each in a list, without its login, and any other value as it is.

    Variables are expanded first, since the sandbox does not have them.
    """
    if isinstance(value, list):
        return [*map(without_login, value)]
    if not isinstance(value, str):
        return value
    return _USER_INFO.sub(r"\1", _expanded(value))


def _expanded(text: str) -> str:
    return _VARIABLE.sub(lambda name: os.environ.get(name[1] or name[3]) or name[2] or "", text)
