"""Limits, prompts, capture, broken projects, and what Composer sees of the user."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import toolcall_composer_tool
from testing.composer import Shop, offline
from toolcall_spi import ToolExecutionError, diagnose

pytestmark = pytest.mark.needs("composer")

TOKEN = "tokenvalueforthetestonly"


def script(shop, code, settings=(), project=()):
    (shop.path / "it.sh").write_text(code)
    shop.edit(scripts={"it": "sh it.sh"})
    return shop.call("run_script", settings, project, script="it")


@pytest.mark.parametrize("setting", ["hard_timeout_seconds", "activity_timeout_seconds"])
def test_a_timeout_is_named_and_keeps_the_output(shop, setting):
    # On a busy machine, a short limit can pass before the script has begun.
    results = (script(shop, "echo early; sleep 300", {setting: limit}) for limit in (1, 4, 30))
    result = next(result for result in results if result["stdout"])
    assert (result["status"], result["stdout"]) == ("FAILURE", "early\n")
    assert f'"{setting}"' in result["stderr"]


@pytest.mark.parametrize(
    "code",
    [
        "printf 'Drop all tables? [y/N] '; sleep 300",
        "printf 'Password for \"deploy\": ' >&2; sleep 300",
        "until read answer; do printf 'Go on (yes/no)? '; done",
        "until read answer; do echo 'Go on? [y/n]'; echo Please answer.; sleep 0.1; done",
    ],
)
def test_a_prompt_ends_the_call_without_a_timeout(shop, code):
    result = script(shop, code)
    assert result["status"] == "FAILURE"
    assert "Interactive mode is not allowed here." in result["stderr"]


def test_output_that_only_mentions_a_prompt_runs_on(shop):
    code = "echo 'PASS asks Continue? [y/N]'; echo 'Password:'; sleep 1.5; read x || echo eof"
    result = script(shop, code)
    assert result["status"] == "SUCCESS"
    assert result["stdout"].endswith("eof\n")


def test_a_prompt_may_stand_when_not_enforced(shop):
    code = "printf 'Go on? [y/N] '; sleep 1.5"
    assert script(shop, code, {"non_interactive_enforced": False})["status"] == "SUCCESS"


@pytest.mark.parametrize(
    ("mode", "kept"),
    [("FULL", "out err"), ("STDOUT_ONLY", "out"), ("STDERR_ONLY", "err"), ("DISCARD", "")],
)
def test_capture_modes(shop, mode, kept):
    result = script(shop, "echo out; echo err >&2", {"output_capture_mode": mode})
    assert result["status"] == "SUCCESS"
    assert result["stdout"] == ("out\n" if "out" in kept else "")
    assert result["stderr"] == ("> sh it.sh\nerr" if "err" in kept else "")


def test_our_own_notes_survive_discard(shop):
    settings = {"output_capture_mode": "DISCARD"}
    stderr = shop.fails("require", settings, package_constraints={"acme/plugin": "*"})
    assert stderr.startswith("Nobody has decided whether the plugin acme/plugin may run.")


def test_long_output_keeps_its_start_and_end(shop):
    stdout = script(shop, "seq 100000", {"max_output_length": 500})["stdout"]
    assert len(stdout) <= 500
    assert stdout.startswith("1\n")
    assert stdout.endswith("100000\n")
    assert stdout.count("omitted") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n  "name": "a/b"\n  "type": "x"\n}', "line 3, column 3: invalid JSON"),
        (b"\xef\xbb\xbf{}", "line 1, column 1: Composer reads only plain UTF-8, not a byte-order"),
        (b'{\n  "require": []\n}', 'line 2, column 3: "require" must be an object'),
    ],
)
def test_an_invalid_manifest_is_a_failure_with_line_and_column(shop, content, message):
    (shop.path / "composer.json").write_bytes(content)
    assert message in shop.fails("show")


def test_a_duplicate_key_does_not_stop_what_composer_accepts(shop):
    path = shop.path / "composer.json"
    path.write_text(path.read_text().replace("{", '{"license": "ISC",', 1))
    shop.ok("install")


@pytest.mark.parametrize("project", [{}, {"confine": False}])
def test_a_project_above_is_never_adopted(shop, users_home, project):
    (users_home / "config.json").write_text('{"config": {"use-parent-dir": true}}')
    inner = Shop(shop.path / "inner")
    (inner.path / "composer.json").unlink()
    before = shop.files()
    assert "could not find a composer.json" in inner.fails("install", project=project)
    assert shop.files() == before


def test_require_starts_a_project_from_the_users_repositories(shop, users_home, monkeypatch):
    package = {"name": "acme/meta", "version": "1.0.0", "type": "metapackage"}
    repositories = [{"type": "package", "package": package}, {"packagist.org": False}]
    (users_home / "config.json").write_text(json.dumps({"repositories": repositories}))
    (shop.path / "composer.json").unlink()
    settings, project = offline(monkeypatch)
    setup = settings | {"allow_plugins": ["acme/*"]}, project
    wanted = {"acme/meta": "^1.0"}
    shop.ok("require", *setup, package_constraints=wanted, dry_run=True)
    shop.fails("require", *setup, package_constraints={"acme/meta": "^9"})
    assert not (shop.path / "composer.json").exists()
    shop.ok("require", *setup, package_constraints=wanted)
    assert shop.manifest == {"require": wanted, "config": {"allow-plugins": {"acme/*": True}}}


@pytest.mark.parametrize("key", ["vendor-dir", "bin-dir"])
def test_an_install_folder_outside_needs_write_paths(shop, tmp_path, key):
    (outside := tmp_path / "outside").mkdir()
    for folder in ("~/lib", "$HOME/lib", "../outside"):
        shop.edit(config={key: folder}, require={"acme/log": "*"})
        assert '"write_paths"' in shop.fails("install")
    assert not any(outside.iterdir())
    assert script(shop, "true")["status"] == "SUCCESS"
    shop.ok("install", project={"write_paths": [outside]})
    assert (outside / "acme/log").exists() == (key == "vendor-dir")


def test_install_folders_inside_just_work(shop):
    shop.edit(config={"vendor-dir": "lib", "bin-dir": "{$vendor-dir}/../bin"})
    shop.ok("install")
    assert (shop.path / "lib/autoload.php").exists()


def test_cache_and_home_settings_write_nothing_outside(shop, tmp_path):
    outside = tmp_path / "outside"
    keys = ("home", "cache-dir", "cache-files-dir", "data-dir")
    shop.edit(config=dict.fromkeys(keys, str(outside)), require={"acme/log": "*"})
    shop.ok("install")
    assert not outside.exists()


@pytest.mark.parametrize("kind", ["path", "artifact"])
def test_a_repository_outside_needs_read_paths(shop, tmp_path, kind):
    outside = (shop.path / "repo").rename(tmp_path / "outside")
    (outside / "composer.json").write_text('{"name": "acme/log", "version": "1.0.0"}')
    repositories = [{"type": kind, "url": "../outside"}, {"packagist.org": False}]
    shop.edit(repositories=repositories, require={"acme/log": "*"})
    assert '"read_paths"' in shop.fails("install")
    shop.ok("install", project={"read_paths": [outside]})


@pytest.fixture
def private(shop, monkeypatch):
    """A repository on loopback that wants the token. The value is its entry for auth.json."""

    class Repository(BaseHTTPRequestHandler):
        def do_GET(self):
            package = {"name": "acme/private", "version": "1.0.0", "type": "metapackage"}
            body = json.dumps({"packages": {"acme/private": {"1.0.0": package}}}).encode()
            self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        host = f"127.0.0.1:{server.server_port}"
        shop.edit(
            repositories=[{"type": "composer", "url": f"http://{host}"}, {"packagist.org": False}],
            config={"secure-http": False},
            require={"acme/private": "*"},
        )
        # Only the project names this repository, so the operator must allow it.
        box, allowed = shop.box, {"allow_network": [host]}
        monkeypatch.setattr(shop, "box", lambda more=(), **own: box(allowed | dict(more), **own))
        yield {"bearer": {host: TOKEN}}
        server.shutdown()


@pytest.mark.parametrize("place", ["auth.json", "config.json", "COMPOSER_AUTH"])
def test_the_users_credentials_need_the_operators_word(
    shop, private, users_home, monkeypatch, place
):
    if place == "COMPOSER_AUTH":
        monkeypatch.setenv(place, json.dumps(private))
    else:
        content = private if place == "auth.json" else {"config": private}
        (users_home / place).write_text(json.dumps(content))
    look = 'cat "$COMPOSER_HOME"/*.json; echo "$COMPOSER_AUTH"'
    assert '"pass_credentials"' in shop.fails("install")
    assert "bearer" not in script(shop, look)["stdout"]
    shop.ok("install", {"pass_credentials": True})
    shown = script(shop, look, {"pass_credentials": True})["stdout"]
    assert "***MASKED***" in shown
    assert TOKEN not in shown


def test_the_projects_auth_json_works_and_is_masked(shop, private):
    (shop.path / "auth.json").write_text(json.dumps(private))
    shop.ok("require", package_constraints={"acme/private": "^1.0"}, dry_run=True)
    shop.ok("install")
    assert "***MASKED***" in script(shop, "cat auth.json")["stdout"]


def test_a_link_to_the_users_auth_json_passes_nothing(shop, private, users_home):
    (users_home / "auth.json").write_text(json.dumps(private))
    (shop.path / "auth.json").symlink_to(users_home / "auth.json")
    assert '"pass_credentials"' in shop.fails("install")
    shop.ok("install", {"pass_credentials": True})


def test_the_users_repositories_lose_their_credentials(shop, users_home):
    repository = {
        "type": "composer",
        "url": "https://ann:in-the-url@127.0.0.1",
        "options": {"http": {"header": ["X-Token: in-a-header"]}},
    }
    (users_home / "config.json").write_text(json.dumps({"repositories": {"firm": repository}}))
    script(shop, 'cp "$COMPOSER_HOME/config.json" seen.json')
    seen = json.loads((shop.path / "seen.json").read_text())
    assert seen["repositories"] == {"firm": {"type": "composer", "url": "https://127.0.0.1"}}


def test_the_users_policy_and_public_keys_carry_over(shop, users_home):
    def policy(url):
        return {"abandoned": {"block": True}, "firm": {"sources": [{"type": "url", "url": url}]}}

    config = {"config": {"policy": policy("https://ann:in-the-url@127.0.0.1")}}
    (users_home / "config.json").write_text(json.dumps(config))
    for name in ("keys.dev.pub", "keys.tags.pub"):
        (users_home / name).write_text(f"{name}\n")
    copy = 'cp "$COMPOSER_HOME/config.json" seen.json; cat "$COMPOSER_HOME"/keys.*'
    assert script(shop, copy)["stdout"] == "keys.dev.pub\nkeys.tags.pub\n"
    seen = json.loads((shop.path / "seen.json").read_text())
    assert seen["config"]["policy"] == policy("https://127.0.0.1")


def test_a_broken_global_configuration_stops_the_call(shop, users_home):
    (users_home / "config.json").write_text("{")
    with pytest.raises(ToolExecutionError, match=r"config\.json is not JSON"):
        shop.call("install")


def test_a_secret_that_an_error_box_cuts_in_two_is_masked(shop):
    (shop.path / ".env").write_text(f"API_TOKEN={TOKEN}\n")
    (shop.path / "Boom.php").write_text(
        "<?php class Boom { static function go() {"
        f" throw new Exception(str_repeat('x', 145) . '{TOKEN} is wrong'); }} }}"
    )
    shop.edit(autoload={"classmap": ["Boom.php"]}, scripts={"go": "Boom::go"})
    stderr = shop.fails("run_script", script="go")
    assert stderr.endswith("In Boom.php line 1:\n" + "x" * 145 + "***MASKED*** is wrong")


def test_composer_path_may_be_a_prefix(shop):
    prefix = ["env", "SEEN=yes", shutil.which("composer")]
    assert script(shop, "echo $SEEN", {"composer_path": prefix})["stdout"] == "yes\n"


def test_doctor_names_the_version_and_the_sandbox(shop):
    checks = {c.name: c for c in diagnose(shop.path, factories=[toolcall_composer_tool.composer])}
    assert checks["composer"].ok
    assert checks["composer"].detail.startswith("Composer 2.")
    assert checks["sandbox"].ok
