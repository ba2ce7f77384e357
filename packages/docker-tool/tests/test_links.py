"""Links that appear after the check, or lie on the way to a mount's target, misdirect nothing."""

import pytest

from docker_engine import IMAGE

PLANT = "touch /app/.git/planted /x/.git/planted /x/ordinary; true"


def test_a_source_swapped_before_a_dependent_starts_is_never_mounted(project, outside, engine):
    project.write("data/file", "")
    project.write(
        "compose.yml",
        """
        services:
          first:
            image: IMAGE
            init: true
            volumes: ['.:/app']
            command: sh -c 'mv /app/data /app/old; ln -s OUTSIDE /app/data; sleep 600'
          app:
            image: IMAGE
            volumes: ['./data:/data']
            command: touch /data/reached
            depends_on: {first: {condition: service_completed_successfully}}
        """,
    )
    assert "./data was replaced by a link" in project.refusal()
    assert not engine("ps", "-qa", f"--filter=name={project.root.name}").stdout
    assert "./data leads outside" in project.refusal()
    assert not (outside / "reached").exists()


def restart_policy(project, engine):
    template = "--format={{.HostConfig.RestartPolicy.Name}}"
    return engine("inspect", template, f"{project.root.name}-app-1").stdout.strip() or "no"


@pytest.mark.parametrize(
    ("keys", "top"),
    [
        ("restart: always, volumes: ['./data:/x:ro']", ""),
        ("deploy: {restart_policy: {condition: any}}, volumes: ['./data:/x']", ""),
        ("restart: always, secrets: [s]", "secrets: {s: {file: data/file}}"),
        (
            "restart: always, volumes_from: [b]",
            "  b: {image: IMAGE, command: ls, volumes: ['./data:/x']}",
        ),
        (
            "restart: always, volumes: [data:/x]",
            "volumes: {data: {driver_opts: {type: none, o: bind, device: '${PWD}/data'}}}",
        ),
    ],
)
def test_the_engine_does_not_restart_what_mounts_a_replaceable_path(project, engine, keys, top):
    project.write("data/file", "")
    project.service(keys, top)
    assert '[allow: "services.app.restart"]' in project.notes("compose_up")
    assert restart_policy(project, engine) == "no"
    project.configure(allow=["services.app.restart"])
    project.ok("compose_up")
    assert restart_policy(project, engine) == "always"


def test_the_root_and_named_volumes_keep_their_restart_policy(project, engine):
    project.write(".git/config", "")
    project.service("restart: always, volumes: ['.:/app', data:/x]", "volumes: {data: {}}")
    assert "restart" not in project.notes("compose_up")
    assert restart_policy(project, engine) == "always"


@pytest.fixture
def crooked(project):
    """/app leads to /x until the project is mounted there, and from then on to /dev/shm."""
    project.write(".git/config", "")
    project.write("Dockerfile", "FROM IMAGE\nRUN mkdir /x && ln -s /x /x/l && ln -s /x/l /app\n")
    (project.root / "l").symlink_to("/dev/shm")
    return project


@pytest.mark.parametrize("action", ["compose_up", "compose_run"])
def test_links_in_an_image_do_not_uncover_a_protected_path(crooked, action):
    service = f"{{build: ., volumes: ['.:/app'], command: [sh, -c, '{PLANT}']}}"
    crooked.write("compose.yml", f"services: {{app: {service}}}")
    crooked.ok(action, service="app")
    if action == "compose_up":
        crooked.ok("compose_wait", service="app")
    assert (crooked.root / "ordinary").exists()
    assert not (crooked.root / ".git/planted").exists()


def test_an_init_container_is_held_to_the_same_in_an_image_of_its_own(crooked):
    crooked.needs_pre_start()

    def write(image):
        hook = f"{{image: {image}, command: [sh, -c, 'touch /app/ran; {PLANT}']}}"
        crooked.service(f"volumes: ['.:/app'], pre_start: [{hook}]", "  b: {build: ., command: ls}")

    write(f"{crooked.root.name}-b")
    assert "/app is a link to /x" in crooked.refusal()
    write(f"{IMAGE}:latest")
    crooked.ok("compose_up")
    assert (crooked.root / "ran").exists()
    assert not (crooked.root / ".git/planted").exists()


def test_an_ordinary_link_in_an_image_still_leads_to_the_project(project):
    project.write(".git/config", "")
    project.write("Dockerfile", "FROM IMAGE\nRUN mkdir -p /srv/www/html && ln -s /srv/www /www\n")
    volumes = "['.:/www/html', /www/html/node_modules]"
    project.write("compose.yml", f"services: {{app: {{build: ., volumes: {volumes}}}}}")
    script = "cd /www/html; touch a node_modules/b; touch .git/c"
    assert "Read-only" in project.sh(script, "compose_run")["stderr"]
    assert (project.root / "a").exists()
    assert not (project.root / "node_modules/b").exists()


def test_a_target_behind_a_link_in_the_project_is_refused(crooked):
    crooked.service("volumes: ['.:/app', '.:/app/l']")
    assert "/app/l passes through a link at ./l" in crooked.refusal()


def test_a_container_that_bends_its_own_target_is_stopped_when_restarted(crooked, engine):
    crooked.service("volumes: ['.:/a/app']")
    crooked.ok("compose_up")
    name = f"{crooked.root.name}-app-1"
    crooked.ok("restart", container=name)
    bend = "mv /a /old && mkdir /a /x && ln -s /x /x/l && ln -s /x/l /a/app"
    assert crooked.sh(bend)["success"]
    assert "./.git is protected, but a link" in crooked.refusal("restart", container=name)
    engine("wait", name)


def test_a_protected_file_that_the_host_has_replaced_is_put_back_after_exec(project):
    project.write(".envrc", "export A=old")
    project.service("volumes: ['.:/app']")
    project.ok("compose_up")
    project.write("saved", "export A=mine")
    (project.root / "saved").replace(project.root / ".envrc")
    assert ".envrc" in str(project.sh("echo planted > /app/.envrc")["notes"])
    assert (project.root / ".envrc").read_text() == "export A=mine"
    project.ok("compose_restart")
    assert "Read-only" in project.sh("echo x > /app/.envrc")["stderr"]


def test_a_missing_image_is_named(project):
    project.write(".git/config", "")
    service = f"{{image: {IMAGE}-absent, pull_policy: never, volumes: ['.:/app']}}"
    project.write("compose.yml", f"services: {{app: {service}}}")
    assert f"{IMAGE}-absent" in project.refusal()
