import runpy
from pathlib import Path

from testing.readme import blocks, run_examples
from toolcall_spi import Toolbox

README = Path(__file__).parents[1] / "README.md"


def test_the_examples_print_what_the_readme_shows(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))


def test_the_guides_tool_passes_its_own_contract_test(tmp_path, monkeypatch):
    (tmp_path / "my_package.py").write_text(blocks(README)[-1])
    monkeypatch.chdir(tmp_path)
    guide = runpy.run_path("my_package.py")
    guide["test_contract"]()
    box = Toolbox.for_project(tmp_path, factories=[guide["count_files"]])
    assert box.call("count_files", {"suffix": ".py"}) == {"count": 1}
