"""Everyday files give the same containers through the tool as under the bare Compose."""

import re
import shutil
from pathlib import Path

import pytest

EVERYDAY = Path(__file__).parent / "everyday"
# Its build needs BuildKit, which the tests' engine lacks. Its model is compared in test_policy.py.
NAMES = sorted(path.name for path in EVERYDAY.glob("*.yml") if path.name != "monorepo-builds.yml")
STAND_IN = "toolcall-test-service"
DOCKERFILE = """
FROM IMAGE
RUN printf '#!/bin/sh\\n' > /bin/mysqladmin && chmod +x /bin/mysqladmin
RUN mkdir /data && echo root:x:0:0::/:/bin/sh > /etc/passwd
ENTRYPOINT ["sh", "-c", "case $* in *migrate*) ;; *) exec sleep 600;; esac", "sh"]
"""


@pytest.fixture
def everyday(project, engine):
    """The everyday files, with a stand-in for each image of a registry."""
    if engine("image", "inspect", STAND_IN, check=False).returncode:
        project.write("Dockerfile", DOCKERFILE)
        engine("build", "--tag", STAND_IN, project.root)
    shutil.copytree(EVERYDAY, project.root, dirs_exist_ok=True)
    (project.root / "variables").rename(project.root / ".env")
    for path in project.root.rglob("*.yml"):
        text = re.sub(r"image: [\w/:.-]+", f"image: {STAND_IN}", path.read_text())
        # The engine may lack the right to raise limits, or be of another platform.
        text = re.sub(r"(?m)^ +(platform|ulimits): .*\n", "", text)
        path.write_text(text.replace("interval: 5s", "interval: 100ms"))
    for folder in (".", "parts/api"):
        project.write(f"{folder}/Dockerfile", f"FROM {STAND_IN} AS dev\n")
    # Built already, since a build with secrets needs BuildKit too.
    engine("tag", STAND_IN, f"{project.root.name}-app")
    for name in (".git/config", "nginx.conf", "init.sql", "secrets/db.txt", "index/keep"):
        project.write(name, "")
    yield project
    remove(project, engine)
    engine("network", "rm", "tiers_front", "tiers_back", check=False)


def remove(project, engine):
    label = f"--filter=label=com.docker.compose.project.working_dir={project.root}"
    ids = engine("ps", "-qa", label).stdout.split()
    if ids:
        engine("rm", "-fv", *ids)


def essence(detail):
    """Return all of a container that its file decides, without what differs from run to run."""
    config, host = dict(detail["Config"]), dict(detail["HostConfig"])
    config["Env"] = sorted(config["Env"] or ())
    config["Labels"] = {k: v for k, v in config["Labels"].items() if "docker.compose" not in k}
    if re.fullmatch("[0-9a-f]{12}", config["Hostname"]):
        del config["Hostname"]
    # The engine fills these in when it starts a container. The mounts are compared below.
    for key in ("Binds", "Mounts", "OomKillDisable", "Dns", "DnsOptions", "DnsSearch"):
        host[key] = host.get(key) or None if key.startswith("Dns") else None
    for key in ("NetworkMode", "PidMode"):
        host[key] = host[key].partition(":")[0]
    mounts = {
        m["Destination"]: (m["Type"], re.sub("[0-9a-f]{64}", "anonymous", m["Source"]), m["RW"])
        for m in detail["Mounts"]
    }
    networks = sorted(detail["NetworkSettings"]["Networks"])
    return {"name": detail["Name"], "networks": networks, "mounts": mounts, **config, **host}


@pytest.mark.parametrize("name", NAMES)
def test_the_containers_are_the_same_but_for_what_is_reported(everyday, engine, name):
    everyday.by_hand("-f", name, "up", "--no-start")
    theirs = everyday.containers()
    remove(everyday, engine)
    notes = everyday.notes("compose_up", compose_file=name)
    ours = everyday.containers()

    assert ours.keys() == theirs.keys() != set()
    for service in ours:
        found, expected = essence(ours[service]), essence(theirs[service])
        is_as_written = True
        for target in found["mounts"].keys() - expected["mounts"].keys():
            assert found["mounts"].pop(target) == ("bind", f"{everyday.root}/.git", False)
            is_as_written = False
        if f"services.{service}.restart:" in notes:
            found["RestartPolicy"]["Name"] = found["Labels"].pop("toolcall.restart")
            is_as_written = False
        assert found == expected
        # With an equal hash, the user's own `up` leaves our container alone. The hash also covers
        # the path of a label file, and the ID of a container whose network is shared.
        if is_as_written and name != "env-files.yml" and service != "sidecar":
            hashes = [
                c[service]["Config"]["Labels"]["com.docker.compose.config-hash"]
                for c in (ours, theirs)
            ]
            assert hashes[0] == hashes[1]
