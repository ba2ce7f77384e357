"""What a switch, merge, cherry-pick, revert or returning stash would write, found beforehand.

No commit holds a version of a protected file that the guard has not passed, so git may write one
as a commit has it. But a merge also makes new versions: it combines two edits of one file, and
carries an edit across a rename. A model could compose any hook that way, so both are refused.
"""

from collections.abc import Collection, Iterator, Mapping

from toolcall_spi import InvalidToolCallError

from ._git import Difference, Git
from ._request import Changing
from ._staging import named

# Git takes half of the lines in common for a rename. This is lower, to be on the safe side.
_RENAMES = ("--find-renames=30%", "-l0", "--diff-filter=R")

_Changes = Mapping[str, Difference]


def check_incoming(git: Git, request: Changing) -> list[str]:
    """Return the protected paths that the request brings from commits, from the top.

    Raises:
        InvalidToolCallError: It would change a file outside the root, or make a new version of a
            protected one.
    """
    if request.has("--abort", "--skip"):
        return _protected(git, git.differences("--cached"))
    steps = [*_steps(git, request)]
    is_series = len(steps) > 1 and not request.name.startswith("stash")
    protected = []
    for base, tip in steps:
        theirs = git.differences(base, tip, "--")
        ours = {} if request.name == "switch" else git.differences("--cached", base, "--")
        # In a series, an earlier commit can change a file that is the same on both sides now.
        changed = [path for path in theirs if is_series or theirs[path] != ours.get(path)]
        protected += _protected(git, changed)
        if protected and is_series:
            raise InvalidToolCallError(
                f"That changes the protected {named({*protected})}, so it must take one commit at "
                "a time. If it cannot, ask the user to run it."
            )
        if combined := _combined(git, base, tip, ours, theirs):
            raise InvalidToolCallError(
                f"Git would merge changes into {named(combined)}, which is protected. Nothing was "
                "changed. Ask the user to run this command."
            )
    return protected


def _steps(git: Git, request: Changing) -> Iterator[tuple[str, str]]:
    """Yield each pair of revisions whose difference git will apply.

    A name that git does not know yields nothing, and then the request fails with git's own message.
    """
    names = ["@{-1}" if operand == "-" else operand for operand in request.operands]
    if request.name == "switch":
        for name in names:
            if (tip := git.commit_id(git.branch_ref(name) or name)) and git.commit_id("HEAD"):
                yield "HEAD", tip
    elif request.name == "merge" and not request.has("--continue"):
        for name in names or ["@{upstream}"]:
            for base in git.read("merge-base", "--all", "HEAD", name).stdout.split():
                yield base, name
    elif request.name.startswith("stash"):
        name = names[0] if names else "0"
        stash = f"stash@{{{name}}}" if name.isdigit() else name
        for commit, *parents in _with_parents(git, [stash]):
            # Its parents are the commit that it was made on, the index, and any untracked files.
            yield from ((parents[0], tip) for index in parents[1:2] for tip in (commit, index))
            yield from ((_empty_tree(git), untracked) for untracked in parents[2:3])
    elif names:
        mainline = [value for name, value in request.options if name in ("-m", "--mainline")]
        for commit, *parents in _with_parents(git, names):
            parent = git.commit_id(f"{commit}^{mainline[-1]}") if mainline else None
            for base in [parent] if parent else parents or [_empty_tree(git)]:
                yield (commit, base) if request.name == "revert" else (base, commit)


def _with_parents(git: Git, revisions: list[str]) -> list[list[str]]:
    listed = git.read("rev-list", "--no-walk", "--parents", *revisions, "--").stdout
    return [line.split() for line in listed.splitlines()]


def _empty_tree(git: Git) -> str:
    return git.read("hash-object", "-t", "tree", "--stdin").stdout.strip()


def _protected(git: Git, changed: Collection[str]) -> list[str]:
    """Return the protected ones among changed paths, or raise if one lies outside the root."""
    outside = [*filter(git.is_outside, changed)] if git.is_part else []
    if outside:
        raise InvalidToolCallError(
            f"That would change files outside the project's root: {named(outside)}. Ask the user "
            "to run it. The operator can choose the repository as the root."
        )
    return [*filter(git.is_protected, changed)]


def _combined(git: Git, base: str, tip: str, ours: _Changes, theirs: _Changes) -> list[str]:
    """Return the protected paths at which a merge with the index could give a new version."""
    both = [path for path in theirs if path in ours and ours[path].new != theirs[path].new]
    found = [*filter(git.is_protected, both)]
    for side, revisions in ((theirs, (base, tip)), (ours, ("--cached", base))):
        # One side has edited these files, and this side may have renamed them.
        gone = [path for path in both if side[path].is_deletion]
        new = [p for p, file in side.items() if gone and file.is_addition and git.is_protected(p)]
        if new:
            paths = (f":(top,literal){path}" for path in (*gone, *new))
            found += git.ask("diff", "--name-only", "-z", *_RENAMES, *revisions, "--", *paths)
    return found
