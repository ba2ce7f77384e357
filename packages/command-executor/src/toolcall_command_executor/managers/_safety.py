"""Refuse a flag or variable that would loosen one of the user's own safety settings."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._errors import InvalidCommandError

# Each setting, in lower case without separators, and how its values rank from loose to strict.
_ON_IS_SAFE = ("false", "true")
_OFF_IS_SAFE = ("true", "false")
_SOURCES = ("all", "root", "none")
_RANKED = {
    **dict.fromkeys(("ignorescripts", "ignoredepscripts", "ignorepnpmfile"), _ON_IS_SAFE),
    **dict.fromkeys(("ignoreextension", "strictallowscripts", "strictdepbuilds"), _ON_IS_SAFE),
    **dict.fromkeys(("blockexoticsubdeps", "enablehardenedmode"), _ON_IS_SAFE),
    **dict.fromkeys(("allowgit", "allowremote", "allowfile", "allowdirectory"), _SOURCES),
    "enablescripts": _OFF_IS_SAFE,
    "trustpolicy": ("off", "no-downgrade"),
}
_AGES = ("minreleaseage", "minimumreleaseage", "npmminimalagegate")
# A setting that replaces another, or makes exceptions to it, and the settings that it undoes.
_UNDOES = {
    "before": ("minreleaseage",),
    "minreleaseage": ("before",),
    "minreleaseageexclude": ("minreleaseage",),
    "minimumreleaseageexclude": ("minimumreleaseage",),
    "npmpreapprovedpackages": ("npmminimalagegate",),
    "timegate": ("npmminimalagegate",),
    "userconfig": ("before", "minreleaseage", "minimumreleaseage", *_RANKED),
}
_GUARDED = {*_RANKED, *_AGES, *_UNDOES}
_SHORTEST_ABBREVIATION = 7  # Shorter starts, such as "ignore", are flags in their own right.
_MANAGER = re.compile(r"\b(?:p?npm|p?npx|yarn|bunx?|corepack)\b")
_SETTING = re.compile(r"""^([\w-]+)[ \t]*[=:][ \t]*["']?([\w.:-]{1,30})""", re.MULTILINE)
_PREFIX = re.compile(r"^(?:--config\.|--|p?npm_config_|yarn_)", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    r"(?<![\w-])(--[\w.-]+|(?:p?npm_config|yarn)_\w+(?==))"
    r"""(?:=["']?([^\s"';&|)]*)|(?=[ \t]+["']?(\w[\w:.-]*)))?""",
    re.IGNORECASE,
)


def guarded_assignments(command_line: str) -> list[tuple[str, str]]:
    """Return the flags and variables that give a package manager a safety setting, with values."""
    found = []
    for command in re.split(r"[;&|\n]", command_line.replace("\\\n", " ")):
        # Another program's flags, and those after `--`, which go to a script, mean something else.
        manager = _MANAGER.search(command)
        own = command.partition(" -- ")[0]
        for match in _ASSIGNMENT.finditer(command):
            name, value, next_word = match.groups()
            key = _normal(name, "")[0]
            if value is None:
                # A switch leaves the next word alone, unless that word is a boolean.
                takes_next = not _is_switch(key) or next_word in _ON_IS_SAFE
                value = next_word if takes_next and next_word else "true"
            is_managers = manager and manager.end() < match.start() < len(own)
            if (is_managers or not name.startswith("-")) and key in _GUARDED:
                found.append((name, value))
    return found


def settings_in(text: str) -> dict[str, str]:
    """Return the one-word settings of a project's INI, YAML or TOML file."""
    return dict(_SETTING.findall(text))


def refuse_loosening(
    assignments: Iterable[tuple[str, str]], users: Iterable[Mapping[str, Any]]
) -> None:
    """Raise `InvalidCommandError` for the first assignment that is looser than a user's setting."""
    settings = [(name, *_normal(name, value)) for table in users for name, value in table.items()]
    for typed, given in assignments:
        key, value = _normal(typed, given)
        for name, own_key, own in settings:
            loosest = _RANKED[own_key][:1] if own_key in _RANKED else ("", "0", "null", "none")
            undoes = own_key in _UNDOES.get(key, ()) and own not in loosest
            if undoes or (own_key == key and _is_looser(key, value, own)):
                raise InvalidCommandError(
                    f"{typed} would loosen the user's own setting {name}={own}, which guards "
                    "against harmful packages. Leave it out, or ask the user to change the setting."
                )


def _is_switch(key: str) -> bool:
    return _RANKED.get(key) in (_ON_IS_SAFE, _OFF_IS_SAFE)


def _normal(name: str, value: object) -> tuple[str, str]:
    """Return a setting's name and value in the one spelling that the tables above use."""
    key, text = _PREFIX.sub("", name).lower(), str(value).lower()
    if key.startswith("no-"):
        key, text = key[3:], "false" if text == "true" else "true"
    key = re.sub("[-_]", "", key.rpartition(".")[2])
    if name.startswith("--") and len(key) >= _SHORTEST_ABBREVIATION:
        # npm accepts the start of a flag for the whole.
        key = min((known for known in _GUARDED if known.startswith(key)), key=len, default=key)
    if _is_switch(key):
        text = {"0": "false", "1": "true"}.get(text, text)
    return key, text


def _is_looser(key: str, value: str, own: str) -> bool:
    if value == own:
        return False
    if key in _RANKED:
        ranks = _RANKED[key]
        return own in ranks and (ranks.index(value) if value in ranks else 0) < ranks.index(own)
    if key in _AGES:
        try:
            return not float(value) >= float(own)
        except ValueError:  # A duration with a unit, or no number at all.
            return own != "0"
    if key == "before":
        is_date = re.match(r"\d{4}-\d\d-\d\d", value) and re.match(r"\d{4}-\d\d-\d\d", own)
        return own != "null" and not (is_date and value < own)
    return False
