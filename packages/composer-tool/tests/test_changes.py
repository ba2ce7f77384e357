"""Backups, rollback and the lock."""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from toolcall_safe_path import Root
from toolcall_spi import Context, Toolbox, ToolExecutionError

pytestmark = pytest.mark.needs("composer")

LOG = {"acme/log": "1.0.0"}
WAIT = "touch started; while [ ! -e go ]; do sleep 0.05; done"


def both(shop):
    return [(shop.path / name).read_bytes() for name in ("composer.json", "composer.lock")]


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def locked(shop):
    packages = json.loads((shop.path / "composer.lock").read_bytes())
    return {p["name"]: p["version"] for p in packages["packages"] + packages["packages-dev"]}


@pytest.mark.parametrize("event", ["post-update-cmd", "post-autoload-dump"])
def test_a_script_that_fails_after_vendor_changed_leaves_the_three_consistent(stocked, event):
    stocked.edit(scripts={event: "exit 1"})
    before = both(stocked)
    result = stocked.call("require", package_constraints=LOG)
    assert result["status"] == "FAILURE"
    assert f"only the {event} script failed" in result["stderr"]
    assert "keep the change" in result["stderr"]
    assert stocked.manifest["require"]["acme/log"] == locked(stocked)["acme/log"] == "1.0.0"
    assert locked(stocked) == stocked.installed()
    stocked.ok("validate")
    assert result["changes"]["modified"] == ["composer.json", "composer.lock"]
    with Toolbox.for_project(stocked.path, only=["file_undo"]) as box:
        box.call("file_undo", {"change": result["changes"]["id"]})
    assert both(stocked) == before


@pytest.mark.parametrize("backup", [True, False])
def test_a_failure_before_vendor_changed_is_rolled_back(stocked, backup):
    stocked.edit(scripts={"pre-package-update": "exit 1"})
    before = both(stocked)
    stderr = stocked.fails("require", {"backup_enabled": backup}, package_constraints=LOG)
    assert (both(stocked) == before) == ("were put back" in stderr) == backup
    assert (locked(stocked) == stocked.installed()) == backup


def test_a_vendor_folder_outside_the_project_stays_consistent_too(shop, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    shop.edit(config={"vendor-dir": "../outside"}, scripts={"post-update-cmd": "exit 1"})
    stderr = shop.fails("require", project={"write_paths": [outside]}, package_constraints=LOG)
    assert "keep the change" in stderr
    assert (outside / "acme/log").exists()
    assert locked(shop) == LOG


def test_a_file_that_a_late_script_broke_is_put_back(stocked):
    stocked.edit(scripts={"post-update-cmd": ": > composer.lock; exit 1"})
    before = both(stocked)
    assert 'run "install"' in stocked.fails("require", package_constraints=LOG)
    assert both(stocked) == before
    stocked.ok("install")
    assert locked(stocked) == stocked.installed()


@pytest.mark.needs("bwrap")
def test_a_rollback_needs_no_room_on_the_disk(stocked, tmp_path):
    """The project is copied to a small file system, which a script then fills."""
    stocked.edit(scripts={"pre-package-update": "cat /dev/zero > filler; exit 1"})
    (small := tmp_path / "small").mkdir()
    host = f"""if True:
        import shutil, pathlib
        from toolcall_spi import Toolbox
        shutil.copytree({str(stocked.path)!r}, "shop")
        box = Toolbox.for_project("shop", {{"project": {{"confine": False}}}}, only=["composer"])
        print(box.call("composer", {{"operation": "require", "package_constraints": {LOG}}}))
        assert shutil.disk_usage("shop").free < 65536
        for name in ("composer.json", "composer.lock"):
            old = pathlib.Path({str(stocked.path)!r}, name).read_bytes()
            assert pathlib.Path("shop", name).read_bytes() == old
    """
    mount = ["--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", small, "--chdir", small]
    done = subprocess.run(["bwrap", *mount, sys.executable, "-c", host], capture_output=True)
    assert done.returncode == 0, done
    assert b"were put back" in done.stdout


def test_rollback_removes_a_lock_file_that_did_not_exist(shop):
    shop.edit(scripts={"pre-package-install": "test -e composer.lock && exit 7"})
    assert "error code 7" in shop.fails("require", package_constraints=LOG)
    assert not (shop.path / "composer.lock").exists()


def test_a_timeout_is_rolled_back(stocked):
    stocked.edit(scripts={"pre-update-cmd": "echo junk > composer.lock; sleep 300"})
    before = both(stocked)
    stderr = stocked.fails("require", {"activity_timeout_seconds": 2}, package_constraints=LOG)
    assert "Activity timeout" in stderr
    assert both(stocked) == before


def test_a_cancelled_change_is_rolled_back(stocked):
    stocked.edit(scripts={"pre-package-update": WAIT})
    before, context = both(stocked), Context()
    call = {"operation": "require", "package_constraints": LOG}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(stocked.box().call, "composer", call, context=context)
        wait_for(stocked.path / "started")
        assert both(stocked) != before
        context.cancel()
    assert running.result()["status"] == "FAILURE"
    assert "cancelled" in running.result()["stderr"]
    assert both(stocked) == before


def test_an_interrupt_in_the_caller_is_rolled_back(stocked):
    def interrupt(line):
        if line == "tick":
            raise KeyboardInterrupt

    stocked.edit(scripts={"pre-package-update": "while sleep 0.1; do echo tick; done"})
    before = both(stocked)
    call = {"operation": "require", "package_constraints": LOG}
    with pytest.raises(KeyboardInterrupt):
        stocked.box().call("composer", call, context=Context(progress=interrupt))
    assert both(stocked) == before


def test_a_rollback_never_erases_another_tools_write(stocked):
    stocked.edit(scripts={"pre-package-update": f"{WAIT}; exit 1"})
    wanted = stocked.manifest | {"description": "Written meanwhile"}
    writer = Toolbox.for_project(stocked.path, only=["composer_json_write"])
    with ThreadPoolExecutor() as pool:
        change = pool.submit(stocked.fails, "require", package_constraints=LOG)
        wait_for(stocked.path / "started")
        # A read neither waits for the change nor takes it for a crash.
        assert "cut short" not in stocked.ok("show")["stderr"]
        write = pool.submit(writer.call, "composer_json_write", {"data": wanted})
        time.sleep(0.3)
        (stocked.path / "go").touch()
    assert "were put back" in change.result()
    assert "warning" not in write.result()
    assert stocked.manifest == wanted


@pytest.mark.parametrize(
    ("operation", "name", "old", "new"),
    [
        ("update", "composer.json", "acme/shop", "acme/store"),
        ("require", "composer.json", '"acme/unit": "^1.0"', '"acme/unit": "*"'),
        ("install", "composer.lock", '"_readme"', '"_from-another-branch"'),
    ],
)
def test_a_rollback_never_erases_what_the_user_saved_meanwhile(stocked, operation, name, old, new):
    event = "pre-package-update" if operation == "require" else f"pre-{operation}-cmd"
    stocked.edit(scripts={event: f"{WAIT}; exit 1"})
    file, wanted = (
        stocked.path / name,
        {"package_constraints": LOG} if "require" in operation else {},
    )
    with ThreadPoolExecutor() as pool:
        change = pool.submit(stocked.fails, operation, **wanted)
        wait_for(stocked.path / "started")
        file.write_text(file.read_text().replace(old, new))
        (stocked.path / "go").touch()
    assert "someone else edited" in change.result()
    assert new in file.read_text()


def test_a_write_to_another_file_does_not_wait_for_a_change(stocked):
    stocked.edit(scripts={"post-update-cmd": WAIT})
    with ThreadPoolExecutor() as pool, Toolbox.for_project(stocked.path) as box:
        change = pool.submit(box.call, "composer", {"operation": "update"})
        wait_for(stocked.path / "started")
        box.call("file_write", {"files": [{"path": "go", "content": ""}]})
        assert change.result()["status"] == "SUCCESS"


def test_scripts_do_not_wait_for_a_change(shop):
    shop.edit(scripts={"test": "true"})
    with ThreadPoolExecutor() as pool, Root(shop.path).reserve(["composer.json"]):
        pool.submit(shop.ok, "run_script", script="test").result()


@pytest.mark.parametrize("name", ["composer.json", "composer.lock"])
@pytest.mark.parametrize("target", ["../canary", "notes.txt"])
def test_rollback_does_not_write_through_a_link_that_a_script_made(stocked, name, target):
    (stocked.path / target).write_text("canary")
    stocked.edit(scripts={"post-update-cmd": f"ln -sf {target} {name}; exit 1"})
    before = both(stocked)
    stocked.fails("require", package_constraints=LOG)
    assert not (stocked.path / name).is_symlink()
    assert both(stocked) == before
    assert (stocked.path / target).read_text() == "canary"


def test_a_linked_manifest_is_rolled_back_and_stays_a_link(stocked):
    stocked.edit(scripts={"post-update-cmd": "rm composer.json; exit 1"})
    link = stocked.path / "composer.json"
    link.rename(stocked.path / "real.json")
    link.symlink_to("real.json")
    before = both(stocked)
    stocked.fails("require", package_constraints=LOG)
    assert link.is_symlink()
    assert both(stocked) == before


@pytest.mark.parametrize("name", ["composer.json", "composer.lock"])
def test_a_link_out_of_the_project_is_refused(shop, tmp_path, name):
    (canary := tmp_path / "canary").write_text("canary-text")
    (shop.path / name).unlink(missing_ok=True)
    (shop.path / name).symlink_to(canary)
    with pytest.raises(
        ToolExecutionError, match=r'^Composer operation "install" failed: .*outside'
    ):
        shop.call("install")
    assert canary.read_text() == "canary-text"


def test_copies_that_cannot_be_put_back_are_kept_and_named(stocked):
    (stocked.path / "meta").mkdir()
    (stocked.path / "composer.lock").rename(stocked.path / "meta/lock")
    (stocked.path / "composer.lock").symlink_to("meta/lock")
    stocked.edit(scripts={"post-update-cmd": "mv meta moved; ln -s moved meta; exit 1"})
    before = both(stocked)
    stderr = stocked.fails("require", package_constraints=LOG)
    folder = Path(re.search(r"earlier versions are in (.*)\.", stderr)[1])
    assert [(folder / name).read_bytes() for name in ("composer.json", "meta/lock")] == before


def test_a_change_leaves_only_composers_own_files(stocked):
    stocked.ok("require", package_constraints=LOG)
    names = {path.name for path in stocked.path.iterdir()}
    assert names == {"composer.json", "composer.lock", "repo", "vendor"}
    assert "cut short" not in stocked.ok("validate")["stderr"]
