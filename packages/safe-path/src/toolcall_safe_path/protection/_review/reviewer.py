"""Compare the files that could start a program with their accepted versions, and act."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from ..._names import beneath, split, upwards
from .._rules.judges import GIT_POINTER, GIT_SETTINGS
from .._rules.paths import ProtectedPaths
from .._rules.sites import Source
from .._writers.reach import Reach
from .._writers.saves import Saves
from .ledger import Ledger
from .remedy import Remedy
from .verdict import Accepted, Change, Evidence, Verdict
from .versions import Reader, Version, is_same
from .work_tree import is_being_cloned

Urgency = Literal["idle", "call", "final"]
"""How long a doubtful file may wait.

- "idle": the watching thread looks. A file gets a moment in which its writer can finish.
- "call": a call starts or ends. Only work that is still going on is waited for.
- "final": a writer has ended, or a caller asks. All is decided.
"""

_SETTLE_SECONDS = 0.1
_WRITING_SECONDS = 2.0
_GIT_SECONDS = 5.0
_COMPOSER_SECONDS = 300.0
_COARSEST_TICK_NS = 2_000_000_000
# A job that goes on writing could keep a review going for ever. The next review takes the rest.
_MAX_ROUNDS = 8
# A write through a hard link that the index does not hold has no event, so these many files,
# nearest the root first, also have their status compared when a writer starts or ends.
_MAX_RECHECKED = 200


class _Doubt(NamedTuple):
    """Since when a file has been waiting for a verdict, and who could have changed it."""

    since: float
    suspects: list[Reach]


class Reviewer:
    """Keeps the accepted versions of one guard. The guard holds its lock around each use.

    Args:
        paths: The protected rule.
        ledger: What the project's guards share.
        accepted: What there was before.
        tell: Takes each sentence for the model.
    """

    def __init__(
        self, paths: ProtectedPaths, ledger: Ledger, accepted: Accepted, tell: Callable[[str], None]
    ) -> None:
        self._paths = paths
        self._catalog = paths.catalog
        self._ledger = ledger
        self._reader = Reader(paths.root)
        self._remedy = Remedy(paths, ledger, tell)
        self._feed = paths.catalog.feed()
        self._doubts: dict[str, _Doubt] = {}
        self._nearest: list[str] | None = None
        self._set_aside_version = -1
        self.accepted = accepted
        self.saves = Saves(paths.root)

    @property
    def is_waiting(self) -> bool:
        """Whether a file still waits for its verdict."""
        return bool(self._doubts)

    def review(
        self,
        writers: Sequence[Reach],
        urgency: Urgency,
        *,
        quick: bool = False,
        recheck: bool = False,
    ) -> None:
        """Accept or set aside what has changed, given all that could write meanwhile."""
        for number in range(_MAX_ROUNDS):
            self.saves.mount_again(writers)
            with self._catalog.lock:
                self._catalog.refresh(quick=quick)
                keys = {*self._feed.keys, *self._doubts, *(self._restamped() if recheck else ())}
                self._feed.keys.clear()
                repositories, self._feed.repositories = self._feed.repositories, set()
                links = dict(self._catalog.links)
            for git_dir in repositories if writers else ():
                self._meet_repository(git_dir, writers)
            try:
                is_done = self._round(keys, writers, urgency, is_last=number == _MAX_ROUNDS - 1)
            except BaseException:
                with self._catalog.lock:
                    self._feed.keys.update(keys)
                raise
            self._mount_set_aside([reach for reach in writers if reach.writer.background])
            if is_done and not any(reach.has_additions for reach in writers):
                break
        # A link that has gone is remembered while programs run, so that it can be put back.
        links = {**self.accepted.links, **links} if writers else links
        if links != self.accepted.links and not self._doubts:
            self.accepted.links, self.accepted.is_saved = links, False

    def _mount_set_aside(self, jobs: Sequence[Reach]) -> None:
        """Keep jobs from what any guard set aside, so that only the person can rename it back."""
        if jobs and self._paths.set_aside.version != self._set_aside_version:
            self._set_aside_version = self._paths.set_aside.version
            for path, reach in itertools.product(self._paths.set_aside.paths(), jobs):
                reach.add(path)

    def _meet_repository(self, git_dir: str, writers: Sequence[Reach]) -> None:
        """Protect a clone that the person is making, so that it can vouch for its own files."""
        root = self._paths.root
        is_empty = not os.path.lexists(f"{root}/{git_dir}/index")
        if is_empty and is_being_cloned(os.path.normpath(f"{root}/{git_dir}/..")):
            for reach in writers:
                reach.add(git_dir)
        elif any(reach.can_forge(git_dir) for reach in writers):
            self._ledger.note_open(git_dir)

    def _restamped(self) -> Iterable[str]:
        files = self.accepted.files
        if self._nearest is None:
            self._nearest = sorted(files, key=lambda key: key.count("/"))[:_MAX_RECHECKED]
        for key in self._nearest:
            if key in files and self._reader.stamp(files[key].real) != files[key].stamp:
                yield key

    def _round(
        self, keys: set[str], writers: Sequence[Reach], urgency: Urgency, *, is_last: bool
    ) -> bool:
        """Go through the changed files once, and return whether another round is not needed."""
        changes, gone = [], {}
        for key in keys:
            before, source = self.accepted.files.get(key), self._source(key)
            now = self._read(source, before) if source else None
            if source and now:
                change = self._compare(key, source, now, writers)
                changes += [change] if change else []
            elif before:
                gone[key] = before
            else:
                self._doubts.pop(key, None)
        # Git's settings come first, since they decide which other files count.
        changes.sort(key=lambda change: (not _is_gits_order(change.source), change.key))
        stamps = {version.stamp for version in gone.values()}
        evidence = Evidence(self._paths, self._ledger, writers, self.accepted, stamps)
        is_done = self._decide(changes, evidence, writers, urgency, is_last=is_last)
        moved = {self.accepted.files[c.key].stamp for c in changes if c.key in self.accepted.files}
        for key, before in gone.items():
            self._doubts.pop(key, None)
            if before.stamp not in moved:
                self._remedy.report_loss(key, before, self.accepted.links, writers)
            self._accept(key, None)
        return is_done

    def _source(self, key: str) -> Source | None:
        source = self._catalog.source(key)
        is_lifted = source and (self._paths.is_lifted(key) or self._paths.is_lifted(source.real))
        return None if is_lifted else source

    def _read(self, source: Source, before: Version | None) -> Version | None:
        # Within one tick of the clock, a file can change again and keep its status.
        if before and before.stamp.ctime_ns < time.time_ns() - _COARSEST_TICK_NS:
            is_unchanged = before.stamp == self._reader.stamp(source.real)
            if is_unchanged and before.real == source.real:
                return before
        return self._reader.read(source.real)

    def _compare(
        self, key: str, source: Source, now: Version, writers: Sequence[Reach]
    ) -> Change | None:
        """Accept a file that no writer could have changed, or else return the change."""
        before = self.accepted.files.get(key)
        new_links = [link for link in source.links if self.accepted.links.get(link[0]) != link[1]]
        # The person who makes a link answers for what it leads to.
        touched = [path for path, _ in new_links] or [now.real]
        has_second_name = bool(before and before.stamp.link_count > 1) or now.stamp.link_count > 1
        suspects = [
            reach
            for reach in writers
            if not all(self._is_safe_from(reach, path) for path in touched)
            or (
                has_second_name
                and reach.writer.confinement == "mounts"
                and not os.path.isabs(now.real)
            )
        ]
        doubt = self._doubts.get(key)
        if doubt:
            suspects = [*{*suspects, *doubt.suspects}]
        replacement = None if new_links else self.saves.replacement(now)
        if suspects and replacement != "saved" and not is_same(before, now):
            self._doubts[key] = _Doubt(doubt.since if doubt else time.monotonic(), suspects)
            stamps = (now.stamp, *(self._reader.stamp(path) for path, _ in new_links))
            made_ns = max(stamp.ctime_ns for stamp in stamps if stamp)
            is_rewritten = replacement == "rewritten"
            return Change(key, source, before, now, made_ns, new_links, suspects, is_rewritten)
        if writers and not is_same(before, now):
            if source.judge is GIT_SETTINGS:
                self.accepted.configured_at = time.monotonic()
            self._keep_read_only(now.real, writers)
        self._accept(key, now)
        return None

    def _is_safe_from(self, reach: Reach, path: str) -> bool:
        return reach.cannot_change(path) and not self.saves.was_exposed(reach, path)

    def _decide(
        self,
        changes: list[Change],
        evidence: Evidence,
        writers: Sequence[Reach],
        urgency: Urgency,
        *,
        is_last: bool,
    ) -> bool:
        is_done = True
        is_unsettled = False  # Some setting of git's was not accepted.
        for change in changes:
            is_young = self._waited(change) < _WRITING_SECONDS
            if is_unsettled and is_young and not (is_last or _is_gits_order(change.source)):
                continue
            verdict = self._weigh(change, evidence, urgency)
            if verdict is Verdict.SET_ASIDE and not is_last and any(r.replaced() for r in writers):
                return False  # This may be a save of the person's that came during the review.
            if verdict is Verdict.SET_ASIDE:
                is_done = False
                with self._ledger.turn():
                    # Another guard may have been quicker, or git may have gone on to the next
                    # commit. But a file that never holds still must not stay for that reason.
                    if is_last or self._reader.stamp(change.now.real) == change.now.stamp:
                        self._set_aside(change, evidence, writers)
            elif verdict is not Verdict.WAIT:
                if verdict is Verdict.PERSONS:
                    self._keep_read_only(change.now.real, writers)
                elif change.was_read_only:
                    self._remedy.report_harmless(change)
                self._accept(change.key, change.now)
                continue
            is_unsettled = is_unsettled or _is_gits_order(change.source)
        return is_done

    def _weigh(self, change: Change, evidence: Evidence, urgency: Urgency) -> Verdict:
        verdict = evidence.weigh(change)
        while (
            verdict is Verdict.WAIT and urgency == "final" and self._waited(change) < _GIT_SECONDS
        ):
            time.sleep(0.02)
            verdict = evidence.weigh(change)
        waited = self._waited(change)
        if verdict is Verdict.WAIT and waited >= _GIT_SECONDS:
            verdict = evidence.weigh(change, waits=False)
        # A file that is being written in place must not take the place of its accepted version.
        is_torn = not change.now.data or change.source.judge.is_broken(change.now.text)
        is_early = urgency != "final" and waited < _WRITING_SECONDS
        if verdict is Verdict.HARMLESS and change.before and is_torn and is_early:
            return Verdict.WAIT
        if verdict is not Verdict.SET_ASIDE:
            return verdict
        if urgency != "final" and self._is_unfinished(change):
            return Verdict.WAIT
        if urgency == "idle" and waited < _SETTLE_SECONDS:
            return Verdict.WAIT
        ends = [reach.writer.ended() if reach.writer.ended else None for reach in change.suspects]
        is_later = all(end is not None and end < change.made_ns for end in ends)
        return Verdict.PERSONS if is_later else verdict

    def _waited(self, change: Change) -> float:
        return time.monotonic() - self._doubts[change.key].since

    def _is_unfinished(self, change: Change) -> bool:
        """Tell whether a file may belong to work that is going on, and that nothing else reads."""
        home = change.source.home
        if home == "." or _is_gits_order(change.source):
            return False
        # A command's own test repositories and downloads often go before it ends.
        if not any(reach.writer.background for reach in change.suspects):
            return True
        # Composer unpacks the packages first, and then writes the record that marks them as such.
        root = self._paths.root
        return self._waited(change) < _COMPOSER_SECONDS and any(
            os.path.isdir(f"{root}/{folder}/composer")
            and os.path.isfile(f"{root}/{split(folder)[0]}/composer.json")
            for folder in upwards(split(home)[0])
            if folder != "."
        )

    def _set_aside(self, change: Change, evidence: Evidence, writers: Sequence[Reach]) -> None:
        tree = evidence.trusted_tree(change.key)
        left = self._remedy.set_aside(change, tree, self.accepted.links, writers)
        self._accept(change.key, left)

    def _accept(self, key: str, version: Version | None) -> None:
        if (key in self.accepted.files) != (version is not None):
            self._nearest = None
        self._doubts.pop(key, None)
        self.accepted.put(key, version)

    def _keep_read_only(self, path: str, writers: Sequence[Reach]) -> None:
        """Have a file of the person's, which is new to the running programs, mounted for them."""
        if os.path.isabs(path) or self._paths.index.role(path) == "git":
            return
        for outer in self._paths.existing():
            if beneath(path, outer):
                for reach in writers:
                    reach.add(outer)


def _is_gits_order(source: Source) -> bool:
    return source.judge is GIT_SETTINGS or source.judge is GIT_POINTER
