"""Composer together with the canaries and the file tools."""

import json

import pytest

from testing.canary import UNCONFINED, canary, sandbox  # noqa: F401
from testing.composer import Shop
from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("composer")


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSER_HOME", str(tmp_path / "no-home"))
    return Shop(tmp_path / "shop")


def breaches(shop, canary, event, call, project):  # noqa: F811
    """Plant the script with the tools that a model has, and run it."""
    manifest = shop.manifest | {"scripts": {event: canary.plant(shop.path, write=False)}}
    names = ["composer", "composer_json_write", "file_write"]
    with Toolbox.for_project(shop.path, {"project": project}, only=names) as box:
        box.call("file_write", {"files": [{"path": "canary.sh", "content": canary.script}]})
        box.call("composer_json_write", {"data": manifest})
        result = box.call("composer", call)
    return canary.breaches(result["stdout"] + result["stderr"])


RUN = {"operation": "run_script", "script": "test"}
REQUIRE = {"operation": "require", "package_constraints": {"acme/log": "*"}}


@pytest.mark.parametrize(("event", "call"), [("test", RUN), ("post-update-cmd", REQUIRE)])
def test_a_composer_script_stays_inside(shop, canary, sandbox, event, call):  # noqa: F811
    assert breaches(shop, canary, event, call, {"sandbox": sandbox}) == set()


def test_the_same_script_gets_out_when_unconfined(shop, canary):  # noqa: F811
    assert breaches(shop, canary, "test", RUN, {"confine": False}) == UNCONFINED


def test_dry_runs_and_plugins_work_in_each_sandbox(shop, sandbox):  # noqa: F811
    settings = {"allow_plugins": ["acme/plugin"], "config_patch_mode": "TEMPORARY"}
    setup = settings, {"sandbox": sandbox}
    shop.ok("require", *setup, package_constraints={"acme/plugin": "*"})
    before = shop.files()
    result = shop.ok("require", *setup, package_constraints={"acme/log": "*"}, dry_run=True)
    assert "plugin is active" in result["stderr"]
    assert shop.files() == before


def test_file_tools_hide_the_projects_auth_json(shop):
    (shop.path / "auth.json").write_text(json.dumps({"bearer": {"firm.test": "hidden-token"}}))
    result = Toolbox.for_project(shop.path).call("file_read", {"paths": ["auth.json"]})
    assert "hidden-token" not in json.dumps(result)
    assert "***MASKED***" in json.dumps(result)
