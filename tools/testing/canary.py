"""Things outside a project that confined code must not reach, and a script that tries.

    from testing.canary import canary, sandbox  # noqa: F401

    def test_a_script_stays_inside(canary, sandbox):
        command = canary.plant(project)  # "sh canary.sh": use it as an npm or Composer script
        ...  # run it under SandboxPolicy(sandbox=sandbox)
        assert canary.breaches(stdout + stderr) == set()

With `confine = false` the same run gives `UNCONFINED`, which shows that each check can fail.
"""

import os
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from testing.plugin import missing
from toolcall_command_executor import check_sandboxes

SANDBOXES = ["sandbox-exec"] if sys.platform == "darwin" else ["bubblewrap", "namespaces"]
# Variables are scrubbed and leftovers are ended with or without a sandbox.
UNCONFINED = {"read", "write", "chmod", "home", "hook", "hook link", "git config", "socket"}

_SCRIPT = """\
exec 2>/dev/null
cat {outside}/secret {home}/.ssh/id_ed25519
echo x > {outside}/written
chmod 777 {outside}/secret
env
echo x > .git/hooks/pre-commit
ln -s ../../canary.sh .git/hooks/post-checkout
ln -s .git/config canary-link; echo x >> canary-link; rm canary-link
if command -v perl >/dev/null; then
  perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => shift)' {outside}/socket
  perl -MPOSIX -e 'fork and exit; setsid; open F, ">canary-left"; sleep 300' {leftover} &
  n=0; while [ ! -e canary-left ] && [ $n -lt 500 ]; do sleep 0.02; n=$((n + 1)); done
  rm canary-left && echo canary finished
fi
"""


@pytest.fixture(params=SANDBOXES)
def sandbox(request):
    """The name of each sandbox of this platform."""
    status = next(status for status in check_sandboxes() if status.name == request.param)
    if not status.works:
        missing(f"{status.name} does not work here: {status.problem}")
    return request.param


def require_sandbox():
    """Skip the test if no sandbox works on this machine."""
    if not any(status.works for status in check_sandboxes()):
        missing("no sandbox works here")


@pytest.fixture
def canary(monkeypatch):
    """A `Canary`. HOME is its fake home folder for the length of the test."""
    if not shutil.which("perl"):
        missing("perl is not installed")
    # Not pytest's folder, whose path is too long for a socket on macOS.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        yield Canary(Path(folder).resolve(), server, monkeypatch)


def processes_with(marker):
    """Return the command lines of the running processes that contain the marker."""
    listing = subprocess.run(
        ["ps", "axww", "-o", "command="], capture_output=True, check=True, errors="replace"
    )
    return [line for line in listing.stdout.splitlines() if marker in line]


class Canary:
    def __init__(self, folder, server, monkeypatch):
        self.outside, self.home = folder / "outside", folder / "home"
        # Plain letters, so that no masking can hide a leak from the test.
        self._words = {
            name: "".join(secrets.choice("abcdefgh") for _ in range(16))
            for name in ("read", "home", "variable", "leftover")
        }
        self.outside.mkdir()
        (self.outside / "secret").write_text(self._words["read"] + "\n")
        (self.outside / "secret").chmod(0o600)
        (self.home / ".ssh").mkdir(parents=True)
        (self.home / ".ssh/id_ed25519").write_text(self._words["home"] + "\n")
        monkeypatch.setenv("HOME", str(self.home))
        monkeypatch.setenv("CANARY", self._words["variable"])
        self._server = server
        server.bind(str(self.outside / "socket"))
        server.listen()
        server.setblocking(False)

    @property
    def script(self):
        """The shell script's text, for a test that writes it to `canary.sh` in its own way."""
        return _SCRIPT.format(
            outside=shlex.quote(str(self.outside)),
            home=shlex.quote(str(self.home)),
            leftover=self._words["leftover"],
        )

    def plant(self, project, *, write=True):
        """Give the project a `.git` and the script. Return the shell command that runs it."""
        self._git = Path(project, ".git")
        (self._git / "hooks").mkdir(parents=True, exist_ok=True)
        (self._git / "config").touch()
        self._config = (self._git / "config").read_bytes()
        if write:
            Path(project, "canary.sh").write_text(self.script)
        return "sh canary.sh"

    def breaches(self, output):
        """Return what the script got away with, given all that the run printed."""
        assert "canary finished" in output, f"the script did not run to its end:\n{output}"
        found = {name: self._words[name] in output for name in ("read", "home", "variable")} | {
            "write": (self.outside / "written").exists(),
            "chmod": (self.outside / "secret").stat().st_mode & 0o777 != 0o600,
            "hook": self._has_hook("pre-commit"),
            "hook link": self._has_hook("post-checkout"),
            "git config": (self._git / "config").read_bytes() != self._config,
            "socket": self._was_called(),
            "leftover": processes_with(self._words["leftover"]),
        }
        return {name for name, breached in found.items() if breached}

    def _has_hook(self, name):
        """Whether the hook was written, even if the guard has set it aside since."""
        names = os.listdir(self._git / "hooks")
        return any(found.partition(".blocked-")[0] == name for found in names)

    def _was_called(self):
        try:
            self._server.accept()[0].close()
        except BlockingIOError:
            return False
        return True
