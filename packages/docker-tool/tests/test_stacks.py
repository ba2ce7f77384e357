"""Stacks with the habits of well-known templates come up unconfigured."""

import os

import pytest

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
