"""The real npm, pnpm, Yarn, Bun and Composer, typed into the shell, in turns with the person."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from testing.npm import Registry, manifest, project
from testing.plugin import missing
from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.needs("npm")
INSTALLED = Path(__file__).parents[3] / ".nox/managers"
RELEASES = ("pnpm 10", "pnpm 12", "yarn 1", "yarn 4", "bun 1")
SCRIPTS = {"check": "node check.js"}
CHECK = {
    "check.js": "console.log(Object.keys(require('./package.json').dependencies).map(require))"
}
# Without a sandbox, as on macOS, a private folder cannot stand at the path of the person's.
EACH = pytest.mark.parametrize(
    ("name", "confine"),
    [*((name, True) for name in RELEASES), ("pnpm 10", False), ("yarn 4", False)],
)
TRUSTING = "pnpm i --trust-policy no-downgrade"
TOKEN = "abcdefghabcdefgh"


@pytest.fixture
def registry(home):
    with Registry() as registry:
        for name in ("a", "b", "c"):
            registry.publish(name)
        (home / ".npmrc").write_text(
            f"registry={registry.url}\n//example.invalid/:_authToken={TOKEN}\n"
        )
        (home / ".yarnrc").write_text(f'registry "{registry.url}"\n')
        (home / ".yarnrc.yml").write_text(
            f"npmRegistryServer: {registry.url}\nunsafeHttpWhitelist: [127.0.0.1]\n"
            "npmMinimalAgeGate: 0\nenableTelemetry: false\n"
            f"npmScopes:\n  own:\n    npmAuthToken: {TOKEN}\n"
        )
        yield registry


@pytest.fixture
def use(monkeypatch, root, registry):
    """Put a manager on PATH, and return its command."""

    def use(name):
        folder = INSTALLED / name.replace(" ", "-") / "node_modules/.bin"
        if name != "npm" and not folder.is_dir():
            missing(f"{name} is not installed: run tools/install-managers.sh")
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        # As root, Yarn 1 would otherwise keep its cache outside the home folder.
        monkeypatch.setenv("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
        project(root, CHECK, scripts=SCRIPTS)
        if name == "yarn 4":
            (root / "yarn.lock").touch()
        return name.split()[0]

    return use


def person(folder, command):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell_of(box):
    return lambda command: box.call("shell", {"command": command})


def passes(result):
    assert result["exit_code"] == 0, result
    return result


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@EACH
def test_the_agent_joins_a_project_that_the_person_installed(use, make_box, root, name, confine):
    sh = shell_of(make_box(project={"confine": confine}))
    manager = use(name)
    person(root, f"{manager} add a")
    assert "a@1.0.0" in passes(sh(f"{manager} run check"))["stdout"]
    added = passes(sh(f"{manager} add b && {manager} run check"))
    assert "b@1.0.0" in added["stdout"]
    assert "package.json" in added["changes"]["modified"]
    if name == "yarn 4" and confine and sys.platform == "linux":
        assert "`yarn install`" in added["notes"][0]
        person(root, "yarn install")
    else:
        assert "notes" not in added
    assert "b@1.0.0" in person(root, f"{manager} run check")


@EACH
def test_the_person_joins_a_project_that_the_agent_installed(use, make_box, root, name, confine):
    sh = shell_of(make_box(project={"confine": confine}))
    manager = use(name)
    project(root, scripts=SCRIPTS, dependencies={"a": "1.0.0"})
    passes(sh(f"{manager} install"))
    # An edited manifest is installed too, although CI=true would freeze the lock file.
    project(root, scripts=SCRIPTS, dependencies={"a": "1.0.0", "b": "1.0.0"})
    assert "b@1.0.0" in passes(sh(f"{manager} install && {manager} run check"))["stdout"]
    assert "c@1.0.0" in person(root, f"{manager} add c && {manager} run check")
    assert not (root / ".pnpm-store").exists()


@pytest.mark.parametrize("name", ["pnpm 10", "bun 1"])
def test_a_write_in_node_modules_reaches_no_other_project(use, sh, root, home, name):
    manager = use(name)
    other = project(home / "code/other")
    person(other, f"{manager} add a b")
    for package in ("a", "b"):  # The second install comes after the first was separated.
        person(root, f"{manager} add {package}")
        file = f"node_modules/{package}/index.js"
        if not (root / file).samefile(other / file):
            pytest.skip("this file system clones files instead of linking them")
        before = contents(other)
        passes(sh(f"echo changed >> {file}"))
        assert (root / file).read_text().endswith("changed\n")
        assert contents(other) == before


def test_a_pnpm_workspace_with_a_store_of_the_users_choice(use, sh, root, home, tmp_path):
    use("pnpm 10")
    with (home / ".npmrc").open("a") as file:
        file.write(f"store-dir={tmp_path}/store\nshamefully-hoist=true\n")
    (root / "pnpm-workspace.yaml").write_text("packages: [apps/*]\n")
    web = project(root / "apps/web")
    person(root, "pnpm --filter web add a")
    store = contents(tmp_path / "store")
    passes(sh("pnpm add b", cwd="apps/web"))
    assert [*manifest(web)["dependencies"]] == ["a", "b"]
    assert contents(tmp_path / "store") == store
    person(web, "pnpm add c")


def test_pnpms_own_settings_file_carries_over(use, sh, root, home, registry, monkeypatch):
    use("pnpm 12")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    registry.publish("@own/d")
    (home / ".npmrc").unlink()
    (home / ".config/pnpm").mkdir(parents=True)
    (home / ".config/pnpm/config.yaml").write_text(
        f"registries:\n  default: {registry.url}\n  '@own': {registry.url}\n"
        "ignoreScripts: true\nsavePrefix: '~'\n"
    )
    passes(sh("pnpm add a @own/d"))
    assert manifest(root)["dependencies"] == {"@own/d": "~1.0.0", "a": "~1.0.0"}
    with pytest.raises(InvalidToolCallError, match="loosen"):
        sh("pnpm install --no-ignore-scripts")


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("yarn 1", "YARN_REGISTRY"),
        ("yarn 4", "YARN_NPM_REGISTRY_SERVER"),
        ("bun 1", "BUN_CONFIG_REGISTRY"),
    ],
)
def test_a_registry_in_a_variable_outranks_the_files(use, sh, monkeypatch, name, variable):
    manager = use(name)
    with Registry() as other:
        other.publish("d")
        monkeypatch.setenv(variable, other.url)
        passes(sh(f"{manager} add d"))


def test_pnpms_own_folder_may_be_on_the_path(use, sh, root, home, monkeypatch):
    use("pnpm 10")
    (home / "pnpm").mkdir()
    monkeypatch.setenv("PNPM_HOME", str(home / "pnpm"))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home}/pnpm")
    passes(sh("pnpm add a && mkdir -p $PNPM_HOME/.tools"))
    assert not contents(home / "pnpm")
    person(root, "pnpm add b")


@pytest.mark.parametrize("name", ["npm", *RELEASES])
def test_a_private_registry_works_once_the_operator_passes_the_token(
    use, make_box, root, home, registry, monkeypatch, name
):
    manager = use(name)
    registry.authorization = f"Bearer {TOKEN}"
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    with (home / ".npmrc").open("a") as file:
        file.write(f"{registry.address}:_authToken=${{NPM_TOKEN}}\nalways-auth=true\n")
    with (home / ".yarnrc.yml").open("a") as file:
        file.write('npmAuthToken: "${NPM_TOKEN}"\nnpmAlwaysAuth: true\n')
    refused = shell_of(make_box())(f"{manager} add a 2>&1 | tail -20")
    assert "pass_env" in " ".join(refused.get("notes", [])), refused
    sh = shell_of(make_box(project={"pass_env": ["NPM_TOKEN"]}))
    assert "a@1.0.0" in passes(sh(f"{manager} add a && {manager} run check"))["stdout"]
    assert sh("find ~/ -type f -exec grep -l $NPM_TOKEN {} +")["stdout"] == ""


def test_no_credential_enters_the_private_home(sh, home, registry):
    (home / ".bunfig.toml").write_text(
        f'[install]\nregistry = {{ url = "https://me:{TOKEN}@r.invalid", token = "{TOKEN}" }}\n'
        f'[install.scopes]\nown = "https://me:{TOKEN}@own.invalid"\n'
    )
    (home / ".config/pnpm").mkdir(parents=True)
    (home / ".config/pnpm/auth.ini").write_text(f"//r.invalid/:_authToken={TOKEN}\n")
    # Counted inside, so that masking cannot hide a leak.
    search = "{{ env; find ~/ -type f -exec cat {{}} +; }} | grep -c {}"
    assert sh(search.format(TOKEN[:8]))["stdout"] == "0\n"
    assert sh(search.format("own.invalid"))["stdout"] == "1\n"


def test_a_malformed_file_of_the_users_stops_only_its_own_program(use, sh, home):
    use("yarn 4")
    (home / ".yarnrc.yml").write_text(f"npmAuthToken: [{TOKEN}\n")
    (home / ".composer").mkdir()
    (home / ".composer/config.json").write_text("{")
    passes(sh("true"))
    failed = sh("yarn install")
    assert failed["exit_code"]
    assert ".yarnrc.yml" in failed["stdout"]
    assert TOKEN not in str(failed)


def test_npm_finds_the_users_registry_and_keeps_its_cache(sh, root, registry):
    project(root)
    passes(sh("npm install a"))
    registry.requests.clear()
    passes(sh("rm -r node_modules; npm ci --offline"))
    assert not registry.requests


@pytest.mark.needs("composer")
def test_composer_finds_the_users_repositories(sh, root, home):
    package = {"name": "acme/lib", "version": "1.0.0", "type": "metapackage"}
    repositories = [{"type": "package", "package": package}, {"packagist.org": False}]
    (home / ".composer").mkdir()
    (home / ".composer/config.json").write_text(json.dumps({"repositories": repositories}))
    passes(sh("composer require acme/lib"))
    assert "acme/lib" in (root / "composer.lock").read_text()


def test_pip_and_uv_find_the_users_indexes_without_a_login(sh, home):
    url, bare = f"https://me:{TOKEN}@own.invalid/simple", "https://own.invalid/simple"
    for name, text in {
        "pip/pip.conf": f"[global]\nindex_url = {url}\na = b\n[install]\nextra-index-url =\n {url}",
        "uv/uv.toml": f'extra-index-url = ["{url}"]\n[[index]]\nurl = "{url}"\ndefault = true',
    }.items():
        (home / ".config" / name).parent.mkdir(parents=True)
        (home / ".config" / name).write_text(text)
    assert sh("cat ~/.config/pip/pip.conf")["stdout"] == (
        f"[global]\nindex_url = {bare}\n[install]\nextra-index-url = {bare}\n"
    )
    assert tomllib.loads(sh("cat ~/.config/uv/uv.toml")["stdout"]) == {
        "extra-index-url": [bare],
        "pip": {},
        "index": [{"url": bare, "default": True}],
    }
    (home / ".config/pip/pip.conf").write_text(f"index-url = {url}")
    assert "malformed" in sh("cat ~/.config/pip/pip.conf")["stdout"]


@pytest.mark.parametrize(
    ("file", "text", "loose", "fine"),
    [
        (".npmrc", "min-release-age=7", "npm i --min-release-age=0", "npm i --min-release-age 9"),
        (".npmrc", "min-release-age=7", "npm i --before 2099-01-01", "git log --before=1; npm i"),
        (".npmrc", "min-release-age=7", "npm i \\\n --before=2099", "npm test -- --before=2099"),
        (".npmrc", "before=2020-01-01", "npm i --before=2021-01-01", "npm i --before=2019-01-01"),
        (".yarnrc.yml", "npmMinimalAgeGate: 3d", "YARN_NPM_MINIMAL_AGE_GATE=1m yarn", "yarn"),
        (".npmrc", "ignore-scripts=true", "npm i --no-ignore-scripts", "npm i --ignore-scripts"),
        (".npmrc", "ignore-scripts=true", "npm i --ignore-s false", "npm i --ignore-scripts 2>&1"),
        (".npmrc", "ignore-scripts=true", "npm i --userconfig=a", "npm i --ignore-scripts 7zip"),
        (".npmrc", "trust-policy=no-downgrade", "pnpm i --trust-policy off", TRUSTING),
        (".npmrc", "ignore-scripts=true", "npm_config_ignore_scripts=false npm i", "npm i"),
        (".npmrc", "minimum-release-age=60", "pnpm i --config.minimumReleaseAge=0", "pnpm i"),
        (".yarnrc.yml", "enableScripts: false", "YARN_ENABLE_SCRIPTS=1 yarn", "yarn"),
        (".bunfig.toml", "[install]\nminimumReleaseAge=60", "bun i --minimum-release-age 1", "bun"),
        ("code/shop/.npmrc", "allow-git=none", "npm i --allow-git=all", "npm i --allow-git=none"),
    ],
)
def test_a_flag_cannot_loosen_a_safety_setting(sh, home, file, text, loose, fine):
    passes(sh(f"exit; {loose}"))
    (home / file).write_text(text)
    passes(sh(f"exit; {fine}"))
    with pytest.raises(InvalidToolCallError, match="loosen"):
        sh(f"exit; {loose}")
