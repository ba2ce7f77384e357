"""Stacks with the habits of well-known templates come up unconfigured."""

import json
import os
import tarfile
from types import SimpleNamespace

import pytest

from docker_engine import IMAGE

STACKS = {
    "django": """
        x-idle: &idle {init: true, command: sleep 600, stop_grace_period: "0"}
        x-python: &python
          <<: *idle
          build: {context: ., target: dev, args: ["UID=${UID:-1000}", FROM_SHELL]}
          env_file: [.env, {path: .env.local, required: false}]
          restart: "${RESTART:-unless-stopped}"
          tty: true
          volumes: ["${APP_VOLUME:-.:/app:z}"]
          deploy: {resources: {limits: {cpus: "${CPUS:-0}", memory: "${MEMORY:-0}"}}}
          depends_on:
            db: {condition: service_started, required: false}
            cache: {condition: service_started, required: false}
        services:
          app: {<<: *python, profiles: [web], ports: ["127.0.0.1::8000"]}
          worker: {<<: *python, profiles: [web], entrypoint: []}
          db: {<<: *idle, image: IMAGE, profiles: [db], volumes: ["db:/var/lib/postgresql"]}
          cache: {<<: *idle, image: IMAGE, profiles: [cache]}
        volumes: {db: {}}
    """,
    "rails": """
        version: '2.4'
        x-ruby: &ruby
          build: {context: ., args: {RUBY_VERSION: 3.4}}
          image: ${COMPOSE_PROJECT_NAME}-dev:1.0
          init: true
          command: sleep 600
          stdin_open: true
          tty: true
          tmpfs: [/tmp, /app/tmp/pids]
          environment: &env {HISTFILE: /hist/bash, WEB_CONCURRENCY: 0, EDITOR: }
          volumes:
            - .:/app:cached
            - bundle:/usr/local/bundle
            - /app/node_modules
            - ./db/init.sql:/root/.psqlrc:ro
        services:
          app: {<<: *ruby, links: ["db:postgres"], environment: {<<: *env, RAILS_ENV: test}}
          db:
            image: IMAGE
            init: true
            command: sleep 600
            restart: always
            secrets: [db-password]
            expose: [5432]
            volumes: [./db/init.sql:/docker-entrypoint-initdb.d/init.sql]
            healthcheck:
              test: [CMD-SHELL, 'test -n "$$(cat /run/secrets/db-password)"']
              interval: 200ms
        volumes: {bundle: }
        secrets: {db-password: {file: db/password.txt}}
    """,
    "hardened": """
        services:
          app:
            image: IMAGE
            init: true
            command: sleep 600
            read_only: true
            cap_drop: [ALL]
            cap_add: [CHOWN, SETUID, SETGID, NET_BIND_SERVICE]
            security_opt: ["no-new-privileges:true"]
            ulimits: {nofile: {soft: 1024, hard: 1024}}
            logging: {driver: json-file, options: {max-size: 1m, max-file: "3"}}
            volumes: ['.:/app', '/etc/localtime:/etc/localtime:ro', '/etc/timezone:/etc/timezone']
    """,
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_comes_up(project, name):
    project.write("compose.yml", STACKS[name])
    project.write("Dockerfile", "FROM IMAGE AS dev\n")
    project.write(".env", "export COMPOSE_PROFILES=web,db\n# a comment\nDEBUG=true\n")
    project.write(".git/config", "")
    project.write("db/init.sql", "some-text")
    project.write("db/password.txt", "correct-horse")
    project.ok("compose_up", wait=True)
    assert "Recreated" not in project.ok("compose_up")["stderr"]
    assert project.sh("cat /app/db/init.sql")["stdout"] == "some-text"
    assert project.sh("ls /app/.env", "compose_run", build=True)["stdout"] == "/app/.env\n"
    project.ok("compose_down")


def test_a_base_image_is_built_before_the_service_that_mounts_the_project(project):
    project.write(".git/config", "")
    project.write("base/Dockerfile", "FROM IMAGE\nRUN touch /from-base\n")
    project.write("Dockerfile", f"FROM {project.root.name}-base\n")
    project.write(
        "compose.yml",
        """
        services:
          app:
            build: .
            volumes: ['.:/app']
            depends_on: [base]
            command: ls /from-base
          base: {build: base, command: 'true'}
        """,
    )
    assert "Built" in project.ok("compose_up")["stderr"]
    project.ok("compose_wait", service="app")
    assert "Built" not in project.ok("compose_up")["stderr"]


@pytest.fixture
def registry(project, engine, tmp_path):
    """Stands in for pulls: each gives the test image the tag `wanted`, until `offline` exists."""
    fake = SimpleNamespace(wanted=f"{project.root.name}-pulled", offline=tmp_path / "offline")
    fake.log = tmp_path / "pulls"
    program = tmp_path / "docker-with-registry"
    program.write_text(
        f"""#!/bin/sh
        case " $* " in *" pull "*)
          echo pull >> {fake.log}; test ! -e {fake.offline} || exit 1
          exec docker tag {IMAGE} {fake.wanted}
        esac
        exec docker "$@"
        """
    )
    program.chmod(0o755)
    project.configure(docker_path=str(program))
    project.write(".git/config", "")
    return fake


def mounting(project, image, keys=""):
    service = f"{{image: {image}, command: 'true', volumes: ['.:/app'], {keys}}}"
    project.write("compose.yml", f"services: {{app: {service}}}")


@pytest.mark.parametrize("held", ["nothing", "another platform's"])
def test_an_image_is_pulled_once_if_the_engine_holds(project, engine, registry, tmp_path, held):
    if held != "nothing":
        config = {
            "architecture": "s390x",
            "os": "linux",
            "config": {},
            "rootfs": {"type": "layers"},
        }
        manifest = [{"Config": "config.json", "RepoTags": [f"{registry.wanted}:latest"]}]
        with tarfile.open(tmp_path / "image.tar", "w") as tar:
            for name, content in (("config.json", config), ("manifest.json", manifest)):
                (tmp_path / name).write_text(json.dumps(content))
                tar.add(tmp_path / name, name)
        engine("load", "--input", tmp_path / "image.tar")
    native = engine("inspect", "--format={{.Architecture}}", IMAGE).stdout.strip()
    mounting(project, registry.wanted, f"platform: linux/{native}")
    for _ in range(2):
        project.ok("compose_run", service="app")
    assert registry.log.read_text() == "pull\n"


@pytest.mark.parametrize(("policy", "starts"), [("daily", True), ("always", False)])
def test_a_failed_refresh_stops_only_what_must_always_be_pulled(project, registry, policy, starts):
    registry.offline.touch()
    mounting(project, IMAGE, f"pull_policy: {policy}")
    assert project.call("compose_up")["success"] == starts


def test_an_init_containers_image_is_pulled(project, registry):
    project.needs_pre_start()
    hook = f"{{image: {registry.wanted}, command: touch /app/ran}}"
    mounting(project, IMAGE, f"pre_start: [{hook}]")
    project.ok("compose_up")
    assert (project.root / "ran").exists()


def test_a_browser_gets_shared_memory_of_its_own(project):
    project.service("volumes: ['/dev/shm:/dev/shm']")
    size, device = project.sh("stat -fc %b /dev/shm; stat -c %d /dev/shm", "compose_run")[
        "stdout"
    ].split()
    assert int(size) * os.sysconf("SC_PAGE_SIZE") == 2 << 30
    assert not os.path.exists("/dev/shm") or int(device) != os.stat("/dev/shm").st_dev


def test_the_time_zone_is_never_writable(project, engine):
    project.service("volumes: ['/etc/localtime:/etc/localtime']")
    project.ok("compose_up")
    template = "--format={{range .Mounts}}{{.RW}}{{end}}"
    assert "true" not in engine("inspect", template, f"{project.root.name}-app-1").stdout
