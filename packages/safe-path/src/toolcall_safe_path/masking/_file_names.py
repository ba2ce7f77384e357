"""Which names are those of secret files. Nothing here touches the disk."""

import re
from typing import Literal

Kind = Literal["ordinary", "settings", "closed"]

# A search asks about every file, so what can be a lookup is kept out of the expressions.
_BACKUP_ENDINGS = ("~", ".bak", ".backup", ".old", ".orig", ".save")
_SECRET_ENDINGS = (
    *(".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx"),
    *(".tfstate", ".decrypt.private.php"),
)
_SECRET_NAME = re.compile(
    r"""\.env(?:rc)?(?:[._-].*)? | \.dev\.vars(?:\..*)?
      | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?
      | \.(?:npmrc|pypirc|netrc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|my\.cnf)
      | auth\.json | (?:\.?credentials|secrets)\.(?:json|toml|ya?ml) | client_secret.*\.json
      | (?=.*+(?<=\.json)) .*service[_-]?account(?:[_-]?key)?\.json""",
    re.VERBOSE | re.DOTALL,
)
_SECRET_PLACE = re.compile(
    r"""/\.(?: (?:ssh|gnupg)/ | (?:aws/credentials|docker/config\.json|kube/config)$
          # A token in a remote's URL or header. The log repeats the URL that `git pull` was given.
          | git/(?:.*/)? (?: logs/ | (?:config[^/]*|[^/]*credentials|fetch_head)$ ) )""",
    re.VERBOSE | re.DOTALL,
)
_PUBLIC_NAME = re.compile(
    r""".*[._-](?:example|sample|template|tmpl|tpl|dist)(?:\.(?:env|json|toml|ya?ml))?
      | (?:example|sample|template)\.env | \.env\.(?:example|sample|template)\.(?!.*local).*
      | (?:cert|chain|fullchain|ca|cacert|ca-bundle)\.pem
      | (?:.*[._-])?(?:public|pub)(?:[_-]?key)?\.(?:pem|key)""",
    re.VERBOSE | re.DOTALL,
)
# Composer keeps credentials in auth.json, and many apps keep the login page's strings in one.
_TRANSLATION = re.compile(r"(?:^|/)(?:locales?|langs?|i18n|translations|messages)/.*auth\.json$")
# The secret files that consist of keys and values, and so have a masked view.
_SETTINGS_NAME = re.compile(
    r""".*\.env | \.env(?:rc)?(?:[._-].*)? | \.dev\.vars(?:\..*)? | \.(?:npmrc|pypirc|s3cfg|my\.cnf)
      | auth\.json | (?:\.?credentials|secrets)\.(?:json|toml|ya?ml)""",
    re.VERBOSE | re.DOTALL,
)
_SETTINGS_PLACES = ("/.aws/credentials", "/.docker/config.json")
# Ordinary files in which people write a password or a token under a key that says so.
_CONFIGURATION_NAME = re.compile(
    r"""\.?(?:[\w-]+[._])?mcp(?:[_-]\w+)?\.json | claude_desktop_config\.json | opencode\.jsonc?
      | \.yarnrc(?:\.yml)? | \.?bunfig\.toml | pip\.conf | \.sentryclirc | \.terraformrc
      | (?:docker-)?compose(?:[.-].*)?\.ya?ml | .*\.tfvars(?:\.json)? | wp-config\.php
      | composer\.json
      | appsettings(?:\..*)?\.json | local\.settings\.json | (?:database|parameters)\.yml
      | application(?:-.*)?\.(?:properties|ya?ml) | (?:gradle|local|sentry|key)\.properties""",
    re.VERBOSE | re.DOTALL,
)
_CONFIGURATION_PLACES = (
    *("/.claude/settings.json", "/.claude/settings.local.json", "/.gemini/settings.json"),
    *(
        "/.codex/config.toml",
        "/.vscode/settings.json",
        "/.vscode/launch.json",
        "/.vscode/sftp.json",
    ),
    *("/.zed/settings.json", "/app/etc/env.php"),
)
_SET_ASIDE = re.compile(r"\.blocked-[0-9a-f]{8}$")


def _original_name(folded: str) -> str:
    """Return the file's name, or that of the file of which it is a backup or was set aside."""
    name = folded.rpartition("/")[2]
    if ".blocked-" in name:
        name = _SET_ASIDE.sub("", name)
    if name.endswith(_BACKUP_ENDINGS):
        name = name[:-1] if name.endswith("~") else name.rpartition(".")[0]
    return name


def is_settings_name(folded: str) -> bool:
    """Tell whether a path that has a secret's name is one of keys and values, such as `.env`."""
    name = _original_name(folded)
    if _SECRET_PLACE.search(f"/{folded}"):
        return f"/{folded}".endswith(_SETTINGS_PLACES)
    is_key = name.endswith(_SECRET_ENDINGS) and not name.endswith(".env")
    return _SETTINGS_NAME.fullmatch(name) is not None and not is_key


def is_configuration_name(folded: str) -> bool:
    """Tell whether a path names an ordinary file that often has a token, such as `.mcp.json`."""
    name = _original_name(folded)
    if _CONFIGURATION_NAME.fullmatch(name):
        return True
    return f"/{folded.rpartition('/')[0]}/{name}".endswith(_CONFIGURATION_PLACES)


def is_composer_json(folded: str) -> bool:
    """Tell whether a path names Composer's manifest, whose keys need a rule of their own."""
    return _original_name(folded) == "composer.json"


def has_secret_name(folded: str) -> bool:
    """Tell whether a path, spelled as `fold` spells it, is secret under the built-in rules."""
    name = _original_name(folded)
    if name.endswith(_SECRET_ENDINGS) or _SECRET_NAME.fullmatch(name):
        public = _PUBLIC_NAME.fullmatch(name) or _TRANSLATION.search(folded)
        if not public:
            return True
    return _SECRET_PLACE.search(f"/{folded}") is not None
