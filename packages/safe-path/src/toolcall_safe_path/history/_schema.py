"""The tables of format 2. A later format must go on reading them.

Paths are stored as the file system's bytes. A version takes four columns: mode, size, digest
and loss. A mode of 0 means that nothing was there.
"""

FORMAT = 2

SCHEMA = f"""
BEGIN;

-- Content, named by its SHA-256. Content that is longer than one blob is a list of pieces.
CREATE TABLE blobs (digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE pieces (whole BLOB, number INTEGER, digest BLOB, PRIMARY KEY (whole, number))
    WITHOUT ROWID;
CREATE INDEX pieces_by_digest ON pieces (digest);

-- The project as it was last seen. The stamp tells whether a file must be read again.
CREATE TABLE tree (
    path BLOB PRIMARY KEY, mode INTEGER, size INTEGER, digest BLOB, loss TEXT,
    stamp TEXT, rebuildable INTEGER
) WITHOUT ROWID;
CREATE INDEX tree_by_digest ON tree (digest);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, tool TEXT, summary TEXT,
    by_program INTEGER, doubt TEXT, undoes INTEGER
);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY, change INTEGER, path BLOB, destination BLOB,
    rebuildable INTEGER, undone INTEGER,
    before_mode INTEGER, before_size INTEGER, before_digest BLOB, before_loss TEXT,
    after_mode INTEGER, after_size INTEGER, after_digest BLOB, after_loss TEXT
);
CREATE INDEX steps_by_change ON steps (change);
CREATE INDEX steps_by_path ON steps (path);
CREATE INDEX steps_by_destination ON steps (destination) WHERE destination IS NOT NULL;
CREATE INDEX steps_by_before ON steps (before_digest) WHERE before_loss IS NULL;
CREATE INDEX steps_by_after ON steps (after_digest) WHERE after_loss IS NULL;

-- The calls and jobs that have begun and not ended, in any process.
CREATE TABLE activities (
    name TEXT UNIQUE, is_job INTEGER, tool TEXT, summary TEXT, change INTEGER, shared INTEGER
);

CREATE TABLE snapshots (
    id INTEGER PRIMARY KEY AUTOINCREMENT, purpose TEXT, taken INTEGER, size INTEGER,
    header TEXT, format1_home BLOB
);
CREATE TABLE snapshot_entries (
    snapshot INTEGER, path BLOB, mode INTEGER, size INTEGER, digest BLOB
);
CREATE INDEX snapshot_entries_by_snapshot ON snapshot_entries (snapshot);
CREATE INDEX snapshot_entries_by_digest ON snapshot_entries (digest);

CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;

PRAGMA user_version = {FORMAT};
COMMIT;
"""
