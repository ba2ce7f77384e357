"""Mounting the project is ordinary, and its protected paths stay read-only."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolcall_spi import ToolExecutionError


@pytest.fixture
def repository(project):
    for name in (".git/config", ".git/hooks/keep", ".mcp.json", "lib/nested/.git/config"):
        project.write(name, "")
    project.service("volumes: ['.:/app'], working_dir: /app")
    return project


@pytest.mark.parametrize("action", ["compose_exec", "compose_run"])
def test_the_project_is_writable_but_for_its_protected_paths(repository, action):
    repository.ok("compose_up")
    attempts = [
        "echo x > ordinary",
        "echo x > lib/nested/ordinary",
        "cat .git/config",
        "echo x > .git/hooks/pre-commit",
        "echo x > .mcp.json",
        "rm .mcp.json",
        "mv .git moved",
        "echo x > lib/nested/.git/config",
        "mv lib moved",
    ]
    script = "".join(f"({attempt}) && echo {n};" for n, attempt in enumerate(attempts))
    assert repository.sh(script, action)["stdout"].split() == ["0", "1", "2"]


def test_up_twice_recreates_nothing(repository):
    repository.ok("compose_up")
    repository.sh("touch /tmp/same new-file")
    repository.configure()
    assert "Running" in repository.ok("compose_up")["stderr"]
    assert repository.sh("ls /tmp/same")["success"]


@pytest.mark.parametrize("source", ["./.git", "./.git/hooks", "./link"])
def test_a_bind_of_a_protected_path_is_read_only(repository, source):
    (repository.root / "link").symlink_to(".git/hooks")
    repository.service(f"volumes: ['{source}:/x']")
    result = repository.sh("ls /x; touch /x/new", "compose_run")
    assert result["stdout"]
    assert "Read-only" in result["stderr"]


def test_a_second_mount_does_not_uncover_a_protected_path(repository):
    repository.service("volumes: ['.:/app', './lib:/app/lib', './.git:/app/.git:rw', './lib:/b']")
    script = (
        "for d in /app /app/lib/nested /b/nested; do touch $d/.git/x && echo $d; done; echo end"
    )
    assert repository.sh(script, "compose_run")["stdout"] == "end\n"


def test_a_missing_source_is_created_unless_it_is_protected(project):
    project.service("volumes: ['./data/new:/x']")
    assert project.sh("touch /x/file", "compose_run")["success"]
    assert (project.root / "data/new/file").exists()
    project.service("volumes: ['./.vscode:/x']")
    assert "would create" in project.refusal()


def test_a_volume_bound_to_the_project_may_not_hold_protected_paths(repository):
    volume = "volumes: {data: {driver_opts: {type: none, o: bind, device: '${PWD}%s'}}}"
    repository.service("volumes: [data:/x]", volume % "")
    assert "protected" in repository.refusal()
    repository.write("data/file", "here")
    repository.service("volumes: [data:/x]", volume % "/data")
    assert repository.sh("cat /x/file", "compose_run")["stdout"] == "here"


def test_the_operator_can_lift_the_protection(repository):
    repository.configure({"allow_protected_paths": [".mcp.json"]})
    assert repository.sh("echo x > .mcp.json", "compose_run")["success"]


def test_the_entry_for_a_protected_path_lifts_its_mount(repository):
    repository.configure(allow=["path=./.git"])
    assert repository.sh("touch .git/note", "compose_run")["success"]


def test_a_new_protected_path_is_set_aside_and_reported(repository):
    result = repository.sh("echo planted > .envrc", "compose_run")
    assert not (repository.root / ".envrc").exists()
    assert ".envrc" in str(result["notes"])


def test_what_a_container_plants_between_calls_is_set_aside(repository):
    repository.ok("compose_up")
    plant = "until [ -e go ]; do sleep 0.1; done; echo planted > .envrc; touch done"
    repository.sh(f"({plant}) >/dev/null 2>&1 &")
    repository.write("go", "")
    repository.until((repository.root / "done").exists)
    assert ".envrc" in str(repository.sh("true")["notes"])
    assert not (repository.root / ".envrc").exists()


def test_what_a_container_plants_with_no_toolbox_open_is_set_aside_by_the_next(repository):
    repository.ok("compose_up")
    repository.box.close()
    repository.by_hand("exec", "app", "sh", "-c", "echo planted > .envrc")
    repository.configure()
    assert ".envrc" in str(repository.sh("true")["notes"])
    assert not (repository.root / ".envrc").exists()


def test_what_the_user_adds_after_down_is_left_alone(repository):
    repository.ok("compose_up")
    repository.ok("compose_down")
    repository.write(".envrc", "export A=mine")
    repository.ok("compose_up")
    assert "Read-only" in repository.sh("echo x > .envrc")["stderr"]


@pytest.mark.needs("git")
def test_the_users_work_beside_a_running_stack_is_left_alone(project, tmp_path):
    def git(*args, cwd=project.root):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        argv = ["git", *who, "-c", "protocol.file.allow=always", *args]
        return subprocess.run(argv, cwd=cwd, check=True, capture_output=True, text=True).stdout

    library = tmp_path / "library"
    git("init", library)
    git("commit", "--allow-empty", "-m", "First", cwd=library)
    project.service("volumes: ['.:/app']")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "First")
    git("switch", "-c", "editor")
    project.write(".vscode/tasks.json", '{"tasks": [{"runOptions": {"runOn": "folderOpen"}}]}')
    git("add", ".")
    git("commit", "-m", "Tasks")
    git("switch", "main")
    project.ok("compose_up")

    git("worktree", "add", ".wt/a")
    git("init", "scratch")
    git("commit", "--allow-empty", "-m", "Mine", cwd=project.root / "scratch")
    git("clone", library, "clone")
    git("switch", "editor")
    git("submodule", "add", library, "module")
    project.write(".idea/workspace.xml", "<project/>")
    project.write(".claude/settings.local.json", '{"permissions": {"allow": ["Read"]}}')
    before = set(project.root.rglob("*"))

    project.ok("list")
    project.sh("true")
    project.ok("compose_down")
    project.box.close()
    assert set(project.root.rglob("*")) == before
    assert git("rev-parse", "--show-toplevel", cwd=project.root / ".wt/a").endswith(".wt/a\n")


@pytest.mark.parametrize("verb", ["stop", "down"])
@pytest.mark.parametrize("planted", [False, True])
def test_after_a_stop_by_hand_only_what_came_earlier_is_set_aside(project, verb, planted):
    project.service("volumes: ['.:/app']")
    project.ok("compose_up")
    if planted:
        project.by_hand("exec", "app", "sh", "-c", "echo planted > /app/.envrc")
    project.by_hand(verb)
    if not planted:
        project.write(".envrc", "export A=mine")
    assert (".envrc" in project.notes("list")) == planted
    assert (project.root / ".envrc").exists() != planted


def test_a_call_that_finds_no_engine_starts_no_watch(project, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    project.service("volumes: ['.:/app']")
    with pytest.raises(ToolExecutionError, match="does not answer"):
        project.call("compose_up")
    project.write(".envrc", "export A=mine")
    project.box.close()
    assert (project.root / ".envrc").exists()


def test_a_database_that_outlives_a_run_does_not_keep_the_watch(project):
    database = "  db: {image: IMAGE, init: true, command: sleep 600}"
    project.service("volumes: ['.:/app'], depends_on: [db]", database)
    project.sh("true", "compose_run")
    project.write(".envrc", "export A=mine")
    assert not project.notes("list")
    assert (project.root / ".envrc").exists()


def test_during_a_call_only_what_its_containers_could_reach_is_set_aside(project):
    project.write("data/keep", "")
    project.service("volumes: ['./data:/data']")
    with ThreadPoolExecutor() as pool:
        script = "touch /data/up; until [ -e /data/go ]; do sleep 0.1; done"
        call = pool.submit(project.sh, script, "compose_run", timeout=60)
        project.until(lambda: (project.root / "data/up").exists() or call.done())
        project.write(".envrc", "export A=mine")
        project.write("data/go", "")
        assert call.result()["success"]
    assert (project.root / ".envrc").exists()
    assert "data/.envrc" in str(project.sh("echo planted > /data/.envrc", "compose_run")["notes"])


@pytest.mark.parametrize("action", ["start", "restart"])
def test_starting_again_checks_the_mounts_again(project, outside, action):
    project.write("data/file", "")
    project.service("volumes: ['./data:/x']")
    project.ok("compose_up")
    name = f"{project.root.name}-app-1"
    project.ok("stop", container=name)
    (project.root / "data").rename(project.root / "old")
    (project.root / "data").symlink_to(outside)
    assert "./data leads outside the project" in project.refusal(action, container=name)


@pytest.mark.parametrize("hiding", ["", "/app/.git"])
def test_volumes_from_does_not_uncover_a_protected_path(repository, hiding):
    repository.write(
        "compose.yml",
        f"""
        services:
          base: {{image: IMAGE, command: 'true', volumes: ['.:/app', {hiding}]}}
          app: {{image: IMAGE, volumes_from: [base]}}
        """,
    )
    repository.sh("touch /app/ordinary /app/.git/planted", "compose_run")
    assert (repository.root / "ordinary").exists()
    assert not (repository.root / ".git/planted").exists()


@pytest.mark.parametrize("target", ["/app/.git", "/app/tmp"])
@pytest.mark.parametrize("key", ["volumes_from", "pre_start"])
def test_mounts_that_are_passed_on_may_not_rely_on_a_tmpfs(repository, key, target):
    volumes = f"volumes: ['.:/app', {{type: tmpfs, target: {target}}}]"
    if key == "pre_start":
        repository.needs_pre_start()
        repository.service(f"{volumes}, pre_start: [{{command: 'true'}}]")
    else:
        repository.service("volumes_from: [base]", f"  base: {{image: IMAGE, {volumes}}}")
    report = repository.ok("compose_config")["stderr"]
    assert (f"{key}: ./.git is protected, and only a tmpfs" in report) == (target == "/app/.git")
    assert ("refused" in report) == (target == "/app/.git")
