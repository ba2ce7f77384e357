"""The fixed cost of a call that runs a program, with every guard on, in projects of real size."""

import shutil
import subprocess

import trees
from harness import OURS, Row
from rows.commands import install_srt

from toolcall_spi import Toolbox


def rows(work):
    srt = install_srt(work / "srt")
    for size in trees.SIZES:
        yield from rows_in(trees.copy(size, work / size), size, srt)
        shutil.rmtree(work / size)


def rows_in(project, size, srt):
    box = Toolbox.for_project(project)

    def bare(*argv):
        return subprocess.run(argv, cwd=project, capture_output=True).returncode

    try:
        yield Row(
            f"`shell` of `true`, {size}",
            {
                OURS: lambda: box.call("shell", {"command": "true"})["exit_code"],
                "srt": lambda: bare(*srt, "true"),
            },
            targets={"srt": 10},
            rounds=11,
            pause=0.3,
        )
        yield Row(
            f"`npm run` of nothing, {size}",
            {
                OURS: lambda: box.call("npm_tool", {"command": "run nothing"})["exitCode"],
                "bare npm": lambda: bare("npm", "run", "nothing"),
            },
            targets={"bare npm": 1 / 1.15},
            rounds=11,
            pause=0.3,
        )
    finally:
        box.close()
