import json
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from testing.distribution import install
from toolcall_spi import Check, Factory, Toolbox, ToolConfigurationError, diagnose, tool


@attrs.frozen
class Settings:
    base: Path
    timeout: int | None = 300
    present: bool = True

    def __attrs_post_init__(self):
        if self.timeout == 13:
            raise ValueError('"timeout" is unlucky.')


@attrs.frozen
class Policy:
    pass_env: tuple[str, ...] = ()


def factory(name, read_only=False, **options):
    def create(settings, project):
        return tool(
            lambda: {
                "base": str(settings.base),
                "timeout": settings.timeout,
                "pass_env": [*project[Policy].pass_env],
                "tools": sorted(project.tools),
                "first": getattr(project.settings("first"), "timeout", "absent"),
            },
            name=name,
            description="Show the settings.",
            read_only=read_only,
        )

    hooks = {
        "create": create,
        "for_project": lambda root: {"base": root},
        "is_available": lambda settings, project: settings.present,
        "diagnose": lambda settings, project: [Check("program", settings.present, "detail")],
    }
    return Factory(name, Settings, project_settings=[Policy], **hooks | options)


BOTH = [factory("first"), factory("second", read_only=True)]


def names(box):
    return [definition.name for definition in box.definitions()]


def test_from_config_builds_exactly_what_is_named():
    config = {"second": {"base": Path("b")}, "project": {"pass_env": ("A",)}}
    box = Toolbox.from_config(config, factories=BOTH)
    assert names(box) == ["second"]
    assert box.call("second") == {
        "base": "b",
        "timeout": 300,
        "pass_env": ["A"],
        "tools": ["second"],
        "first": "absent",
    }


def test_for_project_adjusts_defaults_and_leaves_out_a_missing_program(tmp_path):
    config = {"first": {"timeout": 60, "base": "src"}, "second": {"present": False}}
    box = Toolbox.for_project(tmp_path, config, factories=BOTH)
    assert names(box) == ["first"]
    assert box.call("first").items() >= {"base": str(tmp_path / "src"), "timeout": 60}.items()
    assert diagnose(tmp_path, config, factories=BOTH) == [
        Check("program", True, "detail"),
        Check("program", False, "detail"),
    ]


@pytest.mark.parametrize("narrow", [{"only": ["second"]}, {"read_only": True}])
def test_a_narrowed_toolbox_still_sees_its_siblings_rules(tmp_path, narrow):
    box = Toolbox.for_project(tmp_path, {"first": {"timeout": 5}}, factories=BOTH, **narrow)
    assert names(box) == ["second"]
    assert box.call("second")["first"] == 5


@pytest.mark.parametrize("narrow", [{}, {"only": ["second"]}, {"read_only": True}])
def test_narrowing_keeps_the_defaults_of_a_sibling_that_is_not_configured(tmp_path, narrow):
    box = Toolbox.for_project(tmp_path, factories=BOTH, **narrow)
    assert box.call("second")["first"] == 300


def test_any_relative_path_setting_starts_at_the_root(tmp_path):
    factories = [factory("first", for_project=lambda root: {})]
    box = Toolbox.for_project(tmp_path, {"first": {"base": "web"}}, factories=factories)
    assert box.call("first")["base"] == str(tmp_path / "web")


@pytest.mark.parametrize("nothing", [None, "none"])
def test_null_is_a_value_where_a_setting_allows_it(nothing):
    box = Toolbox.from_config({"first": {"base": ".", "timeout": nothing}}, factories=BOTH)
    assert box.call("first")["timeout"] is None


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"first": {"timeout": "60"}}, 'first tool setting "timeout" must be an integer or null'),
        ({"first": {"timeuot": 1}}, 'first tool has no setting "timeuot". Did you mean "timeout"?'),
        ({"first": {"base": ""}}, 'first tool setting "base" must not be empty.'),
        ({"first": {"timeout": 13}}, 'first: "timeout" is unlucky.'),
        ({"frist": {}}, 'No tool named "frist" is installed. Did you mean "first"?'),
        ({"project": {"passenv": []}}, 'project has no setting "passenv". Did you mean "pass_env"'),
        ({"project": {"pass_env": "A"}}, 'setting "pass_env" must be an array, got string.'),
        ({"project": {"guard_imports": "no"}}, '"guard_imports" must be a boolean'),
        ({"confine": False}, '"confine" must be a table of settings, got bool.'),
        ([], "must be a table"),
    ],
)
def test_bad_configuration_fails_the_build_naming_tool_and_key(tmp_path, config, expected):
    with pytest.raises(ToolConfigurationError) as caught:
        Toolbox.for_project(tmp_path, config, factories=BOTH)
    assert expected in str(caught.value)


@pytest.mark.parametrize("root", ["", "no/such/folder", __file__])
def test_the_root_must_be_a_directory(root):
    with pytest.raises(ToolConfigurationError, match="not a directory"):
        Toolbox.for_project(root, factories=BOTH)


def test_a_project_key_of_an_unused_tool_is_no_error():
    bare = Factory("bare", Policy, lambda *_: tool(lambda: {}, name="bare", description="D."))
    config = {"bare": {}, "project": {"pass_env": ["A"]}}
    assert names(Toolbox.from_config(config, factories=[bare, *BOTH])) == ["bare"]


def test_a_failed_build_closes_the_tools_made_so_far():
    closed = []
    good = tool(lambda: {}, name="good", description="D.", close=lambda: closed.append("good"))
    factories = [Factory("good", Policy, lambda *_: good), Factory("bad", Policy, lambda *_: 1 / 0)]
    with pytest.raises(ToolConfigurationError, match="bad: division by zero"):
        Toolbox.from_config({"good": {}, "bad": {}}, factories=factories)
    assert closed == ["good"]


PLUGIN = """
    import attrs
    from toolcall_spi import Factory, tool

    hello = Factory(
        "hello",
        attrs.make_class("Settings", {}),
        lambda settings, project: tool(lambda: {"hi": 1}, name="hello", description="Greet."),
    )
    sulky = attrs.evolve(hello, name="sulky", create=lambda settings, project: 1 / 0)
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    install(tmp_path, "good_plugin", PLUGIN, hello="hello", sulky="sulky", misnamed="hello")
    install(tmp_path, "broken_plugin", "raise SystemExit('no licence')", broken="x", twice="x")
    install(tmp_path, "other_plugin", "", twice="x")
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def test_broken_plugins_do_not_take_the_rest_down(site, caplog):
    with Toolbox.for_project(site) as box:
        assert box.call("hello") == {"hi": 1}
    failed = {check.name for check in diagnose(site) if not check.ok}
    for name in ("broken", "sulky", "misnamed", "twice"):
        assert name in failed
        assert name in caplog.text
        with pytest.raises(ToolConfigurationError, match=name):
            Toolbox.from_config({name: {}})


def test_loading_one_tool_imports_no_other_and_nothing_slow(site):
    script = (
        "import json, sys; from toolcall_spi import Toolbox;"
        "Toolbox.from_config({'hello': {}}).call('hello'); print(json.dumps([*sys.modules]))"
    )
    modules = {*json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=site))}
    assert "good_plugin" in modules
    assert not modules & {"other_plugin", "toolcall_file_tool", "jsonschema", "asyncio"}
