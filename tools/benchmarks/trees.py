"""Projects of the sizes that people have, made of a real repository's files.

"5k" is Django's source release, committed to git, with real npm packages installed. "big" has
50,000 of those source files, each made unique, and 60,000 more folders in an ignored `.venv`,
`.next` and `target`. Both are built once, in the folder that `TOOLCALL_BENCH_TREES` names or else
in `.nox/trees`, and each row that writes works on a copy.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

SIZES = ("5k", "big")
_SOURCE = "django==5.2"
_PACKAGES = {"eslint": "10.17.0", "prettier": "3.10.3", "typescript": "7.1.2", "vitest": "5.1.2"}
_IGNORED = "node_modules/\nvendor/\n.env\n.venv/\n.next/\ntarget/\n__pycache__/\n"
_GENERATED = (".venv/lib/python3.14/site-packages", ".next/cache", "target/debug")
_HOME = Path(os.environ.get("TOOLCALL_BENCH_TREES") or Path(__file__).parents[2] / ".nox/trees")


def copy(size, folder):
    """Make a project of this size at `folder`, and return that. It has an npm script `nothing`."""
    subprocess.run(["cp", "-a", built(size), folder], check=True)
    # The copies have new inodes, so git would otherwise read every file at its next command.
    _git(folder, "update-index", "-q", "--refresh")
    return Path(folder)


def built(size):
    """Return the project of this size itself, for a row that only reads."""
    tree = _HOME / size
    if not tree.exists():
        unfinished = _HOME / f"{size}-{os.getpid()}"
        unfinished.mkdir(parents=True)
        {"5k": _fill_small, "big": _fill_big}[size](unfinished)
        (unfinished / ".gitignore").write_text(_IGNORED)
        (unfinished / ".env").write_text("PORT=3000\nAPI_KEY=k7Hq2mZp9xW4\n")
        _git(unfinished, "init", "-q")
        _git(unfinished, "add", "-A")
        _git(unfinished, "commit", "-qm", "Add the sources")
        _git(unfinished, "repack", "-adq", "--window=0")
        unfinished.rename(tree)
    return tree


def _fill_small(tree):
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary=django"]
    subprocess.run([*pip, "--dest", tree, _SOURCE], check=True)
    [release] = tree.iterdir()
    with tarfile.open(release) as archive:
        archive.extractall(tree, filter="data")
    release.unlink()
    [top] = tree.iterdir()
    for path in top.iterdir():
        path.rename(tree / path.name)
    top.rmdir()
    manifest = {"name": "shop", "scripts": {"nothing": "true"}, "devDependencies": _PACKAGES}
    (tree / "package.json").write_text(json.dumps(manifest))
    npm = ["npm", "install", "--silent", "--no-audit", "--ignore-scripts"]
    subprocess.run(npm, cwd=tree, check=True)


def _fill_big(tree):
    small = built("5k")
    sources = _git(small, "ls-files", "-z").split("\0")[:-1]
    copies = ((f"packages/p{n}/{path}", path) for n in itertools.count() for path in sources)
    for name, path in itertools.islice(copies, 50_000):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes((small / path).read_bytes() + f"\n{name}\n".encode())
    for name in ("package.json", "package-lock.json"):
        shutil.copy(small / name, tree)
    shutil.copytree(small / "node_modules", tree / "node_modules", symlinks=True)
    for top, number in itertools.product(_GENERATED, range(20_000)):
        folder = tree / f"{top}/{number // 100}/{number}"
        folder.mkdir(parents=True)
        (folder / "output").touch()
    (tree / ".venv/pyvenv.cfg").write_text("home = /usr/bin\n")


def _git(tree, *args):
    who = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    done = subprocess.run(["git", *who, *args], cwd=tree, check=True, capture_output=True)
    return os.fsdecode(done.stdout)
