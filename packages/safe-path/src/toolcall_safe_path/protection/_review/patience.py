"""Put off a verdict while a file may be part of work that is not finished."""

import os
import time
from typing import Literal

from ..._names import split, upwards
from .verdict import Change, Evidence, Verdict

Urgency = Literal["idle", "call", "final"]
"""How long a doubtful file may wait.

- "idle": the watching thread looks. A file gets a moment in which its writer can finish.
- "call": a call starts or ends. Only work that is still going on is waited for.
- "final": a writer has ended, or a caller asks. All is decided.
"""

WRITING_SECONDS = 2.0
_SETTLE_SECONDS = 0.1
# A large checkout takes this long. Past it, git's lock is taken to be left over from a crash.
_GIT_SECONDS = 30.0
_COMPOSER_SECONDS = 300.0


def weigh_patiently(root: str, change: Change, evidence: Evidence, urgency: Urgency) -> Verdict:
    """Return the verdict on a change, or `WAIT` if a later review is to decide.

    A "final" review has no later one, so it blocks while the person's git is at work.
    """
    while True:
        verdict = evidence.weigh(change, patience=_GIT_SECONDS)
        if verdict is not Verdict.WAIT or urgency != "final":
            break
        time.sleep(0.02)
    if urgency != "final" and _is_too_early(root, change, verdict, urgency):
        return Verdict.WAIT
    if verdict is Verdict.SET_ASIDE and _came_after_its_suspects(change):
        return Verdict.PERSONS
    return verdict


def _is_too_early(root: str, change: Change, verdict: Verdict, urgency: Urgency) -> bool:
    if verdict is Verdict.HARMLESS:
        # A file that is being written in place must not take the place of its accepted version.
        is_torn = not change.now.data or change.source.judge.is_broken(change.now.text)
        return bool(change.before) and is_torn and change.waited < WRITING_SECONDS
    is_settling = urgency == "idle" and change.waited < _SETTLE_SECONDS
    return verdict is Verdict.SET_ASIDE and (is_settling or _is_unfinished(root, change))


def _is_unfinished(root: str, change: Change) -> bool:
    """Tell whether a file may belong to work that is going on, and that nothing else reads."""
    home = change.source.home
    if home == "." or change.source.steers_git:
        return False
    # A command's own test repositories and downloads often go before it ends.
    if not any(reach.writer.background for reach in change.suspects):
        return True
    # Composer unpacks the packages first, and then writes the record that marks them as such.
    return change.waited < _COMPOSER_SECONDS and any(
        os.path.isdir(f"{root}/{folder}/composer")
        and os.path.isfile(f"{root}/{split(folder)[0]}/composer.json")
        for folder in upwards(split(home)[0])
        if folder != "."
    )


def _came_after_its_suspects(change: Change) -> bool:
    """Tell whether all who could have made a change are containers that had ended by then."""
    ends = (reach.writer.ended() if reach.writer.ended else None for reach in change.suspects)
    return all(end is not None and end < change.made_ns for end in ends)
