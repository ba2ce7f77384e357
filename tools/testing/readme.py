"""Hold a README to the code that it describes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import attrs


def blocks(readme, language="python"):
    """Return the README's fenced blocks in one language."""
    text = Path(readme).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def run_examples(readme, cwd, env=None):
    """Run the Python blocks, in order, as one program. Return what it printed."""
    examples = blocks(readme)
    assert examples, f"{readme} has no example"
    script = Path(cwd) / "readme_examples.py"
    script.write_text("\n".join(examples), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, script], cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_documented(readme, *classes):
    """Each field needs a table row that starts with its name and gives its default.

    The default stands in backticks as JSON, or is the word "required". A default of None
    may be left out.
    """
    rows = re.findall(r"^\| `(\w+)` \|(.*)$", Path(readme).read_text("utf-8"), re.MULTILINE)
    for cls in classes:
        for field in attrs.fields(cls):
            default = field.default
            if isinstance(default, attrs.Factory):
                default = default.factory()
            if default is attrs.NOTHING:
                expected = "required"
            else:
                expected = "" if default is None else f"`{json.dumps(default, default=str)}`"
            assert any(name == field.name and expected in rest for name, rest in rows), (
                f"{readme} has no row for {cls.__name__}.{field.name} with {expected}"
            )
