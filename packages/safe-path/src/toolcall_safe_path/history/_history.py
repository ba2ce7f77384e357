"""What was done to a project, and the way back."""

import contextlib
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from .._errors import LockError
from .._lock import LiveFile
from .._report import Report
from .._root import Root
from . import _format1
from ._activities import Activities, Activity
from ._disk import Reader
from ._journal import Journal
from ._plan import UndoRules
from ._recording import Recording
from ._records import (
    Change,
    Loss,
    Step,
    Version,
    name_losses,
    name_some,
    net_steps,
    outline,
    same_content,
)
from ._retention import clear_abandoned, note_owner, oversized_changes, prune
from ._selection import UndoError, find_change
from ._settings import UndoPolicy
from ._store import DATABASE, folder_of_store, store_of
from ._undo import Undone, UndoRequest, undo

_DEFAULT_POLICY = UndoPolicy()


class History:
    """The changes of one project, kept in the user's state folder for any later process.

    Any thread may call. Nothing is opened before the first use, and `close` lets go of it.
    """

    def __init__(self, root: Root, policy: UndoPolicy = _DEFAULT_POLICY) -> None:
        self.policy = policy
        self._root = root
        self._store = store_of(root.path)
        self._journal = Journal(self._store)
        self._activities = Activities(root, self._journal, policy)
        self._jobs: set[BackgroundWork] = set()
        self._has_tidied = False

    # Recording

    @contextlib.contextmanager
    def around(self, report: Report) -> Iterator[None]:
        """Record what changes during the block, and put `changes` and `notes` in the report.

        If the history cannot be kept, the block still runs, and a note says so.

        Raises:
            LockError: The call was cancelled before the block, as during the first copy.
        """
        live = self._begin(report) if self.policy.undo else None
        try:
            yield
        finally:
            if live:
                self._end(live, report)

    def background(self, summary: str) -> BackgroundWork:
        """Note that a job or a container can change files between calls, until it is closed."""
        live = None
        if self.policy.undo:
            # Each call already says so if the store cannot be used.
            with contextlib.suppress(OSError), self._opened():
                live = self._activities.begin("", summary, is_job=True)
        job = BackgroundWork(live, self._end_job)
        self._jobs.add(job)
        return job

    @contextlib.contextmanager
    def recording(
        self,
        tool: str,
        summary: str,
        *,
        permanent: bool = False,
        cancelled: Callable[[], bool] | None = None,
    ) -> Iterator[Recording]:
        """Record one change whose paths the caller knows. Hold the root's lock around it.

        What cannot be kept is refused with `NotKeptError`, unless `permanent` is set.
        """
        with contextlib.ExitStack() as stack:
            is_open = False

            def open_store() -> None:
                # Only now, so that a call which is refused costs nothing.
                nonlocal is_open
                if not is_open:
                    stack.enter_context(self._opened(30, cancelled))
                    is_open = True
                    self._activities.catch_up()
                    stack.callback(lambda: self._finish(recording.change, recording.touched))

            recording = Recording(
                self._root,
                self._journal,
                self.policy,
                open_store=open_store,
                begin_change=lambda: self._journal.begin(tool, summary),
                permanent=permanent,
            )
            yield recording

    # Going back

    def undo(
        self,
        change: int | None = None,
        path: str | None = None,
        *,
        skip_changed: bool = False,
        tool: str = "undo",
        rules: UndoRules | None = None,
        cancelled: Callable[[], bool] | None = None,
    ) -> Undone:
        """Take back a change, or its part at and beneath a path. All is checked before any write.

        Args:
            change: The id. Without one it is the latest change of the path, or of any path.
            path: A file or a folder; for a move, either path.
            skip_changed: Leave the files that have changed since, instead of refusing.
            tool: The name under which the undo is itself recorded.
            rules: Stricter views of the root to obey.
            cancelled: Ends the wait for other changes.

        Raises:
            UndoError: There is no such change, it was not kept, or files have changed since.
            OSError: A rule refuses, or the disk fails. An undo that stopped can be run again.
        """
        self._require_on()
        root = self._root
        request = UndoRequest(
            change, path, skip_changed, tool, rules or UndoRules(root, root, root)
        )
        with root.batch(cancelled, self._paths_of(request)), self._opened(30, cancelled):
            self._activities.catch_up()
            undone, touched = undo(root, self._journal, request, self.policy.undo_max_bytes)
            # An undo prunes nothing. It would drop the very changes that are next in line, and
            # the person's `toolcall undo` may not have the server's settings.
            with contextlib.suppress(OSError):
                self._activities.catch_up(touched)
            return undone

    # Asking

    def changes(self, limit: int = 20) -> list[Change]:
        """Return the latest changes, newest first."""
        self._require_on()
        with self._opened():
            self._activities.catch_up()
            return self._journal.changes(limit)

    def change(self, number: int) -> Change:
        """Return one change, or raise `UndoError`."""
        self._require_on()
        with self._opened():
            return find_change(self._journal, number)

    def steps(self, change: int) -> list[Step]:
        """Return what a change did to each path, sorted by path.

        A folder that came or went with its contents is left out.
        """
        with self._opened():
            return net_steps(self._journal.steps(change))

    def versions(self, wanted: Callable[[str], bool]) -> list[tuple[str, Version]]:
        """Return each version on record of the paths that pass a test, with its path."""
        if not self.policy.undo:
            return []
        with self._opened():
            paths = filter(wanted, self._journal.paths())
            steps = [step for path in paths for step in self._journal.steps_at(path)]
        return [*{(s.path, version) for s in steps for version in (s.before, s.after) if version}]

    def read(self, version: Version) -> bytes | None:
        """Return a file's bytes or a link's target, unmasked, or None if that was not kept."""
        with self._opened():
            contents = self._journal.contents
            return b"".join(contents.read(version.digest)) if contents.has(version.digest) else None

    def is_agents_own(self, path: str) -> bool:
        """Tell whether a call made the file at a resolved path, and only calls changed it."""
        if not self.policy.undo:
            return False
        with self._opened(), self._store.transaction():
            with Reader(self._root, self._journal.contents) as reader:
                status = reader.status(path)
                if status is None or not stat.S_ISREG(status.st_mode):
                    return False
                now = reader.keep(path, status, self.policy.undo_max_bytes)
            self._journal.contents.release([now.digest])
            expected = now
            for step in self._journal.steps_at(path):
                change = find_change(self._journal, step.change)
                if step.undone or change.undoes:
                    continue
                if step.destination:
                    return same_content(step.before, expected)  # A template got a secret's name.
                if change.possibly_the_persons or not same_content(step.after, expected):
                    return False
                if step.before is None:
                    return True
                expected = step.before
            return False

    def close(self) -> None:
        """Record what jobs have changed since the last call, and let go of the store."""
        for job in [*self._jobs]:
            job.close()
        self._store.close()

    @contextlib.contextmanager
    def _opened(
        self, timeout: float = 600, cancelled: Callable[[], bool] | None = None
    ) -> Iterator[None]:
        with self._store.locked(timeout, cancelled):
            _format1.import_changes(self._root, self._journal)
            yield

    def _require_on(self) -> None:
        if not self.policy.undo:
            advice = "The operator can turn it on with the project setting undo."
            raise UndoError("nothing_to_undo", f"Undo is turned off. {advice}")

    def _paths_of(self, request: UndoRequest) -> list[str]:
        """Return the paths that an undo would touch now, to wait for those that are reserved."""
        if request.path is not None:
            return [self._root.relative(request.path, follow=False)]
        with self._opened():
            self._activities.catch_up()
            steps = self._journal.steps(find_change(self._journal, request.change).id)
        return [path for step in steps for path in (step.path, step.destination) if path]

    def _begin(self, report: Report) -> LiveFile | None:
        try:
            with self._opened(cancelled=report.cancelled):
                live = self._activities.begin(
                    report.tool,
                    report.summary,
                    cancelled=report.cancelled,
                    progress=report.progress,
                )
                with contextlib.suppress(OSError):
                    report.notes += self._notes_on_jobs()
                return live
        except OSError as error:
            if isinstance(error, LockError) and report.cancelled and report.cancelled():
                raise
            report.notes.append(f"What this call changed cannot be undone. {_reason(error)}")
            return None

    def _end(self, live: LiveFile, report: Report) -> None:
        try:
            with contextlib.closing(live), self._opened():
                activity = self._activities.end(live, report.progress)
                if activity:
                    self._fill_in(report, activity)
                else:
                    report.notes.append(
                        "What this call changed cannot be undone: the history was removed."
                    )
                self._finish(None, [])
        except OSError as error:
            report.notes.append(
                f"What this call changed could not be recorded yet. {_reason(error)} "
                "The earlier versions are kept, and the next call tries again."
            )

    def _end_job(self, job: BackgroundWork, live: LiveFile | None) -> None:
        self._jobs.discard(job)
        if live:
            # On a failure the job counts as interrupted, and the next call records its work.
            with contextlib.closing(live), contextlib.suppress(OSError), self._opened():
                self._activities.end(live)

    def _finish(self, change: int | None, touched: list[str]) -> None:
        """Tidy up after a change. It has been made, so a failure here is no failure of it."""
        with contextlib.suppress(OSError):
            if change:
                self._journal.drop_if_empty(change)
            if touched:
                self._activities.catch_up(touched)
            prune(self._journal, self.policy)
            if not self._has_tidied:
                self._has_tidied = True
                note_owner(self._store, self._root.path, self.policy)
                clear_abandoned(self._store.folder)

    def _fill_in(self, report: Report, call: Activity) -> None:
        steps = self._journal.steps(call.change) if call.change else []
        if call.change and steps:
            report.changes = outline(call.change, steps)
        losses = [
            (step.path, step.before.loss)
            for step in steps
            if step.before and step.before.loss and not same_content(step.before, step.after)
            if not step.rebuildable or (step.before.loss is Loss.LOG and step.after is None)
        ]
        if losses:
            report.notes.append(f"Undo cannot bring back {name_losses(losses)}.")
        if call.change and call.change in oversized_changes(self._store, self.policy, call.change):
            report.notes.append(
                "This change is larger than the project setting undo_max_total_bytes, so it can "
                "be undone only until the next one is made."
            )
        if call.shared:
            report.notes.append(
                "Another call ran at the same time, so "
                + (
                    "some of these changes may be its work."
                    if call.shared == call.change
                    else f"some of this call's work may be listed under change {call.shared}."
                )
            )

    def _notes_on_jobs(self) -> Iterator[str]:
        unreported, self._activities.unreported = self._activities.unreported, []
        for change in unreported:
            paths = [s.path for s in net_steps(self._journal.steps(change)) if not s.rebuildable]
            if paths:
                yield (
                    f"Between calls, a job, a container or the person changed "
                    f"{name_some(paths, 5)} (change {change})."
                )


def has_history(folder: Path) -> bool:
    """Tell whether any change is on record for a resolved folder, without making a store."""
    if _format1.old_snapshots(folder, "undo"):
        return True
    if not (folder_of_store(folder) / DATABASE).exists():
        return False
    with contextlib.closing(store_of(folder)) as store, store.locked():
        return bool(Journal(store).changes(1))


class BackgroundWork:
    """Something that can change files between calls, from `History.background`."""

    def __init__(
        self, live: LiveFile | None, end: Callable[[BackgroundWork, LiveFile | None], None]
    ) -> None:
        self._live = live
        self._end = end
        self._lock = threading.Lock()

    def close(self) -> None:
        """Record what it changed last. Any thread may call this, any number of times."""
        with self._lock:
            live, self._live = self._live, None
        self._end(self, live)


def _reason(error: OSError) -> str:
    # The system's own errors may name a path of the host.
    return f"{error.strerror}." if error.strerror else str(error)
