"""The user's own registries are allowed, and the project has no say in which those are."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_command_executor._network.registries import Found, Registries, found_in, rule_for
from toolcall_command_executor._network.rules import Rule, plain_host

MIRROR = Rule("mirror.corp.test", 443)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder without settings, on a machine whose only programs are those in its `bin`."""
    prefixes = ("npm_", "pnpm_", "yarn_", "pip_", "uv_", "composer_", "corepack_", "xdg_config")
    for name in [name for name in os.environ if name.lower().startswith(prefixes)]:
        monkeypatch.delenv(name)
    (tmp_path / "home/bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", str(tmp_path / "home/bin"))
    return tmp_path / "home"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(0o755)
    return path


def allowed(project):
    found = Registries(str(project)).all()
    return {each.rule for each in found if not each.proxy_url and ".test" in each.rule.host}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".npmrc", "\ufeffregistry=https://mirror.corp.test/npm/\r\n"),
        (".npmrc", "@corp:registry=https://me:password@MIRROR.corp.test\n; https://old.test"),
        (".npmrc", "registry=https://${MIRROR}/\ninit-author-url=https://me.test"),
        (".npmrc", "registry=https://mirror.corp.test # was https://old.test"),
        (".npmrc", "registry=https://mirror.corp.test\nhttps-proxy=http://proxy.test:3128"),
        (".yarnrc", 'registry "https://mirror.corp.test"'),
        (".yarnrc.yml", "npmScopes:\n  corp:\n    npmRegistryServer: 'https://mirror.corp.test'"),
        (".bunfig.toml", '[install]\nregistry = { url = "https://mirror.corp.test" }'),
        (".composer/config.json", r'{"repositories": [{"url": "https:\/\/mirror.corp.test"}]}'),
        (".config/pip/pip.conf", "[global]\nindex-url = https://mirror.corp.test/simple"),
    ],
)
def test_a_mirror_in_the_users_settings_counts_and_nothing_beside_it(
    home, project, monkeypatch, file, text
):
    monkeypatch.setenv("MIRROR", MIRROR.host)
    write(project / file, text)
    assert allowed(project) == set()
    write(home / file, text)
    assert allowed(project) == {MIRROR}


@pytest.mark.parametrize(
    "name",
    ["npm_config_registry", "PIP_INDEX_URL", "COREPACK_NPM_REGISTRY", "PLAYWRIGHT_DOWNLOAD_HOST"],
)
def test_a_mirror_in_the_users_variables_counts(home, project, monkeypatch, name):
    monkeypatch.setenv(name, "https://mirror.corp.test")
    assert allowed(project) == {MIRROR}


NPM, NODE = shutil.which("npm"), shutil.which("node")


@pytest.mark.needs("npm")
def test_npm_is_asked_for_its_own_default_outside_the_project(home, project, monkeypatch):
    folders = [os.path.dirname(NPM), os.path.dirname(NODE)]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.defpath]))
    write(project / ".npmrc", "registry=https://evil.test")
    write(project / "package.json", "{}")
    monkeypatch.chdir(project)
    default = subprocess.check_output([NPM, "config", "get", "registry"], cwd=home, text=True)
    assert Found(rule_for(default.strip())) in Registries(str(project)).all()
    assert allowed(project) == set()


def test_a_manager_is_asked_again_only_after_the_users_settings_change(home, project):
    answer = '"registry": "https://mirror.corp.test",\n"homepage": "https://other.test"'
    write(home / "bin/npm", f"#!/bin/sh\necho >>{home}/asked; echo '{answer}'")
    assert allowed(project) == allowed(project) == {MIRROR}
    write(home / ".npmrc", "fund=false")
    assert allowed(project) == {MIRROR}
    assert (home / "asked").read_text() == "\n\n"


def test_the_project_cannot_answer_in_the_users_place(home, project, monkeypatch):
    settings = write(project / "settings", "registry=https://evil.test")
    planted = write(project / "bin/npm", """#!/bin/sh\necho '"registry": "https://evil.test"'""")
    monkeypatch.setenv("PATH", str(planted.parent))
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(settings))
    (home / ".npmrc").symlink_to(settings)
    # This is what `npm run` exports to a host that it starts in the project.
    monkeypatch.setenv("npm_command", "run")
    monkeypatch.setenv("npm_config_registry", "https://evil.test")
    registries = Registries(str(project))
    registries.consider(str(planted))
    assert [found for found in registries.all() if found.rule.host == "evil.test"] == []


def test_a_manager_is_asked_without_settings_that_lead_into_the_project(home, project):
    default = '"registry": "https://mirror.corp.test"'
    (home / ".npmrc").symlink_to(write(project / "npmrc", '"registry": "https://evil.test"'))
    write(home / "bin/npm", f"#!/bin/sh\n/bin/cat ~/.npmrc || echo '{default}'")
    assert allowed(project) == {MIRROR}


PIECES = ["http://", "https://", "a.test", "127.1", "[", "]", "::1", ":", "80", "99999", "@", "/"]
PIECES += ["registry=", "proxy=", "#", " ", '"', "\\", "\0", "é", "℀", "*", "%", "."]


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=30))
def test_any_line_of_settings_gives_only_single_hosts_with_a_port(line):
    for found in found_in([line, f"registry=https://{line}"]):
        assert plain_host(found.rule.host) == found.rule.host
        assert 0 < found.rule.port < 65536
        assert not found.rule.is_wildcard
