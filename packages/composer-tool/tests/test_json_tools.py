import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_composer_tool._manifest import Manifest, ManifestError
from toolcall_spi import InvalidToolCallError, Toolbox, ToolExecutionError
from toolcall_spi.testing import check_tool

NAMES = ["composer_json_file", "composer_json_read", "composer_json_write"]
OLD = '{"name": "acme/old"}'


@pytest.fixture
def path(tmp_path):
    (tmp_path / "app").mkdir()
    (path := tmp_path / "app/composer.json").write_text(OLD)
    return path


@pytest.fixture
def box(path):
    return Toolbox.from_config({name: {"working_directory": str(path.parent)} for name in NAMES})


def read(box):
    return box.call("composer_json_read", {})


def write(box, **parameters):
    return box.call("composer_json_write", parameters)


def test_the_tools_keep_the_contract_without_php(box, path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert {*NAMES} <= {d.name for d in Toolbox.for_project(path.parent).definitions()}
    check_tool(box, {}, name="composer_json_read")
    check_tool(
        box, {"data": {"name": "a/b"}}, {"json": "{}", "pretty": True}, name="composer_json_write"
    )
    check_tool(box, {"operation": "write", "json": "{}"}, name="composer_json_file")
    assert box.is_read_only("composer_json_file", {"operation": "read"})
    assert not box.is_read_only("composer_json_file", {"operation": "write", "json": "{}"})


def test_read(box, path):
    expected = {"operation": "read", "path": str(path), "data": {"name": "acme/old"}, "raw": OLD}
    assert read(box) == box.call("composer_json_file", {"operation": "read"}) == expected


def test_read_and_write_returns_both_versions(box):
    result = box.call("composer_json_file", {"operation": "read_and_write", "json": "{}"})
    assert (result["data"], result["raw"], result["previous_raw"]) == ({}, "{}", OLD)


def test_a_missing_file_cannot_be_read_but_can_be_written(box, path):
    path.unlink()
    with pytest.raises(ToolExecutionError, match=r"no composer\.json"):
        read(box)
    assert write(box, json="{}") == {
        "operation": "write",
        "path": str(path),
        "bytes_written": 2,
        "backup_path": None,
        "changes": {"id": 1, "added": ["composer.json"], "modified": [], "deleted": []},
    }


def test_pretty_is_composers_layout(box, path):
    text = '{"name":"z/a","extra":{"b":{},"a":[],"é":["日本/\\u00e9"]}}'
    expected = (
        '{\n    "name": "z/a",\n    "extra": {\n        "b": {},\n        "a": [],\n'
        '        "é": [\n            "日本/é"\n        ]\n    }\n}\n'
    )
    for parameters in ({"json": text, "pretty": True}, {"data": json.loads(text)}):
        path.write_text(OLD)
        write(box, **parameters)
        assert path.read_text("utf-8") == expected
    if shutil.which("php"):
        code = "echo json_encode(json_decode(file_get_contents('php://stdin')), 448), PHP_EOL;"
        php = subprocess.check_output(["php", "-r", code], input=text, encoding="utf-8")
        assert php == expected


def test_the_layout_for_each_value_of_pretty(box, path):
    write(box, json='\ufeff{\r\n\t"type":  "x"}')
    assert path.read_bytes() == b'{\r\n\t"type":  "x"}'
    write(box, data={"type": "y"})
    assert path.read_bytes() == b'{\r\n\t"type": "y"\r\n}\r\n'
    write(box, data={"type": "y"}, pretty=True)
    assert path.read_bytes() == b'{\n    "type": "y"\n}\n'
    write(box, data={"type": "y"}, pretty=False)
    assert path.read_bytes() == b'{"type":"y"}\n'


def test_whole_floats_in_data_become_integers(box, path):
    write(box, data={"config": {"process-timeout": 600.0}, "extra": [1.5, None]}, pretty=False)
    assert path.read_text() == '{"config":{"process-timeout":600},"extra":[1.5,null]}\n'


def test_both_forms_may_come_if_they_agree(box, path):
    write(box, json='{"a": 1, "b": 2}', data={"b": 2, "a": 1})
    assert path.read_text() == '{"a": 1, "b": 2}'


WRONG_TYPES = [
    ('{\n "require": []}', 'line 2, column 2: "require" must be an object'),
    ('{"require": {"a/b": 1}}', 'column 14: "require.a/b" must be a string'),
    ('{"keywords": ["a", 2]}', 'column 20: "keywords[1]" must be a string'),
    ('{"name": "Acme Shop"}', "lower case"),
    ('{"authors": [{}]}', 'needs a "name"'),
    ('{"minimum-stability": "best"}', "one of dev"),
    ('{"autoload": {"psr-4": []}}', "must be an object"),
    ('{"config": {"process-timeout": 1.0}}', "must be an integer"),
    ('{"config": {"allow-plugins": ["a/b"]}}', "must be an object or a boolean"),
]
REAL = {
    "$schema": "https://getcomposer.org/schema.json",
    "name": "my.firm/shop--api_2",
    "license": ["MIT"],
    "authors": [{"name": "Åsa"}],
    "require": {},
    "repositories": {"packagist.org": False, "own": {"type": "path", "url": "."}},
    "autoload": {"psr-4": {"": "src/", "App\\": ["a", "b"]}, "files": []},
    "scripts": {"auto-scripts": {"cache:clear": "symfony-cmd"}, "a": ["@b"], "b": "true"},
    "config": {"platform": {"ext-x": False}, "allow-plugins": True, "from-the-future": [1]},
    "extra": [],
}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({}, '"json" or "data"'),
        ({"json": " "}, "empty"),
        ({"json": "[]"}, "must be an object"),
        ({"json": '{\n "a": 1,\n}'}, "trailing comma"),
        ({"json": "{\n // no\n}"}, "line 2, column 2: JSON allows no comments"),
        ({"json": "{“a”: 1}"}, 'found "\\u201c"'),
        ({"json": '{"a": NaN}'}, "column 7: NaN is not a number"),
        ({"json": '{"a": 1e999}'}, "not a number"),
        ({"json": '{"a": %s}' % ("9" * 5000)}, "not a number"),
        ({"json": '{"a": "\\ud800"}'}, "surrogate"),
        (
            {"json": '{"a": {"b": 1,\n"\\u0062": 2}}'},
            'line 2, column 1: the key "a.b" appears twice',
        ),
        ({"json": '{"a":' + "[" * 100 + "]" * 100 + "}"}, "nested"),
        ({"json": "[" * 500_000}, "composer.json, line 1"),
        ({"json": '{"a": "%s"}' % ("x" * 3_000_000)}, "2 MiB"),
        ({"json": '{"a": true}', "data": {"a": 1}}, "disagree"),
        ({"data": {"name": "a" * 50_000}}, "vendor/name"),
        *(({"json": text}, message) for text, message in WRONG_TYPES),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_says_why_and_leaves_the_file(box, path, parameters, message):
    with pytest.raises(InvalidToolCallError) as caught:
        write(box, **parameters)
    assert message in str(caught.value)
    assert path.read_text() == OLD


@pytest.mark.needs("composer")
def test_composer_agrees_with_our_schema(box, path, shop):
    for text, _ in WRONG_TYPES:
        (shop.path / "composer.json").write_text(text)
        assert "does not match the expected JSON schema" in shop.fails("licenses")
    write(box, data=REAL)
    shutil.copy(path, shop.path)
    shop.ok("licenses")


def test_all_problems_come_at_once(box):
    with pytest.raises(InvalidToolCallError) as caught:
        write(box, json='{"a": {"b": 1}, "a": {"b": 1}, "type": 1, "bin": 2}')
    assert str(caught.value).count("line 1") == 3


def test_read_refuses_content(box):
    with pytest.raises(InvalidToolCallError, match='"read" takes no'):
        box.call("composer_json_file", {"operation": "read", "json": "{}"})


@pytest.mark.parametrize(
    ("content", "data", "raw", "error"),
    [
        (b'{"a": }', None, '{"a": }', "line 1, column 7"),
        (b'{"a": 1, "a": 2}', {"a": 2}, '{"a": 1, "a": 2}', "twice"),
        ('{"a": "é"}'.encode("utf-8-sig"), {"a": "é"}, '{"a": "é"}', "byte-order mark"),
        ('{"a": "é"}'.encode("utf-16"), {"a": "é"}, '{"a": "é"}', "UTF-16"),
        (
            '{\n"a": "é"}'.encode("latin-1"),
            None,
            '{\n"a": "\\xe9"}',
            "line 2, column 7: this is not",
        ),
    ],
)
def test_a_broken_file_is_read_with_its_error_and_can_be_mended(
    box, path, content, data, raw, error
):
    path.write_bytes(content)
    result = read(box)
    assert (result["data"], result["raw"]) == (data, raw)
    assert error in result["error"]
    assert Path(write(box, json="{}")["backup_path"]).read_bytes() == content
    assert "error" not in read(box)


def test_every_backup_is_kept_outside_the_project(box, path):
    path.chmod(0o640)
    copies = [Path(write(box, json=f'{{"n": {n}}}')["backup_path"]) for n in range(3)]
    assert [copy.read_text() for copy in copies] == [OLD, '{"n": 0}', '{"n": 1}']
    assert write(box, json="{}", backup=False)["backup_path"] is None
    assert [*path.parent.iterdir()] == [path]
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_link_inside_is_followed(box, path):
    real = path.rename(path.with_name("real.json"))
    path.symlink_to(real.name)
    assert Path(write(box, json="{}")["backup_path"]).read_text() == OLD
    assert path.is_symlink()
    assert real.read_text() == read(box)["raw"] == "{}"


@pytest.mark.parametrize("target", ["../canary", ".env", ".mcp.json"])
def test_a_link_reaches_nothing_outside_secret_or_protected(box, path, target):
    (canary := path.parent / target).write_text("canary")
    path.unlink()
    path.symlink_to(target)
    with pytest.raises(ToolExecutionError):
        write(box, json="{}")
    assert canary.read_text() == "canary"
    if target != ".mcp.json":
        with pytest.raises(ToolExecutionError):
            read(box)


KEYS = st.sampled_from([*REAL, "psr-4", "allow-plugins", "type", '"]}', ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.dictionaries(KEYS, VALUES), st.sampled_from([None, 1]))
def test_each_problem_points_at_its_value(data, indent):
    text = json.dumps(data, indent=indent)
    manifest = Manifest(text)
    assert manifest.data == data
    assert not any("twice" in problem for problem in manifest.problems())
    for place, offset in manifest._offsets.items():
        found = json.JSONDecoder().raw_decode(text, offset)[0]
        value = data
        for step in place:
            value = value[step]
        assert found == (place[-1] if place and isinstance(place[-1], str) else value)


@given(st.integers(0, 400), st.integers(0, 3), st.text('{}[]",:\\u0-eN \n', max_size=4))
def test_damaged_text_gives_a_manifest_or_a_position(at, length, inserted):
    text = json.dumps(REAL)
    try:
        messages = Manifest(text[:at] + inserted + text[at + length :]).problems()
    except ManifestError as error:
        messages = [str(error)]
    assert all(message.startswith("composer.json, line ") for message in messages)
