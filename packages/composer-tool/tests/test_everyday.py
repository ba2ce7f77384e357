"""What a person does with Composer every day: subfolders, hooks, audits, and its own advice."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from testing.composer import Shop
from toolcall_spi import InvalidToolCallError, Toolbox

pytestmark = pytest.mark.needs("composer")

LOG = {"acme/log": "^1.0"}
HOOK_PLUGIN = """<?php
namespace Hooks;
use Composer\\{Composer, IO\\IOInterface, Plugin\\PluginInterface};
class Plugin implements PluginInterface {
    public function activate(Composer $composer, IOInterface $io) {
        $io->write('CaptainHook Hook Installer');
        if (getenv('CAPTAINHOOK_DISABLE') === 'true') { return $io->write('  plugin is disabled'); }
        file_put_contents('.git/hooks/pre-commit', 'exit 0');
    }
    public function deactivate(Composer $composer, IOInterface $io) {}
    public function uninstall(Composer $composer, IOInterface $io) {}
}
"""


def test_a_project_in_a_subfolder_is_reached_with_cwd(tmp_path):
    backend = Shop(
        tmp_path / "app/backend", scripts={"where": "pwd", "pre-package-update": "false"}
    )
    with Toolbox.for_project(tmp_path / "app") as box:

        def composer(operation, **parameters):
            return box.call("composer", {"operation": operation, **parameters})

        for lost in (composer("install"), composer("require", package_constraints=LOG)):
            assert lost["status"] == "FAILURE"
            assert 'Send "cwd" with one that has: "backend"' in lost["stderr"]
        assert not (tmp_path / "app/composer.json").exists()
        with pytest.raises(Exception, match='Send "cwd" with one that has: "backend"'):
            box.call("composer_json_read", {})

        composer("require", cwd="backend", package_constraints=LOG, dry_run=True)
        added = composer("require", cwd="backend", package_constraints=LOG)
        assert added["changes"]["added"] == ["backend/composer.lock"]
        assert backend.installed() == {"acme/log": "1.1.0"}
        assert composer("run_script", cwd="backend/", script="where")["stdout"] == "./backend\n"
        failed = composer("require", cwd="backend", package_constraints={"acme/log": "^2.0"})
        assert "were put back" in failed["stderr"]

        data = box.call("composer_json_read", {"cwd": "backend"})["data"]
        assert data["require"] == LOG
        written = box.call("composer_json_write", {"cwd": "backend", "data": data | {"type": "x"}})
        assert written["path"] == str(backend.path / "composer.json")
        assert backend.manifest["type"] == "x"
        for cwd in ("..", "absent", "backend/composer.json"):
            with pytest.raises(InvalidToolCallError, match="cwd"):
                composer("show", cwd=cwd)


@pytest.mark.needs("git")
@pytest.mark.parametrize("script", ["cp composer.json .git/hooks/pre-commit", "git config a.b c"])
def test_a_script_that_installs_git_hooks_can_be_left_out(shop, script):
    subprocess.run(["git", "init", "-q", shop.path], check=True)
    shop.edit(scripts={"post-update-cmd": script})
    assert 'If that is what failed, send "no_scripts"' in shop.fails(
        "require", package_constraints=LOG
    )
    shop.ok("require", package_constraints={"acme/unit": "^1.0"}, no_scripts=True)
    assert shop.installed().keys() == {"acme/log", "acme/unit"}
    assert not (shop.path / ".git/hooks/pre-commit").exists()


@pytest.mark.needs("git")
def test_captainhooks_plugin_is_told_not_to_install(shop):
    subprocess.run(["git", "init", "-q", shop.path], check=True)
    shop.publish(
        "acme/hooks",
        "1.0.0",
        {"Plugin.php": HOOK_PLUGIN},
        type="composer-plugin",
        require={"composer-plugin-api": "^2.0"},
        autoload={"psr-4": {"Hooks\\": ""}},
        extra={"class": "Hooks\\Plugin"},
    )
    shop.edit(config={"allow-plugins": {"acme/hooks": True}})
    result = shop.ok("require", package_constraints={"acme/hooks": "^1.0"})
    assert "Git hooks were left alone" in result["stderr"]
    assert not (shop.path / ".git/hooks/pre-commit").exists()


def test_composers_advice_to_move_locked_packages_can_be_followed(stocked):
    stocked.publish("acme/http", "2.0.0", require={"acme/log": "^2.0"})
    wanted = {"acme/http": "^2.0"}
    assert 'send "with_all_dependencies"' in stocked.fails("require", package_constraints=wanted)
    stocked.ok("require", package_constraints=wanted, with_all_dependencies=True)
    assert stocked.installed()["acme/log"] == "2.0.0"


def test_composers_advice_to_ignore_an_extension_can_be_followed(shop):
    shop.publish("acme/image", "1.0.0", require={"ext-absent": "*"})
    wanted = {"acme/image": "^1.0"}
    stderr = shop.fails("require", package_constraints=wanted)
    assert 'send "ignore_platform_reqs": ["ext-absent"]' in stderr
    assert ".ini" not in stderr
    shop.ok("require", package_constraints=wanted, ignore_platform_reqs=["ext-absent"])
    shop.ok("install", ignore_platform_reqs=True)


def test_audit_finds_an_advisory_with_or_without_vendor(stocked):
    advisory = {
        "advisoryId": "PKSA-1",
        "packageName": "acme/log",
        "affectedVersions": "<2.0",
        "title": "Log injection",
        "sources": [{"name": "test", "remoteId": "1"}],
        "reportedAt": "2024-01-01 00:00:00",
    }

    class Repository(BaseHTTPRequestHandler):
        def do_GET(self):
            api = {"metadata": False, "query-all": True, "api-url": f"{url}/advisories"}
            self.answer({"packages": {}, "metadata-url": "/%package%", "security-advisories": api})

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer({"advisories": {"acme/log": [advisory]}})

        def answer(self, data):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

    assert "No security vulnerability" in str(stocked.ok("audit"))
    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        repositories = [{"type": "composer", "url": url}, *stocked.manifest["repositories"]]
        stocked.edit(repositories=repositories, config={"secure-http": False})
        project = {"allow_network": [f"localhost:{server.server_port}"]}
        for _ in range(2):
            result = stocked.call("audit", project=project)
            assert result["status"] == "FAILURE"
            assert "Log injection" in result["stdout"] + result["stderr"]
            (stocked.path / "vendor/composer/installed.json").unlink(missing_ok=True)
        server.shutdown()


def test_a_call_can_set_its_timeout_within_the_operators(shop):
    shop.edit(scripts={"slow": "sleep 300", "quick": "true"})
    stderr = shop.fails("run_script", script="slow", timeout=1)
    assert 'after 1 seconds. Send a longer "timeout"' in stderr
    with pytest.raises(InvalidToolCallError, match="at most 900 seconds"):
        shop.call("run_script", script="quick", timeout=901)
    shop.ok("run_script", {"max_timeout": 2000}, script="quick", timeout=901)


def test_the_users_php_settings_apply(shop, tmp_path, monkeypatch):
    (folder := tmp_path / "php-settings").mkdir()
    (folder / "mine.ini").write_text("date.timezone=Pacific/Nauru\n")
    monkeypatch.setenv("PHP_INI_SCAN_DIR", f":{folder}")
    monkeypatch.setenv("COMPOSER_MEMORY_LIMIT", "777M")
    show = "@php -r \"echo ini_get('date.timezone'), ' ', ini_get('memory_limit');\""
    shop.edit(scripts={"show-settings": show})
    assert shop.ok("run_script", script="show-settings")["stdout"] == "Pacific/Nauru 777M"


@pytest.mark.parametrize("whose", ["user", "project"])
def test_only_the_users_own_settings_open_the_paths_that_they_name(
    shop, tmp_path, monkeypatch, whose
):
    (settings := (tmp_path if whose == "user" else shop.path) / "my settings").mkdir()
    (first := tmp_path / "first file.php").write_text("<?php echo 'CANARY ';")
    (settings / "mine.ini").write_text(f'auto_prepend_file = "{first}" ; a comment\r\n')
    archives = (shop.path / "repo").rename(tmp_path / "archives")
    repositories = [{"type": "artifact", "url": str(archives)}, {"packagist.org": False}]
    (settings / "config.json").write_text(json.dumps({"repositories": repositories}))
    monkeypatch.setenv("COMPOSER_HOME", str(settings))
    shop.edit(repositories=[], require={"acme/log": "*"})
    assert (shop.call("install")["status"] == "SUCCESS") == (whose == "user")
    monkeypatch.setenv("PHP_INI_SCAN_DIR", f":{settings}")
    assert ("CANARY" in shop.call("validate")["stdout"]) == (whose == "user")


def test_credentials_in_composer_json_are_masked_and_survive_a_write(shop):
    secret = "Zq7xW2pLk9vB4nRt"
    config = {"http-basic": {host: {"username": "me", "password": host + secret} for host in "ab"}}
    shop.edit(config=config)
    with Toolbox.for_project(shop.path) as box:
        read = box.call("composer_json_read", {})
        data = read["data"] | {"type": "project"}
        written = box.call("composer_json_file", {"operation": "read_and_write", "data": data})
        assert secret not in str([read, written])
        assert (shop.manifest["config"], shop.manifest["type"]) == (config, "project")
        data["description"] = "***MASKED***"
        with pytest.raises(InvalidToolCallError, match="hidden value"):
            box.call("composer_json_write", {"data": data})
