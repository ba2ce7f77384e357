"""The tools of a toolbox stand on one root, one index and one executor, and are set up alike."""

import pytest

from toolcall_command_executor import Executor
from toolcall_safe_path import Root, Workspace
from toolcall_safe_path.tree import Index
from toolcall_spi import Toolbox, diagnose

PROGRAM_SETTINGS = {
    "npm_tool": ("base_path", "npm_path"),
    "composer": ("working_directory", "composer_path"),
    "docker_tool": ("base_path", "docker_path"),
    "git": ("base_path", "git_path"),
}


def test_a_toolbox_builds_one_of_each(tmp_path, monkeypatch):
    built = []
    for cls in (Root, Index, Workspace, Executor):

        def counting(self, *args, original=cls.__init__, **keywords):
            built.append(type(self).__name__)
            original(self, *args, **keywords)

        monkeypatch.setattr(cls, "__init__", counting)
    with Toolbox.for_project(tmp_path) as box:
        assert len(box.definitions()) > 12
    assert sorted(built) == ["Executor", "Index", "Root", "Workspace"]


@pytest.mark.parametrize("name", PROGRAM_SETTINGS)
def test_the_root_may_start_at_the_home_folder(tmp_path, monkeypatch, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "shop").mkdir()
    with Toolbox.from_config({name: {PROGRAM_SETTINGS[name][0]: "~/shop"}}) as box:
        assert [definition.name for definition in box.definitions()] == [name]


def test_a_mistyped_program_is_reported_and_drops_no_tool(tmp_path):
    config = {name: {keys[1]: f"/no/{name}"} for name, keys in PROGRAM_SETTINGS.items()}
    with Toolbox.for_project(tmp_path, config) as box:
        assert {definition.name for definition in box.definitions()} >= PROGRAM_SETTINGS.keys()
    problems = "\n".join(check.detail for check in diagnose(tmp_path, config) if not check.ok)
    assert all(f"/no/{name} was not found" in problems for name in PROGRAM_SETTINGS)
