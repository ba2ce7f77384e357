"""Capturing a flood of output, and starting a confined command."""

import json
import shutil
import subprocess
import sys

from harness import OURS, Row

from toolcall_command_executor import Command, Executor, SandboxPolicy, check_sandboxes

FLOOD = ["sh", "-c", "dd if=/dev/zero bs=1000000 count=500 2>/dev/null; echo; echo end"]
SRT = "@anthropic-ai/sandbox-runtime"
PEAK = """
import resource, subprocess, sys
from toolcall_command_executor import Command, Executor
{}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def rows(work):
    project = work / "project"
    (project / ".git").mkdir(parents=True)
    (project / ".env").write_text("PORT=3000\nAPI_TOKEN=Zq7xW2pLk9vB4nRt\n")
    executor = Executor(project)

    def output(argv):
        return subprocess.run(argv, cwd=project, capture_output=True, check=True).stdout

    yield Row(
        "Capture 500 MB of output",
        {
            OURS: lambda: executor.run(Command(FLOOD)).stdout[-4:].encode(),
            "subprocess.run": lambda: output(FLOOD)[-4:],
        },
        targets={"subprocess.run": 3},
        rounds=7,
    )

    def peak(statement):
        # Through a shell's fork, or the figure would start from this process's own peak.
        argv = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", PEAK.format(statement)]
        return int(output(argv)) / (2**20 if sys.platform == "darwin" else 2**10)

    yield Row(
        "Peak memory of a Python that captures 500 MB",
        {
            OURS: lambda: peak(f"Executor('.').run(Command({FLOOD}))"),
            "subprocess.run": lambda: peak(f"subprocess.run({FLOOD}, capture_output=True)"),
            "the stated bound": lambda: 50,
        },
        targets={"the stated bound": 1},
        answer=lambda name, result: None,
        cost=float,
        unit="MiB",
    )

    echo = ["echo", "ok"]
    contenders = {OURS: lambda: executor.run(Command(echo)).stdout.encode()}
    for status in check_sandboxes()[1:]:
        other = Executor(project, SandboxPolicy(sandbox=status.name))
        contenders[f"toolcall with {status.name}"] = lambda other=other: other.run(
            Command(echo)
        ).stdout.encode()
    if shutil.which("bwrap"):
        bare = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-pid"]
        contenders["bare bubblewrap"] = lambda: output([*bare, *echo])
    srt = install_srt(work / "srt")

    def with_srt():
        try:
            return output([*srt, *echo])
        except subprocess.CalledProcessError as error:
            # It fails once in a while on a busy machine. The median passes over the slow sample.
            print(f"srt failed, and is run again: {error.stderr!r}", file=sys.stderr)
            return output([*srt, *echo])

    contenders["srt"] = with_srt
    yield Row("Start a confined command", contenders, targets={"srt": 2})


def install_srt(folder, allowed=()):
    """Return the argv prefix. On Linux srt also needs bubblewrap, socat and ripgrep."""
    install = ["npm", "install", "--prefix", folder, "--silent", "--ignore-scripts", SRT]
    subprocess.run(install, check=True)
    settings = {
        "network": {"allowedDomains": [*allowed], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    return [folder / "node_modules/.bin/srt", "--settings", folder / "settings.json"]
