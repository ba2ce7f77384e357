"""The operator's configuration file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from toolcall_spi import ToolConfigurationError

MAX_BYTES = 1024 * 1024


def load_config(path: Path | None, *, confine: bool, allow_network: list[str]) -> dict[str, Any]:
    """Return the configuration for `Toolbox.for_project`, with these hosts added to the file's.

    Raises `ToolConfigurationError` if the file cannot be read as TOML.
    """
    # An MCP host starts the server without a shell to expand `~`.
    path = path and Path(os.path.expanduser(path))
    config = {} if path is None else _read(path)
    project = config.setdefault("project", {})
    # A value of the wrong type is left for the toolbox to report.
    if not isinstance(project, dict):
        return config
    if not confine:
        project["confine"] = False
    _extend(project, "allow_network", allow_network)
    if path is not None:
        # A model that could edit this file could lift every rule at the next start.
        spellings = dict.fromkeys([str(path.absolute()), str(path.resolve())])
        _extend(project, "protected_paths", list(spellings))
    return config


def _extend(table: dict[str, Any], key: str, values: list[str]) -> None:
    if values and isinstance(table.setdefault(key, []), list):
        table[key] += values


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ToolConfigurationError(f"{path} is larger than {MAX_BYTES:,} bytes.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ToolConfigurationError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ToolConfigurationError(f"{path} is not valid TOML: {error}") from error
    except OSError as error:
        raise ToolConfigurationError(f"Cannot read {path}: {error.strerror}.") from error
