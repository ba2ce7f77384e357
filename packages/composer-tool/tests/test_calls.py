"""Validation, settings and exact command lines. None of this needs Composer."""

import json
import sys

import pytest

import toolcall_composer_tool
from toolcall_spi import (
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolExecutionError,
    diagnose,
)

READ_ONLY = "--no-scripts --no-plugins"
COMMAND_LINES = [
    ({"operation": "install"}, "install --prefer-dist --optimize-autoloader --no-progress"),
    (
        {
            "operation": "install",
            "no_dev": True,
            "prefer_dist": False,
            "optimize_autoloader": False,
            "dry_run": True,
        },
        f"{READ_ONLY} install --no-dev --dry-run --no-progress",
    ),
    ({"operation": "update"}, "update --no-progress"),
    (
        {"operation": "update", "packages": ["a/*"], "with_all_dependencies": True, "no_dev": True},
        "update --with-all-dependencies --no-dev --no-progress -- a/*",
    ),
    (
        {"operation": "require", "package_constraints": {"a/b": "^1", "php": ""}, "dev": True},
        "require --dev --no-progress -- a/b:^1 php",
    ),
    ({"operation": "remove", "packages": ["a/b"]}, "remove --no-progress -- a/b"),
    ({"operation": "dump_autoload"}, "dump-autoload --optimize"),
    (
        {"operation": "dump_autoload", "optimize": False, "classmap_authoritative": True},
        "dump-autoload --classmap-authoritative",
    ),
    ({"operation": "validate"}, f"{READ_ONLY} validate --no-check-publish"),
    ({"operation": "outdated"}, f"{READ_ONLY} outdated --direct"),
    ({"operation": "diagnose"}, f"{READ_ONLY} diagnose"),
    ({"operation": "show", "dry_run": None, "tree": None}, f"{READ_ONLY} show"),
    ({"operation": "show", "package": "php"}, f"{READ_ONLY} show --platform -- php"),
    ({"operation": "licenses"}, f"{READ_ONLY} licenses"),
    (
        {"operation": "depends", "package": "a/b", "tree": True},
        f"{READ_ONLY} depends --tree -- a/b",
    ),
    (
        {"operation": "prohibits", "package": "php", "constraint": "8.4"},
        f"{READ_ONLY} prohibits -- php 8.4",
    ),
    ({"operation": "run_script", "script": "t", "args": '["-x"]'}, "run-script -- t -x"),
    ({"operation": "clear_cache"}, "clear-cache"),
    ({"operation": "audit", "no_dev": True}, f"{READ_ONLY} audit --no-dev --format=plain"),
    (
        {"operation": "update", "no_scripts": True, "ignore_platform_reqs": True, "timeout": 50},
        "update --no-scripts --ignore-platform-reqs --no-progress",
    ),
    (
        {"operation": "remove", "packages": ["a/b"], "ignore_platform_reqs": ["ext-gd", "php+"]},
        "remove --ignore-platform-req=ext-gd --ignore-platform-req=php+ --no-progress -- a/b",
    ),
]


def toolbox(folder, **settings):
    settings = {"working_directory": str(folder), **settings}
    return Toolbox.from_config({"composer": settings, "project": {"confine": False}})


def printing(folder, code):
    """A toolbox whose Composer is a line of Python."""
    return toolbox(folder, composer_path=[sys.executable, "-c", code])


@pytest.mark.parametrize(("call", "line"), COMMAND_LINES)
def test_the_exact_command_line(tmp_path, call, line):
    box = printing(tmp_path, "import sys; print(*sys.argv[1:], sep='|', end='')")
    argv = box.call("composer", call)["stdout"].split("|")
    assert argv == ["--no-ansi", "--no-interaction", *line.split()]
    assert box.is_read_only("composer", call) == line.startswith(READ_ONLY)


@pytest.mark.parametrize(
    ("operation", "stderr", "status"),
    [
        ("prohibits", "Not finding what you were looking for? Try calling", "SUCCESS"),
        ("depends", 'There is no installed package depending on "a/b"', "SUCCESS"),
        ("depends", 'Could not find package "a/b" in your project', "FAILURE"),
    ],
)
def test_an_answer_with_the_exit_code_of_composer_2_7(tmp_path, operation, stderr, status):
    call = {"operation": operation, "package": "a/b"}
    call |= {"constraint": "1"} if operation == "prohibits" else {}
    assert printing(tmp_path, f"exit({stderr!r})").call("composer", call)["status"] == status


@pytest.mark.parametrize(
    ("stdout", "status"),
    [
        ("acme/shop dev-main requires php (^8.3)", "SUCCESS"),
        ("__root__ - requires (for development) php (^8.3)", "SUCCESS"),
        ("A plugin says hello", "FAILURE"),
    ],
)
def test_what_prohibits_a_platform_package_is_an_answer_without_the_hint(tmp_path, stdout, status):
    call = {"operation": "prohibits", "package": "php", "constraint": "8.1"}
    box = printing(tmp_path, f"print({stdout!r}); exit(1)")
    assert box.call("composer", call)["status"] == status


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({}, 'Composer tool call is missing required parameter "operation".'),
        ({"operation": 1}, 'Composer tool parameter "operation" must be a string, got int.'),
        (
            {"operation": "foo"},
            'Unsupported Composer operation "foo". Allowed operations: install, update, require, '
            "remove, dump_autoload, validate, outdated, diagnose, show, licenses, depends, "
            "prohibits, run_script, clear_cache, audit.",
        ),
        ({"operation": "depends"}, 'Composer tool call is missing required parameter "package".'),
        (
            {"operation": "remove", "dev": True, "packages": []},
            'Composer operation "remove" has no parameter "dev", which belongs to require. It '
            "takes: cwd, timeout, packages, no_scripts, ignore_platform_reqs, dry_run.\n"
            'Composer tool parameter "packages" must not be empty.',
        ),
        (
            {"operation": "install", "dryrun": True},
            'Composer tool has no parameter "dryrun". Did you mean "dry_run"?',
        ),
    ],
)
def test_messages(tmp_path, call, message):
    with pytest.raises(InvalidToolCallError) as caught:
        toolbox(tmp_path).call("composer", call)
    assert str(caught.value) == message


@pytest.mark.parametrize("text", ["--working-dir=/", "-d/x", " -V", "a/b\n", "a/b\0"])
@pytest.mark.parametrize(
    "template",
    [
        '{"operation": "update", "packages": [@]}',
        '{"operation": "remove", "packages": [@]}',
        '{"operation": "require", "package_constraints": {@: "1"}}',
        '{"operation": "require", "package_constraints": {"a/b": @}}',
        '{"operation": "install", "ignore_platform_reqs": [@]}',
        '{"operation": "show", "package": @}',
        '{"operation": "depends", "package": @}',
        '{"operation": "prohibits", "package": "a/b", "constraint": @}',
        '{"operation": "run_script", "script": @}',
    ],
)
def test_no_value_can_be_a_flag(tmp_path, template, text):
    with pytest.raises(InvalidToolCallError, match=r"no package name|must not start|is not .php"):
        toolbox(tmp_path).call("composer", template.replace("@", json.dumps(text)))


@pytest.mark.parametrize(
    "settings",
    [
        {"working_directory": ""},
        {"working_directory": "/no/such/folder"},
        {"hard_timeout_seconds": 0},
        {"activity_timeout_seconds": "30"},
        {"output_capture_mode": "ALL"},
        {"config_patch_mode": "ALWAYS"},
        {"backup_enabled": "false"},
        {"allow_plugins": ["--global"]},
        {"composer_path": []},
        {"composer_path": [""]},
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings):
    with pytest.raises(ToolConfigurationError, match=next(iter(settings))):
        toolbox(tmp_path, **settings)


def test_a_missing_program_drops_the_tool_unless_the_operator_named_it(tmp_path, monkeypatch):
    config = {"composer": {"composer_path": "no-such-composer"}}
    monkeypatch.setenv("PATH", "")
    assert "composer" not in {d.name for d in Toolbox.for_project(tmp_path).definitions()}
    assert "composer" in {d.name for d in Toolbox.for_project(tmp_path, config).definitions()}
    [check] = diagnose(tmp_path, config, factories=[toolcall_composer_tool.composer])
    assert not check.ok
    assert "composer_path" in check.detail
    with pytest.raises(
        ToolExecutionError, match=r'^Composer operation "install" failed: '
    ) as error:
        toolbox(tmp_path, **config["composer"]).call("composer", {"operation": "install"})
    assert error.value.__cause__


def test_the_definitions_fit_their_budget(tmp_path):
    box = Toolbox.for_project(tmp_path, only=toolcall_composer_tool.__all__)
    listed = [
        {"name": d.name, "description": d.description, "parameters": d.parameters}
        for d in box.definitions()
    ]
    assert len(listed) == 4
    assert len(json.dumps(listed, separators=(",", ":"))) <= 4200


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize(("call", "line"), COMMAND_LINES)
def test_in_the_sandbox_plugins_also_run_for_a_read(tmp_path, call, line):
    config = {"composer": {"composer_path": ["printf", "%s|"]}}
    with Toolbox.for_project(tmp_path, config, only=["composer"]) as box:
        argv = box.call("composer", call)["stdout"].split("|")[:-1]
    expected = ["--no-ansi", "--no-interaction", *line.split()]
    assert argv == [word for word in expected if word != "--no-plugins"]
