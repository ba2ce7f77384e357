"""Print `format1.json`: a project and a state folder as commit 4db2faa leaves them.

Install that commit in an environment of its own, and run this file with that environment's
Python. It needs Composer.

Each path has its mode in octal, and its bytes as Latin-1 or its target. KEY stands for the
root's key, which depends on where the project lies.
"""

import json
import os
import stat
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from toolcall_safe_path import Root, state_folder
from toolcall_spi import Toolbox

MANIFEST = {
    "name": "acme/shop",
    "scripts": {"post-update-cmd": "touch started; sleep 20"},
    "repositories": [{"packagist.org": False}],
}
SETUP = r"""
    umask 022; mkdir app docs; mkdir -m 700 docs/empty; ln -s ../run.sh docs/link
    echo A=1 > .env; echo KEY= > .env.example; echo dist/ > .gitignore; echo 1 > app/index.js
    echo moved > old.txt; printf 'echo one\r\n' > run.sh; printf '\377\376\0' > docs/café.md
    chmod 600 .env; chmod 640 docs/café.md; chmod 755 run.sh
"""
CALLS = [
    ("file_edit", {"path": "run.sh", "edits": [{"old": "one", "new": "two"}]}),
    ("file_edit", {"path": "run.sh", "edits": [{"old": "two", "new": "three"}]}),
    ("file_write", {"files": [{"path": "new/deep/a.txt", "content": "new\n"}]}),
    ("file_write", {"files": [{"path": ".env", "content": "B=2\n", "mode": "append"}]}),
    ("directory_delete", {"paths": ["docs"]}),
    ("directory_delete", {"paths": ["app"]}),
    ("file_move", {"source": "old.txt", "destination": "to/new.txt"}),
    ("file_move", {"source": ".env.example", "destination": ".env.local"}),
    ("file_delete", {"paths": ["big.bin"], "permanent": True}),
    ("composer_json_write", {"data": MANIFEST | {"description": "Second"}}),
]


def entries(top):
    """Return what a folder holds, in the form of `format1.json`."""
    found = {}
    for path in sorted(top.rglob("*")):
        mode = path.lstat().st_mode
        text = path.read_bytes().decode("latin-1") if stat.S_ISREG(mode) else None
        content = os.readlink(path) if stat.S_ISLNK(mode) else text
        found[str(path.relative_to(top))] = [f"{mode:o}", content]
    return found


def kill_an_update(project):
    """Kill the host while Composer runs a script, which leaves the backup of that change."""
    toolcall = Path(sysconfig.get_path("scripts"), "toolcall")
    command = [toolcall, "call", "composer", '{"operation": "update"}', "--root", project]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as host:
        while not (project / "started").exists():
            assert host.poll() is None, "Composer ended before its script ran."
            time.sleep(0.1)
        host.kill()
    (project / "started").unlink()
    subprocess.run(["rm", "-rf", project / "vendor"], check=True)


def record(project):
    """Make the calls in an empty folder, and return the three trees of `format1.json`."""
    subprocess.run(["sh", "-ec", SETUP], cwd=project, check=True)
    (project / "composer.json").write_text(json.dumps(MANIFEST))
    before = entries(project)
    (project / "app/dist").mkdir()
    for name in ("big.bin", "app/dist/bundle.js"):  # Both are too large to be kept.
        (project / name).write_bytes(bytes(100_000))
    with Toolbox.for_project(project, {"project": {"undo_max_bytes": 50_000}}) as box:
        for tool, arguments in CALLS:
            box.call(tool, arguments)
    kill_an_update(project)
    key, stored = Root(project).key, entries(state_folder("snapshots"))
    snapshots = {path.replace(key, "KEY"): entry for path, entry in stored.items()}
    return {"project_before": before, "project": entries(project), "snapshots": snapshots}


def section(name, tree):
    """Return one tree as JSON, with a line for each path."""
    lines = ",\n".join(f"    {json.dumps(path)}: {json.dumps(tree[path])}" for path in tree)
    return f'  "{name}": {{\n{lines}\n  }}'


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"XDG_STATE_HOME": f"{folder}/state", "XDG_CACHE_HOME": f"{folder}/cache"}
        Path(folder, "shop").mkdir()
        trees = record(Path(folder, "shop"))
    print("{\n" + ",\n".join(section(*item) for item in trees.items()) + "\n}")
