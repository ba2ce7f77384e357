"""For tests of undo: a tree as plain data, and a project that the first release worked in."""

import json
import os
import stat
from pathlib import Path

from toolcall_safe_path import Root, state_folder

# What commit 4db2faa stored for some calls of the file tools, for a backup of composer.json, and
# for a `composer update` that was killed; and the project before the calls and after them.
# `record_format1.py` makes this file.
_FORMAT_1 = json.loads(Path(__file__).with_name("format1.json").read_text("ascii"))


def tree_of(top, skip=(".git",)):
    """Return each path's mode, with its bytes or its target."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(top))] = (
                mode,
                os.readlink(path) if stat.S_ISLNK(mode) else content,
            )
    return found


def format1_project(folder):
    """Fill an empty folder, and the state folder, as the first release left them.

    Return the tree that the project had at the start, without what that release did not keep.
    """
    _write(_parse(_FORMAT_1["project"]), Path(folder))
    key = Root(folder).key
    stored = {path.replace("KEY", key): entry for path, entry in _FORMAT_1["snapshots"].items()}
    _write(_parse(stored), state_folder("snapshots"))
    return _parse(_FORMAT_1["project_before"])


def _parse(entries):
    tree = {}
    for path, (octal, text) in entries.items():
        mode = int(octal, 8)
        tree[path] = mode, text.encode("latin-1") if stat.S_ISREG(mode) else text
    return tree


def _write(tree, top):
    for name, (mode, content) in tree.items():
        path = top / name
        if stat.S_ISLNK(mode):
            path.symlink_to(content)
            continue
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(content)
        path.chmod(stat.S_IMODE(mode))
