"""Commands that change the repository: what is checked before each, and what follows it."""

import os
import re
from pathlib import Path

import attrs

from toolcall_command_executor import Outcome
from toolcall_safe_path.tree import Mark
from toolcall_spi import InvalidToolCallError

from ._git import Git
from ._incoming import check_incoming
from ._part import narrow_changing
from ._request import WHOLE_TREE, Changing
from ._staging import UNJUDGED, Stage, adds_secret, is_unjudged, named

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_HOOKS = {
    "cherry-pick": ("prepare-commit-msg", "post-commit"),
    "commit": _COMMIT_HOOKS,
    "merge": ("pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-merge"),
    "restore": ("post-checkout",),
    "revert": ("prepare-commit-msg", "post-commit"),
    "switch": ("post-checkout",),
}
_COMMITTING = ("cherry-pick", "commit", "merge", "revert")
# What git says when it cannot rewrite its settings, although it has nothing to change in them.
_NO_SETTINGS = re.compile(r"(?m)^.*(?:config-file failed|config file|\.git/config\b).*\n?")


def change(git: Git, request: Changing, since: Mark) -> Outcome:
    """Run the request, or raise `InvalidToolCallError` if it would be unsafe.

    `since` marks a moment before the guard last judged the project's protected paths.
    """
    if request.name == "init":
        return _init(git, request)
    git.require_repository()
    if request.name == "branch":
        return _branch(git, request)
    if request.name == "tag":
        return git.change(*request.argv)

    request, stage = narrow_changing(git, request), Stage(git)
    outcome = _run(git, request, stage, since)
    now = git.differences("--cached")
    if request.name in ("add", "mv"):
        git.workspace.index.refresh()
        stage.check_added(now, since)
    if request.name in ("add", "restore", "rm"):
        stage.keep_persons(now, request.operands)
    if request.name == "stash push" and (stashed := stage.persons.keys() - now.keys()):
        git.notes.append(
            f"The stash holds what the user had staged: {named(stashed)}. "
            'Bring it back with "stash pop" before you finish.'
        )
    # A stash does not tell whose the staged changes in it were.
    stage.remember(now, returned=now if request.name in ("stash pop", "stash apply") else ())
    if outcome.ok:
        _note_what_was_skipped(git, request)
    _explain(git, outcome)
    return outcome


def _run(git: Git, request: Changing, stage: Stage, since: Mark) -> Outcome:
    if request.has("--abort", "--skip") and stage.persons:
        raise InvalidToolCallError(
            f"That would throw away what the user has staged: {named(stage.persons)}."
        )
    match request.name:
        case "commit":
            return _commit(git, request, stage, since)
        case "restore" if [*request.options] == [("--staged", None)] and request.operands:
            # Unlike `restore`, this also works before the first commit.
            return git.change("reset", "--quiet", "--", *request.operands)
        case "restore":
            # Given a folder of a commit, git would write its files under other paths.
            options = [(name, value and f"{value}^{{commit}}") for name, value in request.options]
            return git.change(*attrs.evolve(request, options=options).argv)
        case "stash push":
            return _stash(git, request)
        case "stash pop" | "stash apply":
            return _unstash(git, request)
        case "switch" | "merge" | "cherry-pick" | "revert":
            return git.change(*request.argv, unprotected=check_incoming(git, request))
    return git.change(*request.argv)


def _init(git: Git, request: Changing) -> Outcome:
    if request.operands not in ([], ["."]):
        raise InvalidToolCallError("git init takes no folder. Send the folder as cwd.")
    if os.path.lexists(git.folder / ".git") or git.is_part:
        raise InvalidToolCallError("This folder is in a git repository already.")
    # The user's template may hold hooks.
    return git.change("init", "--template=", *request.argv[1:])


def _branch(git: Git, request: Changing) -> Outcome:
    renames = request.has("-m", "--move")
    if renames:
        current = git.read("branch", "--show-current").stdout.strip()
        old = request.operands[0] if len(request.operands) > 1 else current
        if any(s.name.startswith("branch.") and s.subsection == old for s in git.repository.active):
            raise InvalidToolCallError(
                f"{old} has an upstream branch in git's settings, which only the user may change."
            )
    outcome = git.change(*request.argv)
    done = renames and "is renamed, but" in outcome.stderr
    if outcome.ok or done:
        git.notes.clear()  # They explain git's complaint, which is taken out.
        return attrs.evolve(outcome, exit_code=0, stderr=_NO_SETTINGS.sub("", outcome.stderr))
    return outcome


def _commit(git: Git, request: Changing, stage: Stage, since: Mark) -> Outcome:
    included = [*stage.before]
    if request.has("-a", "--all") or request.operands:
        # These go from the work tree straight into the commit.
        unstaged = git.differences("--", *request.operands)
        fresh = unstaged
        if request.operands and git.commit_id("HEAD"):
            fresh = git.differences("HEAD", "--", *request.operands)
            included = [*fresh]
        written = [path for path, file in fresh.items() if not file.is_deletion]
        git.workspace.index.refresh()
        for reason, paths in (
            ("it would add a secret", [path for path in written if adds_secret(git, path)]),
            (UNJUDGED, [path for path in written if is_unjudged(git, path, since)]),
            ("the user has staged a part of it", unstaged.keys() & stage.persons),
        ):
            if paths:
                raise InvalidToolCallError(
                    f"{named(paths)} is not committed, because {reason}. Nothing was committed. "
                    'Stage the files that you mean with "add", then commit.'
                )
    theirs = [path for path in included if path in stage.persons]
    if outside := [*filter(git.is_outside, theirs)]:
        raise InvalidToolCallError(
            f"The user has staged {named(outside)}, outside the project's root. Nothing was "
            "committed. Name the paths to commit."
        )
    # A person's "git add ." can take in a secret as easily as a model's.
    secret = [p for p in theirs if not stage.before[p].is_deletion and adds_secret(git, p)]
    if secret:
        raise InvalidToolCallError(
            f"{named(secret)} is staged, and would add a secret. Nothing was committed. "
            'Name the paths to commit, or unstage it with "restore --staged".'
        )
    outcome = git.change(*request.argv)
    if outcome.ok and theirs:
        git.notes.append(f"The commit includes what the user had staged: {named(theirs)}.")
    return outcome


def _stash(git: Git, request: Changing) -> Outcome:
    """Stash all but the protected paths and untracked secrets, which the person needs in place."""
    listing = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    status = git.ask(*listing, "--", *request.operands)
    untracked = request.has("-u", "--include-untracked")
    kind = git.workspace.secrets.kind
    staying = [
        path
        for state, path in ((line[:2], line[3:]) for line in status)
        if (untracked or state != "??")
        and (git.is_protected(path) or (state == "??" and kind(git.from_root(path)) != "ordinary"))
    ]
    if staying:
        git.notes.append(f"Left in place, as protected or secret: {named(staying)}.")
        excluded = (f":(top,exclude,literal){path}" for path in staying)
        request = attrs.evolve(request, operands=[*(request.operands or [WHOLE_TREE]), *excluded])
    return git.change(*request.argv)


def _unstash(git: Git, request: Changing) -> Outcome:
    """Bring a stash back with its staged changes staged, as far as git can."""
    protected = check_incoming(git, request)
    outcome = git.change(*request.with_options("--index").argv, unprotected=protected)
    if not outcome.ok and "without --index" in outcome.stderr and not request.has("--index"):
        git.notes.append(
            "What was staged in the stash conflicts with this commit, and is now unstaged."
        )
        return git.change(*request.argv, unprotected=protected)
    return outcome


def _note_what_was_skipped(git: Git, request: Changing) -> None:
    if request.has("--abort"):
        return
    hooks = git.top / os.path.expanduser(
        git.repository.get("core.hookspath") or os.path.join(git.repository.common, "hooks")
    )
    # Husky installs a stub for every hook, which runs the script one level up if there is one.
    folder, access = (hooks.parent, os.F_OK) if hooks.name == "_" else (hooks, os.X_OK)
    wanted = _HOOKS.get(request.name, ())
    configured = {s.value for s in git.repository.active if s.name == "hook.*.event"}
    skipped = [n for n in wanted if n in configured or os.access(Path(folder, n), access)]
    if skipped:
        git.notes.append(
            f"These hooks were skipped, since no project code runs with the right to change the "
            f"repository: {', '.join(skipped)}. Run their checks yourself."
        )
    if request.name in _COMMITTING and git.repository.is_on("commit.gpgsign"):
        git.notes.append(
            "Commits made here are not signed, since the user's keys are out of reach."
        )


def _explain(git: Git, outcome: Outcome) -> None:
    if "user.useConfigOnly" in outcome.stderr or "Please tell me who you are" in outcome.stderr:
        git.notes.append(
            "Commits carry the user's name. Ask them to set user.name and user.email in git."
        )
    if re.search(r"(?:clean|smudge) filter .* failed", outcome.stderr):
        git.notes.append(
            "That file needs a git filter, and none but Git LFS and git-crypt runs with the right "
            "to change the repository. Leave the file out, or ask the user."
        )
