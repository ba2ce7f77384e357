"""One project's database in the state folder: where it is, and who may use it when.

All use happens under one lock, across threads and processes. Every write is a transaction, so
a kill or a full disk leaves the store as it was before that write.
"""

import contextlib
import errno
import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._errors import StateError
from .._lock import named_lock
from .._state import state_error, state_errors, state_folder
from ._identity import fix_identity, identity_of
from ._schema import FORMAT, SCHEMA

DATABASE = "history.sqlite"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_stores: weakref.WeakValueDictionary[Path, Store] = weakref.WeakValueDictionary()
_stores_lock = threading.Lock()


def store_of(root: Path) -> Store:
    """Return this process's one store for a resolved project folder. Nothing is opened yet."""
    with _stores_lock:
        store = _stores.get(root)
        if store is None:
            store = _stores[root] = Store(_locator(root))
        return store


def folder_of_store(root: Path) -> Path:
    """Return where the store of a resolved project folder lies, or would lie."""
    return state_folder("history") / identity_of(root)


def _locator(root: Path) -> Callable[[], Path]:
    fix_once = functools.cache(functools.partial(fix_identity, root))

    def locate() -> Path:
        fix_once()
        return folder_of_store(root)

    return locate


class Store:
    """A database that opens on first use, and again whenever `locate` names another folder."""

    def __init__(self, locate: Callable[[], Path]) -> None:
        self._locate = locate
        self._mutex = threading.RLock()
        self._held = False
        self._connection: _Connection | None = None

    @property
    def folder(self) -> Path:
        """Where the database is. Only valid under `locked`."""
        assert self._connection
        return self._connection.folder

    @contextlib.contextmanager
    def locked(
        self, timeout: float = 600, cancelled: Callable[[], bool] | None = None
    ) -> Iterator[None]:
        """Hold the store's lock, which a thread may take again. Take the root's lock first.

        Raises:
            LockError: The wait ran out or was cancelled.
            StateError: The store cannot be opened.
        """
        folder = self._locate()
        with named_lock(f"history-{folder.name}").hold(timeout, cancelled), self._mutex:
            if self._held:
                yield
                return
            self._held = True
            try:
                self._open(folder)
                yield
            finally:
                self._held = False

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Write all or nothing. Inside another transaction, this is a part of that one."""
        assert self._connection
        database = self._connection.database
        if database.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with contextlib.suppress(sqlite3.Error):  # SQLite may have rolled back by itself.
                database.rollback()
            raise

    def run(self, statement: str, *values: object) -> list[Any]:
        """Run one statement, and return its rows. Any failure is a `StateError`."""
        assert self._connection
        try:
            return self._connection.database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error, self.folder) from error

    def run_many(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """Run one statement for each row of values."""
        assert self._connection
        try:
            self._connection.database.executemany(statement, rows)
        except sqlite3.Error as error:
            raise self._explain(error, self.folder) from error

    def one(self, statement: str, *values: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    def insert(self, statement: str, *values: object) -> int:
        """Run an INSERT, and return the new row's id."""
        self.run(statement, *values)
        return int(self.one("SELECT last_insert_rowid()"))

    def fact(self, name: str) -> Any:
        """Return a named value that the store keeps about itself, or None."""
        return self.one("SELECT value FROM facts WHERE name = ?", name)

    def set_fact(self, name: str, value: object) -> None:
        """Keep a named value, for `fact`."""
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def is_empty(self) -> bool:
        """Tell whether the store holds nothing but what the project itself still has."""
        tables = ("changes", "snapshots", "activities")
        return not any(self.one(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)

    @contextlib.contextmanager
    def unflushed(self) -> Iterator[None]:
        """Never wait for the disk meanwhile. A kill does no harm then, but a power cut could."""
        self.run("PRAGMA synchronous = OFF")
        try:
            yield
        finally:
            self.run("PRAGMA synchronous = NORMAL")

    def shrink(self) -> None:
        """Give the room of deleted rows back to the file system. Call it outside a transaction."""
        assert self._connection
        with contextlib.suppress(sqlite3.Error):
            self._connection.database.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        """Let go of the files. A later use opens them again."""
        with self._mutex:
            if self._connection and not self._held:
                self._connection.close()
                self._connection = None

    def _open(self, folder: Path) -> None:
        if self._connection and self._connection.is_current(folder):
            return
        if self._connection:
            self._connection.close()
            self._connection = None
        try:
            with state_errors():
                self._connection = _Connection(folder)
        except sqlite3.Error as error:
            raise self._explain(error, folder) from error

    def _explain(self, error: sqlite3.Error, folder: Path) -> StateError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGED:
            # A damaged store would refuse every later change. Its files stay, for recovery.
            for ending in ("", "-wal", "-shm"):
                with contextlib.suppress(OSError):
                    (folder / f"{DATABASE}{ending}").rename(folder / f"damaged.sqlite{ending}")
            return StateError("The history was damaged and has been set aside. Try again.")
        with contextlib.suppress(OSError):
            if code == sqlite3.SQLITE_FULL or not os.statvfs(folder).f_bavail:
                return state_error(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        try:
            os.close(os.open(folder, os.O_RDONLY))
        except OSError as cause:  # SQLite does not say why it could not open a file.
            return state_error(cause)
        return state_error(OSError(errno.EIO, str(error)))


class _Connection:
    """An open database, which is closed at the latest when it is collected."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        file = folder / DATABASE
        folder.mkdir(0o700, exist_ok=True)
        if not file.exists():
            file.touch(0o600)
        self._inode, self._process = file.stat().st_ino, os.getpid()
        self.database = sqlite3.connect(
            file, timeout=30, isolation_level=None, check_same_thread=False
        )
        self.close = weakref.finalize(self, _close, self.database, self._process)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        run = self.database.execute
        version = run("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise StateError("The history was made by a newer release. Upgrade to use it.")
        if not version:
            # An empty database has nothing to lose, so making one does not wait for the disk.
            run("PRAGMA synchronous = OFF")
            run("PRAGMA page_size = 8192")  # The first copy is quicker than with the usual 4096.
            run("PRAGMA auto_vacuum = INCREMENTAL")
            self.database.executescript(SCHEMA)
        # With a write-ahead log, a commit does not wait for the disk, and yet a power cut cannot
        # damage the database. It can only lose the latest commits.
        run("PRAGMA journal_mode = WAL")
        run("PRAGMA synchronous = NORMAL")
        run(f"PRAGMA journal_size_limit = {1 << 20}")
        run("PRAGMA temp_store = MEMORY")

    def is_current(self, folder: Path) -> bool:
        """Tell whether this is still the file in that folder, and this process may use it."""
        try:
            same_file = folder == self.folder and (folder / DATABASE).stat().st_ino == self._inode
        except OSError:
            return False
        return same_file and self._process == os.getpid()


_inherited: list[sqlite3.Connection] = []


def _close(database: sqlite3.Connection, process: int) -> None:
    if process == os.getpid():
        database.close()
    else:
        _inherited.append(database)  # SQLite forbids closing a connection after a fork.
