"""Whatever a Compose file holds, the outside stays unread and only a ToolError comes out."""

import copy
import json
import os

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from testing.plugin import fault_rounds
from toolcall_docker_tool._adjust.model import adjust_model
from toolcall_docker_tool._check.model import check_model
from toolcall_docker_tool._files import ProjectFiles, within
from toolcall_docker_tool._findings import Allowances, Findings
from toolcall_docker_tool._load import yaml_tree
from toolcall_docker_tool._load.stage import Stage
from toolcall_safe_path import Workspace
from toolcall_spi import InvalidToolCallError

pytestmark = pytest.mark.faults
ROUNDS = fault_rounds(10)


def fuzz(per_round):
    return settings(max_examples=ROUNDS * per_round, suppress_health_check=list(HealthCheck))


parts = st.sampled_from(
    [
        "..",
        ".",
        "",
        "link",
        "inner",
        "sub",
        "outside",
        "vars",
        "broken",
        "compose.yml",
        ".git",
        "é$$",
    ]
)
paths = st.tuples(st.sampled_from(["", "./", "../", "OUTSIDE/"]), st.lists(parts, max_size=4)).map(
    lambda path: path[0] + "/".join(path[1]).lstrip("/")
)
keys = st.sampled_from(
    [
        "services",
        "app",
        "base",
        "include",
        "extends",
        "env_file",
        "label_file",
        "file",
        "path",
        "service",
        "project_directory",
        "secrets",
        "environment",
        "image",
        "<<",
    ]
)
junk = st.recursive(
    paths | st.none() | st.booleans() | st.integers() | st.sampled_from(["base", "\0", "\n"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)
entry = paths | st.fixed_dictionaries({"path": paths}) | junk
service = st.fixed_dictionaries(
    {"image": st.just("x")},
    optional={
        "env_file": paths | st.lists(entry, max_size=2),
        "label_file": paths,
        "extends": st.fixed_dictionaries({"file": paths | junk, "service": st.just("base")}),
        "build": st.fixed_dictionaries({"context": paths, "dockerfile": paths}),
        "volumes": st.lists(paths.map(lambda path: f"./{path}:/x"), max_size=1),
    },
)
include = st.fixed_dictionaries(
    {"path": paths}, optional={"env_file": paths, "project_directory": paths}
)
documents = junk | st.fixed_dictionaries(
    {"services": st.fixed_dictionaries({"base": service})},
    optional={"include": st.lists(entry | include, max_size=2)},
)


@pytest.fixture
def maze(offline, outside):
    offline.write("sub/vars", "A=b")
    offline.write("sub/.git/config", "")
    offline.write(".git/config", "")
    (offline.root / "link").symlink_to(outside)
    (offline.root / "sub/link").symlink_to("../link")
    (offline.root / "inner").symlink_to("sub")
    with Workspace(offline.root) as workspace:
        offline.files = ProjectFiles(workspace)
        yield offline


def no_findings(project):
    return Findings(Allowances((), str(project.root), str))


@fuzz(40)
@given(st.text(" \n:-[]{},&*!<|>'\"#a?%\\", max_size=30).map(str.encode) | st.binary(max_size=20))
def test_what_is_written_reads_back_the_same(data):
    try:
        documents = yaml_tree.load(data)
    except yaml_tree.YamlError:
        return

    def meaning(node):
        if isinstance(node.value, str):
            return node.text
        if isinstance(node.value, list):
            return [meaning(item) for item in node.value]
        return {key: meaning(item) for key, item in node.value.items()}

    assert [*map(meaning, yaml_tree.load(yaml_tree.dump(documents)))] == [*map(meaning, documents)]


@fuzz(20)
@given(documents, documents)
def test_no_copy_holds_an_outside_file(maze, tmp_path_factory, first, second):
    maze.write("compose.yml", yaml.safe_dump(first))
    maze.write("sub/compose.yml", yaml.safe_dump(second))
    folder = str(tmp_path_factory.getbasetemp() / "stage")
    stage = Stage(folder, maze.files, no_findings(maze), lambda text, scope: text)
    try:
        stage.compose_file("file", f"{maze.root}/compose.yml", str(maze.root), ())
    except InvalidToolCallError as error:
        stage.contents["error"] = str(error).encode()
    assert not any(b"CANARY" in data for data in stage.contents.values())


@fuzz(20)
@given(
    st.lists(
        st.tuples(paths, st.sampled_from(["/a", "/a/", "/a/sub", "/a/.git", "/b"])), max_size=4
    )
)
def test_a_model_that_passes_mounts_nothing_outside_and_no_writable_git(maze, binds):
    sources = [os.path.join(maze.root, p.replace("OUTSIDE", str(maze.outside))) for p, _ in binds]
    targets = {
        os.path.normpath(target): source for source, (_, target) in zip(sources, binds, strict=True)
    }
    mounts = [{"type": "bind", "source": s, "target": t} for t, s in targets.items()]
    model, findings = {"services": {"app": {"volumes": mounts}}}, no_findings(maze)
    try:
        adjust_model(model, maze.files, findings.allowed)
        adjusted = copy.deepcopy(model)
        check_model(model, maze.files, findings)
        assert model == adjusted
    except InvalidToolCallError:
        return
    for mount in [] if findings else mounts:
        assert mount["source"] == os.path.realpath(mount["source"])
        assert within(mount["source"], str(maze.root))
        for git in (f"{maze.root}/.git", f"{maze.root}/sub/.git"):
            if within(git, mount["source"]):
                seen_at = mount["target"] + git.removeprefix(mount["source"])
                top = max(
                    (m for m in mounts if within(seen_at, m["target"])),
                    key=lambda m: len(m["target"]),
                )
                shown = top["source"] + seen_at.removeprefix(top["target"])
                assert top.get("read_only") or shown != git


@fuzz(4)
@given(documents, documents)
def test_real_compose_never_reads_an_outside_file(maze, engine, first, second):
    maze.write("compose.yml", yaml.safe_dump(first))
    maze.write("sub/compose.yml", yaml.safe_dump(second))
    for file in maze.outside.iterdir():
        os.utime(file, (0, 0))
    try:
        text = json.dumps(maze.call("compose_config"))
    except InvalidToolCallError as error:
        text = str(error)
    assert "CANARY" not in text
    assert not any(file.stat().st_atime for file in maze.outside.iterdir())
