import json

import pytest

pytestmark = pytest.mark.needs("composer")

PLUGIN = {"acme/plugin": "^1.0"}


def allowing(mode, *names):
    return {"config_patch_mode": mode, "allow_plugins": [*names] or ["acme/plugin"]}


def test_an_undecided_plugin_is_named_and_leaves_no_trace(shop):
    before = shop.manifest
    stderr = shop.fails("require", package_constraints=PLUGIN)
    assert '{"allow-plugins": {"acme/plugin": true}}' in stderr
    assert '"allow_plugins"' in stderr
    assert "plugin is active" not in stderr
    assert shop.manifest == before
    assert not (shop.path / "composer.lock").exists()
    shop.ok("install")


def test_permanent_keeps_the_patch(shop):
    settings = allowing("PERMANENT", "acme/plugin", "other/a.b_c", "more/*")
    assert "plugin is active" in shop.ok("require", settings, package_constraints=PLUGIN)["stderr"]
    assert shop.manifest["config"] == {
        "allow-plugins": {"acme/plugin": True, "other/a.b_c": True, "more/*": True}
    }
    assert "plugin is active" in shop.ok("show")["stderr"]


def test_permanent_keeps_the_layout_of_the_file(shop):
    shop.edit(keywords=["a"], config={"sort-packages": True})
    path = shop.path / "composer.json"
    path.write_text(json.dumps(shop.manifest, indent="\t").replace('[\n\t\t"a"\n\t]', '["a"]'))
    shop.ok("install", allowing("PERMANENT"))
    assert '\t"keywords": ["a"],' in path.read_text()
    assert '\t\t\t"acme/plugin": true' in path.read_text()


def test_a_failed_change_takes_the_permanent_patch_back(shop):
    before = shop.manifest
    shop.fails("require", allowing("PERMANENT"), package_constraints={"acme/log": "^9"})
    assert shop.manifest == before


def test_temporary_keeps_only_the_operations_own_change(shop):
    settings, before = allowing("TEMPORARY", "acme/*"), shop.manifest
    assert "plugin is active" in shop.ok("require", settings, package_constraints=PLUGIN)["stderr"]
    assert shop.manifest == before | {"require": PLUGIN}
    assert "plugin is active" in shop.ok("show", settings)["stderr"]


def test_temporary_is_never_in_the_file_so_no_crash_can_leave_it(shop):
    shop.edit(scripts={"post-update-cmd": "cp composer.json during.json"})
    shop.ok("require", allowing("TEMPORARY"), package_constraints=PLUGIN)
    assert "allow-plugins" not in (shop.path / "during.json").read_text()


def test_skip_never_patches(shop):
    stderr = shop.fails("require", allowing("SKIP"), package_constraints=PLUGIN)
    assert '"config_patch_mode"' in stderr
    shop.edit(config={"allow-plugins": {"acme/plugin": True}})
    result = shop.ok("require", allowing("SKIP", "other/one"), package_constraints=PLUGIN)
    assert "plugin is active" in result["stderr"]
    assert shop.manifest["config"] == {"allow-plugins": {"acme/plugin": True}}


@pytest.mark.parametrize("mode", ["PERMANENT", "TEMPORARY"])
@pytest.mark.parametrize("rules", [False, {"acme/*": False}])
def test_the_projects_refusal_stands(shop, mode, rules):
    shop.edit(config={"allow-plugins": rules})
    result = shop.ok("require", allowing(mode), package_constraints=PLUGIN)
    assert "plugin is active" not in result["stderr"]
    assert shop.manifest["config"] == {"allow-plugins": rules}


@pytest.mark.parametrize("confine", [True, False])
def test_a_read_only_call_cannot_write_through_a_plugin_or_script(shop, monkeypatch, confine):
    shop.edit(require=PLUGIN, config={"allow-plugins": {"acme/plugin": True}})
    shop.ok("install")
    shop.edit(scripts={"pre-command-run": "touch by-script"})
    monkeypatch.setenv("PLUGIN_WRITES", "1")
    project, before = {"pass_env": ["PLUGIN_WRITES"], "confine": confine}, shop.files()
    assert ("plugin is active" in shop.ok("show", project=project)["stderr"]) == confine
    shop.ok("update", project=project, dry_run=True)
    assert shop.files() == before
    shop.ok("dump_autoload", project=project)
    assert {"by-plugin", "by-script"} <= shop.files().keys()
