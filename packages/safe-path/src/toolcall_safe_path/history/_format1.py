"""Read what the first release stored, and take it into the store.

A snapshot of format 1 is a folder `snapshots/<purpose>/<root's key>/<time>-<bytes>`. `files/`
holds plain copies under their own paths, and `entries.json` a list of path, mode, size and link
target. `snapshot.json` came last, with the format, the paths and the caller's note. Without it
the snapshot was never finished.

The file tools' purpose was "undo". Their note has the `action` (write, delete or move) and, as
far as they apply: `paths`, `after` (the SHA-256 of the content that the change left), `made`
(the folders that it made), `partial` (ignored files were not kept) and `lost` (nothing was).
"""

import contextlib
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .._errors import StateError
from .._root import Root
from .._state import key_of, state_errors, state_folder
from ._contents import PIECE_BYTES, Contents
from ._journal import Journal
from ._records import Loss, Step, Version

_NAME = re.compile(r"(\d{20})-(\d+)")
_FOLDER = Version(stat.S_IFDIR | 0o755)
_TOOLS = {"write": "file_write", "delete": "file_delete", "move": "file_move"}


class DamagedError(StateError):
    """A snapshot lacks one of its files, or one cannot be parsed."""


class OldSnapshot(NamedTuple):
    """A finished snapshot of format 1, in the folder `home`."""

    home: Path
    taken: int
    """When, in nanoseconds since the epoch."""
    size: int

    def header(self) -> dict[str, Any]:
        """Return the content of `snapshot.json`, or raise `StateError`."""
        with _reading():
            header: dict[str, Any] = json.loads((self.home / "snapshot.json").read_bytes())
            if header["format"] != 1:
                raise StateError("A snapshot was made by a newer release. Upgrade to use it.")
        return header

    def versions(self, contents: Contents) -> dict[str, Version]:
        """Store what the snapshot holds, and return it by path, each folder before its contents."""
        versions = {}
        with _reading():
            for path, mode, _, target in json.loads((self.home / "entries.json").read_bytes()):
                if stat.S_ISDIR(mode):
                    versions[path] = Version(mode)
                elif stat.S_ISLNK(mode):
                    versions[path] = Version(mode, *contents.add([os.fsencode(target)]))
                else:
                    with open(self.home / "files" / path, "rb") as file:
                        pieces = iter(partial(file.read, PIECE_BYTES), b"")
                        versions[path] = Version(mode, *contents.add(pieces))
        return versions


def old_snapshots(root: Path, purpose: str) -> list[OldSnapshot]:
    """Return the finished snapshots of a purpose, oldest first."""
    folder = state_folder() / "snapshots" / purpose / key_of(root)
    with state_errors():
        names = sorted(os.listdir(folder)) if folder.exists() else []
        return [
            OldSnapshot(folder / match[0], int(match[1]), int(match[2]))
            for match in map(_NAME.fullmatch, names)
            if match and (folder / match[0] / "snapshot.json").exists()
        ]


def remove_home(home: Path) -> None:
    """Delete a snapshot's folder. Its header goes first, so that half of one never counts."""
    with contextlib.suppress(OSError):
        (home / "snapshot.json").unlink()
    shutil.rmtree(home, ignore_errors=True)
    with contextlib.suppress(OSError):
        home.parent.rmdir()


def import_changes(root: Root, journal: Journal) -> None:
    """Turn the file tools' snapshots into changes, and remove them once they are stored."""
    store, imported = journal.store, []
    for old in old_snapshots(root.path, "undo"):
        fact = f"imported {old.home.name}"
        # A damaged one stays where it is, and does not keep the others from being used.
        with contextlib.suppress(DamagedError), store.transaction():
            if not store.fact(fact):
                _import_change(old, journal)
                store.set_fact(fact, True)
            imported.append(old.home)
    if imported:
        # The only other copies are about to go, so these must outlast a power cut.
        store.run("PRAGMA wal_checkpoint(FULL)")
    for home in imported:
        remove_home(home)


def _import_change(old: OldSnapshot, journal: Journal) -> None:
    header, versions = old.header(), old.versions(journal.contents)
    with _reading():
        note = header["note"]
        tool, summary = _TOOLS[note["action"]], " to ".join(note["paths"])
        steps = [*_steps(note, versions)]
    journal.add(journal.begin(tool, summary, when=old.taken / 1e9), steps)


def _steps(note: dict[str, Any], versions: dict[str, Version]) -> Iterator[Step]:
    path = note["paths"][0]
    if note.get("lost"):
        yield Step(path, Version(stat.S_IFREG, loss=Loss.SIZE), None)
        return
    for folder in sorted(note.get("made", ())):
        yield Step(folder, None, _FOLDER)
    digest = bytes.fromhex(note.get("after", ""))
    if note["action"] == "move":
        yield Step(path, Version(stat.S_IFREG, digest=digest), None, note["paths"][1])
    elif note["action"] == "write":
        before = versions.get(path)
        yield Step(path, before, Version(before.mode if before else stat.S_IFREG, digest=digest))
    else:
        for name, version in versions.items():
            is_partial = name == path and note.get("partial")
            yield Step(name, version._replace(loss=Loss.PARTIAL) if is_partial else version, None)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    with state_errors():
        try:
            yield
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise DamagedError("A snapshot is damaged and cannot be read.") from error
