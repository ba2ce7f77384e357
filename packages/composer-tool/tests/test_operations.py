"""Each operation, on real Composer."""

import json
import os
import re
import subprocess
import zipfile

import pytest

from testing.composer import offline
from testing.person import NO_GIT_SETTINGS
from toolcall_spi.testing import check_tool

pytestmark = pytest.mark.needs("composer")


def test_the_tool_keeps_the_contract(stocked):
    check_tool(stocked.box(), {"operation": "show", "package": "acme/log", "tree": True})


def test_install_gives_the_four_fields_and_its_changes(shop):
    shop.edit(require={"acme/http": "^1.0"}, require_dev={"acme/unit": "^1.0"})
    result = shop.ok("install", no_dev=True)
    assert [*result] == ["operation", "status", "stdout", "stderr", "changes"]
    assert result["operation"] == "install"
    assert shop.installed() == {"acme/http": "1.0.0", "acme/log": "1.1.0"}
    assert "Generating optimized autoload files" in result["stdout"] + result["stderr"]
    assert "Installing acme/http (1.0.0)" in result["stderr"]
    assert "Downloading" not in result["stderr"]
    assert "Locking acme/http" not in result["stderr"]
    assert "Locking acme/unit" in result["stderr"]


def test_install_from_a_path_repository(shop):
    (package := shop.path / "packages" / "money").mkdir(parents=True)
    (package / "composer.json").write_text('{"name": "acme/money", "version": "1.0.0"}')
    repositories = [{"type": "path", "url": "packages/*"}, {"packagist.org": False}]
    shop.edit(repositories=repositories, require={"acme/money": "*"})
    shop.ok("install")
    assert (shop.path / "vendor/acme/money").resolve() == package.resolve()


def test_update_takes_names_wildcards_and_dependencies(stocked):
    stocked.publish("acme/log", "1.2.0")
    stocked.publish("acme/unit", "1.1.0")
    stocked.ok("update", packages=["acme/http"])
    assert stocked.installed()["acme/log"] == "1.1.0"
    stocked.ok("update", packages=["acme/h*"], with_all_dependencies=True)
    assert stocked.installed() == {"acme/http": "1.0.0", "acme/log": "1.2.0", "acme/unit": "1.0.0"}
    stocked.ok("update", packages=["acme/http", "*"])
    assert stocked.installed()["acme/unit"] == "1.1.0"


def test_each_change_is_listed_once(stocked):
    stocked.publish("acme/unit", "1.1.0")
    stocked.edit(require={})
    stderr = stocked.ok("update")["stderr"]
    assert stderr.count("Upgrading acme/unit (1.0.0 => 1.1.0)") == 1
    assert stderr.count("Removing acme/http") == 1
    assert "Updating dependencies" not in stderr


def test_require_takes_ranges_platform_packages_and_no_constraint(shop):
    wanted = {"acme/log": ">=1.0 <1.1 || ^3", "php": ">=7.2", "ext-json": "*"}
    shop.ok("require", package_constraints=wanted)
    shop.ok("require", package_constraints={"acme/unit": ""}, dev=True)
    assert shop.manifest["require"] == wanted
    assert shop.manifest["require-dev"] == {"acme/unit": "^1.0"}
    assert shop.installed() == {"acme/log": "1.0.0", "acme/unit": "1.0.0"}


def test_a_version_conflict_is_a_failure_that_explains_itself(stocked):
    before = stocked.files()
    stderr = stocked.fails("require", package_constraints={"acme/log": "^2.0"})
    assert "acme/http 1.0.0 requires acme/log ^1.0" in stderr
    assert "vendor/" not in stderr
    assert "has been updated" not in stderr
    assert "Installation failed, reverting" in stderr
    assert '"with_all_dependencies"' in stderr
    assert stocked.files() == before


@pytest.mark.parametrize(
    ("packages", "left"),
    [
        (["acme/http"], {"acme/unit"}),
        (["ACME/Unit"], {"acme/http", "acme/log"}),
        (["acme/http", "acme/unit"], set()),
        (["acme/*"], set()),
    ],
)
def test_remove_finds_packages_in_both_lists(stocked, packages, left):
    gone = stocked.installed().keys() - left
    preview = stocked.ok("remove", packages=packages, dry_run=True)["stderr"]
    assert {name for name in stocked.installed() if f"Removing {name}" in preview} == gone
    result = stocked.ok("remove", packages=packages)
    assert stocked.installed().keys() == left
    assert "has not been removed" not in preview + result["stderr"]
    assert not gone & {
        *stocked.manifest.get("require", ()),
        *stocked.manifest.get("require-dev", ()),
    }


def test_remove_resolves_both_lists_together(shop):
    shop.edit(require={"acme/http": "^1.0"}, require_dev={"acme/log": "^1.0"})
    shop.ok("install")
    shop.ok("remove", packages=["acme/log", "acme/http"])
    assert shop.installed() == {}


@pytest.mark.parametrize("project", [{}, {"confine": False}], ids=["confined", "unconfined"])
@pytest.mark.parametrize(
    ("operation", "parameters", "shown"),
    [
        ("install", {"no_dev": True}, "Removing acme/unit"),
        ("update", {}, "Upgrading acme/log (1.1.0 => 1.2.0)"),
        ("require", {"package_constraints": {"acme/log": "1.0.0"}}, "Downgrading acme/log"),
        ("require", {"package_constraints": {"acme/log": "^2.0"}}, "could not be resolved"),
        ("remove", {"packages": ["acme/http"]}, "Removing acme/log"),
    ],
)
def test_a_dry_run_reports_and_changes_nothing(stocked, operation, parameters, shown, project):
    stocked.publish("acme/log", "1.2.0")
    before = stocked.files()
    settings = {"allow_plugins": ["acme/plugin"]}
    result = stocked.call(operation, settings, project, dry_run=True, **parameters)
    assert shown in result["stderr"]
    assert (result["status"] == "FAILURE") == ("resolved" in shown)
    assert "has been updated" not in result["stderr"]
    assert stocked.files() == before


def test_a_dry_run_works_before_the_first_install(shop):
    shop.edit(require={"acme/http": "^1.0"})
    before = shop.files()
    assert "Installing acme/log" in shop.ok("install", dry_run=True)["stderr"]
    preview = shop.ok("require", package_constraints={"acme/unit": "*"}, dry_run=True)
    assert "Installing acme/unit" in preview["stderr"]
    assert shop.files() == before


def test_dump_autoload(shop):
    (shop.path / "src").mkdir()
    (shop.path / "src/Cart.php").write_text("<?php namespace Shop; class Cart {}")
    shop.edit(autoload={"psr-4": {"Shop\\": "src/"}})
    generated = shop.path / "vendor/composer"
    shop.ok("dump_autoload", optimize=False)
    assert "Cart" not in (generated / "autoload_classmap.php").read_text()
    shop.ok("dump_autoload", classmap_authoritative=True)
    assert "Cart" in (generated / "autoload_classmap.php").read_text()
    assert "setClassMapAuthoritative(true)" in (generated / "autoload_real.php").read_text()


def test_validate(shop):
    assert "is valid" in shop.ok("validate")["stderr"] + shop.ok("validate")["stdout"]
    assert "description" in shop.fails("validate", no_check_publish=False)


def test_outdated(stocked):
    assert "acme/log" not in stocked.ok("outdated")["stdout"]
    assert "2.0.0" in stocked.ok("outdated", direct=False)["stdout"]


def test_diagnose(shop, monkeypatch):
    stdout = shop.call("diagnose", *offline(monkeypatch))["stdout"]
    assert "Checking composer.json: OK" in stdout
    assert re.search("(?i)https connectivity to packagist:.*\\s*.*skip", stdout)


def test_show(stocked):
    assert "acme/unit" in stocked.ok("show")["stdout"]
    assert "acme/unit" not in stocked.ok("show", package="acme/h*")["stdout"]
    assert "--acme/log ^1.0" in stocked.ok("show", package="acme/http", tree=True)["stdout"]
    assert "ext-json" in stocked.ok("show", package="ext-json")["stdout"]


def test_an_error_comes_without_box_or_usage(stocked):
    name = "acme/" + "long" * 50
    assert stocked.fails("depends", package=name) == (
        f'Could not find package "{name}" in your project'
    )
    assert stocked.fails("run_script", script=name) == (
        f'Script "{name}" is not defined in this package'
    )


def test_licenses(stocked):
    assert "acme/log 1.1.0 MIT" in " ".join(stocked.ok("licenses")["stdout"].split())


def test_depends(stocked):
    assert "acme/shop" not in stocked.ok("depends", package="acme/log")["stdout"]
    assert "acme/shop" in stocked.ok("depends", package="acme/log", tree=True)["stdout"]
    assert "no installed package" in stocked.ok("depends", package="php")["stderr"]


def test_prohibits_asks_about_the_newest_stable_version_by_default(stocked):
    stocked.publish("acme/log", "3.0.0-beta1")
    assert stocked.ok("prohibits", package="acme/log", constraint="1.0.0")["stdout"] == ""
    result = stocked.ok("prohibits", {"max_output_length": 100}, package="acme/log")
    assert "acme/http 1.0.0 requires acme/log (^1.0)" in result["stdout"]
    assert "Checked against 2.0.0" in result["stderr"]
    assert "Checked against" in stocked.ok("prohibits", package="php")["stderr"]
    assert '"constraint"' in stocked.fails("prohibits", package="acme/none")


def test_run_script_passes_arguments_as_they_are(shop):
    (shop.path / "echo.php").write_text("<?php echo json_encode(array_slice($argv, 1));")
    shop.edit(scripts={"test:unit": "@php echo.php", "broken": "echo odd error >&2; exit 3"})
    args = ["--flag", "two words", "$(touch x); *", "--", "-d", "/", "--help", "-V", "é", ""]
    assert json.loads(shop.ok("run_script", script="test:unit", args=args)["stdout"]) == args
    assert "odd error\n" in shop.fails("run_script", script="broken")


def test_clear_cache_empties_our_cache_whatever_the_project_says(shop):
    fill = 'mkdir -p "$COMPOSER_CACHE_FILES_DIR"; touch "$COMPOSER_CACHE_FILES_DIR/entry"'
    shop.edit(
        scripts={"fill": fill, "look": 'test -e "$COMPOSER_CACHE_FILES_DIR/entry"'},
        config={"cache-dir": "repo", "cache-files-dir": "repo"},
    )
    shop.ok("run_script", script="fill")
    shop.ok("run_script", script="look")
    assert "All caches cleared" in shop.ok("clear_cache", project={"confine": False})["stderr"]
    shop.fails("run_script", script="look")
    assert zipfile.is_zipfile(shop.path / "repo/acme-log-1.0.0.zip")


@pytest.mark.needs("git")
def test_a_package_is_cloned_into_a_git_project_that_stays_clean(shop, tmp_path):
    def git(folder, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = os.environ | NO_GIT_SETTINGS
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, env=env)

    (source := tmp_path / "money").mkdir()
    (source / "composer.json").write_text('{"name": "acme/money"}')
    shop.edit(repositories=[{"type": "git", "url": str(source)}, {"packagist.org": False}])
    for folder in (source, shop.path):
        for step in ("init -q", "add .", "commit -qm First", "tag 1.0.0"):
            git(folder, *step.split())
    shop.ok("require", project={"read_paths": [source]}, package_constraints={"acme/money": "^1"})
    assert (shop.path / "vendor/acme/money/.git").is_dir()
    status = git(shop.path, "status", "--porcelain").decode().splitlines()
    assert status == [" M composer.json", "?? composer.lock", "?? vendor/"]
    shop.ok("remove", packages=["acme/money"])
    assert not (shop.path / "vendor/acme/money").exists()
