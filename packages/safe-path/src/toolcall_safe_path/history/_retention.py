"""Keep a store within its project's own settings."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from .._state import state_folder
from ._identity import identity_of
from ._journal import STEP_BYTES, Journal
from ._records import Loss
from ._settings import UndoPolicy
from ._store import DATABASE, Store

DAY = 86400
GRACE_DAYS = 60
"""How long past its own `undo_max_age_days` the store of a project that still exists is kept."""
_LARGE_BYTES = 1 << 20
_PIECE_ROW_BYTES = 170

# The blobs that only steps need. The copy of the current tree is free, and so is all that an
# earlier version has in common with it.
_EARLIER_BYTES = """
    WITH named (digest) AS (
        SELECT before_digest FROM steps WHERE before_loss IS NULL
        UNION SELECT after_digest FROM steps WHERE after_loss IS NULL
    ), used (digest) AS (
        SELECT digest FROM named
        UNION SELECT pieces.digest FROM named JOIN pieces ON whole = named.digest
    )
    SELECT total(length(data)) FROM used JOIN blobs USING (digest)
    WHERE NOT EXISTS (SELECT 1 FROM tree WHERE tree.digest = used.digest)
      AND NOT EXISTS (
        SELECT 1 FROM pieces JOIN tree ON tree.digest = whole WHERE pieces.digest = used.digest)"""
# Each version of a large file lists all its pieces, however few of them are new.
_EARLIER_PIECES = """
    SELECT count(*) FROM pieces WHERE whole IN (
        SELECT before_digest FROM steps WHERE before_loss IS NULL
        UNION SELECT after_digest FROM steps WHERE after_loss IS NULL
        EXCEPT SELECT digest FROM tree)"""
_OVERSIZED = """
    SELECT change, total(before_size) AS size FROM steps
    WHERE change >= ? AND before_loss IS NULL
      AND NOT EXISTS (SELECT 1 FROM tree WHERE digest = before_digest)
      AND (after_mode = 0 OR after_digest != before_digest AND after_size < before_size)
    GROUP BY change HAVING size > ?"""
_HOLDING_ITS_CONTENT = """
    SELECT id FROM steps WHERE change = ?1 UNION
    SELECT id FROM steps WHERE after_loss IS NULL AND after_digest IN (
        SELECT before_digest FROM steps WHERE change = ?1 AND before_size > 0)"""
_HAS_CONTENT = "(before_loss IS NULL AND before_size > 0 OR after_loss IS NULL AND after_size > 0)"
_REBUILDABLE = f"SELECT id FROM steps WHERE rebuildable AND {_HAS_CONTENT} ORDER BY id"
# A large file that is changed again and again, such as a database, must not push out all else.
_SUPERSEDED = f"""
    SELECT id FROM steps AS old
    WHERE change < ? AND before_loss IS NULL AND before_size > {_LARGE_BYTES} AND EXISTS (
        SELECT 1 FROM steps WHERE path = old.path AND id > old.id
            AND before_loss IS NULL AND before_size > 0)
    ORDER BY id"""


def prune(journal: Journal, policy: UndoPolicy) -> None:
    """Drop what is too old, and then what is needed to fit the cap. The latest change stays."""
    store = journal.store
    oldest = time.time() - policy.undo_max_age_days * DAY
    first = store.one("SELECT time FROM changes ORDER BY id LIMIT 1")
    has_expired = first is not None and first < oldest
    cap = policy.undo_max_total_bytes
    may_be_full = (store.fact("bytes_at_most") or 0) > cap and _used_bytes(store) > cap
    if not (has_expired or may_be_full):
        return
    with store.transaction():
        for (change,) in store.run("SELECT id FROM changes WHERE time < ? ORDER BY id", oldest):
            days = f"{policy.undo_max_age_days:g} days"
            _forget(journal, change, f"after {days} (project setting undo_max_age_days)")
        if may_be_full:
            _fit(journal, policy)
    store.shrink()


def what_was_dropped(store: Store) -> str:
    """Return a sentence on why the oldest changes are gone, or "" if none is."""
    return str(store.fact("dropped") or "")


def oversized_changes(store: Store, policy: UndoPolicy, first: int = 0) -> dict[int, float]:
    """Return the changes from this id on that alone pass the cap, with their sizes."""
    return dict(store.run(_OVERSIZED, first, policy.undo_max_total_bytes))


def _fit(journal: Journal, policy: UndoPolicy) -> None:
    store, cap = journal.store, policy.undo_max_total_bytes
    spared = _first_spared(store)
    # A change that can never fit does not push the others out. It goes when it is not spared.
    allowance = 0.0
    for change, own_size in oversized_changes(store, policy).items():
        if change >= spared:
            allowance += own_size
            continue
        for (step,) in store.run(_HOLDING_ITS_CONTENT, change):
            _drop_content(journal, step)
    size = _measure(store)
    if size - allowance > cap:
        # A tenth is cleared beyond the cap, so that the next changes need no measuring.
        goal = _used_bytes(store) - (size - allowance - cap * 0.9)
        for evict in _evictions(journal, spared):
            evict()
            if _used_bytes(store) <= goal:
                break
        size = _measure(store)
    store.set_fact("bytes_at_most", size)


def _first_spared(store: Store) -> int:
    """Return the id from which changes stay: that of the latest, or of a call that still runs."""
    first = store.one(
        "SELECT min(id) FROM "
        "(SELECT max(id) AS id FROM changes UNION SELECT change FROM activities)"
    )
    return int(first or 0)


def _evictions(journal: Journal, spared: int) -> Iterator[Callable[[], None]]:
    """Yield the ways to make room, the least harmful first."""
    store = journal.store
    for (step,) in store.run(_REBUILDABLE):
        yield partial(_drop_content, journal, step)
    for (step,) in store.run(_SUPERSEDED, spared):
        yield partial(_drop_content, journal, step)
    reason = "to stay within the project setting undo_max_total_bytes"
    for (change,) in store.run("SELECT id FROM changes WHERE id < ? ORDER BY id", spared):
        yield partial(_forget, journal, change, reason)


def _drop_content(journal: Journal, step: int) -> None:
    store = journal.store
    for side in ("before", "after"):
        store.run(
            f"UPDATE steps SET {side}_loss = ? "
            f"WHERE id = ? AND {side}_loss IS NULL AND {side}_size > 0",
            *(Loss.EVICTED, step),
        )
    [digests] = store.run("SELECT before_digest, after_digest FROM steps WHERE id = ?", step)
    journal.contents.release(digests)


def _forget(journal: Journal, change: int, reason: str) -> None:
    journal.forget(change)
    journal.store.set_fact("dropped", f"The changes up to number {change} were dropped {reason}.")


def _measure(store: Store) -> int:
    """Return the room that the history takes, without the copy of the current tree."""
    steps, pieces = store.one("SELECT count(*) FROM steps"), store.one(_EARLIER_PIECES)
    return int(store.one(_EARLIER_BYTES) + steps * STEP_BYTES + pieces * _PIECE_ROW_BYTES)


def _used_bytes(store: Store) -> int:
    pages = store.one("PRAGMA page_count") - store.one("PRAGMA freelist_count")
    return int(pages * store.one("PRAGMA page_size"))


def note_owner(store: Store, root: Path, policy: UndoPolicy) -> None:
    """Store what `clear_abandoned` must know to treat this project by its own settings."""
    store.set_fact("root", os.fsencode(root))
    store.set_fact("max_age_days", policy.undo_max_age_days)


def clear_abandoned(own: Path) -> None:
    """Clear the stores of projects that nobody opens any more, each by its own settings.

    This looks at most once a day, and never waits or fails.
    """
    with contextlib.suppress(OSError):
        stamp = state_folder("history") / "cleared"
        if stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < DAY:
            return
        stamp.touch()
        for folder in stamp.parent.iterdir():
            if folder != own and (folder / DATABASE).exists():
                with contextlib.suppress(OSError):
                    _clear_if_abandoned(folder)


def _clear_if_abandoned(folder: Path) -> None:
    last_write = max(file.stat().st_mtime for file in folder.glob(f"{DATABASE}*"))
    idle_days = (time.time() - last_write) / DAY
    if idle_days < 1:
        return
    with contextlib.closing(Store(lambda: folder)) as store, store.locked(timeout=0):
        grace = 0 if _is_gone(store) else GRACE_DAYS
        if idle_days < grace + (store.fact("max_age_days") or 0):
            return
        if not store.one("SELECT 1 FROM snapshots"):
            shutil.rmtree(folder)
            return
        # Snapshots have caps of their own, and Composer's backups never expire.
        journal = Journal(store)
        with store.transaction():
            for (change,) in store.run("SELECT id FROM changes ORDER BY id"):
                _forget(journal, change, "by age (project setting undo_max_age_days)")
            digests = [digest for (digest,) in store.run("SELECT digest FROM tree")]
            store.run("DELETE FROM tree")
            store.run("DELETE FROM activities")
            store.set_fact("tree_writer", None)
            journal.contents.release(digests)
        store.shrink()


def _is_gone(store: Store) -> bool:
    """Tell whether the project is no longer where it was last used."""
    root = store.fact("root")
    try:
        return root is not None and identity_of(Path(os.fsdecode(root))) != store.folder.name
    except OSError:
        return True
