"""Secrets stay out of results and errors, and the host's environment out of containers."""

import json

import pytest

SECRET = 'Zq7"x$9-lemon'
MASK = "***MASKED***"


@pytest.fixture
def leaky(project):
    project.write(".env", f"DB_PASSWORD='{SECRET}'\nREDIS_PASSWORD=null\n")
    project.write("Dockerfile", "FROM IMAGE\nARG PLAIN\nRUN echo $PLAIN; exit 1\n")
    project.write("conf/settings", "STRIPE_SECRET=settings-hunter2\n")
    project.write("db.txt", "file-hunter2\n")
    project.write(
        "compose.yml",
        """
        services:
          app:
            image: IMAGE
            init: true
            command: [sh, -c, 'env; cat /run/secrets/*; echo null; touch /up; sleep 600']
            healthcheck: {test: [CMD, test, -e, /up], interval: 100ms}
            env_file: conf/settings
            labels: {note: "${DB_PASSWORD}"}
            secrets: [db, from_variable]
            environment:
              PLAIN: ${DB_PASSWORD}
              DATABASE_URL: postgres://u:pw@db/x
              API_TOKEN: inline-hunter2
              monkey: short
          broken:
            profiles: [broken]
            build: {context: ., args: {PLAIN: "${DB_PASSWORD}", NPM_TOKEN: x}}
        secrets:
          db: {file: db.txt}
          from_variable: {environment: DB_PASSWORD}
        """,
    )
    return project


def assert_masked(result):
    text = json.dumps(result)
    assert MASK in text
    for secret in ("lemon", "hunter2", ":pw@"):
        assert secret not in text


def test_config_is_masked_by_key_and_by_value(leaky):
    app = leaky.model()["services"]["app"]
    assert_masked(app)
    assert app["environment"]["DATABASE_URL"] == f"postgres://u:{MASK}@db/x"
    assert app["environment"]["monkey"] == app["labels"]["note"] == MASK
    build = leaky.model(service="broken")["services"]["broken"]["build"]
    assert build["args"] == {"PLAIN": MASK, "NPM_TOKEN": MASK}


def test_run_exec_logs_and_build_are_masked(leaky):
    assert_masked(leaky.sh("env; cat /run/secrets/*", "compose_run"))
    assert_masked(leaky.call("compose_build", service="broken"))
    leaky.ok("compose_up", wait=True)
    assert_masked(leaky.sh("env; cat /run/secrets/*"))
    logs = leaky.ok("compose_logs")
    assert_masked(logs)
    assert "null\n" in logs["stdout"]
    # The container has the real values.
    assert (
        leaky.sh('test "$PLAIN" = "$(cat /run/secrets/from_variable)" && echo ${#PLAIN}')["stdout"]
        == f"{len(SECRET)}\n"
    )


def test_logs_are_masked_after_the_secret_has_left_the_file(project):
    project.write(
        "compose.yml",
        "services: {app: {image: IMAGE, command: 'sh -c \"echo $$A_KEY\"',\n"
        "  environment: {A_KEY: old-hunter2}}}",
    )
    project.ok("compose_up")
    project.ok("compose_wait", service="app")
    project.service()
    assert_masked(project.ok("compose_logs"))


@pytest.mark.parametrize(
    "command",
    ["redis-server --requirepass long-hunter2-77", "[sh, -c, 'x --password=long-hunter2-77']"],
)
def test_a_password_in_a_command_is_masked(project, command):
    service = f"{{image: IMAGE, entrypoint: [echo], command: {command}}}"
    project.write("compose.yml", f"services: {{app: {service}}}")
    assert_masked(project.model())
    project.by_hand("up")
    project.service()
    project.configure()
    assert_masked(project.ok("compose_logs"))


def test_errors_are_masked(project):
    project.write("settings", "DB_PASSWORD=yellow-lemon\n")
    project.service("ports: ['${DB_PASSWORD}']")
    assert_masked(project.call("compose_up", env_file=["settings"]))
    project.service("volumes: ['/${DB_PASSWORD}:/x']")
    assert_masked(project.refusal(env_file=["settings"]))


def test_a_secret_file_is_not_quoted_as_a_broken_compose_file(project):
    project.write("secrets.yml", "hunter2: x\n")
    project.service(top="include: [secrets.yml]")
    for file in ("secrets.yml", "compose.yml"):
        refusal = project.refusal("compose_config", compose_file=file)
        assert "allow_secret_paths" in refusal
        assert "hunter2" not in refusal


def test_the_hosts_environment_is_closed_but_for_pass_env(project, monkeypatch):
    for name in ("PRIVATE", "SSH_AUTH_SOCK", "DOCKER_AUTH_X"):
        monkeypatch.setenv(name, "host")
    project.service(
        "environment: [PRIVATE, SSH_AUTH_SOCK, DOCKER_AUTH_X, 'A=${PRIVATE-}${DOCKER_AUTH_X-}'],"
        "configs: [c]",
        "configs: {c: {environment: SSH_AUTH_SOCK}}",
    )
    project.write(".env", "SSH_AUTH_SOCK=own")
    result = project.sh("env; cat /c", "compose_run")
    assert result["stdout"].endswith("own")
    assert "=host" not in result["stdout"]
    project.configure({"pass_env": ["PRIVATE"]})
    assert project.sh("echo $A", "compose_run")["stdout"] == "host\n"


def test_an_env_file_cannot_steer_the_client(project):
    project.write(".env", "DOCKER_HOST=unix://OUTSIDE/none\nCOMPOSE_FILE=OUTSIDE/compose.yml\n")
    project.service()
    project.ok("compose_up", compose_file="compose.yml")
    assert project.sh("true", compose_file="compose.yml")["success"]
    project.ok("compose_down", compose_file="compose.yml")
