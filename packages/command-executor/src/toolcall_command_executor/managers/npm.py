"""Carry the user's npm configuration into a sandbox that cannot read their home folder.

Only known settings carry over, since any other may hold a secret. The project's `.npmrc` is not
read here: npm reads it, and the caller overrules what it must not decide.
"""

import base64
import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

import attrs

from toolcall_safe_path.masking import is_secret_key

Value = str | list[str]


def names(text: str) -> frozenset[str]:
    """Return the words of a text, which is how the long lists of settings here are written."""
    return frozenset(text.split())


_CARRIED = names("""
    allow-directory allow-file allow-git allow-remote allow-scripts audit audit-level before
    bin-links ca cafile cpu engine-strict fetch-retries fetch-retry-factor fetch-retry-maxtimeout
    fetch-retry-mintimeout fetch-timeout format-package-lock https-proxy ignore-extension
    ignore-scripts include init-author-email init-author-name init-author-url init-license
    init-private init-type init-version install-links install-strategy legacy-peer-deps libc
    local-address lockfile-version maxsockets min-release-age min-release-age-exclude noproxy
    offline omit omit-lockfile-registry-resolved os package-lock prefer-dedupe prefer-offline
    prefer-online proxy registry replace-registry-host save save-exact save-prefix scope
    strict-allow-scripts strict-peer-deps strict-ssl tag
    always-auth disturl nodedir python
""")
# Scoped registries, and the mirrors from which install scripts download their binaries.
_ADDRESS = re.compile(r"@[^:]+:registry|[\w-]+[-_](?:mirror|binary[-_](?:host|site))")
_CREDENTIAL = re.compile(r"//.+:(_auth|_authToken|_password|username|certfile|keyfile)")
_USERINFO = re.compile(r"(https?:)//([^/]*)@(.*)")
_VARIABLE = re.compile(r"(?<!\\)\$\{([^${}?]+)(\?)?\}")
_PATHS = ("cafile", "nodedir", ":certfile", ":keyfile")


@attrs.frozen
class UserConfig:
    """The user's settings, each still at its own rank relative to the project's `.npmrc`.

    Attributes:
        files: From the global and the user's npmrc. The project outranks these.
        variables: From `npm_config_*` variables. These outrank the project.
        credentials: From either, each tied to its registry's address.
        secrets: Values to mask.
        sources: Those of the user's and the global npmrc that hold more than what carries over.
    """

    files: dict[str, Value]
    variables: dict[str, Value]
    credentials: dict[str, Value] = attrs.field(repr=False)
    secrets: list[str] = attrs.field(repr=False)
    sources: list[Path]

    def get(self, key: str, default: str) -> str:
        value = self.variables.get(key) or self.files.get(key) or default
        return value if isinstance(value, str) else ",".join(value)


def load(npm: str, node: str | None) -> UserConfig:
    """Read the files and variables that npm would read for this user, in npm's order."""
    secrets: list[str] = []
    variables: dict[str, Value] = {}
    for name, text in os.environ.items():
        if name.lower().startswith("npm_config_") and text:
            key = name[len("npm_config_") :]
            if not key.startswith("//"):
                key = re.sub("(?!^)_", "-", key).lower()
            variables[key] = _expand(text, secrets)

    builtin = _read(Path(npm).resolve().parent.parent / "npmrc", secrets)
    own_file = _path((builtin | variables).get("userconfig", "~/.npmrc"))
    user = _read(own_file, secrets)
    places = builtin | user | variables
    prefix = os.environ.get("PREFIX") or str(Path(node or npm).resolve().parent.parent)
    global_file = _path(places.get("globalconfig", f"{places.get('prefix', prefix)}/etc/npmrc"))
    shared = _read(global_file, secrets)
    files = builtin | shared | user

    credentials: dict[str, Value] = {}
    files, variables = _sift(files, credentials), _sift(variables, credentials)
    for key, value in credentials.items():
        if key.endswith((":_auth", ":_authToken", ":_password")) and isinstance(value, str):
            secrets.append(value)
    # Very short values are stand-ins, and masking them would shred the output.
    secrets = [secret for secret in secrets if len(secret) >= 8]
    read = {own_file: user, global_file: shared}
    sources = [path for path, settings in read.items() if _sift(settings, {}) != settings]
    return UserConfig(files, variables, credentials, secrets, sources)


def user_file() -> Path:
    """Return the path of the user's own npmrc."""
    given = [os.environ[name] for name in os.environ if name.lower() == "npm_config_userconfig"]
    return _path(next(filter(None, given), "~/.npmrc"))


def read_file(path: Path) -> dict[str, Value]:
    """Return all settings of an npmrc, credentials too. A missing file has none."""
    return _read(path, [])


def paths_in(settings: Mapping[str, Value]) -> list[str]:
    """Return the host's files and folders that these settings name."""
    found = [str(value) for key, value in settings.items() if key.endswith(_PATHS)]
    # nodedir may be any prefix, even the home folder; only its headers are needed.
    nodedir = settings.get("nodedir")
    if nodedir:
        found[found.index(str(nodedir))] = f"{nodedir}/include"
    return [path for path in found if os.path.isabs(path) and os.path.exists(path)]


def as_file(settings: Mapping[str, Value]) -> str:
    """Return the text of an npmrc with these settings."""
    lines = []
    for key, value in settings.items():
        for item in [value] if isinstance(value, str) else value:
            lines.append(f"{key}{'' if isinstance(value, str) else '[]'}={json.dumps(item)}\n")
    return "".join(lines)


def as_variables(settings: Mapping[str, Value]) -> dict[str, str]:
    """Return the `npm_config_*` variables for these settings."""
    return {f"npm_config_{key.replace('-', '_')}": str(value) for key, value in settings.items()}


def _sift(settings: Mapping[str, Value], credentials: dict[str, Value]) -> dict[str, Value]:
    """Return the settings that carry over, and move the credentials among them aside."""
    kept = {}
    for key, value in settings.items():
        if key.endswith(_PATHS) and value not in ("", "null"):
            value = str(_path(value))
        if _CREDENTIAL.fullmatch(key):
            credentials[key] = value
        elif key in _CARRIED or _ADDRESS.fullmatch(key):
            url = _USERINFO.fullmatch(str(value))
            if url and not key.endswith("proxy"):
                scheme, login, address = url.groups()
                value = f"{scheme}//{address}"
                encoded = base64.b64encode(os.fsencode(unquote(login))).decode()
                credentials[f"//{address.rstrip('/')}/:_auth"] = encoded
            kept[key] = value
    return kept


def _path(value: Value) -> Path:
    return Path(os.path.expanduser(str(value))).absolute()


def _read(path: Path, secrets: list[str]) -> dict[str, Value]:
    """Parse npm's dialect of INI, which `configparser` cannot: it has lists and JSON strings."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:  # npm goes on without it too.
        return {}
    settings: dict[str, Value] = {}
    for line in text.split("\n"):
        if re.fullmatch(r"\[[^\]]*\]\s*", line):  # npm reads nothing inside a section.
            break
        raw_key, equals, raw_value = line.partition("=")
        key = _expand(_unquote(raw_key), secrets)
        value = _expand(_unquote(raw_value), secrets) if equals else "true"
        earlier = settings.get(key.removesuffix("[]"))
        if isinstance(earlier, list):
            earlier.append(value)
        elif key.endswith("[]"):
            settings[key[:-2]] = [value] if earlier is None else [earlier, value]
        elif key:
            settings[key] = value
    return settings


def _unquote(text: str) -> str:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] == "'":
        return text[1:-1]
    if text.startswith('"') and text.endswith('"'):
        with contextlib.suppress(ValueError):
            return str(json.loads(text))
        return text
    uncommented = re.split(r"(?<!\\)[;#]", text, maxsplit=1)[0]
    return re.sub(r"\\([\\;#])", r"\1", uncommented).strip()


def _expand(text: str, secrets: list[str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            return "" if match[2] else match[0]
        if is_secret_key(match[1]):
            secrets.append(os.environ[match[1]])
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)
