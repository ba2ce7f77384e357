"""A service with a restart policy comes back, and never onto a path that has been swapped."""

import pytest

# Counts its starts in the project, and exits with the code that it finds in `crash`.
WORKER = """
services:
  app:
    image: IMAGE
    init: true
    restart: POLICY
    volumes: ['./src:/app', './log:/log']
    command: >
      sh -c 'echo >> /log/starts; until [ -s /log/crash ]; do sleep 0.05; done;
      code=$$(cat /log/crash); rm /log/crash; exit $$code'
"""


def start(project, policy="unless-stopped"):
    project.write("src/worker", "")
    project.write("log/starts", "")
    project.write("compose.yml", WORKER.replace("POLICY", policy))
    project.ok("compose_up")
    project.until(lambda: starts(project) == 1)


def starts(project):
    return len((project.root / "log/starts").read_text())


def crash(project, code=1):
    project.write("log/crash", str(code))
    project.until(lambda: not (project.root / "log/crash").exists())


def stays_stopped(project):
    """Whether `app` stays down while a second service exits and is brought back."""
    before = starts(project)
    project.until(lambda: not project.containers()["app"]["State"]["Running"])
    command = "sh -c 'echo >> /log/witness'"
    witness = f"{{image: IMAGE, restart: always, volumes: ['./log:/log'], command: {command}}}"
    project.write("witness.yml", f"services: {{witness: {witness}}}")
    project.write("log/witness", "")
    project.ok("compose_up", compose_file="witness.yml")
    project.until(lambda: len((project.root / "log/witness").read_text()) >= 3)
    return starts(project) == before


def test_a_worker_that_exits_comes_back_also_under_the_next_toolbox(project):
    start(project)
    crash(project, 3)
    project.until(lambda: starts(project) == 2)
    assert "exited with code 3, and was restarted" in project.notes("list")
    project.configure()
    project.ok("compose_logs")
    crash(project, 0)
    project.until(lambda: starts(project) == 3)


def test_a_worker_that_the_user_stops_stays_stopped(project):
    start(project, "always")
    project.by_hand("stop")
    assert stays_stopped(project)


@pytest.mark.parametrize(("policy", "codes"), [("on-failure", [0]), ("on-failure:1", [1, 1])])
def test_on_failure_ends_with_success_or_its_count(project, policy, codes):
    start(project, policy)
    for code in codes:
        crash(project, code)
    assert stays_stopped(project)
    assert starts(project) == len(codes)


def test_a_worker_is_not_restarted_onto_a_swapped_source(project, outside):
    start(project)
    (project.root / "src").rename(project.root / "old")
    (project.root / "src").symlink_to(outside)
    crash(project)
    project.until(lambda: "./src leads outside the project" in project.notes("list"))
    assert starts(project) == 1
