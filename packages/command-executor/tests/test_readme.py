from pathlib import Path

import pytest

from testing.readme import assert_documented, blocks, run_examples
from toolcall_command_executor import Command, SandboxPolicy
from toolcall_command_executor._network.permissions import DOWNLOAD_HOSTS

README = Path(__file__).parents[1] / "README.md"


@pytest.mark.usefixtures("sandbox")
def test_the_examples_print_what_the_readme_shows(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))


def test_every_download_host_is_documented():
    assert [host for host in DOWNLOAD_HOSTS if f"`{host}`" not in README.read_text()] == []


def test_every_field_is_documented():
    assert_documented(README, Command, SandboxPolicy)
