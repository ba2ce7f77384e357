from pathlib import Path

import pytest

from testing.readme import assert_documented, blocks, run_examples
from toolcall_composer_tool._json_tools import FileArguments
from toolcall_composer_tool._operations import OPERATIONS
from toolcall_composer_tool._settings import ComposerSettings

README = Path(__file__).parent.parent / "README.md"


@pytest.mark.needs("composer")
def test_the_examples_print_what_is_shown(tmp_path):
    assert run_examples(README, tmp_path).strip() == blocks(README, "text")[0].strip()


def test_the_tables_match_the_code():
    assert_documented(README, ComposerSettings, FileArguments, *OPERATIONS.values())
    for name, operation in OPERATIONS.items():
        keys = ", ".join(f"`{key}`" for key in operation.__match_args__) or "none"
        assert f"| `{name}` | {keys} |" in README.read_text("utf-8")
