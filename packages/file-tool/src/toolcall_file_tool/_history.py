"""Run the items of a call that changes files: under the lock, and on record for undo."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from toolcall_safe_path import Report
from toolcall_safe_path.history import NotKeptError, Recording, UndoPolicy
from toolcall_spi import Context, Project

from ._paths import understand
from ._results import RefusalError, Result, each, explain, failure
from ._scope import Scope

PERMANENT = "Go ahead even if too large to undo."
_NAMED_PATHS = 5


def hidden_without_undo(project: Project) -> list[str]:
    """Return the parameters that mean nothing if the operator has turned undo off."""
    return [] if project[UndoPolicy].undo else ["permanent"]


class Recorder:
    """Records the parts of one call. Make each in the `with` block of its method.

    Paths are resolved. A block yields fields for the item's result. What cannot be kept for
    undo is refused with a `RefusalError` before the block, unless the call said `permanent`.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def write(
        self, path: str, data: bytes, *, append: bool, made: list[str]
    ) -> contextlib.AbstractContextManager[Result]:
        """Record a write of these bytes, for which the folders in `made` are made."""
        return _as_fields(self._recording.write(path, data, append=append, made=made))

    def delete(self, path: str) -> contextlib.AbstractContextManager[Result]:
        return _as_fields(self._recording.delete(path))

    def move(
        self, source: str, destination: str, made: list[str]
    ) -> contextlib.AbstractContextManager[Result]:
        return _as_fields(self._recording.move(source, destination, made), can_be_permanent=False)


def change(
    scope: Scope,
    jobs: Sequence[tuple[str, Callable[[Recorder], Result]]],
    context: Context,
    *,
    permanent: bool = False,
    destinations: Sequence[str] = (),
) -> list[Result]:
    """Run one job for each path, as one change, and return a result for each.

    It waits once for the lock, and for any slow work that has reserved one of the paths.
    """
    paths = [*(path for path, _ in jobs), *destinations]
    summary = (" to " if destinations else ", ").join(paths[:_NAMED_PATHS])
    summary += f" and {len(paths) - _NAMED_PATHS} more" if paths[_NAMED_PATHS:] else ""
    report = Report(scope.name, summary)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(scope.root.batch(context.cancelled, _resolved(scope, paths)))
            # An agent host's Markdown can be written, unless it comes to hold a hook.
            stack.enter_context(scope.workspace.guard.around(report))
        except OSError as error:
            return [failure(path, error) for path, _ in jobs]
        recording = scope.workspace.history.recording(
            scope.name, summary, permanent=permanent, cancelled=context.cancelled
        )
        recorder = Recorder(stack.enter_context(recording))
        results = each(
            ((p, functools.partial(job, recorder)) for p, job in jobs), context.cancelled
        )
    if report.notes:
        results[-1]["message"] = " ".join([results[-1].get("message", ""), *report.notes]).strip()
    return results


def _resolved(scope: Scope, paths: list[str]) -> set[str]:
    """Return what the paths name, and what they lead to. A bad path is its job's to report."""
    found = set()
    for path in paths:
        with contextlib.suppress(OSError):
            meant = understand(scope, path)
            found.add(scope.root.relative(meant, follow=False))
            found.add(scope.root.relative(meant))
    return found


@contextlib.contextmanager
def _as_fields(
    record: contextlib.AbstractContextManager[str], *, can_be_permanent: bool = True
) -> Iterator[Result]:
    try:
        with record as message:
            yield {"message": message} if message else {}
    except NotKeptError as error:
        status, _ = explain(error.cause)
        advice = " To go ahead without undo, repeat the call with permanent true."
        message = f"{error} Nothing was changed.{advice if can_be_permanent else ''}"
        raise RefusalError(status, message) from None
