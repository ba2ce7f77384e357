"""The transcript that opens the README is what the program really prints."""

import doctest
import shlex
import subprocess
from pathlib import Path

import pytest

from testing.canary import require_sandbox
from testing.cli import toolcall
from testing.readme import blocks


@pytest.mark.needs("curl", "git")
def test_the_transcript_is_real(tmp_path):
    require_sandbox()
    (tmp_path / ".env").write_text("API_TOKEN=Zq7xW2pLk9vB\n")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    [transcript] = blocks(Path(__file__).parents[2] / "README.md", "console")

    for step in transcript.split("$ toolcall ")[1:]:
        command, _, shown = step.partition("\n")
        printed = toolcall(*shlex.split(command), cwd=tmp_path).stdout
        # The README shortens long lines with "..." and wraps them.
        shown = shown.replace(", ..., ", ",...,")
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, printed, flags), printed
    assert (tmp_path / ".env").read_text() == "API_TOKEN=Zq7xW2pLk9vB\n"
