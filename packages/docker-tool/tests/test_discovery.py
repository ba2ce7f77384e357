"""A call uses the files that the user's own `docker compose` would."""

import json

import pytest

pytestmark = pytest.mark.needs("docker")


def write(project, name):
    """Write a file that records in the model that it was merged, and which one came last."""
    service = {"image": "x", "labels": {name.replace("/", "-"): "1", "last": name}}
    project.write(name, json.dumps({"services": {"app": service}}))


def labels(project, **args):
    return project.model(**args)["services"]["app"]["labels"]


@pytest.mark.parametrize(
    ("names", "env"),
    [
        ("compose.yaml compose.override.yaml", ""),
        ("docker-compose.yml docker-compose.override.yml compose.prod.yml", ""),
        ("compose.yml docker-compose.yaml docker-compose.override.yml compose.override.yaml", ""),
        ("compose.yml compose.override.yml dev/a.yml", "COMPOSE_FILE=compose.yml:dev/a.yml"),
        ("a.yml b.yml", "COMPOSE_PATH_SEPARATOR=;\nexport COMPOSE_FILE='a.yml;b.yml'"),
    ],
)
def test_the_files_are_those_that_compose_finds(offline, names, env):
    for name in names.split():
        write(offline, name)
    offline.write(".env", env)
    expected = json.loads(offline.by_hand("config", "--format=json"))["services"]["app"]["labels"]
    assert labels(offline) == expected
    if "compose" in names:
        assert labels(offline, compose_file=names.split()[0]) == expected
    assert f"./{expected['last']}." in offline.notes("compose_config")


def test_a_call_that_names_its_files_gets_just_those(offline):
    for name in ("compose.yml", "compose.override.yml", "compose.prod.yml", "last.yml"):
        write(offline, name)
    listed = labels(offline, override_files=["compose.prod.yml", "last.yml"])
    assert listed == {
        "compose.yml": "1",
        "compose.prod.yml": "1",
        "last.yml": "1",
        "last": "last.yml",
    }
    assert labels(offline, compose_file="compose.prod.yml").keys() == {"compose.prod.yml", "last"}
    alone = {"compose_file": "compose.yml", "override_files": ["compose.yml"]}
    assert labels(offline, **alone).keys() == {"compose.yml", "last"}
    assert not offline.notes("compose_config", **alone)


def test_the_search_goes_up_from_the_working_directory_but_not_past_the_root(offline):
    (offline.root.parent / "compose.yml").write_text("services: {app: {image: CANARY}}")
    offline.write("api/src/keep", "")
    assert "Name the file" in offline.refusal("compose_config", working_directory="api/src")
    write(offline, "api/compose.yml")
    assert "The project has: ./api/compose.yml." in offline.refusal("compose_config")
    assert labels(offline, working_directory="api/src")["last"] == "api/compose.yml"


def test_a_file_that_is_found_may_not_lead_outside(offline, outside):
    write(offline, "compose.yml")
    offline.write(".env", "COMPOSE_FILE=OUTSIDE/compose.yml")
    assert "outside the project" in offline.refusal("compose_config")
    offline.write(".env", "")
    (offline.root / "compose.override.yml").symlink_to(outside / "compose.yml")
    assert "leads outside" in offline.refusal("compose_config")


def test_the_dev_container_of_an_override_file_is_not_replaced(project):
    project.service("environment: {MODE: production}")
    project.write("compose.override.yaml", "services: {app: {environment: {MODE: development}}}")
    project.by_hand("up", "-d")
    before = project.ids()
    notes = project.notes("compose_up", compose_file="compose.yml")
    assert notes == "Compose files: ./compose.yml, ./compose.override.yaml."
    assert project.ids() == before
    assert project.sh("echo $MODE", "compose_run")["stdout"] == "development\n"
