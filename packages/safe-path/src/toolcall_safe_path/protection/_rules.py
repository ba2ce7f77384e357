"""The names that the host takes orders from, at any depth outside dependencies.

Git's own files are not listed, since its settings say where they are: see `_sites`.
"""

import fnmatch
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from .._names import fold
from ._judges import (
    HOST_COMMAND,
    IDEA_TASKS,
    JSON_COMMANDS,
    MARKDOWN_HOOKS,
    MISE_COMMANDS,
    OPENING_TASKS,
    SCRIPT,
    TOML_COMMANDS,
    YAML_COMMANDS,
    Judge,
)

ALL = "all"
AGENT = "all but Markdown, skills and worktrees"
# By githooks(5).
GIT_HOOKS = (
    "{applypatch-msg,commit-msg,prepare-commit-msg,update,proc-receive,push-to-checkout,"
    "reference-transaction,sendemail-validate,fsmonitor-watchman,p4-*t,"
    "pre-applypatch,pre-commit,pre-merge-commit,pre-rebase,pre-push,pre-receive,pre-auto-gc,"
    "post-applypatch,post-commit,post-checkout,post-merge,post-receive,post-update,post-rewrite,"
    "post-index-change}"
)
# A hook manager's file runs nothing until that manager has a hook in the repository.
MANAGED_HOOKS = SCRIPT._replace(what="a hook manager's commands")


class Rule(NamedTuple):
    """One row of the table. A pattern is in lower case, with `*`, `{a,b}` and spaces for "or".

    Attributes:
        names: The names of the file or folder.
        protects: What cannot be changed: `ALL`, `AGENT`, or the names directly in the folder.
        judges: How each file is read that could start a program, by its path in the folder. The
            first pattern that matches counts, and "" is the file itself.
    """

    names: str
    protects: str
    judges: Mapping[str, Judge]


_LEFTHOOK = "{,.}lefthook{,-local}.{yml,yaml,toml,json,jsonc}"
_MISE = "{,.}mise{,.*}.toml .rtx.toml"
_AGENT_FILES = {
    "{,settings/,agents/,cli-agents/,mcpservers/,hooks/}*.json{,c} hooks/*.hook": JSON_COMMANDS,
    "{,agents/}*.toml": TOML_COMMANDS,
    "{,agents/,assistants/,mcpservers/}*.{yml,yaml}": YAML_COMMANDS,
    "{agents,commands}/{,*/}*.md skills/*/skill.md": MARKDOWN_HOOKS,
    "{hooks,plugin,plugins,tool,tools}/* config.{ts,js}": SCRIPT,
}

# fmt: off
RULES = (
    # Hook managers
    Rule(".husky", ALL, {f"{{,_/}}{GIT_HOOKS} _/h _/husky.sh": MANAGED_HOOKS}),
    Rule(".lefthook{,-local}", ALL, {"*/*": MANAGED_HOOKS}),
    Rule(f"{_LEFTHOOK} .pre-commit-config.{{yaml,yml}} prek.toml", ALL, {"": MANAGED_HOOKS}),
    Rule("captainhook{,.config}.json grumphp{,.dist}.{yml,yaml}{,.dist}", ALL, {"": MANAGED_HOOKS}),
    # Agent hosts
    Rule(".claude .cursor .codex .gemini .qwen .opencode .windsurf", AGENT, _AGENT_FILES),
    Rule(".kiro .amazonq .roo .kilocode .cline .continue", AGENT, _AGENT_FILES),
    Rule(".mcp.json opencode.json{,c} .continuerc.json", ALL, {"": JSON_COMMANDS}),
    Rule(".clinerules", "hooks", {"hooks/*": SCRIPT}),
    Rule(".github", "hooks mcp.json", {"hooks/*.json mcp.json": JSON_COMMANDS}),
    # Editors
    Rule(".vscode", ALL, {"tasks.json": OPENING_TASKS, "{settings,mcp}.json": JSON_COMMANDS}),
    Rule("*.code-workspace", ALL, {"": OPENING_TASKS}),
    Rule(".zed", ALL, {"settings.json": JSON_COMMANDS}),
    Rule(".idea", ALL, {"{startup,workspace,watchertasks}.xml": IDEA_TASKS}),
    Rule(".devcontainer", ALL, {"{,*/}devcontainer.json": HOST_COMMAND}),
    Rule(".devcontainer.json", ALL, {"": HOST_COMMAND}),
    # Shells
    Rule(".envrc", ALL, {"": SCRIPT}),
    Rule(_MISE, ALL, {"": MISE_COMMANDS}),
    Rule("{,.}mise", "config{,.*}.toml conf.d", {"config{,.*}.toml conf.d/*.toml": MISE_COMMANDS}),
    Rule(".config", f"{_LEFTHOOK} {_MISE} mise",
         {_LEFTHOOK: MANAGED_HOOKS, f"{_MISE} mise/{{,conf.d/}}*.toml": MISE_COMMANDS}),
)
# fmt: on


@functools.cache
def spelled_out(patterns: str) -> tuple[str, ...]:
    """Return the plain globs that a pattern of the table stands for."""
    globs = []
    for pattern in patterns.split(" "):
        match = re.search(r"\{([^{}]*)\}", pattern)
        if match is None:
            globs.append(pattern)
        else:
            for choice in match[1].split(","):
                globs += spelled_out(pattern[: match.start()] + choice + pattern[match.end() :])
    return tuple(globs)


@functools.cache
def _compiled(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, spelled_out(patterns))))


def matches(name: str, patterns: str) -> bool:
    """Tell whether a name, in any letter case and Unicode form, fits a pattern of the table."""
    return _compiled(patterns).match(fold(name)) is not None


_PLAIN_NAMES = {name: rule for rule in RULES for name in spelled_out(rule.names) if "*" not in name}
_WILD_ENDINGS = (".toml", ".code-workspace")


def rule_for(name: str) -> Rule | None:
    """Return the rule for a name. This is asked of each name in the tree, so it starts cheaply."""
    folded = fold(name)
    if folded in _PLAIN_NAMES or not folded.endswith(_WILD_ENDINGS):
        return _PLAIN_NAMES.get(folded)
    return next((rule for rule in RULES if matches(folded, rule.names)), None)


def is_instructions(inner: list[str]) -> bool:
    """Tell whether a path in an agent host's folder is one of its ordinary files or folders."""
    is_markdown = fold(inner[-1]).endswith((".md", ".mdc", ".markdown", ".mdx"))
    return is_markdown or matches(inner[0], "worktrees skills rules rules-* steering specs plans")


def protects(rule: Rule, inner: list[str], *, is_folder: bool) -> bool:
    """Tell whether a rule protects a path, given as its names within the rule's file or folder."""
    if rule.protects == ALL:
        return True
    if not inner:
        return False
    if rule.protects == AGENT:
        # Any folder may be meant for instructions, unless it would take the name of a file.
        return not is_instructions(inner) and (not is_folder or "." in inner[-1])
    return matches(inner[0], rule.protects)
