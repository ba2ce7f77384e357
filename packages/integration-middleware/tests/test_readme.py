from pathlib import Path

from testing.providers import ProviderServer
from testing.readme import blocks, run_examples

README = Path(__file__).parents[1] / "README.md"


def test_the_examples_run_and_print_what_the_readme_says(tmp_path):
    with ProviderServer([("no_such_tool", {})]) as server:
        printed = run_examples(README, tmp_path, server.env)
    assert printed == "".join(blocks(README, "text"))
    # The agent loop asks twice, and each framework once.
    assert len(server.histories) == 5
    assert server.histories[1][-1]["content"][0]["is_error"]
