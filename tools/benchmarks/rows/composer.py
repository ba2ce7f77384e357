"""Confined Composer beside the bare program, on 30 local packages, alone and in real trees."""

import functools
import os
import subprocess

import trees
from harness import OURS, Row

from testing.composer import Shop

CALLS = {
    "install": ({"operation": "install"}, "install --prefer-dist --optimize-autoloader"),
    "show": ({"operation": "show"}, "show"),
    "run_script": ({"operation": "run_script", "script": "test"}, "run-script test"),
}


def rows(work):
    yield from _rows_of(work, work / "shop", CALLS, "confined")
    for size in trees.SIZES:
        folder = trees.copy(size, work / size)
        yield from _rows_of(work, folder, ["show"], f"{size}, spaced", pause=0.3)


def _rows_of(work, folder, calls, title, pause=0):
    names = [f"acme/part{number}" for number in range(30)]
    shop = Shop(folder, require=dict.fromkeys(names, "^1.0"))
    shop.edit(scripts={"test": "@php -r \"require 'vendor/autoload.php'; echo 'ok';\""})
    for number, name in enumerate(names):
        files = {f"src/C{n}.php": f"<?php namespace P{number}; class C{n} {{}}" for n in range(20)}
        shop.publish(name, "1.0.0", files, autoload={"psr-4": {f"P{number}\\": "src/"}})
    env = os.environ | {"COMPOSER_HOME": str(work / "home"), "COMPOSER_ALLOW_SUPERUSER": "1"}

    def ours(call):
        result = box.call("composer", call)
        return result["status"] == "SUCCESS", result["stdout"]

    def bare(line):
        argv = ["composer", "--no-ansi", "--no-interaction", *line.split()]
        done = subprocess.run(
            argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        done.check_returncode()
        return True, done.stdout

    bare("install")
    with shop.box() as box:
        for name in calls:
            call, line = CALLS[name]
            yield Row(
                f"Composer `{name}`, {title}",
                {
                    OURS: functools.partial(ours, call),
                    "bare Composer": functools.partial(bare, line),
                },
                targets={"bare Composer": 1 / 1.15},
                rounds=25,
                pause=pause,
            )
