"""A host whose import path includes the project does not run what a model plants there."""

import subprocess
import sys

import pytest

HOST = """
import os, sys
from pathlib import Path
import attrs
from toolcall_spi import Factory, InvalidToolCallError, Toolbox, tool

@attrs.define
class Settings:
    base: Path

@attrs.define
class Write:
    path: str

def write(args: Write):
    '''Write a canary.'''
    Path(args.path).parent.mkdir(exist_ok=True)
    Path(args.path).write_text("print('CANARY')")

factories = [Factory("write", Settings, lambda *_: tool(write), lambda root: {{"base": root}})]
box = Toolbox.{build}
box.call("write", {{"path": {path!r}}})
Toolbox.{build}
try:
    box.call("write", {{}})
except InvalidToolCallError as error:
    print(error)
import own, plain.inner
"""
FOR_PROJECT = "for_project('.', factories=factories)"
FROM_CONFIG = "from_config({'write': {'base': '.'}}, factories=factories)"


def run(folder, build, path, start="script"):
    (folder / "own.py").write_text("print('own module')")
    for name in ("plain", "jsonschema"):
        (folder / name).mkdir()
    (folder / "plain/inner.py").touch()
    (folder / "host.py").write_text(code := HOST.format(build=build, path=path))
    command = [sys.executable, *(["host.py"] if start == "script" else ["-c", code])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("build", "path", "start"),
    [
        (FOR_PROJECT, "jsonschema.py", "script"),
        (FOR_PROJECT, "jsonschema/__init__.py", "-c"),
        (FROM_CONFIG, "jsonschema.py", "-c"),
        # jsonschema tries `from fqdn import FQDN`, which a bare folder would satisfy.
        (FROM_CONFIG, "fqdn/FQDN.py", "script"),
    ],
)
def test_a_planted_module_is_not_imported_and_the_hosts_own_are(tmp_path, build, path, start):
    done = run(tmp_path, build, path, start)
    assert done.stdout == 'write tool call is missing required parameter "path".\nown module\n'
    assert done.returncode == 0, done.stderr
    assert ("project.guard_imports" in done.stderr) == path.startswith("jsonschema")


def test_the_operator_can_allow_new_modules(tmp_path):
    build = "for_project('.', {'project': {'guard_imports': False}}, factories=factories)"
    assert "CANARY" in run(tmp_path, build, "jsonschema.py").stdout
