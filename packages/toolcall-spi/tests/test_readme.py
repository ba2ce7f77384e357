from pathlib import Path

from testing.readme import blocks, run_examples

README = Path(__file__).parents[1] / "README.md"


def test_the_examples_print_what_the_readme_shows(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))
