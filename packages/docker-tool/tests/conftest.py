import json
import os
import subprocess
import textwrap
import time
import uuid

import pytest

from docker_engine import IMAGE, docker
from testing.docker import engine, engine_host  # noqa: F401
from toolcall_docker_tool import docker_tool
from toolcall_spi import InvalidToolCallError, Toolbox


class Project:
    """A folder with a toolbox. In what it writes, IMAGE and OUTSIDE stand for the real ones."""

    def __init__(self, root, outside):
        self.root, self.outside = root, outside
        root.mkdir(parents=True)
        self.box = None
        self.configure()

    def configure(self, project=None, **settings):
        """Close the toolbox, and open another with these settings."""
        if self.box:
            self.box.close()
        config = {"docker_tool": {"base_path": str(self.root), **settings}}
        self.box = Toolbox.from_config(config | {"project": project or {}}, factories=[docker_tool])

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(text).replace("IMAGE", IMAGE).replace("OUTSIDE", str(self.outside))
        path.write_text(text, encoding="utf-8")

    def service(self, keys="", top=""):
        """Write a Compose file whose service `app` idles, with these keys in flow style."""
        idle = "image: IMAGE, init: true, command: [sleep, '600']"
        self.write("compose.yml", f"services:\n  app: {{{idle}, {keys}}}\n{top}")

    def needs_pre_start(self):
        self.service("pre_start: [{command: 'true'}]")
        if not self.call("compose_config")["success"]:
            pytest.skip("this Compose has no pre_start")

    def by_hand(self, *args, **variables):
        """Run the bare Compose as the user would, with more variables in their shell."""
        env = os.environ | {"PWD": str(self.root)} | variables
        done = subprocess.run(
            ["docker", "compose", *args],
            cwd=self.root,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self):
        """Return what `docker inspect` says of each service's first container."""
        label = f"--filter=label=com.docker.compose.project.working_dir={self.root}"
        ids = docker(os.environ["DOCKER_HOST"], "ps", "-qa", label).stdout.split()
        found = json.loads(docker(os.environ["DOCKER_HOST"], "inspect", *ids).stdout) if ids else []
        found.sort(key=lambda detail: detail["Name"], reverse=True)
        return {d["Config"]["Labels"]["com.docker.compose.service"]: d for d in found}

    def ids(self):
        return {service: detail["Id"] for service, detail in self.containers().items()}

    @staticmethod
    def until(condition):
        """Wait for what a container or another thread does."""
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it did not happen"
            time.sleep(0.05)

    def call(self, action, context=None, **args):
        return self.box.call("docker_tool", {"action": action, **args}, context=context)

    def notes(self, action, **args):
        return "\n".join(self.ok(action, **args).get("notes", ()))

    def ok(self, action, **args):
        result = self.call(action, **args)
        assert result["success"], result
        return result

    def sh(self, script, action="compose_exec", **args):
        return self.call(action, service="app", command=["sh", "-c", script], **args)

    def timed_out(self, action, command):
        """Return the result of a command that ran out of time after it had printed "begun"."""
        for seconds in (1, 3, 10, 30):
            result = self.call(action, service="app", command=command, timeout=seconds)
            if result["stdout"] == "begun\n":
                return result
        pytest.fail(f"it never began: {result}")

    def model(self, **args):
        return json.loads(self.ok("compose_config", **args)["stdout"])

    def refusal(self, action="compose_up", **args):
        with pytest.raises(InvalidToolCallError) as error:
            self.call(action, **args)
        return str(error.value)


@pytest.fixture
def outside(tmp_path):
    """A folder beside the projects. Each file in it holds the word CANARY."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "vars").write_text("FROM_FAR=CANARY\n")
    (folder / "broken").write_text("CANARY is no variable!\n")
    (folder / "compose.yml").write_text("services: {base: {image: x, hostname: CANARY}}\n")
    return folder


@pytest.fixture
def offline(tmp_path, outside):
    """A project that has no engine."""
    project = Project(tmp_path / "shop", outside)
    yield project
    project.box.close()


@pytest.fixture
def make_project(tmp_path, outside, engine):  # noqa: F811
    """Make projects whose names are unique, and clear the engine of them afterwards."""
    made = []

    def make(name=None):
        name = name or f"t{uuid.uuid4().hex[:10]}"
        made.append(Project(tmp_path / str(len(made)) / name, outside))
        return made[-1]

    yield make
    for project in made:
        project.box.close()
    for name in {project.root.name for project in made}:
        for kind, listing in (("container", "-qa"), ("network", "-q"), ("volume", "-q")):
            if found := engine(kind, "ls", listing, f"--filter=name={name}").stdout.split():
                engine(kind, "rm", *["-fv"] * (kind == "container"), *found, check=False)


@pytest.fixture
def project(make_project):
    return make_project()
