"""Backups, rollback and the lock."""

import re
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


def test_a_late_failure_is_rolled_back_and_install_mends_vendor(stocked):
    stocked.edit(scripts={"post-update-cmd": "exit 1"})
    before = both(stocked)
    stderr = stocked.fails("require", package_constraints=LOG)
    assert both(stocked) == before
    assert "were put back" in stderr
    assert 'Run "install"' in stderr
    stocked.ok("install")
    assert stocked.installed()["acme/log"] == "1.1.0"


def test_without_backups_a_failed_change_stays(stocked):
    stocked.edit(scripts={"post-update-cmd": "exit 1"})
    stderr = stocked.fails("require", {"backup_enabled": False}, package_constraints=LOG)
    assert stocked.manifest["require"]["acme/log"] == "1.0.0"
    assert "put back" not in stderr


def test_rollback_removes_a_lock_file_that_did_not_exist(shop):
    shop.edit(scripts={"post-update-cmd": "test -e composer.lock && exit 7"})
    assert "error code 7" in shop.fails("require", package_constraints=LOG)
    assert not (shop.path / "composer.lock").exists()


def test_a_timeout_is_rolled_back(stocked):
    stocked.edit(scripts={"pre-update-cmd": "echo junk > composer.lock; sleep 300"})
    before = both(stocked)
    stderr = stocked.fails("require", {"activity_timeout_seconds": 5}, package_constraints=LOG)
    assert "Activity timeout" in stderr
    assert both(stocked) == before


def test_a_cancelled_change_is_rolled_back(stocked):
    stocked.edit(scripts={"post-update-cmd": WAIT})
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

    stocked.edit(scripts={"post-update-cmd": "while sleep 0.1; do echo tick; done"})
    before = both(stocked)
    call = {"operation": "require", "package_constraints": LOG}
    with pytest.raises(KeyboardInterrupt):
        stocked.box().call("composer", call, context=Context(progress=interrupt))
    assert both(stocked) == before


def test_a_rollback_never_erases_another_tools_write(stocked):
    stocked.edit(scripts={"post-update-cmd": f"{WAIT}; exit 1"})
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


def test_scripts_do_not_take_the_lock(shop):
    shop.edit(scripts={"test": "true"})
    with ThreadPoolExecutor() as pool, Root(shop.path).lock():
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
