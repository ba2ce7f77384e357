from pathlib import Path

import pytest

from testing.readme import assert_documented, blocks, run_examples
from toolcall_command_executor import Command, SandboxPolicy

README = Path(__file__).parents[1] / "README.md"


@pytest.mark.usefixtures("sandbox")
def test_the_examples_print_what_the_readme_shows(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))


def test_every_field_is_documented():
    assert_documented(README, Command, SandboxPolicy)
