"""Compare the files that could start a program with their accepted versions, and act."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence

from ..._names import beneath
from .._rules.judges import GIT_SETTINGS
from .._rules.paths import ProtectedPaths
from .._rules.sites import Link, Source
from .._writers.reach import Reach
from .._writers.saves import Saves
from .ledger import Ledger
from .patience import WRITING_SECONDS, Urgency, weigh_patiently
from .remedy import Remedy
from .verdict import Accepted, Change, Evidence, Verdict
from .versions import Reader, Version, is_same
from .work_tree import is_being_cloned

_COARSEST_TICK_NS = 2_000_000_000
# A job that goes on writing could keep a review going for ever. The next review takes the rest.
_MAX_ROUNDS = 8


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
        self._doubts: dict[str, Change] = {}  # The changes that wait for their verdict.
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
        """Accept or set aside what has changed, given all that could write meanwhile.

        Args:
            quick: Is passed on to the index.
            recheck: Also compare the status of every accepted file. A program can make a hard
                link in a dependency folder and write through it, and the index has no event.
        """
        for number in range(_MAX_ROUNDS):
            self.saves.mount_again(writers)
            with self._catalog.lock:
                self._catalog.refresh(quick=quick)
                keys = {*self._feed.keys, *self._doubts, *self._restamped(every=recheck)}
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

    def _restamped(self, *, every: bool) -> Iterable[str]:
        """Return the accepted files with a new status: of all, or of those with two names."""
        return [
            key
            for key, version in self.accepted.files.items()
            if (every or version.stamp.link_count > 1) and not self._reader.is_current(version)
        ]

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
        changes.sort(key=lambda change: (not change.source.steers_git, change.key))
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
        is_old = before and before.stamp.ctime_ns < time.time_ns() - _COARSEST_TICK_NS
        if before and is_old and before.real == source.real and self._reader.is_current(before):
            return before
        return self._reader.read(source.real)

    def _compare(
        self, key: str, source: Source, now: Version, writers: Sequence[Reach]
    ) -> Change | None:
        """Accept a file that no writer could have changed, or else return the change."""
        before = self.accepted.files.get(key)
        new_links = [link for link in source.links if self.accepted.links.get(link[0]) != link[1]]
        if is_same(before, now):
            self._accept(key, now)
            return None
        suspects = self._suspects(key, now, new_links, writers)
        was_mounted = all(r.was_read_only(now.real) or r.had_mounted(now.real) for r in suspects)
        replacement = self.saves.replacement(now.real) if was_mounted and not new_links else None
        if not suspects or replacement == "saved":
            if writers and source.judge is GIT_SETTINGS:
                self.accepted.configured_at = time.monotonic()
            self._keep_read_only(now.real, writers)
            self._accept(key, now)
            return None
        stamps = (now.stamp, *(self._reader.stamp(path) for path, _ in new_links))
        self._doubts[key] = Change(
            key,
            source,
            before,
            now,
            made_ns=max(stamp.ctime_ns for stamp in stamps if stamp),
            new_links=new_links,
            suspects=suspects,
            is_rewritten=replacement == "rewritten",
            since=self._doubts[key].since if key in self._doubts else time.monotonic(),
        )
        return self._doubts[key]

    def _suspects(
        self, key: str, now: Version, new_links: Sequence[Link], writers: Sequence[Reach]
    ) -> list[Reach]:
        """Return the writers that could have changed a file since its last verdict."""
        # The person who makes a link answers for what it leads to.
        touched = [path for path, _ in new_links] or [now.real]
        versions = (now, self.accepted.files.get(key, now))
        # A second hard link is a way around a mount.
        has_second_name = any(version.stamp.link_count > 1 for version in versions)

        def could_change(reach: Reach) -> bool:
            is_bypassed = has_second_name and reach.writer.confinement == "mounts"
            return (is_bypassed and not os.path.isabs(now.real)) or any(
                self.saves.was_exposed(reach, path) or not reach.cannot_change(path)
                for path in touched
            )

        earlier = self._doubts[key].suspects if key in self._doubts else ()
        return [*{*earlier, *filter(could_change, writers)}]

    def _decide(
        self,
        changes: list[Change],
        evidence: Evidence,
        writers: Sequence[Reach],
        urgency: Urgency,
        *,
        is_last: bool,
    ) -> bool:
        """Act on each change, and return whether another round is not needed."""
        is_done = True
        is_unsettled = False  # Some setting of git's was not accepted.
        for change in changes:
            is_young = change.waited < WRITING_SECONDS
            if is_unsettled and is_young and not (is_last or change.source.steers_git):
                continue
            verdict = weigh_patiently(self._paths.root, change, evidence, urgency)
            if verdict is Verdict.SET_ASIDE and not is_last and any(r.replaced() for r in writers):
                return False  # This may be a save of the person's that came during the review.
            if verdict is Verdict.SET_ASIDE:
                is_done = False
                with self._ledger.turn():
                    # Another guard may have been quicker, or git may have gone on to the next
                    # commit. But a file that never holds still must not stay for that reason.
                    if is_last or self._reader.is_current(change.now):
                        self._set_aside(change, evidence, writers)
            elif verdict is not Verdict.WAIT:
                if verdict is Verdict.PERSONS:
                    self._keep_read_only(change.now.real, writers)
                elif change.was_read_only:
                    self._remedy.report_harmless(change)
                self._accept(change.key, change.now)
                continue
            is_unsettled = is_unsettled or change.source.steers_git
        return is_done

    def _set_aside(self, change: Change, evidence: Evidence, writers: Sequence[Reach]) -> None:
        tree = evidence.trusted_tree(change.key)
        left = self._remedy.set_aside(change, tree, self.accepted.links, writers)
        self._accept(change.key, left)

    def _accept(self, key: str, version: Version | None) -> None:
        if version:
            self.saves.forget(version.real, lambda: self._reader.is_current(version))
        self._doubts.pop(key, None)
        self.accepted.put(key, version)

    def _keep_read_only(self, path: str, writers: Sequence[Reach]) -> None:
        """Have a file of the person's, which is new to the running programs, mounted for them."""
        if not writers or os.path.isabs(path) or self._paths.index.role(path) == "git":
            return
        for outer in self._paths.existing():
            if beneath(path, outer):
                for reach in writers:
                    reach.add(outer)
