from importlib.util import find_spec
from pathlib import Path

from testing.providers import ProviderServer
from testing.readme import blocks, run_examples

README = Path(__file__).parents[1] / "README.md"


def test_the_examples_run_and_print_what_the_readme_says(tmp_path):
    # The last example needs the file and shell tools, which this package does not bring.
    has_tools = find_spec("toolcall_shell_tool") and find_spec("toolcall_file_tool")
    text = README.read_text("utf-8")
    (readme := tmp_path / "README.md").write_text(
        text if has_tools else text.partition("## As a framework's sandbox")[0], "utf-8"
    )
    with ProviderServer([("no_such_tool", {})]) as server:
        printed = run_examples(readme, tmp_path, server.env)
    assert printed == "".join(blocks(README, "text"))
    # The agent loop asks twice, and each framework and back end once.
    assert len(server.histories) == (8 if has_tools else 5)
    assert server.histories[1][-1]["content"][0]["is_error"]
