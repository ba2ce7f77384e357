"""A stack that the user started is usable as it is, and stays theirs."""

import hashlib
import subprocess

import pytest

from toolcall_docker_tool._engine.containers import binds_of
from toolcall_docker_tool._files import ProjectFiles
from toolcall_safe_path import Workspace

STACK = """
services:
  app:
    image: IMAGE
    init: true
    command: sleep 600
    working_dir: /app
    user: ${APP_USER:-0}
    volumes: ['.:/app']
    environment: {WWWUSER: '${WWWUSER}', URL: 'http://${DOMAIN}/x', FROM_SHELL: }
    depends_on: {db: {condition: service_healthy}}
  db:
    image: IMAGE
    init: true
    command: sleep 600
    restart: unless-stopped
    volumes: ['./init:/init']
    environment: {SIZE: '${SIZE:-small}'}
    healthcheck: {test: [CMD, 'true'], interval: 100ms}
"""
SHELL = {"WWWUSER": "1000", "DOMAIN": "shop.test", "FROM_SHELL": "yes", "APP_USER": "0:7"}
SHOW = "echo $WWWUSER $URL $FROM_SHELL $(id -g)"
SHOWN = "1000 http://shop.test/x yes 7\n"


@pytest.fixture
def theirs(project):
    subprocess.run(["git", "init", "-q", project.root], check=True)
    project.write("init/schema.sql", "")
    project.write("compose.yml", STACK)
    project.by_hand("up", "-d", **SHELL)
    return project


def test_every_action_works_and_the_containers_stay(theirs):
    before = theirs.ids()
    assert theirs.sh(SHOW)["stdout"] == SHOWN
    theirs.ok("compose_logs")
    theirs.ok("compose_restart", service="app")
    theirs.ok("compose_stop", service="app")
    assert "restart" not in theirs.notes("compose_up", wait=True)
    assert theirs.sh(SHOW, "compose_run")["stdout"] == SHOWN
    assert theirs.ids() == before
    assert theirs.containers()["app"]["State"]["Running"]


def test_an_edit_recreates_only_what_the_users_own_up_would(theirs):
    before = theirs.ids()
    theirs.write(
        "compose.yml",
        STACK.replace("SIZE:-small", "SIZE:-large").replace("${APP_USER:-0}", "'0:7'"),
    )
    theirs.ok("compose_up")
    now = theirs.containers()
    assert now["app"]["Id"] == before["app"]
    assert "SIZE=large" in now["db"]["Config"]["Env"]


def test_a_container_that_is_made_again_keeps_the_users_variables(theirs):
    before = theirs.ids()
    notes = theirs.notes("compose_up", service="app", force_recreate=True)
    assert "APP_USER, DOMAIN, FROM_SHELL, WWWUSER" in notes
    ours = theirs.ids()
    assert (ours["app"] == before["app"], ours["db"] == before["db"]) == (False, True)
    assert "Read-only" in theirs.sh("touch .git/x")["stderr"]

    theirs.configure()
    theirs.write("compose.yml", STACK + "# edited\n")
    theirs.ok("compose_up")
    assert theirs.ids() == ours
    theirs.ok("compose_up", environment={"DOMAIN": "other.test"})
    assert theirs.sh(SHOW)["stdout"] == SHOWN.replace("shop", "other")


def test_what_a_call_plants_in_a_writable_git_is_put_back(theirs):
    config = (theirs.root / ".git/config").read_text()
    script = """
        printf '#!/bin/sh\\necho planted\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        printf '[core]\\n\\tfsmonitor = ./planted\\n' >> .git/config
        echo data > .git/ORIG_HEAD; echo new > source.txt
    """
    result = theirs.sh(script)
    assert "pre-commit" in str(result["notes"])
    assert not (theirs.root / ".git/hooks/pre-commit").exists()
    live = subprocess.run(["git", "config", "core.fsmonitor"], cwd=theirs.root, capture_output=True)
    assert live.stdout == b""
    assert (theirs.root / ".git/config").read_text().startswith(config)
    assert (theirs.root / ".git/ORIG_HEAD").exists()
    assert result["changes"]["added"] == ["source.txt"]

    theirs.write(".git/hooks/pre-push", "#!/bin/sh\necho mine\n")
    (theirs.root / ".git/hooks/pre-push").chmod(0o755)
    theirs.sh("true")
    assert (theirs.root / ".git/hooks/pre-push").exists()


def test_a_variable_that_is_required_is_read_back_too(project):
    project.service("environment: {A: '${NEEDED:?set it}'}, ports: ['${PORT}:80']")
    project.by_hand("up", "-d", NEEDED="mine", PORT="28471")
    project.ok("compose_up", force_recreate=True)
    assert project.sh("echo $A")["stdout"] == "mine\n"
    assert "28471->80/tcp" in project.ok("list")["stdout"]


@pytest.mark.parametrize(
    ("keys", "top"),
    [
        ("volumes: ['./data/${HIDDEN}:/x']", ""),
        ("secrets: [s]", "secrets: {s: {environment: HIDDEN}}"),
    ],
)
def test_a_container_stays_if_a_blank_variable_cannot_be_read_back(project, keys, top):
    project.service(keys, top)
    project.by_hand("up", "-d", HIDDEN="only-mine")
    before = project.ids()
    project.service(f"{keys}, hostname: edited", top)
    assert "HIDDEN, which would now be blank" in project.notes("compose_up")
    assert project.ids() == before
    project.ok("compose_up", environment={"HIDDEN": "only-mine"})
    assert project.sh("hostname")["stdout"] == "edited\n"


@pytest.mark.parametrize(
    "flags",
    [
        "-f compose.yml -f dev.yml",
        "-f docker/whole.yml --project-directory .",
        "--env-file .env --env-file .env.local",
    ],
)
def test_the_files_that_the_user_started_the_stack_with_are_used(project, flags):
    project.write(".env", "MODE=production\n")
    project.write(".env.local", "MODE=development\nONLY_HERE=1\n")
    project.write("dev.yml", "services: {app: {environment: {MODE: development}}}")
    project.service("environment: {MODE: '${MODE}', WHO: '${WHO}'}, env_file: .env")
    whole = (project.root / "compose.yml").read_text().replace("${MODE}", "development")
    project.write("docker/whole.yml", whole)
    if ".env.local" in flags:
        project.write("compose.override.yml", "services: {app: {hostname: 'h${ONLY_HERE:?}'}}")
    project.by_hand(*flags.split(), "up", "-d", WHO="me")
    before, theirs = project.ids(), "development me\n"
    project.write(".env", "MODE=production\n# edited\n")
    assert "as the user started the stack" in project.notes("compose_up")
    assert project.ids() == before
    assert project.model()["services"]["app"]["environment"] == {"MODE": "development", "WHO": "me"}

    project.ok("compose_up", force_recreate=True)
    project.configure()
    project.ok("compose_down")
    assert project.sh("echo $MODE $WHO", "compose_run")["stdout"] == theirs
    named = {"override_files": ["compose.yml"], "env_file": [".env"]}
    assert project.model(**named)["services"]["app"]["environment"]["MODE"] == "production"


def test_an_override_file_that_is_newer_than_the_stack_applies(project):
    project.service()
    project.by_hand("create")
    project.write("compose.override.yml", "services: {app: {hostname: dev}}")
    assert project.model()["services"]["app"]["hostname"] == "dev"


def test_a_container_made_with_a_file_from_outside_stays_until_forced(project, outside):
    project.service()
    (outside / "mine.yml").write_text("services: {app: {hostname: CANARY}}")
    project.by_hand("-f", "compose.yml", "-f", outside / "mine.yml", "up", "-d")
    before = project.ids()
    assert "mine.yml too" in project.notes("compose_up")
    assert "CANARY" not in str(project.model())
    assert project.ids() == before
    project.ok("compose_up", force_recreate=True)
    assert project.ids() != before


def test_a_new_image_replaces_the_users_container(project):
    project.write("Dockerfile", "FROM IMAGE\nENV V=1\n")
    project.write("compose.yml", "services: {app: {build: ., init: true, command: sleep 600}}")
    project.by_hand("up", "-d")
    project.write("Dockerfile", "FROM IMAGE\nENV V=2\n")
    project.ok("compose_up")
    assert project.sh("echo $V")["stdout"] == "1\n"
    project.ok("compose_up", build=True)
    assert project.sh("echo $V")["stdout"] == "2\n"


def test_a_run_waits_for_the_users_dependency_and_names_its_failure(project):
    check = "{test: [CMD, cat, /ready], interval: 100ms, retries: 1}"
    database = f"  db: {{image: IMAGE, init: true, command: sleep 600, healthcheck: {check}}}"
    project.service("depends_on: {db: {condition: service_healthy}}", database)
    project.by_hand("up", "-d", "db")
    result = project.sh("echo ran", "compose_run")
    assert (result["success"], result["stdout"]) == (False, "")
    assert "can't open '/ready'" in str(result["notes"])
    assert project.sh("echo ran", "compose_run", no_deps=True)["stdout"] == "ran\n"


def test_a_new_container_takes_no_writable_git_from_the_users(theirs):
    theirs.write("compose.override.yml", "services: {taker: {image: IMAGE, volumes_from: [app]}}")
    command = ["touch", "/app/.git/planted"]
    refusal = theirs.refusal("compose_run", service="taker", command=command, no_deps=True)
    assert "./.git is protected, but writable in the container of app" in refusal


def test_a_stack_under_another_name_is_pointed_out_and_lends_nothing(project):
    name = f"{project.root.name}-staging"
    project.service("environment: {URL: '${URL}', SIZE: '${SIZE}'}")
    project.write(".env.staging", "URL=far\n")
    project.by_hand("-p", name, "--env-file", ".env.staging", "up", "-d", SIZE="large")
    assert "COMPOSE_PROJECT_NAME" in project.refusal("compose_exec", service="app", command=["ls"])
    assert project.model()["services"]["app"]["environment"] == {"URL": "", "SIZE": ""}
    named = {"environment": {"COMPOSE_PROJECT_NAME": name}}
    assert project.sh("echo $URL $SIZE", "compose_run", **named)["stdout"] == "far large\n"


def test_docker_desktops_names_for_a_source_are_understood(offline):
    offline.write("src/a", "")
    path = f"{offline.root}/src"
    wsl = "/run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/Ubuntu/"
    unknown = wsl + hashlib.sha256(b"/var/run/docker.sock").hexdigest()
    sources = {
        f"/host_mnt{path}": path,
        wsl + hashlib.sha256(path.encode()).hexdigest(): path,
        "/run/desktop/mnt/host/c/shop": "/mnt/c/shop",
        unknown: unknown,
    }
    mounts = [{"Type": "bind", "Source": s, "Destination": "/x", "RW": True} for s in sources]
    with Workspace(offline.root) as workspace:
        binds = binds_of(mounts, ProjectFiles(workspace))
    assert [bind["source"] for bind in binds] == [*sources.values()]
