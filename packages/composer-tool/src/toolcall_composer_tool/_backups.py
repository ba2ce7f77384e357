"""Copies of composer.json and composer.lock, kept outside the project."""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

from toolcall_safe_path import LockError, Root, Snapshot, Snapshots, StateError

from ._manifest import LOCK, MANIFEST


def _store(root: Root, purpose: str) -> Snapshots:
    # A result has named each copy that stays, so none may expire.
    return Snapshots(
        root, purpose, max_age_days=math.inf, max_count=sys.maxsize, max_total_bytes=sys.maxsize
    )


def keep_manifest(root: Root) -> Path:
    """Copy composer.json before it is replaced, and return where the copy is."""
    path = root.relative(MANIFEST)
    return _store(root, "composer-json").take([path]).folder / path


def begin_change(root: Root) -> Snapshot:
    """Save both files. The caller holds the lock until it discards or rolls back the snapshot."""
    # Composer writes through a link, and a script may replace the link itself.
    paths = dict.fromkeys([MANIFEST, LOCK, root.relative(MANIFEST), root.relative(LOCK)])
    return _store(root, "composer-change").take(paths)


def roll_back(snapshot: Snapshot) -> str:
    """Put both files back, and return a sentence that says how that went."""
    try:
        changed = _differs(snapshot)
        if changed:
            snapshot.restore()
    except OSError as error:
        return (
            f"{MANIFEST} and {LOCK} could not be put back: {error} "
            f"Their earlier versions are in {snapshot.folder}."
        )
    snapshot.discard()
    return f"{MANIFEST} and {LOCK} {'were put back as they were' if changed else 'are unchanged'}."


def _differs(snapshot: Snapshot) -> bool:
    entries = snapshot.entries()
    absent = set(snapshot.paths) - {entry.path for entry in entries}
    made = any(snapshot.root.stat(path, follow=False) for path in absent)
    return made or not all(map(snapshot.matches, entries))


def interrupted(root: Root) -> list[str]:
    """Return a sentence for each change that never ended and was not yet reported."""
    store = _store(root, "composer-change")
    with contextlib.suppress(LockError, StateError):
        if any(_unreported(store)):
            # A change that is still running holds the lock. This never waits for it.
            with root.lock(timeout=0):
                left = [*_unreported(store)]
                store.take([])
                return [
                    f"An earlier Composer change was cut short, so {MANIFEST}, {LOCK} and vendor/ "
                    f"may be half-changed. The two files as they were before it are in "
                    f"{snapshot.folder} (one that is not there did not exist)."
                    for snapshot in left
                ]
    return []


def _unreported(store: Snapshots) -> Iterator[Snapshot]:
    # An empty snapshot marks all the older ones as reported.
    return itertools.takewhile(lambda snapshot: snapshot.paths, store)
