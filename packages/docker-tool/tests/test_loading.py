"""Resolving a model reads nothing outside the project, and takes files as people save them."""

import codecs
import json
import os
import shutil

import pytest

from toolcall_spi import InvalidToolCallError

BASE = "services: {app: {image: x, %s}}"
ROUTES = {
    "env_file": BASE % "env_file: OUTSIDE/vars",
    "quoted by an error": BASE % "env_file: [{path: OUTSIDE/broken, required: false}]",
    "through a link": BASE % "env_file: link/vars",
    "through ..": BASE % "env_file: ../../outside/vars",
    "through a variable": BASE % "env_file: '${WHERE}/vars'",
    "through a merge": "x-a: &a {env_file: OUTSIDE/vars}\n" + BASE % "<<: [*a]",
    "through an aliased key": "x-a: &a env_file\n" + BASE % "*a : OUTSIDE/vars",
    "through an escaped key": BASE % '"env_\\x66ile": OUTSIDE/vars',
    "in a later document": BASE % "" + "\n---\nservices: {app: {env_file: OUTSIDE/vars}}",
    "label_file": BASE % "label_file: OUTSIDE/vars",
    "extends": BASE % "extends: {file: OUTSIDE/compose.yml, service: base}",
    "extends, nested": BASE % "extends: {file: sub/leaky.yml, service: base}",
    "include": "include: [OUTSIDE/compose.yml]",
    "include, second path": "include: [{path: [sub/fine.yml, link/compose.yml]}]",
    "include, nested": "include: [sub/leaky.yml]",
    "include's env_file": "include: [{path: sub/fine.yml, env_file: OUTSIDE/vars}]",
    "include's .env": "include: [{path: sub/fine.yml, project_directory: linked}]",
    "include's folder": "include: [{path: sub/relative.yml, project_directory: OUTSIDE}]",
}


@pytest.fixture
def tempting(project, outside):
    project.write(".env", "WHERE=OUTSIDE")
    project.write("sub/fine.yml", "services: {fine: {image: x, hostname: '${FROM_FAR-}'}}")
    project.write("sub/leaky.yml", "services: {base: {image: x, env_file: ../link/vars}}")
    project.write("sub/relative.yml", "services: {base: {image: x, env_file: vars}}")
    (project.root / "link").symlink_to(outside)
    (project.root / "linked").mkdir()
    (project.root / "linked/.env").symlink_to(outside / "vars")
    return project


@pytest.mark.parametrize("route", ROUTES)
def test_an_outside_file_is_never_read(tempting, outside, route):
    tempting.write("compose.yml", ROUTES[route])
    for file in outside.iterdir():
        os.utime(file, (0, 0))
    for action in ("compose_config", "compose_up", "compose_logs"):
        try:
            text = json.dumps(tempting.call(action))
            assert action == "compose_logs"
        except InvalidToolCallError as error:
            text = str(error)
            assert "outside the project" in text
        assert "CANARY" not in text
    assert [file.stat().st_atime for file in outside.iterdir()] == [0, 0, 0]


def test_a_linked_default_env_file_is_not_read(project, outside):
    project.service("hostname: '${FROM_FAR}'")
    (project.root / ".env").symlink_to(outside / "vars")
    assert "leads outside" in project.refusal("compose_config")
    project.configure(allow=[f"path={outside}/vars:ro"])
    assert project.model()["services"]["app"]["hostname"] == "CANARY"


@pytest.mark.parametrize(
    "url", ["oci://registry.invalid/x", "https://git.invalid/x.git", "git@git.invalid:x"]
)
def test_a_remote_file_is_refused(project, url):
    for text in (f"include: ['{url}']", BASE % f"extends: {{file: '{url}', service: a}}"):
        project.write("compose.yml", text)
        assert "remote" in project.refusal("compose_config")


def test_a_file_swapped_after_the_check_is_not_run(project, tmp_path):
    """The docker command here rewrites the file each time that Compose is called."""
    project.service("hostname: checked")
    project.write("swapped.yml", "services: {app: {image: IMAGE, hostname: swapped}}")
    docker = tmp_path / "docker"
    swap = '[ "$1" != compose ] || cp swapped.yml compose.yml'
    docker.write_text(f'#!/bin/sh\n{swap}\nexec {shutil.which("docker")} "$@"\n')
    docker.chmod(0o755)
    project.configure(docker_path=str(docker))
    assert project.sh("hostname", "compose_run")["stdout"] == "checked\n"
    assert "swapped" in (project.root / "compose.yml").read_text()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("services:\n\tapp: {}", "line 2"),
        ("services: {a: {}, a: {}}", "twice"),
        ("!!binary aW5jbHVkZQ==: [x]", "tag"),
        ("a: &a [*a]", "no anchor"),
        ("[" * 100_000, "nest"),
        (BOMB, "expands"),
        ("#" * 2_000_001, "limit"),
        ("a: " + "[" * 70 + "]" * 70, "nested more than 64"),
        ("include: [{path: compose.yml, env_file: /dev/null}]", "includes itself"),
        ("include: [absent.yml]", "./absent.yml does not exist"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_its_cause(offline, text, reason):
    offline.write("compose.yml", text)
    assert reason in offline.refusal("compose_config")


def test_a_fifo_does_not_hang_the_call(offline):
    offline.service("env_file: pipe")
    os.mkfifo(offline.root / "pipe")
    assert "pipe" in offline.refusal("compose_config")


def test_a_missing_env_file_is_named_as_in_the_project(project):
    project.service("env_file: absent.env")
    assert "env file ./absent.env not found" in project.call("compose_config")["stderr"]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["bom", "crlf", "cr", "no-last-newline"],
)
def test_files_as_people_save_them(project, save):
    folder = project.root / "my café $x"
    folder.mkdir()
    text = "name: x\nservices:\n  app:\n    image: x\n    env_file: .env\n    hostname: ${NAME}\n"
    (folder / "compose.yml").write_bytes(save(text))
    (folder / ".env").write_bytes(save("API_KEY=lemon-lemon\nNAME=é-${API_KEY}\n"))
    app = project.model(compose_file="my café $x/compose.yml")["services"]["app"]
    assert app["hostname"] == app["environment"]["NAME"] == "é-***MASKED***"


def test_an_env_file_in_utf16_is_named(offline):
    offline.service()
    (offline.root / ".env").write_bytes("A=b".encode("utf-16"))
    assert "./.env is not UTF-8" in offline.refusal("compose_config")
