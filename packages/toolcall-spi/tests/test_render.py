import copy
import json
import pickle
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcall_spi import (
    Factory,
    Image,
    Outputs,
    Toolbox,
    ToolConfigurationError,
    ToolError,
    present,
    render,
    tool,
)

LOG = "".join(f"test {n} {'FAILED' if n == 1500 else 'passed'}\n" for n in range(1, 3001))


@attrs.frozen
class NoSettings:
    pass


class Names:
    fields = ("names", "more")

    def text(self, data, arguments):
        return "\n".join(data["names"] + ["and more"] * data.get("more", False))

    def shorten(self, data, arguments, room):
        return {"names": data["names"][: room // 10], "more": True}


def returned(data, budget=1000, middleware=(), **options):
    """Return `data` as a toolbox's result, and the place where that toolbox keeps texts."""
    kept = []

    def create(settings, project):
        kept.append(project.shared(Outputs, Outputs))
        kept[0].add_reader("reader")
        return tool(lambda: data, name="demo", description="D.", **options)

    config = {"demo": {}, "project": {"max_result_length": budget}}
    factories = [Factory("demo", NoSettings, create)]
    return Toolbox.from_config(config, factories=factories, middleware=middleware).call(
        "demo"
    ), kept[0]


def test_data_is_json_and_text_is_as_it_is():
    assert render({"sum": 3, "unit": "é"}) == '{"sum":3,"unit":"é"}'
    result = {
        "exit_code": 1,
        "stdout": 'print("a\\b")\n\tdone\n',
        "stderr": "",
        "notes": ['Set "allow_network".', "Second."],
        "services": [{"name": 'the "web"', "log": "up\ndown"}],
    }
    assert render(result) == (
        '{"exit_code":1,"stderr":"","services":[{"name":"the \\"web\\""}]}\n'
        '<stdout>\nprint("a\\b")\n\tdone\n</stdout>\n'
        '<notes>\nSet "allow_network".\nSecond.\n</notes>\n'
        "<services[0].log>\nup\ndown\n</services[0].log>"
    )


def test_a_cut_keeps_both_ends_and_names_the_lines_between():
    result, outputs = returned({"exit_code": 1, "stdout": LOG, "notes": ["Short."]})
    text = render(result)
    first, last, name = re.search(r"Lines (\d+)-(\d+) are .* reader the path (\S+)]", text).groups()
    assert 900 < len(text) <= 1000
    assert f"test {int(first) - 1} passed\n[" in text
    assert f"]\ntest {int(last) + 1} passed" in text
    assert all(part in text for part in ("test 1 passed", "test 3000 passed", "Short."))
    assert outputs.read(name).decode() == result["stdout"] == LOG
    assert name in present(result).data["stdout"]


def test_a_cut_list_is_kept_with_one_item_on_each_line():
    result, outputs = returned({"rows": [{"n": n} for n in range(5000)]})
    *shown, notice = json.loads(render(result))["rows"]
    assert notice.startswith(f"[{5000 - len(shown)} more")
    assert outputs.read("output:1").splitlines()[4999] == b'{"n":4999}'


def test_a_view_shows_its_fields_and_loses_nothing_that_middleware_adds():
    def warn(call, proceed):
        return proceed(call) | {"warning": "old"}

    result, _ = returned({"names": ["a", "b"]}, view=Names(), middleware=[warn])
    assert render(result) == 'a\nb\n{"warning":"old"}'
    result["names"] = ["name"] * 5000
    assert render(result).endswith('name\nand more\n{"warning":"old"}')
    replaced, _ = returned({}, view=Names(), middleware=[lambda call, proceed: {"cached": 1}])
    assert render(replaced) == '{"cached":1}'


def test_an_image_leaves_the_text_and_the_budget():
    picture = {"path": "a", "media_type": "image/png", "content": "QUJD" * 10_000}
    shown = present({"files": [dict(picture) for _ in range(9)]})
    assert shown.images == [Image("image/png", picture["content"])] * 8
    assert shown.data["files"][7] == {"path": "a", "media_type": "image/png", "image": 8}
    assert "Ask for this one again" in shown.data["files"][8]["message"]
    assert "QUJD" not in shown.text
    assert len(present(picture).images) == 1


def test_a_copy_of_a_result_is_plain_data():
    result, _ = returned({"a": [1]})
    for copied in (copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert (type(copied), copied) == (dict, {"a": [1]})


def test_a_budget_has_a_least_size():
    with pytest.raises(ToolConfigurationError, match="max_result_length"):
        returned({}, budget=10)
    with pytest.raises(ToolConfigurationError, match="at least 1000"):
        Toolbox([], budget=10)
    assert Toolbox([]).budget < 50_000


TEXTS = st.builds(str.__mul__, st.text('a"\\\n\0é🙂', max_size=6), st.sampled_from([1, 40, 3000]))
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=2), st.sampled_from([1, 8]))
        | st.dictionaries(TEXTS, inner, max_size=3)
    ),
    max_leaves=4,
)
MANY = st.sampled_from([{}, {f"key {n}": n for n in range(2000)}, {"rows": [[]] * 5000}])


@settings(max_examples=150)
@given(st.dictionaries(TEXTS, VALUES, max_size=3), MANY, st.integers(1000, 6000))
def test_nothing_passes_the_budget(data, many, budget):
    before = copy.deepcopy(data | many)
    result, outputs = returned(data | many, budget)
    for shown in (present(result), present(ToolError(repr(data)), budget)):
        assert len(shown.text) <= budget
        assert len(json.dumps(shown.data, ensure_ascii=False, separators=(",", ":"))) <= budget
    assert result == before
    outputs.close()


def test_kept_texts_are_bounded_and_the_oldest_go():
    outputs = Outputs(max_bytes=100)
    assert outputs.keep("nobody could read this") is None
    outputs.add_reader("reader")
    names = [outputs.keep(letter * 40) for letter in "abca"]
    assert names == ["output:1", "output:2", "output:3", "output:4"]
    assert [outputs.read(name) for name in names] == [None, None, b"c" * 40, b"a" * 40]
    assert (outputs.keep("c" * 40), outputs.keep("x" * 101)) == ("output:3", None)
    outputs.close()
    assert outputs.read("output:3") is outputs.keep("late") is None
