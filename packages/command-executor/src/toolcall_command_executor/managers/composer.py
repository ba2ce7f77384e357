"""Carry the user's global Composer configuration into a sandbox.

Only known settings carry over, so that a kind of credential that Composer adds later stays behind.
"""

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from .._environment import inside, within

FOLDER = ".composer"
"""The private COMPOSER_HOME, relative to the private home folder."""

_CREDENTIALS = (
    "bearer",
    "bitbucket-oauth",
    "client-certificate",
    "custom-headers",
    "forgejo-token",
    "github-oauth",
    "gitlab-oauth",
    "gitlab-token",
    "http-basic",
)
_CARRIED = (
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
)
_VARIABLES = (
    "COMPOSER_DISABLE_XDEBUG_WARN",
    "COMPOSER_IGNORE_PLATFORM_REQ",
    "COMPOSER_IGNORE_PLATFORM_REQS",
    "COMPOSER_MIRROR_PATH_REPOS",
    "COMPOSER_ROOT_VERSION",
    "XDEBUG_MODE",
)
_USER_INFO = re.compile(r"(?i)^(https?://)[^/]*@")
_SHORTEST_SECRET = 6
_INI_VARIABLE = re.compile(r"PHPRC|(?:HERD_PHP_\d+_|PHP_)INI_SCAN_DIR")
# The directives that name a file which PHP needs in order to start, or to check a certificate.
_INI_PATH = re.compile(
    r"""^[ \t]*(?:(?:zend_)?extension|extension_dir|auto_(?:prepend|append)_file|curl\.cainfo"""
    r"""|openssl\.ca(?:file|path))[ \t]*=[ \t]*["']?(/[^"';\n\0]*)""",
    re.MULTILINE,
)


@attrs.frozen
class UserConfig:
    """What a confined Composer gets of the user's own home. Most fields are for a `Command`.

    Attributes:
        config: The `config` object of the global config.json.
        repositories: Its `repositories`, or None.
        other_files: More files for the private home folder.
        env: Variables that give Composer its private home and the project's cache.
        read_paths: What the user's own settings name outside the project: CA files, folders of
            package archives, and PHP extensions.
        secrets: Values to mask.
    """

    config: dict[str, Any] = attrs.field(repr=False)
    repositories: Any = attrs.field(repr=False)
    other_files: dict[str, str] = attrs.field(repr=False)
    env: dict[str, str] = attrs.field(repr=False)
    read_paths: list[str]
    secrets: list[str] = attrs.field(repr=False)

    def home_files(self, config: Mapping[str, Any] | None = None) -> dict[str, str]:
        """Return the files for the private home folder, with `config` on top of the user's."""
        content: dict[str, Any] = {"config": {**self.config, **(config or {})}}
        if self.repositories:
            content["repositories"] = self.repositories
        return {f"{FOLDER}/config.json": json.dumps(content), **self.other_files}


def load(root: Path, *, pass_credentials: bool = False) -> UserConfig:
    """Read the user's global configuration, for a run in the project at `root`.

    Raises:
        OSError: A file is not JSON. Going on without the user's repositories could fetch another
            package of the same name from Packagist.
    """
    folder = _users_home()
    theirs = _read(folder / "config.json")
    carried = (*_CARRIED, *_CREDENTIALS) if pass_credentials else _CARRIED
    config = {key: value for key, value in _object(theirs.get("config")).items() if key in carried}
    repositories = theirs.get("repositories")
    if not pass_credentials:
        repositories = _without_credentials(repositories)
        if "policy" in config:  # It can name lists to download.
            config["policy"] = _without_credentials(config["policy"])
    # Our own time limits take the place of Composer's five minutes for each script.
    config |= {"use-parent-dir": False, "process-timeout": 0}

    files = {}
    # Without these public keys, `diagnose` fails for a Composer that is a phar.
    for name in ("keys.dev.pub", "keys.tags.pub"):
        with contextlib.suppress(OSError):
            files[f"{FOLDER}/{name}"] = (folder / name).read_text("utf-8", "replace")
    env = {
        "COMPOSER_HOME": f"~/{FOLDER}",
        "COMPOSER_CACHE_DIR": "~/.cache/composer",
        # As root, Composer would skip plugins. The sandbox is what holds them in.
        "COMPOSER_ALLOW_SUPERUSER": "1",
        # Git's hooks are read-only, and CaptainHook's plugin would fail the whole install.
        "CAPTAINHOOK_DISABLE": "true",
    }
    env |= {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    # Variables outrank composer.json, which could otherwise aim clear-cache at any folder.
    for part in ("files", "repo", "vcs"):
        env[f"COMPOSER_CACHE_{part.upper()}_DIR"] = f"~/.cache/composer/{part}"

    variable = os.environ.get("COMPOSER_AUTH", "")
    secrets = [*credentials(config), *credentials(parse(variable))]
    if pass_credentials:
        auth = _read(folder / "auth.json")
        if auth:
            files[f"{FOLDER}/auth.json"] = json.dumps(auth)
            secrets += credentials(auth)
        if variable:
            env["COMPOSER_AUTH"] = variable
    paths = [*_php_files(str(root))]
    # Settings that the project can write must not open any path.
    if not inside(os.path.abspath(folder / "config.json"), str(root)):
        paths += [str(config.get(key, "")) for key in ("cafile", "capath")]
        paths += _archive_folders(repositories)
    return UserConfig(config, repositories, files, env, _openable(paths, str(root)), secrets)


def credentials(config: Mapping[str, Any]) -> list[str]:
    """Return the passwords and tokens in an auth.json or a `config` object."""
    found = _strings([config.get(key) for key in _CREDENTIALS])
    return [text for text in found if len(text) >= _SHORTEST_SECRET]


def parse(content: str | bytes) -> dict[str, Any]:
    """Return a JSON object, or an empty one. Composer itself reports a broken auth.json."""
    try:
        return _object(json.loads(content))
    except ValueError, RecursionError:
        return {}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < 4:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "username":
                yield from _strings(item, depth + 1)


def _without_credentials(value: Any) -> Any:
    """Return repositories without `options`, where headers go, or passwords in their URLs."""
    if isinstance(value, dict) and value.get("type") != "path":
        return {key: _without_credentials(item) for key, item in value.items() if key != "options"}
    if isinstance(value, list):
        return [_without_credentials(item) for item in value]
    return _USER_INFO.sub(r"\1", value) if isinstance(value, str) else value


def _archive_folders(repositories: Any) -> Iterator[str]:
    """Yield the folders of `artifact` repositories. Other local kinds are whole source trees."""
    entries = repositories if isinstance(repositories, list) else _object(repositories).values()
    for entry in map(_object, entries):
        if entry.get("type") == "artifact":
            yield str(entry.get("url"))


def _php_files(root: str) -> Iterator[str]:
    """Yield the paths in the ini files that the user's variables point PHP to."""
    values = (os.environ[name] for name in filter(_INI_VARIABLE.fullmatch, os.environ))
    for place in filter(os.path.isabs, os.pathsep.join(values).split(os.pathsep)):
        for file in (place, *glob.glob(f"{glob.escape(place)}/*.ini")):
            if os.path.isfile(file) and not inside(file, root):
                with contextlib.suppress(OSError):
                    text = Path(file).read_text("utf-8-sig", "surrogateescape")
                    yield from map(str.rstrip, _INI_PATH.findall(text))


def _openable(paths: Iterable[str], root: str) -> list[str]:
    """Keep the absolute paths outside the project that hold neither it nor the home folder."""
    wide = (root, os.path.realpath(os.path.expanduser("~")))
    return [
        path
        for path in filter(os.path.isabs, map(os.path.expanduser, paths))
        if not inside(path, root) and not any(within(w, os.path.realpath(path)) for w in wide)
    ]


def _users_home() -> Path:
    """Find the folder as Composer's `Factory::getHomeDir` does."""
    if os.environ.get("COMPOSER_HOME"):
        return Path(os.environ["COMPOSER_HOME"])
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "composer")
    uses_xdg = any(name.startswith("XDG_") for name in os.environ) or os.path.isdir("/etc/xdg")
    return xdg if uses_xdg and os.path.isdir(xdg) else Path(os.path.expanduser("~/.composer"))


def _read(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return {}
    try:
        return _object(json.loads(content))
    except ValueError as error:
        raise OSError(f"The user's global Composer {path.name} is not JSON: {error}") from error
