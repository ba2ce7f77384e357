"""The index agrees with the disk, whether the kernel reports changes or not."""

import contextlib
import json
import mmap
import os
import random
import shutil
import stat
import sys
from pathlib import Path

import pytest

from testing.plugin import fault_rounds
from toolcall_safe_path import Root, SecretPathError
from toolcall_safe_path.tree import _events

watched_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@pytest.fixture(params=["watched", "polled", "few watches"])
def mode(request, monkeypatch):
    if request.param == "polled":
        monkeypatch.setattr(_events, "_LOCAL_FILE_SYSTEMS", ())
    elif request.param == "few watches":
        watch = _events.Events.watch
        monkeypatch.setattr(
            _events.Events,
            "watch",
            lambda self, *folder: watch(self, *folder) if len(self._watches) < 3 else None,
        )


def on_disk(project):
    """Map each path to its mode and content."""
    found = {}
    for folder, folders, files in os.walk(project):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(project))] = (
                mode,
                os.readlink(path) if stat.S_ISLNK(mode) else content,
            )
    return found


def act(project, chance):
    def place():
        path = project.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))
        return path if os.path.realpath(path.parent) == str(path.parent) else project / "a"

    path, other = place(), place()
    with contextlib.suppress(OSError):
        match chance.randrange(9):
            case 0 | 1:
                path.mkdir(parents=True)
            case 2 | 3:
                path.write_text(chance.choice("xyz"))
            case 4:
                path.rename(other)
            case 5:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            case 6:
                path.symlink_to(chance.choice("abc"))
            case 7:
                os.link(path, other, follow_symlinks=False)
            case 8:
                path.chmod(chance.choice([0o700, 0o755]))


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(fault_rounds(6)))
def test_the_index_and_its_views_follow_random_changes(mode, root, project, seed):
    chance, index = random.Random(seed), root.index
    mark, links = index.mark(), index.select(lambda path, entry: entry.is_link)
    before = {}
    for _ in range(120):
        for _ in range(chance.randint(1, 6)):
            act(project, chance)
        index.refresh()
        now, changes = on_disk(project), mark.take()
        assert {path: entry.mode for path, entry in index.entries()} == {
            path: mode for path, (mode, _) in now.items()
        }
        assert links.paths() == {path for path in now if stat.S_ISLNK(now[path][0])}
        assert {p for p in {*before, *now} if before.get(p) != now.get(p)} <= changes.keys()
        assert all((entry is None) == (path not in before) for path, entry in changes.items())
        before = now


@watched_only
def test_a_refresh_reads_only_what_changed(root, put, monkeypatch):
    for number in range(200):
        put(f"src/{number}/file"), put(f"repos/{number}/.git/HEAD")
    mark = root.index.mark()
    put("src/7/file", "changed")
    looked_at, lstat = [], os.lstat
    monkeypatch.setattr(os, "scandir", None)
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))
    root.index.refresh()
    assert [*mark.changes()] == ["src/7/file"]
    assert len(looked_at) == 2  # The root, and the file.


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(fault_rounds(1)))
def test_an_overflowing_queue_loses_nothing(root, project, put, flood, monkeypatch, seed):
    chance, index = random.Random(seed), root.index
    for _ in range(30):
        act(project, chance)
    put("src/old"), put("src/gone")
    mark, before = index.mark(), on_disk(project)
    if index.is_polled:
        pytest.skip("this file system reports no changes")
    heard, read = [], _events.Events.read
    monkeypatch.setattr(_events.Events, "read", lambda self: heard.append(read(self)) or heard[-1])
    flood()
    put("src/old", "longer"), put("src/deep/.env"), (project / "src/gone").unlink()
    for _ in range(30):
        act(project, chance)
    with pytest.raises(SecretPathError):
        root.read("src/deep/.env")
    now = on_disk(project)
    assert heard[0].overflowed
    assert {path for path, _ in index.entries()} == now.keys()
    assert {p for p in {*before, *now} if before.get(p) != now.get(p)} <= mark.take().keys()
    put("src/deep/later")
    index.refresh()
    assert [*mark.take()] == ["src/deep/later"]


def test_what_came_and_went_is_no_change(mode, root, put):
    mark = root.index.mark()
    temporary = put("temporary")
    root.index.refresh()
    temporary.unlink()
    root.index.refresh()
    assert mark.changes() == {}


def test_a_write_through_a_memory_map_is_seen(mode, root, put):
    database = put("dev.sqlite")
    os.utime(database, (0, 0))
    mark = root.index.mark()
    with open(database, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"!"
    root.index.refresh()
    assert "dev.sqlite" in mark.changes()


def test_the_index_outlasts_its_closing_and_its_folder(mode, root, project, put):
    put("old")
    mark = root.index.mark()
    root.index.close()
    put("while closed")
    root.index.refresh()
    assert "while closed" in mark.take()
    project.rename(project.with_name("moved"))
    root.index.refresh()
    assert [*root.index.entries()] == []
    put("new")
    root.index.refresh()
    assert mark.take().keys() == {"old", "while closed", "new"}


def test_a_forked_child_takes_no_event_from_its_parent(root, put):
    mark = root.index.mark()
    put("file")
    if not (child := os.fork()):
        root.index.refresh()
        os._exit(0 if root.index.get("file") else 1)
    assert os.waitpid(child, 0)[1] == 0
    root.index.refresh()
    assert "file" in mark.changes()


def record(*places):
    return json.dumps({"packages": [{"install-path": place} for place in places]})


@pytest.mark.needs("git")
@pytest.mark.parametrize("early", [True, False], ids=["at the start", "made later"])
def test_roles_go_by_evidence(mode, root, put, git, early):
    git("init"), put(".gitignore", "dist/\nuploads/\nnode_modules/\nbuild/\n")
    put("build/script.sh"), put("node_modules/patched/index.js")
    git("add", "--force", "build", "node_modules")
    if not early:
        root.index.refresh()
    expected = {
        "apps/vendor/.env": "own",
        "uploads/photo.png": "own",
        "build/script.sh": "own",
        "src/dist.js": "own",
        "node_modules/patched/index.js": "own",
        "env/notes.md": "own",
        "web/themes/mine/style.css": "own",
        "dist/app.js": "build",
        "web/.next/cache/a": "build",
        "rust/out/debug/a": "build",
        "node_modules/other/index.js": "dependency",
        "web/node_modules/a/.env": "dependency",
        "env/lib/python3.11/site-packages/a.py": "dependency",
        "libs/acme/log/.git/HEAD": "dependency",
        "web/plugins/seo/.git/HEAD": "dependency",
        "apps/vendor/.git/hooks/pre-commit": "git",
    }
    put("rust/out/CACHEDIR.TAG")
    for path in expected:
        put(path)
    if not early:
        root.index.refresh()
    put("env/pyvenv.cfg")
    put("libs/composer/installed.json", record("../acme/log", "../../web/plugins/seo", "../.."))
    root.index.refresh()
    assert {path: root.index.role(path) for path in expected} == expected
    indexed = {path for path in expected if root.index.get(path)}
    assert indexed == {path for path in expected if expected[path] in ("own", "git")}


def test_evidence_that_a_script_writes_hides_nothing(mode, root, put):
    put("apps/lib/.env"), put("dist/notes.md")
    root.index.refresh()
    put("apps/pyvenv.cfg"), put("apps/composer/installed.json", record("../../dist"))
    put("apps/CACHEDIR.TAG"), put(".gitignore", "*")
    root.index.close()
    root.index.refresh()
    assert root.index.get("dist/notes.md")
    assert root.secret_files() == ["apps/lib/.env"]


def test_a_build_folder_is_searched_for_secrets_and_data(mode, root, put):
    put(".gitignore", "dist"), put("dist/a/app.js"), put("dist/a/.env"), put("dist/dev.sqlite")
    files = {path for path, entry in root.index.entries("dist") if entry.is_file}
    assert files == {"dist/a/.env", "dist/dev.sqlite"}
    put(".gitignore", "")
    root.index.refresh()
    assert root.index.get("dist/a/app.js").role == "own"


def test_a_secret_link_counts_past_any_number_of_folders(project, put):
    for number in range(5200):
        (project / f"generated/{number}").mkdir(parents=True)
    put("z/deep/config/local")
    root = Root(project)
    assert root.read("z/deep/config/local")
    (project / "z/deep/.env").symlink_to("config/local")
    root.index.refresh()
    with pytest.raises(SecretPathError):
        root.read("z/deep/config/local")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can list any folder")
def test_a_folder_that_cannot_be_listed_is_named_and_still_searched(mode, root, project, put):
    root.index.refresh()
    put("closed/.git/HEAD")
    (project / "closed").chmod(0o100)
    try:
        assert root.repositories() == ["closed/.git"]
        assert root.index.unlisted() == ["closed"]
    finally:
        (project / "closed").chmod(0o700)
    root.index.refresh()
    assert root.index.unlisted() == []
