"""Small Composer projects whose packages come from a local folder, never from Packagist."""

import json
import shutil
import zipfile
from pathlib import Path

from toolcall_spi import Toolbox

PLUGIN = """<?php
namespace Acme;
use Composer\\{Composer, IO\\IOInterface, Plugin\\PluginInterface};
class Plugin implements PluginInterface {
    public function activate(Composer $composer, IOInterface $io) {
        $io->writeError('plugin is active');
        if (getenv('PLUGIN_WRITES')) { @file_put_contents('by-plugin', 'x'); }
    }
    public function deactivate(Composer $composer, IOInterface $io) {}
    public function uninstall(Composer $composer, IOInterface $io) {}
}
"""


def offline(monkeypatch):
    """Return the tool's and the project's settings for a Composer that cannot reach any host.

    The variable stops only curl. Without that extension, Composer uses PHP's own streams.
    """
    monkeypatch.setenv("COMPOSER_DISABLE_NETWORK", "1")
    program = ["php", "-d", "allow_url_fopen=0", shutil.which("composer")]
    project = {"pass_env": ["COMPOSER_DISABLE_NETWORK"], "read_paths": program[-1:]}
    return {"composer_path": program}, project


class Shop:
    """A project with an artifact repository inside it.

    acme/log has 1.0.0, 1.1.0 and 2.0.0. acme/http needs acme/log ^1.0. acme/unit stands alone.
    acme/plugin is a Composer plugin.
    """

    def __init__(self, path, **manifest):
        self.path = Path(path)
        (self.path / "repo").mkdir(parents=True)
        for version in ("1.0.0", "1.1.0", "2.0.0"):
            self.publish("acme/log", version)
        self.publish("acme/http", "1.0.0", require={"acme/log": "^1.0"})
        self.publish("acme/unit", "1.0.0")
        self.publish(
            "acme/plugin",
            "1.0.0",
            {"Plugin.php": PLUGIN},
            type="composer-plugin",
            require={"composer-plugin-api": "^2.0"},
            autoload={"psr-4": {"Acme\\": ""}},
            extra={"class": "Acme\\Plugin"},
        )
        repositories = [{"type": "artifact", "url": "repo"}, {"packagist.org": False}]
        self._write({"name": "acme/shop", "license": "MIT", "repositories": repositories})
        self.edit(**manifest)

    def publish(self, name, version, files=(), **manifest):
        manifest = {"name": name, "version": version, "license": "MIT", **manifest}
        target = self.path / "repo" / f"{name.replace('/', '-')}-{version}.zip"
        with zipfile.ZipFile(target, "w") as archive:
            for file, text in {"composer.json": json.dumps(manifest), **dict(files)}.items():
                archive.writestr(file, text)

    @property
    def manifest(self):
        return json.loads((self.path / "composer.json").read_bytes())

    def edit(self, **keys):
        """Set top-level keys. An underscore stands for a hyphen."""
        self._write(self.manifest | {key.replace("_", "-"): value for key, value in keys.items()})

    def _write(self, manifest):
        (self.path / "composer.json").write_text(json.dumps(manifest, indent=4) + "\n")

    def installed(self):
        listing = json.loads((self.path / "vendor/composer/installed.json").read_bytes())
        return {package["name"]: package["version"] for package in listing["packages"]}

    def files(self):
        """Return all that the project holds, to compare before and after."""
        return {
            str(path.relative_to(self.path)): path.is_file() and path.read_bytes()
            for path in self.path.rglob("*")
        }

    def box(self, project=(), **settings):
        config = {"composer": settings, "project": dict(project)}
        return Toolbox.for_project(self.path, config, only=["composer"])

    def call(self, operation, settings=(), project=(), **parameters):
        with self.box(project, **dict(settings)) as box:
            return box.call("composer", {"operation": operation, **parameters})

    def ok(self, operation, settings=(), project=(), **parameters):
        result = self.call(operation, settings, project, **parameters)
        assert result["status"] == "SUCCESS", result
        return result

    def fails(self, operation, settings=(), project=(), **parameters):
        """Return the stderr of a call that must fail."""
        result = self.call(operation, settings, project, **parameters)
        assert result["status"] == "FAILURE", result
        return result["stderr"]
