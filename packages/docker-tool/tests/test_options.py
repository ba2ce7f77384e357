"""The everyday options of the actions, and what a result explains."""

import pytest

from toolcall_spi import Context

IDLE = "image: IMAGE, init: true, command: sleep 600"


def started(project):
    return {name: detail["State"]["StartedAt"] for name, detail in project.containers().items()}


def running(project):
    return {name for name, detail in project.containers().items() if detail["State"]["Running"]}


def test_restart_and_stop_by_service(project):
    follows = "depends_on: {db: {condition: service_started, restart: true}}"
    hook = "post_start: [{command: sh -c 'echo >> /tmp/starts'}]"
    project.service(
        f"{follows}, {hook}", f"  db: {{{IDLE}}}\n  other: {{{IDLE}, depends_on: [db]}}"
    )
    project.ok("compose_up")
    before = started(project)
    project.ok("compose_restart", service="db")
    assert {name for name, at in started(project).items() if at != before[name]} == {"app", "db"}
    assert project.sh("cat /tmp/starts")["stdout"] == "\n\n"
    project.ok("compose_stop", service="other")
    assert running(project) == {"app", "db"}
    project.ok("stop", container="app")
    assert running(project) == {"db"}
    project.ok("compose_stop")
    assert not running(project)


def test_profiles_no_deps_and_workdir(project):
    project.service("depends_on: [db]", f"  db: {{{IDLE}}}\n  tool: {{{IDLE}, profiles: [tools]}}")
    assert project.sh("pwd", "compose_run", workdir="/tmp", no_deps=True)["stdout"] == "/tmp\n"
    project.ok("compose_up", service="app", no_deps=True)
    assert running(project) == {"app"}
    assert project.sh("pwd", workdir="/bin")["stdout"] == "/bin\n"
    project.ok("compose_up", profiles=["tools"])
    assert running(project) == {"app", "db", "tool"}


def test_no_cache_builds_every_step_again(project):
    project.write("Dockerfile", "FROM IMAGE\nRUN cat /proc/sys/kernel/random/uuid > /built\n")
    project.write("compose.yml", "services: {app: {build: .}}")
    first = project.sh("cat /built", "compose_run")["stdout"]
    assert project.sh("cat /built", "compose_run", build=True)["stdout"] == first
    assert project.sh("cat /built", "compose_run", no_cache=True)["stdout"] != first


def test_logs_since_a_time(project):
    project.write("compose.yml", "services: {app: {image: IMAGE, command: echo hello}}")
    project.by_hand("up")
    assert "hello" in project.ok("compose_logs", since="1h30m")["stdout"]
    assert "hello" not in project.ok("compose_logs", since="2200-01-01T00:00:00Z")["stdout"]


def test_an_unhealthy_service_shows_its_last_check(project):
    project.write(".env", "DB_PASSWORD=yellow-lemon-7")
    test = "[CMD-SHELL, 'echo no login with ${DB_PASSWORD}; exit 1']"
    project.service(f"healthcheck: {{test: {test}, interval: 100ms, retries: 1}}")
    result = project.call("compose_up", wait=True)
    reason = "is unhealthy. Its last health check exited with code 1 and printed: no login with ***"
    assert not result["success"]
    assert reason in str(result["notes"])
    assert reason in project.notes("list")
    assert reason in project.notes("compose_logs")


def test_a_mounted_file_that_was_replaced_is_named_until_a_restart(project):
    project.write("site.conf", "old")
    project.service("volumes: ['./site.conf:/site.conf']")
    project.ok("compose_up")
    project.write("site.conf", "edited in place")
    assert "compose_restart" not in project.notes("compose_up")
    project.write("saved", "new")
    (project.root / "saved").replace(project.root / "site.conf")
    assert "old ./site.conf" in project.notes("compose_up")
    assert "compose_restart" in str(project.sh("cat /site.conf")["notes"])
    project.ok("compose_restart", service="app")
    result = project.sh("cat /site.conf")
    assert (result["stdout"], result.get("notes")) == ("new", None)


@pytest.mark.parametrize("leave", ["the user's", "the operator's"])
def test_volumes_are_removed_only_with_leave(project, engine, leave):
    name = project.root.name
    engine("volume", "create", f"{name}-shared")
    volumes = f"volumes: {{data: , shared: {{name: {name}-shared, external: true}}}}"
    project.service("volumes: [data:/data, shared:/shared, /anonymous]", volumes)
    project.by_hand("up", "-d")
    mounted = {mount["Name"] for mount in project.containers()["app"]["Mounts"]}
    assert "allow_volume_removal" in project.refusal("compose_down", remove_volumes=True)
    no = Context(ask=lambda question: False)
    assert "said no" in project.refusal("compose_down", remove_volumes=True, context=no)
    assert running(project) == {"app"}

    questions = []
    if leave == "the operator's":
        project.configure(allow_volume_removal=True)
    yes = Context(ask=lambda question: questions.append(question) or True)
    project.ok("compose_down", remove_volumes=True, context=yes)
    assert [f"{name}_data" in question for question in questions] == [True] * (
        leave == "the user's"
    )
    assert mounted & set(engine("volume", "ls", "-q").stdout.split()) == {f"{name}-shared"}
