"""Which names are those of secret files. Nothing here touches the disk."""

import re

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
      | (?:example|sample|template)\.env
      | (?:cert|chain|fullchain|ca|cacert|ca-bundle)\.pem
      | (?:.*[._-])?(?:public|pub)(?:[_-]?key)?\.(?:pem|key)""",
    re.VERBOSE | re.DOTALL,
)
# Composer keeps credentials in auth.json, and many apps keep the login page's strings in one.
_TRANSLATION = re.compile(r"(?:^|/)(?:locales?|langs?|i18n|translations|messages)/.*auth\.json$")


def has_secret_name(folded: str) -> bool:
    name = folded.rpartition("/")[2]
    if name.endswith(_BACKUP_ENDINGS):
        name = name[:-1] if name.endswith("~") else name.rpartition(".")[0]
    if name.endswith(_SECRET_ENDINGS) or _SECRET_NAME.fullmatch(name):
        public = _PUBLIC_NAME.fullmatch(name) or _TRANSLATION.search(folded)
        if not public:
            return True
    return _SECRET_PLACE.search(f"/{folded}") is not None
