"""Set one piece aside, put back what it replaced, and tell the model and the operator."""

import contextlib
import logging
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence

from ..._names import upwards
from .._rules.paths import ProtectedPaths
from .._writers.reach import Reach
from .ledger import Ledger
from .mover import Mover
from .verdict import Change
from .versions import Reader, Version
from .work_tree import WorkTree

_ALLOW = "The operator can allow changes with the project setting allow_protected_paths."
_QUIET_SECONDS = 5.0
_log = logging.getLogger("toolcall")


class Remedy:
    """Carries out the verdicts of one guard. `tell` takes each sentence for the model."""

    def __init__(self, paths: ProtectedPaths, ledger: Ledger, tell: Callable[[str], None]) -> None:
        self._root = paths.root
        self._ledger = ledger
        self._tell = tell
        self._reader = Reader(paths.root)
        self._mover = Mover(paths.root)
        self._last_logged = ("", 0.0)

    def set_aside(
        self,
        change: Change,
        tree: WorkTree | None,
        links: Mapping[str, str],
        writers: Sequence[Reach],
    ) -> Version | None:
        """Take a change out of the host's way, and return the version that is accepted instead.

        Args:
            change: What was judged to start a program.
            tree: The repository around it, if that can be trusted.
            links: The links that were there before.
            writers: All that can write now.
        """
        now, source = change.now, change.source
        # If the way to a file is new, or the file is not ours to move, it is the link that goes.
        way = change.new_links or (source.links[-1:] if os.path.isabs(now.real) else ())
        open_links = [p for p, _ in way if not all(s.cannot_change(p) for s in change.suspects)]
        path = (open_links or [p for p, _ in way] or [now.real])[0]
        is_file = path == now.real
        rest = self._harmless_rest(change, tree) if is_file else None
        copy = self._ledger.keep(now) if is_file else None
        found = (
            f"{path} is protected, because the host runs it or takes settings from it. "
            f"While the agent was at work, {source.judge.what} appeared there"
        )
        try:
            moved = self._mover.set_aside(path, now if is_file else None)
        except FileNotFoundError:
            return change.before
        except OSError as error:
            problem = f"{found}. It could not be set aside ({error.strerror or error})."
            self._report(f"{problem} Tell the user to remove it before anything runs it.", problem)
            return now
        left, done = self._put_back(
            change, path, rest, links if change.new_links or is_file else {}
        )
        # The rename is taken for the person's only if no running program could have made it.
        can_rename = is_file and all(r.can_mount for r in writers if r.writer.background)
        when = "" if can_rename else " once no job or container runs"
        said = (
            f"{found}, so it was set aside as {moved}{done}. "
            f"If the user made that change, they can rename it back{when}"
        )
        command = f", or at any time run: mv {shlex.join([str(copy), f'{self._root}/{path}'])}"
        self._report(f"{said}. {_ALLOW}", said + (command if copy else "."))
        return left

    def report_harmless(self, change: Change) -> None:
        """Say that a file changed after its mount was taken away."""
        self._tell(
            f"{change.key} is protected, but changed while it was not read-only, since someone had "
            "replaced it. It starts nothing new, so it stays. Tell the user if a command did that."
        )

    def report_loss(
        self, key: str, before: Version, links: Mapping[str, str], writers: Sequence[Reach]
    ) -> None:
        """Say that a command may have removed what no mount could keep, and keep a copy of it."""
        commands = [r for r in writers if not r.writer.background and not r.writer.git]
        lost = [path for path in upwards(key) if path in links and before.real != key]
        path = lost[-1] if lost else key
        is_open = any(not r.cannot_change(path) and not r.was_read_only(path) for r in commands)
        # Files also leave the guard's sight, as when their folder turns out to hold dependencies.
        is_there = os.path.islink if lost else os.path.lexists
        if not is_open or is_there(f"{self._root}/{path}"):
            return
        if lost:
            said = f"{path}, a protected link to {links[path]}, was removed during the call."
            self._report(f"{said} Tell the user if a command did that.", said)
        elif any(r.is_exposed(path) for r in commands):
            said = f"{path} is protected, but was not read-only, and was removed during the call."
            copy = self._ledger.keep(before)
            self._report(f"{said} Tell the user if a command did that.", f"{said} A copy: {copy}")

    def _harmless_rest(self, change: Change, tree: WorkTree | None) -> bytes | None:
        """Return what is to stand in the file's place, or None for nothing."""
        before, now, judge = change.before, change.now, change.source.judge
        # The bytes of another file must never be copied here: a link may have led to a key.
        earlier = before.data if before and before.real == now.real else None
        entry = tree.entry(now.real) if tree else None
        since_ns = min(reach.started_ns for reach in change.suspects)
        # Git wrote this file for the person, and a program wrote over it before we saw that.
        if (
            tree
            and entry
            and entry.ctime_ns > max(since_ns, before.stamp.ctime_ns if before else 0)
        ):
            tracked = None if self._ledger.is_distrusted(entry.blob) else tree.read_blob(entry.blob)
            if tracked is not None:
                return tracked
        if now.data is None or judge.remove is None or not change.new_pieces:
            return earlier or None
        rest = judge.remove(now.text, change.new_pieces)
        kept = before.pieces(judge) if before else set()
        # Where a piece was changed, not added, the earlier text has it. It has its comments too.
        if earlier and before:
            is_all_that_changed = rest == judge.remove(before.text, set())
            if is_all_that_changed or not rest or judge.find(rest) != kept:
                return earlier
        is_clean = judge.find(rest) <= kept
        return rest.encode(errors="surrogateescape") if rest and is_clean else None

    def _put_back(
        self, change: Change, path: str, rest: bytes | None, links: Mapping[str, str]
    ) -> tuple[Version | None, str]:
        """Fill the place of what was set aside. Return the version there, and words for that."""
        before = change.before
        # If a program is quicker and takes the name again, the next round judges what it wrote.
        with contextlib.suppress(OSError):
            if path in links and not (before and before.real == path):
                self._mover.link(path, links[path])
                return before, ", and the earlier link is back"
            if rest is None and before and before.real == path and before.data:
                rest = before.data
            if rest is not None:
                mode = (before if before and before.real == path else change.now).mode
                left = change.now._replace(real=path, data=rest, mode=mode)
                self._ledger.allow(left)
                self._mover.create(path, rest, mode)
                is_earlier = before and before.data == rest
                words = (
                    "the earlier version is back" if is_earlier else "the rest of the file stays"
                )
                return left._replace(stamp=self._reader.stamp(path) or left.stamp), f", and {words}"
        return before, ""

    def _report(self, to_model: str, to_operator: str) -> None:
        self._tell(to_model)
        # A program that writes the same in a loop must not fill the log.
        last, logged_at = self._last_logged
        if to_operator != last or time.monotonic() > logged_at + _QUIET_SECONDS:
            self._last_logged = to_operator, time.monotonic()
            _log.warning("In %s: %s", self._root, to_operator)
