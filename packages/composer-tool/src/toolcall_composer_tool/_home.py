"""The private COMPOSER_HOME of one run, and what it takes over from the user's own."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._manifest import section
from ._settings import ComposerSettings

FOLDER = ".composer"

_CREDENTIALS = [
    "bearer",
    "bitbucket-oauth",
    "client-certificate",
    "custom-headers",
    "forgejo-token",
    "github-oauth",
    "gitlab-oauth",
    "gitlab-token",
    "http-basic",
]
# An allow-list, so that a kind of credential that Composer adds later stays behind.
_CARRIED = [
    "allow-plugins",
    "audit",
    "cafile",
    "capath",
    "disable-tls",
    "forgejo-domains",
    "github-domains",
    "github-protocols",
    "gitlab-domains",
    "gitlab-protocol",
    "platform",
    "policy",
    "preferred-install",
    "secure-http",
    "sort-packages",
    "use-github-api",
]
_USER_INFO = re.compile(r"(?i)^(https?://)[^/]*@")
_SHORTEST_SECRET = 6


class Home:
    """`files`, `env`, `read_paths` and `secrets` are for the command."""

    def __init__(self, settings: ComposerSettings, cache: Path) -> None:
        folder = _users_home()
        theirs = _read(folder / "config.json")
        trusted = settings.pass_credentials
        carried = [*_CARRIED, *_CREDENTIALS] if trusted else _CARRIED
        config = {key: value for key, value in section(theirs, "config").items() if key in carried}
        if "policy" in config and not trusted:  # it can name lists to download
            config["policy"] = _anonymous(config["policy"])
        # Our own time limits take the place of Composer's five minutes for each script.
        config |= {"use-parent-dir": False, "process-timeout": 0}
        if settings.allow_plugins and settings.config_patch_mode != "SKIP":
            # Composer ranks these below the project's own rules, and no crash leaves them behind.
            rules = config.get("allow-plugins")
            if rules is not True:
                granted = dict.fromkeys(settings.allow_plugins, True)
                config["allow-plugins"] = {**granted, **section(rules), **granted}
        ours: dict[str, Any] = {"config": config}
        if repositories := theirs.get("repositories"):
            ours["repositories"] = repositories if trusted else _anonymous(repositories)

        self.files = {f"{FOLDER}/config.json": json.dumps(ours)}
        # Without these public keys, `diagnose` fails for a Composer that is a phar.
        for name in ("keys.dev.pub", "keys.tags.pub"):
            with contextlib.suppress(OSError):
                self.files[f"{FOLDER}/{name}"] = (folder / name).read_text("utf-8", "replace")
        self.read_paths = [
            path
            for key in ("cafile", "capath")
            if os.path.isabs(path := os.path.expanduser(str(config.get(key, ""))))
        ]
        self.env = {"COMPOSER_HOME": f"~/{FOLDER}", "COMPOSER_CACHE_DIR": str(cache)}
        # Variables outrank composer.json, which could otherwise aim clear-cache at any folder.
        for part in ("files", "repo", "vcs"):
            self.env[f"COMPOSER_CACHE_{part.upper()}_DIR"] = str(cache / part)

        variable = os.environ.get("COMPOSER_AUTH", "")
        self.secrets = [*credentials(config), *credentials(parse(variable))]
        if trusted and (auth := _read(folder / "auth.json")):
            self.files[f"{FOLDER}/auth.json"] = json.dumps(auth)
            self.secrets += credentials(auth)
        if trusted and variable:
            self.env["COMPOSER_AUTH"] = variable


def credentials(config: dict[str, Any]) -> list[str]:
    """Return the passwords and tokens in an auth.json or a `config` object."""
    found = _leaves([config.get(key) for key in _CREDENTIALS])
    return [text for text in found if len(text) >= _SHORTEST_SECRET]


def parse(content: str | bytes) -> dict[str, Any]:
    """Return a JSON object, or an empty one. Composer itself reports a broken auth.json."""
    try:
        return section(json.loads(content))
    except (ValueError, RecursionError):
        return {}


def _leaves(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < 4:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "username":
                yield from _leaves(item, depth + 1)


def _anonymous(value: Any) -> Any:
    """Return repositories without `options`, where headers go, or passwords in their URLs."""
    if isinstance(value, dict) and value.get("type") != "path":
        return {key: _anonymous(item) for key, item in value.items() if key != "options"}
    if isinstance(value, list):
        return [_anonymous(item) for item in value]
    return _USER_INFO.sub(r"\1", value) if isinstance(value, str) else value


def _users_home() -> Path:
    """Find the folder as Composer's `Factory::getHomeDir` does."""
    if given := os.environ.get("COMPOSER_HOME"):
        return Path(given)
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "composer")
    uses_xdg = any(name.startswith("XDG_") for name in os.environ) or os.path.isdir("/etc/xdg")
    return xdg if uses_xdg and os.path.isdir(xdg) else Path(os.path.expanduser("~/.composer"))


def _read(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    try:
        return section(json.loads(content))
    except ValueError as error:
        # Going on without the user's repositories could fetch a namesake from Packagist.
        raise OSError(f"The user's global Composer {path.name} is not JSON: {error}") from error
