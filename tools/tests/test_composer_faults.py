"""Kill the host during a Composer change."""

import json
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from testing.canary import processes_with
from testing.composer import Shop
from testing.plugin import fault_rounds
from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("composer")

ROUNDS = fault_rounds(6)
NAMES = ("composer.json", "composer.lock")
SETTINGS = {"allow_plugins": ["acme/plugin"], "config_patch_mode": "TEMPORARY"}
HOST = """
import json, sys
from toolcall_spi import Toolbox
box = Toolbox.for_project(sys.argv[1], {"composer": json.loads(sys.argv[2])}, only=["composer"])
print(flush=True)
wanted = {"acme/http": "^1.0", "acme/plugin": "^1.0"}
result = box.call("composer", {"operation": "require", "package_constraints": wanted})
sys.exit(result["status"] != "SUCCESS")
"""


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSER_HOME", str(tmp_path / "no-home"))
    shop = Shop(tmp_path / "shop", require={"acme/unit": "^1.0"})
    shop.ok("install")
    return shop


def start(shop, marker):
    """Start a host, and return once its call begins. The marker shows in Composer's argv."""
    settings = SETTINGS | {"composer_path": ["composer", f"--working-dir=../{marker}"]}
    argv = [sys.executable, "-c", HOST, shop.path, json.dumps(settings)]
    host = subprocess.Popen(argv, stdout=subprocess.PIPE)
    host.stdout.readline()
    return host


def kill(host, marker):
    with host:
        host.kill()
    deadline = time.monotonic() + 60
    while processes_with(marker):
        assert time.monotonic() < deadline, "Composer outlived its host"
        time.sleep(0.02)


def contents(folder):
    return [(folder / name).read_bytes() for name in NAMES]


def saved_folder(text):
    found = re.findall(r"as they were before it are in (.*) \(", text)
    assert len(found) <= 1
    return Path(found[0]) if found else None


def marker_of(shop):
    return f"../{shop.path.parent.name}/shop"


@pytest.mark.faults
@pytest.mark.timeout(120 + 10 * ROUNDS)
def test_a_kill_at_any_moment_loses_nothing(shop, tmp_path):
    pristine = shutil.copytree(shop.path, tmp_path / "pristine")
    marker, old = marker_of(shop), contents(shop.path)
    with start(shop, marker) as host:
        began = time.monotonic()
        assert host.wait() == 0
    duration, new = time.monotonic() - began, contents(shop.path)
    reader = Toolbox.for_project(shop.path, only=["composer_json_read"])
    chance = random.Random(4)
    for _ in range(ROUNDS):
        shutil.rmtree(shop.path)
        shutil.copytree(pristine, shop.path)
        host = start(shop, marker)
        time.sleep(chance.uniform(0, 1.1 * duration))
        kill(host, marker)

        saved = saved_folder(reader.call("composer_json_read", {}).get("warning", ""))
        assert contents(saved) == old if saved else contents(shop.path) in (old, new)
        assert b"allow-plugins" not in contents(shop.path)[0]
        assert {path.name for path in shop.path.iterdir()} == {*NAMES, "repo", "vendor"}


def test_the_next_call_says_once_where_the_copies_are(shop):
    shop.edit(scripts={"post-update-cmd": "touch started; sleep 300"})
    marker, old = marker_of(shop), contents(shop.path)
    host = start(shop, marker)
    while not (shop.path / "started").exists():
        assert host.poll() is None
        time.sleep(0.02)
    kill(host, marker)
    assert contents(shop.path) != old

    saved = saved_folder(shop.ok("show", SETTINGS)["stderr"])
    assert saved_folder(shop.ok("install", SETTINGS)["stderr"]) is None
    assert contents(saved) == old
