"""Which names are secret or protected. Nothing here touches the disk."""

import fnmatch
import re
import unicodedata
from collections.abc import Iterable
from typing import Annotated

import attrs

DEPENDENCY_FOLDERS = frozenset({"node_modules", "vendor"})
HOST_SETTINGS = (".git", ".mcp.json", ".claude", ".cursor", ".vscode", ".idea", ".envrc")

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


def _strings(values: Iterable[str]) -> tuple[str, ...]:
    if isinstance(values, str):
        raise ValueError(f"expected a list of paths, such as [{values!r}]")
    result = tuple(map(str, values))
    if any(not value or "\0" in value for value in result):
        raise ValueError("a path or name must not be empty or hold a NUL character")
    return result


@attrs.frozen
class PathPolicy:
    """The operator's changes to the built-in rules."""

    protected_paths: Annotated[
        tuple[str, ...], "More paths that nothing may change, relative to the root or absolute."
    ] = attrs.field(default=(), converter=_strings)
    secret_names: Annotated[
        tuple[str, ...], "More secrets: globs for a name, or with a slash for a path from the root."
    ] = attrs.field(default=(), converter=_strings)
    allow_secret_paths: Annotated[
        tuple[str, ...], "Paths or globs, from the root, that are not treated as secret."
    ] = attrs.field(default=(), converter=_strings)
    allow_protected_paths: Annotated[
        tuple[str, ...], "Paths or globs, from the root, that may be changed although protected."
    ] = attrs.field(default=(), converter=_strings)


def fold(path: str) -> str:
    """Return one spelling for all the names that some file system takes as the same.

    That covers letter case, Unicode forms, the invisible characters that HFS+ skips, and the
    dots and spaces that Windows drives drop from the end of a name.
    """
    if not path.isascii():
        path = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", path).casefold())
        path = "".join(c for c in path if unicodedata.category(c) != "Cf")
    path = path.lower()
    if path.endswith((".", " ")) or "./" in path or " /" in path:
        path = "/".join(part.rstrip(". ") or part for part in path.split("/"))
    return path


def beneath(path: str, folder: str) -> bool:
    """Tell whether `path` is `folder` or lies in it. Both are relative, and the root is "."."""
    return folder in (".", path) or path.startswith(folder + "/")


class Globs:
    """Matches the folded paths that the patterns name, and all that lies beneath them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        folded = [fold(pattern) for pattern in patterns]
        self._literals = folded  # `app/[id]` is a path before it is a glob
        either = "|".join(fnmatch.translate(p + tail) for p in folded for tail in ("", "/*"))
        self._match = re.compile(either).match if folded else None

    def __contains__(self, folded: str) -> bool:
        return self._match is not None and (
            self._match(folded) is not None or any(beneath(folded, p) for p in self._literals)
        )


def has_secret_name(folded: str) -> bool:
    name = folded.rpartition("/")[2]
    if name.endswith(_BACKUP_ENDINGS):
        name = name[:-1] if name.endswith("~") else name.rpartition(".")[0]
    if name.endswith(_SECRET_ENDINGS) or _SECRET_NAME.fullmatch(name):
        public = _PUBLIC_NAME.fullmatch(name) or _TRANSLATION.search(folded)
        if not public:
            return True
    return _SECRET_PLACE.search(f"/{folded}") is not None


def is_git_name(name: str) -> bool:
    return fold(name) in (".git", "git~1")  # the second is its short name on Windows drives


def in_git_folder(path: str) -> bool:
    """Tell whether the path is in a `.git` that belongs to no dependency."""
    for part in path.split("/"):
        if part in DEPENDENCY_FOLDERS:
            return False
        if is_git_name(part):
            return True
    return False


def in_dependency(path: str) -> bool:
    """Tell whether the path is inside an installed package, whose keys are not the user's."""
    return any(p in DEPENDENCY_FOLDERS or p == "site-packages" for p in path.split("/")[:-2])
