"""The files from which the host starts programs, at any depth outside dependencies.

Git's own files are not listed, since its settings say where they are: see `sites`.
"""

import fnmatch
import functools
import re
from typing import Literal, NamedTuple

from ..._names import fold
from . import judges
from .judges import Judge

# Each row says where files are, and how they are read. A pattern is in lower case, with `*` and
# `{a,b}` as in a shell and a space for "or". The first row that fits a file counts.
#
# The first name of a pattern is protected with all that it holds. In the folders that are also
# used for other things, SHARED, it is the second name. In an AGENT's, instructions are left free.
RULES = {
    # Hook managers
    ".husky/{,_/}GIT_HOOK .husky/_/{h,husky.sh} .lefthook{,-local}/*/*": judges.MANAGED_HOOKS,
    "{,.config/}{,.}lefthook{,-local}.{yml,yaml,toml,json,jsonc}": judges.MANAGED_HOOKS,
    ".pre-commit-config.{yaml,yml} prek.toml": judges.MANAGED_HOOKS,
    "captainhook{,.config}.json grumphp{,.dist}.{yml,yaml}{,.dist}": judges.MANAGED_HOOKS,
    # Agent hosts
    ".mcp.json opencode.json{,c} .continuerc.json .github/{mcp,hooks/*}.json": judges.JSON_COMMANDS,
    "AGENT/{,settings/,agents/,cli-agents/,mcpservers/,hooks/}*.json{,c}": judges.JSON_COMMANDS,
    "AGENT/hooks/*.hook": judges.JSON_COMMANDS,
    "AGENT/{,agents/}*.toml": judges.TOML_COMMANDS,
    "AGENT/{,agents/,assistants/,mcpservers/}*.{yml,yaml}": judges.YAML_COMMANDS,
    "AGENT/{agents,commands}/{,*/}*.md AGENT/skills/*/skill.md": judges.MARKDOWN_HOOKS,
    "AGENT/{hooks,plugin{,s},tool{,s}}/* AGENT/config.{ts,js} .clinerules/hooks/*": judges.SCRIPT,
    # Editors
    ".vscode/tasks.json *.code-workspace": judges.OPENING_TASKS,
    ".vscode/{settings,mcp}.json .zed/settings.json": judges.JSON_COMMANDS,
    ".idea/{startup,workspace,watchertasks}.xml": judges.IDEA_TASKS,
    ".devcontainer.json .devcontainer/{,*/}devcontainer.json": judges.HOST_COMMAND,
    # Shells
    ".envrc": judges.SCRIPT,
    "{,.config/}{{,.}mise{,.*},.rtx}.toml .config/mise/{,conf.d/}*.toml": judges.MISE_COMMANDS,
    "{,.}mise/{config{,.*},conf.d/*}.toml": judges.MISE_COMMANDS,
}
SHARED = (".github", ".config", ".clinerules", "mise", ".mise")
AGENT = (
    ".claude .cursor .codex .gemini .qwen .opencode .windsurf .kiro .amazonq .roo .kilocode .cline "
    ".continue"
)
# The names are those of githooks(5).
GIT_HOOK = (
    "{applypatch-msg,commit-msg,prepare-commit-msg,update,proc-receive,push-to-checkout,"
    "reference-transaction,sendemail-validate,fsmonitor-watchman,p4-*t,"
    "pre-applypatch,pre-commit,pre-merge-commit,pre-rebase,pre-push,pre-receive,pre-auto-gc,"
    "post-applypatch,post-commit,post-checkout,post-merge,post-receive,post-update,post-rewrite,"
    "post-index-change}"
)


class Rule(NamedTuple):
    """All that the table says about one name.

    Attributes:
        kind: Whether it is protected "whole", is `SHARED`, or is an `AGENT`'s folder.
        files: The judge for each glob of a path within it. The glob "" is the name itself.
    """

    kind: Literal["whole", "shared", "agent"]
    files: dict[str, Judge]

    def protects(self, inner: list[str], *, is_folder: bool) -> bool:
        """Tell whether a path is protected, given as the names that follow the rule's own."""
        if self.kind == "whole":
            return True
        if not inner:
            return False
        if self.kind == "agent":
            # Any folder may be meant for instructions, unless it would take the name of a file.
            return not is_instructions(inner) and (not is_folder or "." in inner[-1])
        return any(matches(inner[0], glob.partition("/")[0]) for glob in self.files)


def rule_for(name: str) -> Rule | None:
    """Return the rule for a name. This is asked of each name in the tree, so it starts cheaply."""
    folded = fold(name)
    if folded in BY_NAME or not folded.endswith(_WILD_ENDINGS):
        return BY_NAME.get(folded)
    return next((BY_NAME[glob] for glob in _WILD_NAMES if matches(folded, glob)), None)


def is_instructions(inner: list[str]) -> bool:
    """Tell whether a path in an agent host's folder is one of its ordinary files or folders."""
    is_markdown = fold(inner[-1]).endswith((".md", ".mdc", ".markdown", ".mdx"))
    return is_markdown or matches(inner[0], "worktrees skills rules rules-* steering specs plans")


def matches(name: str, patterns: str) -> bool:
    """Tell whether a name, in any letter case and Unicode form, fits a pattern."""
    return _compiled(patterns).match(fold(name)) is not None


def globs_of(patterns: str) -> list[str]:
    """Return the plain globs that a pattern stands for."""
    globs = []
    for pattern in patterns.replace("GIT_HOOK", GIT_HOOK).split(" "):
        match = re.search(r"\{([^{}]*)\}", pattern)
        if match is None:
            globs.append(pattern)
        else:
            for choice in match[1].split(","):
                globs += globs_of(pattern[: match.start()] + choice + pattern[match.end() :])
    return globs


@functools.cache
def _compiled(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs_of(patterns))))


def _by_name() -> dict[str, Rule]:
    rules = {"AGENT": Rule("agent", {})}
    for patterns, judge in RULES.items():
        for glob in globs_of(patterns):
            name, _, inner = glob.partition("/")
            rule = rules.setdefault(name, Rule("shared" if name in SHARED else "whole", {}))
            rule.files.setdefault(inner, judge)
    return dict.fromkeys(AGENT.split(), rules.pop("AGENT")) | rules


BY_NAME = _by_name()
_WILD_NAMES = [name for name in BY_NAME if "*" in name]
_WILD_ENDINGS = tuple(name.rpartition("*")[2] for name in _WILD_NAMES)
