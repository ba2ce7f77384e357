"""Which of git's commands and options the tool passes on, and why it refuses the others.

A command that only reads runs with the project read-only, so it may have any option but those that
would get a secret past the filter. A command that changes something has only the options listed.
"""

READING = frozenset(
    {"blame", "check-attr", "check-ignore", "cherry", "describe", "diff", "for-each-ref", "log"}
    | {"ls-files", "ls-tree", "merge-base", "name-rev", "rev-list", "rev-parse", "shortlog"}
    | {"show", "show-branch", "show-ref", "status", "version"}
)
# These commands read under one of these first words, where "" stands for none.
READING_FORMS = {
    "remote": ("", "get-url"),
    "stash": ("list", "show"),
    "submodule": ("status",),
    "worktree": ("list",),
}
# The options that turn `branch` and `tag` into a listing, whatever else follows.
LISTING_OPTIONS = frozenset(
    {"-l", "--list", "-a", "--all", "-r", "--remotes", "--contains", "--no-contains", "--merged"}
    | {"--no-merged", "--points-at", "--show-current", "--format", "--sort", "-v", "-vv", "-av"}
    | {"-avv", "-va", "--verbose"}
)
# With one of these, git prints a file's lines in a form that the filter for secrets cannot follow.
UNFILTERABLE = (
    *("--binary", "--check", "--color", "--color-words", "--contents", "--dst-prefix"),
    *("--ext-diff", "--line-prefix", "--no-index", "--output", "--output-indicator-context"),
    *("--output-indicator-new", "--output-indicator-old", "--relative", "--src-prefix"),
    *("--textconv", "--word-diff", "--word-diff-regex"),
)

# An option that takes a value ends in "=".
_PICKING = "--abort --continue --skip -n --no-commit --no-edit -m= --mainline= -s --signoff"
_TRACKING = "--no-track -q --quiet"
CHANGING = {
    "add": "-A --all -u --update -f --force -N --intent-to-add -n --dry-run -v --verbose "
    "--renormalize",
    "branch": f"-d --delete -m --move {_TRACKING}",
    "cherry-pick": f"{_PICKING} -x --allow-empty",
    "commit": "-m= --message= -a --all -o --only --allow-empty -s --signoff -q --quiet "
    "-n --no-verify --no-edit --no-gpg-sign --fixup=",
    "init": "-b= --initial-branch= -q --quiet",
    "merge": "--abort --continue --ff --ff-only --no-ff --squash --no-commit --no-edit -m= "
    "--message= -q --quiet --stat --no-stat --no-verify",
    "mv": "-f --force -k -n --dry-run -v --verbose",
    "restore": "-S --staged -W --worktree -s= --source= --ours --theirs -q --quiet",
    "revert": _PICKING,
    "rm": "--cached -r -f --force -q --quiet --ignore-unmatch -n --dry-run",
    "stash": "-m= --message= -u --include-untracked -k --keep-index --index -q --quiet",
    "switch": f"-c= --create= -d --detach {_TRACKING}",
    "tag": "-a --annotate -m= --message=",
}

_REWRITES = "would rewrite or drop history. Add a commit instead, or ask the user."
_REMOTE = "talks to a remote, and this tool has no network. Ask the user to run it."
_SETTINGS = "would change git's settings, which only the user may do."
_DISCARDS = 'would throw away uncommitted work. Use "stash", or "restore" with the paths.'
_INTERACTIVE = "needs a person at a terminal. Name whole files instead."
_IDENTITY = "is not available: a commit carries the user's own name, and today's date."
# Why a command, or a command with an option or first word, is refused.
REASONS = {
    **dict.fromkeys(("rebase", "filter-branch", "filter-repo", "replace", "gc"), _REWRITES),
    **dict.fromkeys(("prune", "update-ref", "reflog expire", "reflog delete"), _REWRITES),
    **dict.fromkeys(("commit --amend", "stash drop", "stash clear", "switch -C"), _REWRITES),
    **dict.fromkeys(("branch -D", "branch -M", "branch -f", "branch --force"), _REWRITES),
    **dict.fromkeys(("tag -d", "tag --delete", "tag -f", "tag --force", "checkout -B"), _REWRITES),
    **dict.fromkeys(("clone", "fetch", "pull", "push", "ls-remote", "submodule"), _REMOTE),
    **dict.fromkeys(("remote", "worktree", "sparse-checkout", "branch -u"), _SETTINGS),
    **dict.fromkeys(("branch --set-upstream-to", "switch --track", "switch -t"), _SETTINGS),
    **dict.fromkeys(("switch -f", "switch --force", "switch --discard-changes"), _DISCARDS),
    **dict.fromkeys(("add -p", "add -i", "commit -p", "restore -p", "stash -p"), _INTERACTIVE),
    **dict.fromkeys(("commit --author", "commit --date"), _IDENTITY),
    "reset": 'would move the branch or throw work away. To unstage use "restore --staged", and '
    'to take a commit back use "revert".',
    "config": "is not available: git's settings can hold a token, and only the user may change "
    "them. Commits already carry the user's name.",
    "clean": "is not available. Delete the files by name, so that nothing of the user's goes too.",
    "add --chmod": "is not available. Change the file's own mode, then add it.",
    "symbolic-ref": 'is not available. Use "branch --show-current", or "switch".',
    "grep": 'is not available. Search the files, or use "log -S TEXT" for the history.',
    "cat-file": 'is not available. Use "show REVISION:PATH".',
}
