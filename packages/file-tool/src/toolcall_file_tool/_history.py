"""Keep what a change would destroy, so that file_undo can take the change back.

A snapshot's note has the `action` (write, delete or move), and as far as they apply: `paths`,
`after` (the SHA-256 of the content that the change left), `made` (the folders that it made,
deepest first), `partial` (ignored files were not kept) and `lost` (nothing was kept).
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from toolcall_safe_path import Root, Snapshot, Snapshots, StateError, TooLargeError
from toolcall_spi import Context

from ._results import RefusalError, Result, each, failure
from ._scope import Scope
from ._settings import UndoPolicy

PERMANENT = "Go ahead even if too large to undo."


def snapshots_of(scope: Scope) -> Snapshots | None:
    policy = scope.project[UndoPolicy]
    if not policy.undo:
        return None
    return Snapshots(
        scope.root,
        "undo",
        max_bytes=policy.undo_max_bytes,
        max_total_bytes=policy.undo_max_total_bytes,
        max_count=2000,
        max_age_days=policy.undo_max_age_days,
    )


def digest(root: Root, path: str | None, appended: bytes = b"") -> str:
    """Return the SHA-256 of a file, if one is named, followed by more bytes."""
    import hashlib

    with contextlib.ExitStack() as stack:
        chunks: Iterable[bytes] = [appended]
        if path:
            file = stack.enter_context(root.trusted.open(path))
            chunks = itertools.chain(iter(functools.partial(file.read, 1 << 20), b""), chunks)
        total = hashlib.sha256()
        for chunk in chunks:
            total.update(chunk)
        return total.hexdigest()


class History:
    """Records the changes of one call. The caller holds the lock around it all."""

    def __init__(self, scope: Scope, *, permanent: bool = False) -> None:
        self._root = scope.root
        self._snapshots = snapshots_of(scope)
        self._permanent = permanent
        self._used = 0
        self._stack = contextlib.ExitStack()
        self._in_batch = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._stack.close()

    @contextlib.contextmanager
    def write(self, path: str, data: bytes, *, append: bool, made: list[str]) -> Iterator[Result]:
        note: dict[str, Any] = {"action": "write", "paths": [path], "made": made}
        if self._snapshots:
            old = self._root.stat(path)
            if not old or old.st_size <= self._snapshots.max_bytes:
                note["after"] = digest(self._root, path if old and append else None, data)
        with self._record([path], note, atomic=True) as fields:
            yield fields

    def delete(self, path: str, *, folder: bool) -> contextlib.AbstractContextManager[Result]:
        return self._record([path], {"action": "delete", "paths": [path]}, atomic=not folder)

    def move(
        self, source: str, destination: str, made: list[str]
    ) -> contextlib.AbstractContextManager[Result]:
        note: dict[str, Any] = {"action": "move", "paths": [source, destination], "made": made}
        with contextlib.suppress(OSError):  # without a digest, undo just refuses
            if self._root.is_secret(destination) and not self._root.is_secret(source):
                note["after"] = digest(self._root, source)
        return self._record([], note, atomic=True)

    @contextlib.contextmanager
    def _record(self, paths: list[str], note: dict[str, Any], *, atomic: bool) -> Iterator[Result]:
        if self._snapshots is None:
            yield {}
            return
        snapshot, message = self._keep(self._snapshots, paths, note)
        self._used += snapshot.size if snapshot else 0
        try:
            yield {"message": message} if message else {}
        except OSError:
            if snapshot and atomic:  # nothing changed
                snapshot.discard()
            raise

    def _keep(
        self, snapshots: Snapshots, paths: list[str], note: dict[str, Any]
    ) -> tuple[Snapshot | None, str]:
        # A later item of this call must not push an earlier one out of the store.
        room = min(snapshots.max_bytes, snapshots.max_total_bytes - self._used)
        try:
            if not self._in_batch:  # begun only now, so that a refused call costs nothing
                self._stack.enter_context(snapshots.batch())
                self._in_batch = True
            with contextlib.suppress(TooLargeError):
                return snapshots.take(paths, note, max_bytes=room), ""
            from toolcall_safe_path.tree import Ignore

            ignore = Ignore(self._root.path)
            if paths and ignore.covers(paths[0]):
                message = "It was not kept for undo: it is large, and git ignores it."
                return snapshots.take([], {**note, "lost": True}), message
            with contextlib.suppress(TooLargeError):
                snapshot = snapshots.take(
                    paths, {**note, "partial": True}, max_bytes=room, skip=ignore.prune
                )
                return snapshot, "What git ignores in it was not kept for undo: it is large."
            setting = "undo_max_bytes" if room == snapshots.max_bytes else "undo_max_total_bytes"
            status, reason = "too_large", f"It is too large to keep (project setting {setting})."
        except StateError as error:
            status, reason = "io_error", str(error)
        except PermissionError:
            status, reason = "permission_denied", "Some of it cannot be read, and so not be kept."
        if not self._permanent:
            advice = " To go ahead without undo, repeat the call with permanent true."
            raise RefusalError(status, f"{reason} Nothing was changed.{advice if paths else ''}")
        message = f"This cannot be undone. {reason}"
        try:
            return snapshots.take([], {**note, "lost": True}), message
        except StateError:
            return None, message


def change(
    scope: Scope,
    jobs: Sequence[tuple[str, Callable[[History], Result]]],
    context: Context,
    *,
    permanent: bool = False,
) -> list[Result]:
    """Run the items of one call under one wait for the lock."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(scope.root.batch(context.cancelled))
        except OSError as error:
            return [failure(path, error) for path, _ in jobs]
        history = stack.enter_context(History(scope, permanent=permanent))
        return each(((p, functools.partial(job, history)) for p, job in jobs), context.cancelled)
