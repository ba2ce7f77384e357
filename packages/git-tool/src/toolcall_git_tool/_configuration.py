"""The settings that git runs under: the user's harmless ones, and none that starts a program."""

import os
import re
from collections.abc import Iterable

from toolcall_safe_path.tree import Repository

# The sandbox hides the user's own files of settings, so these are handed over one by one.
_CARRIED = re.compile(
    r"(?:user|author|committer)\.(?:name|email) | init\.defaultbranch | i18n\.commitencoding"
    r"| core\.(?:autocrlf|eol|safecrlf|precomposeunicode|longpaths|commentchar)"
    r"| merge\.(?:conflictstyle|ff|log) | diff\.(?:algorithm|renames|renamelimit)",
    re.VERBOSE,
)
_IDENTITY_VARIABLES = re.compile(r"GIT_(?:AUTHOR|COMMITTER)_(?:NAME|EMAIL)")
# Leaving one of these filters out would commit a large file whole, or a secret one in the clear.
_TRUSTED_FILTER = re.compile(r""""?(?P<program>[\w/.-]*git-(?:lfs|crypt))"?(?: [\w-]+| %f)+""")

_ALWAYS = {
    "safe.directory": "*",
    "user.useConfigOnly": "true",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "protocol.allow": "never",
    "log.showSignature": "false",
    # The filter for secret files relies on the usual form of a patch.
    "diff.relative": "false",
    "diff.suppressBlankEmpty": "false",
    **dict.fromkeys(("color.ui", "color.diff", "color.status", "color.branch"), "false"),
}
_WHEN_CHANGING = {
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
    # A new file would follow its renamed folder, perhaps to a protected path.
    "merge.directoryRenames": "false",
    # An upstream branch is a setting.
    "branch.autoSetupMerge": "false",
    **dict.fromkeys(("commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated"), "false"),
    **dict.fromkeys(("commit.verbose", "merge.verifySignatures", "merge.autoStash"), "false"),
    **dict.fromkeys(("gpg.program", "gpg.x509.program", "gpg.ssh.program"), "false"),
    "gpg.ssh.defaultKeyCommand": "false",
}
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_EDITOR": ":",  # Git knows this one, and starts nothing for it.
    "LC_ALL": "C",
}


def for_reading(repository: Repository) -> dict[str, str]:
    """Return the settings of a run that can write nothing, in which filters may therefore run."""
    # To compare a file, Git LFS stores it. Here that goes to the run's own home folder.
    return _common(repository) | {"lfs.storage": "~/lfs"}


def _common(repository: Repository) -> dict[str, str]:
    carried = {
        _key(setting.name, setting.subsection): setting.value
        for setting in repository.active
        if _CARRIED.fullmatch(setting.name) or setting.name.startswith("filter.*.")
    }
    return carried | _ALWAYS


def for_changing(
    repository: Repository, submodules: Iterable[Repository], root: str
) -> dict[str, str]:
    """Return the settings of a run that writes to the repository, and so may start no program.

    Git looks into submodules, under their own settings, to see whether they have changes.
    """
    settings = _common(repository) | _WHEN_CHANGING
    for name, driver, command, _ in (s for r in (repository, *submodules) for s in r.settings):
        if name in ("filter.*.clean", "filter.*.smudge", "filter.*.process"):
            if command and not _is_trusted_filter(command, root):
                # Git then fails on a file that needs the filter, and does not store it unfiltered.
                settings |= {_key(name, driver): "", _key("filter.*.required", driver): "true"}
        elif name == "merge.*.driver" and command != "true":
            settings[_key(name, driver)] = "false"  # Git then reports a conflict.
        elif name in ("diff.*.textconv", "diff.*.command"):
            settings[_key(name, driver)] = "false"
        elif name == "hook.*.command":
            settings[_key("hook.*.enabled", driver)] = "false"
    return settings


def as_arguments(settings: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the options and variables that give git these settings, above all of its files."""
    # Unlike -c, this option takes a key that holds "=". A git that lacks it refuses to run.
    options = [f"--config-env={key}=SETTING_{number}" for number, key in enumerate(settings)]
    values = {f"SETTING_{number}": value for number, value in enumerate(settings.values())}
    identity = {
        name: os.environ[name] for name in filter(_IDENTITY_VARIABLES.fullmatch, os.environ)
    }
    return options, values | identity | _ENVIRONMENT


def _key(name: str, subsection: str | None) -> str:
    return name if subsection is None else name.replace("*", subsection)


def _is_trusted_filter(command: str, root: str) -> bool:
    match = _TRUSTED_FILTER.fullmatch(command)
    if match is None:
        return False
    program = match["program"]
    # The sandbox's PATH holds no folder of the project.
    return "/" not in program or (
        os.path.isabs(program) and not f"{os.path.realpath(program)}/".startswith(f"{root}/")
    )
