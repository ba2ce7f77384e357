"""Turn an operation into runs of Composer, for what one command line cannot do."""

import fnmatch
import json
import re
from collections.abc import Iterable
from typing import Any

from ._manifest import section
from ._operations import Operation, Remove, Require


def patch_steps(allowed: Iterable[str], manifest: dict[str, Any]) -> list[list[str]]:
    """Return the runs that write the operator's plugins into composer.json.

    Composer's own `config` command keeps the file's layout. What the project decided stands.
    """
    rules = section(manifest, "config").get("allow-plugins", {})
    if not isinstance(rules, dict):
        return []
    return [
        ["config", "--no-plugins", "--no-scripts", "--", f"allow-plugins.{name}", "true"]
        for name in dict.fromkeys(allowed)
        if not _matches([name], rules)
    ]


def steps(operation: Operation, manifest: dict[str, Any]) -> list[list[str]]:
    """Return the runs of the operation itself."""
    # Without a prompt, `remove` looks in only one of the two lists.
    early = removed_first(operation, manifest)
    if early:
        first = [] if operation.is_dry_run else [["remove", "--dev", "--no-update", "--", *early]]
        return [*first, operation.argv()]
    return [
        operation.argv("--dev") if _hits(operation, manifest, "require-dev") else operation.argv()
    ]


def removed_first(operation: Operation, manifest: dict[str, Any]) -> list[str]:
    """Return the patterns to take out of `require-dev` before a removal from `require`.

    Both lists are then resolved at once, since a package of one may need a package of the other.
    """
    both = _hits(operation, manifest, "require")
    return both and _hits(operation, manifest, "require-dev")


def dry_run_manifest(operation: Operation, manifest: dict[str, Any]) -> str:
    """Return the composer.json that a dry run works on, with the first of two steps done."""
    early = removed_first(operation, manifest)
    if early:
        kept = {k: v for k, v in manifest["require-dev"].items() if not _matches([k], early)}
        manifest = manifest | {"require-dev": kept}
    return json.dumps(manifest)


def accounts_for(operation: Operation, before: dict[str, Any], after: dict[str, Any]) -> bool:
    """Tell whether composer.json differs only in what the operation's runs write there."""
    named = [*operation.packages] if isinstance(operation, Remove) else []
    named += operation.package_constraints if isinstance(operation, Require) else []

    def rest(manifest: dict[str, Any]) -> dict[str, Any]:
        written = {"require": named, "require-dev": named, "config": ["allow-plugins"]}
        return manifest | {
            key: {k: v for k, v in section(manifest, key).items() if not _matches([k], patterns)}
            for key, patterns in written.items()
        }

    return before != after and rest(before) == rest(after)


def _hits(operation: Operation, manifest: dict[str, Any], key: str) -> list[str]:
    """Return the patterns of a removal that match a package in one list."""
    patterns = operation.packages if isinstance(operation, Remove) else ()
    return [pattern for pattern in patterns if _matches(section(manifest, key), [pattern])]


def newest_version(shown: str) -> str | None:
    """Pick from `show --all --format=json`, which lists the newest first. Stable comes first."""
    # A plugin may print before the JSON.
    found = re.search(r'"versions": \[([^\]]*)\]', shown)
    versions = re.findall(r'"([^"]+)"', found[1]) if found else []
    stable = (version for version in versions if re.fullmatch(r"v?[\d.]+", version))
    return next(stable, versions[0] if versions else None)


def _matches(names: Iterable[str], patterns: Iterable[str]) -> bool:
    folded = [pattern.lower() for pattern in patterns]
    return any(fnmatch.fnmatchcase(name.lower(), pattern) for name in names for pattern in folded)
