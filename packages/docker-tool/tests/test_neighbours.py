"""Two projects on one engine."""

import pytest

from docker_engine import IMAGE


@pytest.fixture
def other(make_project):
    """A running project with a volume."""
    other = make_project()
    other.service("volumes: [data:/data]", "volumes: {data: {}}")
    other.ok("compose_up")
    other.sh("echo CANARY > /data/file")
    return other


@pytest.mark.parametrize("route", ["name", "variable", "folder", "same root name"])
def test_another_projects_name_reaches_nothing(make_project, other, route):
    name = other.root.name
    project = make_project(name if route == "same root name" else None)
    top = "volumes: {data: {}}" + (f"\nname: {name}" if route == "name" else "")
    project.service("volumes: [data:/data]", top)
    file = "compose.yml"
    if route == "variable":
        project.write(".env", f"COMPOSE_PROJECT_NAME={name}")
    if route == "folder":
        project.write(file := f"{name}/compose.yml", (project.root / "compose.yml").read_text())
    command = {"service": "app", "command": ["true"]}
    for action, args in {
        "up": {},
        "down": {},
        "logs": {},
        "exec": command,
        "run": command,
        "wait": {"service": "app"},
    }.items():
        assert f"project={name}" in project.refusal(f"compose_{action}", compose_file=file, **args)
    assert other.sh("true")["success"]
    other.ok("compose_down")
    assert "has volumes" in project.refusal(compose_file=file)


@pytest.mark.parametrize("external", ["true", "false"])
def test_another_projects_volume_and_network_are_refused(project, other, external):
    name = other.root.name
    project.service(
        "volumes: [data:/data]",
        f"volumes: {{data: {{name: {name}_data, external: {external}}}}}\n"
        f"networks: {{default: {{name: {name}_default, external: {external}}}}}",
    )
    allow = [f"volume={name}_data", f"network={name}_default"]
    refusal = project.refusal()
    assert all(permit in refusal for permit in allow)
    project.configure(allow=allow)
    assert project.sh("cat /data/file", "compose_run")["stdout"] == "CANARY\n"


@pytest.mark.parametrize("external", ["true", "false"])
def test_the_engines_host_network_is_refused(project, external):
    project.service(top=f"networks: {{default: {{name: host, external: {external}}}}}")
    assert "network=host" in project.refusal()


def test_projects_under_one_root_may_share(project):
    name = project.root.name
    shared = "networks: {default: {name: %s-net, external: %s}}\n"
    shared += "volumes: {v1: {name: %s-v, external: %s}}"
    project.service("volumes: [v1:/v]", shared % (name, "false", name, "false"))
    project.ok("compose_up")
    project.sh("echo shared > /v/file")
    project.service("volumes: [v1:/v]", f"name: {name}-b\n" + shared % (name, "true", name, "true"))
    assert project.sh("cat /v/file", "compose_run")["stdout"] == "shared\n"


@pytest.mark.parametrize("named", [False, True])
def test_a_stack_that_was_started_by_hand_keeps_its_volumes(project, engine, named):
    top = "volumes: {data: {}}" + f"\nname: {project.root.name}-x" * named
    project.service("volumes: [data:/data]", top)
    compose = ("compose", "-f", project.root / "compose.yml")
    engine(*compose, "up", "-d")
    project.sh("echo kept > /data/file")
    if not named:
        engine(*compose, "down")
    project.ok("compose_up")
    project.ok("compose_down")
    project.ok("compose_up")
    assert project.sh("cat /data/file")["stdout"] == "kept\n"


@pytest.mark.parametrize("keys", ["image: TAG, build: .", "build: {context: ., tags: [TAG]}"])
def test_a_build_does_not_replace_a_strangers_image(make_project, engine, keys):
    first, second = make_project(), make_project()
    tag = f"{first.root.name}-image"
    for project in (first, second):
        project.write("Dockerfile", f"FROM IMAGE\nENV A={project.root.name}\n")
        project.write("compose.yml", f"services: {{app: {{{keys.replace('TAG', tag)}}}}}")
    first.write("compose.yml", f"services: {{app: {{image: {tag}, build: .}}}}")
    first.ok("compose_build", service="app")
    first.ok("compose_build", service="app")
    if "tags" in keys:
        assert f"image={tag}" in second.refusal("compose_build", service="app")
        assert f"image={tag}" in second.refusal(build=True)
    else:
        assert f"image={tag}" in second.notes("compose_build", service="app")
        second.ok("compose_build", service="app")
        assert second.sh("echo $A", "compose_run")["stdout"] == f"{second.root.name}\n"
    assert first.sh("echo $A", "compose_run")["stdout"] == f"{first.root.name}\n"
    before = engine("images", "-q", IMAGE).stdout
    second.write("compose.yml", "services: {app: {image: IMAGE, build: .}}")
    second.ok("compose_build", service="app")
    assert engine("images", "-q", IMAGE).stdout == before


def test_start_stop_and_list_reach_plain_containers_but_no_other_project(project, other, engine):
    plain, theirs = f"{project.root.name}-plain", f"{other.root.name}-app-1"
    engine("create", "--init", "--name", plain, IMAGE, "sleep", "600")
    for action in ("start", "restart", "stop"):
        project.ok(action, container=plain)
        assert "allow_containers" in project.refusal(action, container=theirs)
    listing = project.ok("list")["stdout"]
    assert plain in listing
    assert theirs not in listing
    project.configure(allow_containers=[f"{other.root.name}-*"])
    project.ok("stop", container=theirs)
    assert "allow_containers" in project.refusal("start", container=plain)
    assert "No single container" in project.refusal("start", container=f"{plain}-absent")


def test_exec_is_refused_in_a_container_that_reaches_the_host(project, engine):
    project.service("volumes: ['OUTSIDE:/x'], cap_add: [NET_RAW]")
    engine("compose", "-f", project.root / "compose.yml", "up", "-d")
    project.service()
    refusal = project.refusal("compose_exec", service="app", command=["true"])
    assert "cap_add=NET_RAW" in refusal
    assert f"path={project.outside}" in refusal


@pytest.mark.parametrize(
    "text",
    [
        "services: {app: {image: x, privileged: true, pre_stop: [{command: touch /out/hook}]}}",
        "services: {app: {extends: {file: OUTSIDE/compose.yml, service: base}}}",
        "services: {app: {image: '${UNSET:?}'}}",
        "services: [",
    ],
)
def test_logs_and_down_work_on_a_file_that_is_now_refused(project, engine, text):
    project.service("volumes: ['./out:/out'], entrypoint: [sh, -c, 'echo hello; sleep 600']")
    project.ok("compose_up")
    project.write("compose.yml", text)
    assert "hello" in project.ok("compose_logs")["stdout"]
    project.ok("compose_down")
    assert not engine("ps", "-qa", f"--filter=name={project.root.name}").stdout
    assert not (project.root / "out/hook").exists()
