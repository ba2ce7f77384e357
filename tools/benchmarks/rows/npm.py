"""A confined npm call beside bare npm, each with a warm cache of its own."""

import functools
import os
import shutil
import subprocess
from urllib.parse import urlsplit

from harness import OURS, Row

from testing.npm import Registry, project
from toolcall_spi import Toolbox

COMMANDS = {
    "ls": "npm ls, 50 packages",
    "ci --prefer-offline": "npm ci, 50 packages",
}


def allowing(registry):
    """Return settings that let programs reach a registry that only the project names."""
    return {"project": {"allow_network": [urlsplit(registry.url).netloc]}}


def rows(work):
    with Registry() as registry:
        names = [f"package-{number}" for number in range(50)]
        for name in names:
            registry.publish(name)
        files = {f"src/{n // 20}/{n}.js": "" for n in range(500)} | {
            ".npmrc": f"registry={registry.url}\naudit=false\nfund=false\nupdate-notifier=false\n",
            ".env": "API_KEY=k7Hq2mZp9xW4\n",
        }
        ours = project(work / "ours", files, dependencies=dict.fromkeys(names, "*"))
        subprocess.run(["git", "init", "-q", ours], check=True)
        theirs = shutil.copytree(ours, work / "theirs")
        box = Toolbox.for_project(ours, allowing(registry), only=["npm_tool"])
        env = os.environ | {"npm_config_cache": str(work / "cache")}

        def confined(command):
            result = box.call("npm_tool", {"command": command})
            assert result["success"], result
            return result["stdout"]

        def bare(command):
            argv = ["npm", *command.split()]
            done = subprocess.run(argv, cwd=theirs, env=env, capture_output=True, check=True)
            return done.stdout.decode()

        confined("install")
        bare("install")
        for command, name in COMMANDS.items():
            yield Row(
                name,
                {
                    OURS: functools.partial(confined, command),
                    "bare npm": functools.partial(bare, command),
                },
                targets={"bare npm": 1 / 1.15},
                rounds=7,
                # Without the time taken, and the first line, which may name the folder.
                answer=lambda name, stdout: stdout.partition(" in ")[0].splitlines()[1:],
            )
