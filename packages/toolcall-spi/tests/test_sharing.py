"""What a toolbox's tools share is built once, and ends with the toolbox."""

import importlib
import sys
from pathlib import Path

import attrs
import pytest

from toolcall_spi import Factory, Toolbox, ToolConfigurationError, diagnose, tool


@attrs.frozen
class Settings:
    folder: Path = Path()


def sharing(name, log, *, fails=False):
    class Shared:
        def __init__(self, label):
            self.label = label
            log.append(f"build {label}")

        def close(self):
            log.append(f"close {self.label}")

    def create(settings, project):
        def outer():
            project.shared("inner", lambda: Shared("inner"))
            return Shared("outer")

        project.shared("outer", outer)
        if fails:
            raise ValueError("It cannot be built.")
        return tool(
            lambda: str(settings.folder),
            name=name,
            description="Say the folder.",
            close=lambda: log.append("close a tool"),
        )

    return Factory(name, Settings, create)


def test_an_object_is_built_once_and_closed_after_the_tools(tmp_path):
    log = []
    factories = [sharing("a", log), sharing("b", log)]
    expected = ["build inner", "build outer", *["close a tool"] * 2, "close outer", "close inner"]
    with Toolbox.for_project(tmp_path, factories=factories):
        assert log == expected[:2]
    diagnose(tmp_path, factories=factories)
    assert log == expected * 2


def test_a_toolbox_that_cannot_be_built_leaves_nothing_open():
    log = []
    with pytest.raises(ToolConfigurationError):
        Toolbox.from_config({"a": {}}, factories=[sharing("a", log, fails=True)])
    assert log[-2:] == ["close outer", "close inner"]


def test_a_path_setting_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with Toolbox.from_config({"a": {"folder": "~/shop"}}, factories=[sharing("a", [])]) as box:
        assert box.call("a") == {"result": str(tmp_path / "shop")}


def test_the_import_guard_ends_with_the_last_toolbox_of_a_folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    first, second = (Toolbox.for_project(tmp_path, factories=[]) for _ in range(2))
    (tmp_path / "written_later.py").touch()
    importlib.invalidate_caches()
    for box in (first, second):
        with pytest.warns(UserWarning, match="guard_imports"), pytest.raises(ImportError):
            importlib.import_module("written_later")
        box.close()
    assert importlib.import_module("written_later") is sys.modules.pop("written_later")
