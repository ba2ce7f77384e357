"""Copies of composer.json and composer.lock, and what becomes of the two after a failure."""

import contextlib
import math
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from toolcall_command_executor.managers.composer import parse
from toolcall_safe_path import LockError, Root, Snapshot, Snapshots, StateError

from . import _output, _plan
from ._folder import MAX_LOCK_BYTES, Folder
from ._manifest import LOCK, MANIFEST
from ._operations import Operation

_BOTH = f"{MANIFEST} and {LOCK}"
_SPARE_BYTES = 1 << 20


def _store(root: Root, purpose: str) -> Snapshots:
    # A result has named each copy that stays, so none may expire.
    return Snapshots(
        root, purpose, max_age_days=math.inf, max_count=sys.maxsize, max_total_bytes=sys.maxsize
    )


def keep_manifest(folder: Folder) -> Path:
    """Copy composer.json before it is replaced, and return where the copy is."""
    path = folder.root.relative(folder.file(MANIFEST))
    return _store(folder.root, "composer-json").take([path]).folder / path


class Backup:
    """Both files as they were before a change. The caller reserves them until it has ended it.

    A backup that is never ended stays in the state folder, where `interrupted` finds it.
    """

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._root = folder.root
        self._paths = folder.own_files()
        self._manifest = self._root.relative(folder.file(MANIFEST))
        self._installed = folder.installed() or set()
        # These need no disk to be put back from.
        self._contents = {path: self._read(path) for path in self._paths}
        self._snapshot = _store(self._root, "composer-change").take(self._paths)

    def discard(self) -> None:
        """End the backup of a change that worked."""
        self._snapshot.discard()

    def settle(self, operation: Operation, stderr: str | None) -> str:
        """End the backup of a change that failed, and return what became of the files.

        They go back unless vendor/ has already followed them, or someone else has edited them.
        Either way, going back would be worse than what Composer itself leaves.

        Args:
            stderr: What Composer printed, or None if an exception kept that from the caller.
        """
        changed = [path for path in self._paths if self._read(path) != self._contents[path]]
        vendor_changed = self._has_vendor_changed(stderr or "")
        verdict = None
        if not changed:
            verdict = "are unchanged."
        elif vendor_changed and self._are_sound():
            verdict = "keep the change, since vendor/ already has it."
        elif self._are_sound() and not all(self._is_own(p, operation, stderr) for p in changed):
            verdict = (
                "were not put back, since someone else edited them meanwhile. They may hold a part "
                'of this change. Read composer.json, then run "install".'
            )
        if verdict:
            self.discard()
            return f"{_BOTH} {verdict}"
        try:
            self._restore(changed)
        except OSError as error:
            return f"{_BOTH} could not be put back: {error.strerror or error} {self._copies()}"
        self.discard()
        advice = ' vendor/ has changed, so run "install".' if vendor_changed else ""
        return f"{_BOTH} were put back as they were.{advice}"

    def _has_vendor_changed(self, stderr: str) -> bool:
        installed = self._folder.installed()
        # Composer's record cannot be read where `vendor-dir` lies outside the project.
        if installed is None:
            return _output.reports_packages(stderr)
        return installed != self._installed

    def _is_own(self, path: str, operation: Operation, stderr: str | None) -> bool:
        """Tell whether Composer could have made the change to a file that is still JSON."""
        if path == self._manifest:
            before, now = self._contents[path], self._read(path)
            return _plan.accounts_for(operation, parse(before or b""), parse(now or b""))
        return stderr is None or _output.may_have_locked(stderr)

    def _read(self, path: str) -> bytes | str | None:
        """Return a file's bytes, a link's target, or None for anything else."""
        with contextlib.suppress(OSError):
            status = self._root.stat(path, follow=False)
            if status and stat.S_ISLNK(status.st_mode):
                return self._root.read_link(path)
            if status and self._root.relative(path) == path:
                return self._root.read(path, MAX_LOCK_BYTES)
        return None

    def _are_sound(self) -> bool:
        """Tell whether each file is still JSON, and each link the link that it was."""
        for path, before in self._contents.items():
            now = self._read(path)
            is_sound = isinstance(now, bytes) and parse(now) and not isinstance(before, str)
            if not (is_sound or now == before):
                return False
        return True

    def _restore(self, changed: list[str]) -> None:
        old = {path: data for path in changed if isinstance(data := self._contents[path], bytes)}
        needed = sum(map(len, old.values())) + _SPARE_BYTES
        if shutil.disk_usage(self._root.path / self._folder.path).free >= needed:
            self._snapshot.restore()
            return
        for path in changed:
            if self._contents[path] is None:
                self._root.delete(path)
        _rewrite_in_place(self._root, old)

    def _copies(self) -> str:
        try:
            return f"Their earlier versions are in {self._snapshot.folder}."
        except OSError:
            return "Once there is room on the disk, the next call names their earlier versions."


def _rewrite_in_place(root: Root, contents: dict[str, bytes]) -> None:
    """Put files back on a disk that has no room for a second copy: all of them, or none."""
    with contextlib.ExitStack() as stack:
        files = []
        for path, data in contents.items():
            fd = os.open(root.path / path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            stack.callback(os.close, fd)
            opened, named = os.fstat(fd), root.stat(path, follow=False)
            if not (named and os.path.samestat(opened, named) and opened.st_nlink == 1):
                raise OSError(f"{path!r} is no longer the file that it was.")
            # Spaces claim the room first. They leave JSON valid if the next file finds none.
            size = opened.st_size
            while size < len(data):
                size += os.pwrite(fd, b" " * (len(data) - size), size)
            files.append((fd, data))
        for fd, data in files:
            os.pwrite(fd, data, 0)
            os.ftruncate(fd, len(data))


def interrupted(root: Root) -> list[str]:
    """Return a sentence for each change that never ended and was not yet reported."""
    store, sentences = _store(root, "composer-change"), []
    with contextlib.suppress(StateError):
        for paths in {snapshot.paths for snapshot in _unreported(store)}:
            # A change that is still running has reserved its files. This never waits for it.
            with contextlib.suppress(LockError), root.reserve(paths, timeout=0):
                left = [snapshot for snapshot in _unreported(store) if snapshot.paths == paths]
                sentences += [
                    f"An earlier Composer change was cut short, so {paths[0]}, {LOCK} and vendor/ "
                    f"may be half-changed. The two files as they were before it are in "
                    f"{snapshot.folder} (one that is not there did not exist)."
                    for snapshot in left
                ]
                if left:
                    store.take([], {"reported": paths})
    return sentences


def _unreported(store: Snapshots) -> Iterator[Snapshot]:
    """An empty snapshot marks the older ones of some paths as reported, or without a note all."""
    reported = set()
    for snapshot in store:
        if not (snapshot.paths or snapshot.note):
            return
        if not snapshot.paths:
            reported.add(tuple(snapshot.note["reported"]))
        elif snapshot.paths not in reported:
            yield snapshot
