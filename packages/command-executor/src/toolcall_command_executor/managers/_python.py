"""pip and uv: the user's indexes. Without them, a private package's name is looked up on PyPI."""

import configparser
import os
from pathlib import Path

from . import npm
from ._files import (
    MALFORMED,
    as_toml,
    config_home,
    is_malformed,
    only,
    read_table,
    read_text,
    without_login,
)

_CARRIED_BY_PIP = npm.names("""
    extra-index-url index-url no-index only-binary require-hashes require-virtualenv retries
    timeout trusted-host uploaded-prior-to
""")
_CARRIED_BY_UV = npm.names("""
    allow-insecure-host exclude-newer extra-index-url index-strategy index-url native-tls no-build
    no-index
""")
_CARRIED_OF_AN_INDEX = ("name", "url", "default", "explicit", "format")


def home_files() -> dict[str, str]:
    """Return both programs' files for the private home folder, for `XDG_CONFIG_HOME=~/.config`."""
    return {".config/pip/pip.conf": _pip_file(), ".config/uv/uv.toml": _uv_file()}


def _pip_file() -> str:
    # In pip's own order, in which a later file wins.
    names = ("~/.pip/pip.conf", "~/Library/Application Support/pip/pip.conf")
    files = [*(Path(os.path.expanduser(name)) for name in names), config_home() / "pip/pip.conf"]
    files += map(Path, filter(None, [os.environ.get("PIP_CONFIG_FILE")]))
    texts = [*filter(None, map(read_text, files))]
    if not texts:
        return ""
    settings = configparser.RawConfigParser()
    try:
        for text in texts:
            settings.read_string(text)
    except configparser.Error:
        return MALFORMED
    lines = []
    for section in settings.sections():
        lines.append(f"[{section}]\n")
        for key, value in settings.items(section):
            if key.replace("_", "-") in _CARRIED_BY_PIP:
                lines.append(f"{key} = {' '.join(map(without_login, value.split()))}\n")
    return "".join(lines)


def _uv_file() -> str:
    file = config_home() / "uv/uv.toml"
    if is_malformed(file):
        return MALFORMED
    table = read_table(file)
    indexes = table["index"] if isinstance(table.get("index"), list) else []
    parts = [
        as_toml(only(table, _CARRIED_BY_UV)),
        "[pip]\n" + as_toml(only(table.get("pip"), _CARRIED_BY_UV)),
        *("[[index]]\n" + as_toml(only(index, _CARRIED_OF_AN_INDEX)) for index in indexes),
    ]
    return "".join(parts)
