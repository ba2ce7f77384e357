from pathlib import Path

from testing.readme import assert_documented, blocks, run_examples
from toolcall_docker_tool._arguments import Arguments, Settings

README = Path(__file__).parents[1] / "README.md"


def test_the_example_prints_what_the_readme_shows(tmp_path, engine):
    assert run_examples(README, tmp_path).strip() == blocks(README, "text")[0].strip()


def test_every_parameter_and_setting_is_documented():
    assert_documented(README, Arguments, Settings)
