"""How much a model has to read: a whole result as JSON, beside the bare program's two streams.

Each program goes through one fixed session of installs, builds and failures, on made-up packages.
Both sides must agree on which steps fail, and each error line of the bare program must be in ours.
"""

import json
import os
import re
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from unittest import mock

from harness import OURS, Row
from rows.npm import allowing

from docker_engine import IMAGE, engine_for_tests
from testing.npm import Registry, project
from toolcall_spi import Toolbox, render

BARE = "bare"
ERROR_LINE = re.compile(
    r"error|fail|exception|problem|cannot|could not|not found|no such|not defined|conflict", re.I
)
# npm puts "npm error" before these too: its list of options, and where it wrote its log.
# Compose labels its warnings.
NOT_ERRORS = re.compile(
    r'(?s:npm error Options:.*?Run "npm help)[^\n]*|npm error For a full report.*\n.*'
    r"|npm error A complete log.*|time=\S+ level=warning .*"
)


@dataclass
class Step:
    succeeded: tuple[bool, bool]
    sizes: tuple[int, int]
    lost: list[str]


def squeezed(text, root):
    """Leave out what differs between two runs, or with the width at which a line is wrapped."""
    text = text.replace(str(root), ".")
    return re.sub(r"\x1b\[\d+m|\b[0-9a-f]{12,}\b|\s", "", text)


def strings(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)
    else:
        yield str(value)


def session(ours, tool, steps, env, config=None):
    """Run each (command line, arguments) bare in a copy of the project, and through the tool."""
    theirs = shutil.copytree(ours, ours.with_name(f"bare-{ours.name}"))
    box = Toolbox.for_project(ours, config, only=[tool])
    for line, arguments in steps:
        done = subprocess.run(
            line.split(),
            cwd=theirs,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        result = box.call(tool, arguments)
        kept = squeezed("".join(strings(result)), ours)
        printed = NOT_ERRORS.sub("", done.stdout + "\n" + done.stderr).splitlines()
        errors = [*filter(ERROR_LINE.search, printed)] if done.returncode else []
        assert errors or not done.returncode, f"{line} failed with no error line to look for"
        yield Step(
            (result.get("success", result.get("status") == "SUCCESS"), done.returncode == 0),
            (len(render(result)), len(done.stdout + done.stderr)),
            [error for error in errors if squeezed(error, theirs) not in kept],
        )


def npm(work):
    with Registry() as registry:
        names = [f"package-{number}" for number in range(40)]
        for number, name in enumerate(names):
            fields = {"funding": registry.url} if number % 4 == 0 else {}
            if number % 5 == 0:
                fields["deprecated"] = "This version is no longer supported. Upgrade to version 2."
            registry.publish(name, **fields)
        registry.publish("plugin", peerDependencies={"package-1": "^2"})
        registry.publish("package-1", "2.0.0")
        registry.publish("native", scripts={"install": "echo 'error: no compiler' >&2; exit 1"})
        files = {
            ".npmrc": f"registry={registry.url}\naudit=true\nfund=true\nupdate-notifier=false\n",
            "build.js": "for (const f of ['index.html', 'main.js']) console.log('wrote dist/' + f)",
            "test.js": "require('assert').deepStrictEqual({ total: 41 }, { total: 42 })",
        }
        root = project(
            work / "site",
            files,
            dependencies=dict.fromkeys(names, "^1"),
            scripts={"build": "node build.js", "test": "node test.js"},
        )
        commands = "ci, install, ci, run build, test, run lint, i absent, i plugin, i native"
        steps = [(f"npm {command}", {"command": command}) for command in commands.split(", ")]
        env = {"npm_config_cache": str(work / "npm-cache")}
        return [*session(root, "npm_tool", steps, env, allowing(registry))]


def composer(work):
    root = work / "api"
    (root / "archives").mkdir(parents=True)
    names = [f"acme/package-{number}" for number in range(20)]
    for name, requires in ({name: {} for name in names} | {"acme/new": {"php": ">=99"}}).items():
        with zipfile.ZipFile(root / f"archives/{name[5:]}.zip", "w") as archive:
            manifest = {"name": name, "version": "1.0.0", "require": requires}
            archive.writestr("composer.json", json.dumps(manifest))
    manifest = {
        "repositories": [{"type": "artifact", "url": "archives"}, {"packagist": False}],
        "require": dict.fromkeys(names, "^1"),
        "scripts": {"test": "echo 'Failed asserting that 41 is 42.'; exit 1"},
    }
    (root / "composer.json").write_text(json.dumps(manifest))
    steps = [
        ("install", {"operation": "install"}),
        ("update", {"operation": "update"}),
        ("dump-autoload -o", {"operation": "dump_autoload"}),
        ("run-script test", {"operation": "run_script", "script": "test"}),
        ("run-script lint", {"operation": "run_script", "script": "lint"}),
        *(
            (f"require {name}:^1", {"operation": "require", "package_constraints": {name: "^1"}})
            for name in ("acme/absent", "acme/new")
        ),
        (f"remove {names[0]}", {"operation": "remove", "packages": names[:1]}),
    ]
    env = {
        "COMPOSER_HOME": str(work / "composer-home"),
        "COMPOSER_NO_INTERACTION": "1",
        "COMPOSER_ALLOW_SUPERUSER": "1",
    }
    return [*session(root, "composer", [(f"composer {a}", b) for a, b in steps], env)]


def compose(work):
    root = work / "stack"
    root.mkdir()
    idle = {"image": IMAGE, "command": "sh -c 'echo started; sleep 300'", "stop_signal": "KILL"}
    services = dict.fromkeys(["web", "db", "cache"], idle)
    for name, last in (("good", "touch /built"), ("bad", "cat /absent")):
        (root / name).write_text(f"FROM {IMAGE}\nRUN mkdir /app\nWORKDIR /app\nRUN {last}\n")
        services[name] = {"build": {"context": ".", "dockerfile": name}, "profiles": ["tools"]}
    (root / "compose.yml").write_text(json.dumps({"services": services}))
    steps = [
        ("build good", {"action": "compose_build", "service": "good"}),
        ("build bad", {"action": "compose_build", "service": "bad"}),
        ("up -d", {"action": "compose_up"}),
        (
            "exec web cat /no",
            {"action": "compose_exec", "service": "web", "command": ["cat", "/no"]},
        ),
        ("logs", {"action": "compose_logs"}),
        ("down", {"action": "compose_down"}),
    ]
    steps = [(f"docker compose {a}", b | {"compose_file": "compose.yml"}) for a, b in steps]
    with engine_for_tests() as host, mock.patch.dict(os.environ, DOCKER_HOST=host):
        return [*session(root, "docker_tool", steps, {})]


def row(name, steps, targets):
    def answer(side):
        return [step.succeeded[side] for step in steps]

    lost = [line for step in steps for line in step.lost]
    assert not lost, f"{name} lost these error lines: {lost}"
    return Row(
        f"Characters returned: {name}",
        {OURS: lambda: 0, BARE: lambda: 1},
        targets=targets,
        answer=lambda name, side: answer(side),
        cost=lambda side: sum(step.sizes[side] for step in steps),
        unit="characters",
    )


def rows(work):
    everything = []
    for name, run in (("npm", npm), ("Composer", composer), ("Compose", compose)):
        steps = run(work)
        everything += steps
        yield row(name, steps, {})
    yield row("all three", everything, {BARE: 2})
