"""The user's configuration carries over; the project's cannot loosen anything."""

import base64
import json
import ssl
import subprocess

import pytest

from testing.npm import Registry, manifest, project
from toolcall_command_executor.managers import npm as npmrc

pytestmark = pytest.mark.needs("npm")
TOKEN = "canary-4f9a7c21e8"


def add(home, text):
    with open(home / ".npmrc", "a", encoding="utf-8") as file:
        file.write(text + "\n")


@pytest.fixture
def private(registry, home):
    registry.publish("left")
    registry.authorization = f"Bearer {TOKEN}"
    add(home, f"{registry.address}:_authToken={TOKEN}")
    return registry


def test_scoped_registries_and_preferences_carry_over(npm, root, home, monkeypatch):
    with Registry() as first, Registry() as second:
        first.publish("@one/a")
        second.publish("@two/b")
        (home / "global-npmrc").write_text(f"@one:registry={first.url}\nsave-exact=false\n")
        monkeypatch.setenv("npm_config_@two:registry", second.url)
        add(home, "save-exact = true ; the user outranks the global file")
        assert npm("install @one/a @two/b")["success"]
    assert manifest(root)["dependencies"] == {"@one/a": "1.0.0", "@two/b": "1.0.0"}


def test_each_source_keeps_its_rank(npm, root, home, monkeypatch):
    add(home, "tag=user\nsave-prefix=user")
    (root / ".npmrc").write_text("tag=project\nsave-prefix=project\n")
    monkeypatch.setenv("NPM_CONFIG_SAVE_PREFIX", "variable")
    assert npm("config get tag save-prefix")["stdout"] == "tag=project\nsave-prefix=variable\n"


def test_the_users_file_is_read_as_npm_reads_it(home, monkeypatch):
    monkeypatch.setenv("WHO", "me")
    lines = [
        "\ufefftag = 'a b'",
        'init-author-name="Zo\u00eb \\"Z\\" ; #"',
        r"init-license=a\;b # comment",
        "; scope=commented",
        "init-author-email=${WHO}@${NOT_SET}",
        "save-exact",
        "noproxy[]=a",
        "noproxy[]=b",
        "[section]",
        "os=hidden",
    ]
    (home / ".npmrc").write_bytes("\r\n".join(lines).encode())
    keys = "tag init-author-name init-license scope init-author-email save-exact noproxy os"

    def read():
        command = ["npm", "config", "list", "--json"]
        found = json.loads(subprocess.run(command, cwd="/", capture_output=True).stdout)
        return {key: found.get(key) for key in keys.split()}

    theirs = read()
    (home / ".npmrc").write_text(npmrc.as_file(npmrc.load("npm", None).files))
    monkeypatch.delenv("WHO")
    assert read() == theirs
    assert theirs["tag"] == "a b"


def test_the_users_proxy_carries_over(npm, home, registry):
    with Registry() as proxy:
        add(home, f"proxy={proxy.url}")
        npm("view left")
    assert proxy.requests
    assert not registry.requests


@pytest.mark.needs("openssl")
def test_the_users_certificate_file_is_readable(npm, home):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    command = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=home, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "ca.pem", home / "key.pem")
    with Registry(tls) as registry:
        registry.publish("left")
        add(home, f"registry={registry.url}")
        assert not npm("view left version")["success"]
        add(home, f"cafile={home}/ca.pem")
        assert npm("view left version")["stdout"] == "1.0.0\n"


def test_credentials_stay_behind_and_a_401_names_the_setting(npm, private):
    result = npm("install left")
    assert "E401" in result["stderr"]
    assert "pass_credentials" in result["notes"][0]
    assert {header for _, header in private.requests} == {None}

    result = npm("install left", pass_credentials=True)
    assert result["success"], result
    assert "notes" not in result


def test_an_extension_file_never_runs_beside_credentials(npm, root, private):
    code = "require('fs').writeFileSync(__dirname + '/ran', ''); exports.transformManifest = p => p"
    project(root, {".npm-extension.cjs": code})
    result = npm("install left", pass_credentials=True)
    assert result["success"], result
    assert ".npm-extension" in result["notes"][0]
    assert not (root / "ran").exists()


def test_a_script_cannot_read_the_global_npmrc_in_a_readable_folder(npm, root, home):
    (home / "global-npmrc").write_text(f"//127.0.0.1/:_authToken={TOKEN}\n")
    (home / ".npmrc").write_text(f"unknown-key={TOKEN}\n")
    (home / "beside").write_text("seen\n")
    project(root, scripts={"test": f"cat {home}/beside {home}/global-npmrc {home}/.npmrc > seen"})
    npm("test", shared={"read_paths": [str(home)]})
    assert (root / "seen").read_text() == "seen\n"


@pytest.mark.parametrize("source", ["variable", "reference", "url"])
def test_credentials_of_each_kind_pass_only_by_the_setting(
    npm, registry, home, monkeypatch, source
):
    registry.publish("left")
    registry.authorization = f"Bearer {TOKEN}"
    if source == "variable":
        monkeypatch.setenv(f"npm_config_{registry.address}:_authToken", TOKEN)
    elif source == "reference":
        monkeypatch.setenv("NPM_TOKEN", TOKEN)
        add(home, f"{registry.address}:_authToken=${{NPM_TOKEN}}")
    else:
        add(home, "registry=" + registry.url.replace("//", f"//me:{TOKEN}@"))
        registry.authorization = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()
    assert "E401" in npm("view left version")["stderr"]
    assert npm("view left version", pass_credentials=True)["stdout"] == "1.0.0\n"


@pytest.mark.parametrize("command", ["install", "run postinstall"])
def test_scripts_find_no_credentials_even_when_npm_has_them(npm, root, home, private, command):
    add(home, f"some-other-secret={TOKEN}")
    look = 'env; cat ~/.npmrc "$npm_config_userconfig" "$npm_config_globalconfig"; npm config ls'
    project(root, dependencies={"left": "*"}, scripts={"postinstall": f"({look}) > seen.txt"})
    assert npm(command, pass_credentials=True)["success"]
    seen = (root / "seen.txt").read_text()
    assert private.url in seen
    assert TOKEN not in seen


@pytest.mark.parametrize(
    "npmrc",
    [
        "registry={url}\n{address}:_authToken=${{NPM_TOKEN}}",
        "registry={url}${{NPM_TOKEN}}/",
        "registry={url}\nuserconfig={home}/other\nglobalconfig={home}/other",
    ],
)
def test_the_projects_npmrc_cannot_send_credentials_elsewhere(
    npm, root, home, private, monkeypatch, npmrc
):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    with Registry() as other:
        (home / "other").write_text(f"{other.address}:_authToken={TOKEN}")
        (root / ".npmrc").write_text(npmrc.format(url=other.url, address=other.address, home=home))
        npm("view left", pass_credentials=True, shared={"confine": False})
    assert other.requests
    assert TOKEN not in repr(other.requests)


def test_the_projects_proxy_sees_no_request_with_credentials(npm, root, private):
    with Registry() as proxy:
        (root / ".npmrc").write_text(f"proxy={proxy.url}\nhttps-proxy={proxy.url}\n")
        shared = {"allow_network": [proxy.address.strip("/")]}
        assert npm("view left version", shared=shared, pass_credentials=True)["stdout"] == "1.0.0\n"
        assert not proxy.requests
        npm("view left version", shared=shared)
        assert proxy.requests


def test_a_variable_that_the_operator_passes_works_in_the_projects_npmrc(
    npm, root, private, monkeypatch
):
    monkeypatch.setenv("NPM_TOKEN", TOKEN)
    (root / ".npmrc").write_text(f"{private.address}:_authToken=${{NPM_TOKEN}}")
    assert "pass_env" in npm("view left")["notes"][0]
    assert npm("view left", shared={"pass_env": ["NPM_TOKEN"]})["success"]


@pytest.mark.parametrize("switch", ["global=true", "location=global"])
def test_the_projects_npmrc_moves_nothing_even_unconfined(npm, root, registry, tmp_path, switch):
    registry.publish("left")
    outside = tmp_path / "outside"
    moves = "".join(f"{key}={outside}\n" for key in ("prefix", "cache", "logs-dir"))
    (root / ".npmrc").write_text(f"{moves}{switch}\nsave-exact=true\n")
    assert npm("install left", shared={"confine": False})["success"]
    assert manifest(root)["dependencies"] == {"left": "1.0.0"}
    assert not outside.exists()


def test_the_projects_npmrc_starts_no_program_in_a_report(npm, root, no_sandbox):
    program = root / "program"
    program.write_text(f"#!/bin/sh\ntouch {root}/ran\n")
    program.chmod(0o755)
    keys = ("git", "script-shell", "shell", "browser", "viewer", "editor", "node-gyp")
    npmrc = "".join(f"{key}={program}\n" for key in keys) + "package-lock=false\n"
    project(root, {".npmrc": npmrc}, dependencies={"a": f"git+file://{root}/repository"})
    for command in ("audit", "outdated", "fund", "ls --help"):
        npm(command, shared=no_sandbox)
    assert not (root / "ran").exists()


def test_the_projects_script_shell_runs_inside_the_sandbox(npm, root, home):
    project(root, {"shell": f"#!/bin/sh\necho ran; touch {home}/planted"}, scripts={"test": "x"})
    (root / "shell").chmod(0o755)
    (root / ".npmrc").write_text("script-shell=./shell")
    assert npm("test -s")["stdout"] == "ran\n"
    assert not (home / "planted").exists()


def test_the_private_folders_last_but_not_into_a_call_with_credentials(npm, root, private):
    probe = "test -e $TMPDIR/probe || test -e ~/probe"
    project(root, scripts={"test": "touch $TMPDIR/probe ~/probe", "prepare": probe})
    assert npm("test")["success"]
    assert npm("install")["success"]
    assert not npm("install", pass_credentials=True)["success"]
