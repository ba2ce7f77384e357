"""A confined Composer call beside the bare program, on a project of 30 local packages."""

import os
import subprocess

from harness import OURS, Row

from testing.composer import Shop

CALLS = {
    "install": ({"operation": "install"}, "install --prefer-dist --optimize-autoloader"),
    "show": ({"operation": "show"}, "show"),
    "run_script": ({"operation": "run_script", "script": "test"}, "run-script test"),
}


def rows(work):
    names = [f"acme/part{number}" for number in range(30)]
    shop = Shop(work / "shop", require=dict.fromkeys(names, "^1.0"))
    shop.edit(scripts={"test": "@php -r \"require 'vendor/autoload.php'; echo 'ok';\""})
    for number, name in enumerate(names):
        files = {f"src/C{n}.php": f"<?php namespace P{number}; class C{n} {{}}" for n in range(20)}
        shop.publish(name, "1.0.0", files, autoload={"psr-4": {f"P{number}\\": "src/"}})
    shop.ok("install")
    env = os.environ | {"COMPOSER_HOME": str(work / "home"), "COMPOSER_ALLOW_SUPERUSER": "1"}

    def ours(call):
        result = box.call("composer", call)
        return result["status"] == "SUCCESS", result["stdout"]

    def bare(line):
        argv = ["composer", "--no-ansi", "--no-interaction", *line.split()]
        done = subprocess.run(
            argv, cwd=shop.path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        done.check_returncode()
        return True, done.stdout

    with shop.box() as box:
        for name, (call, line) in CALLS.items():
            yield Row(
                f"Composer `{name}`, confined",
                {OURS: lambda call=call: ours(call), "bare Composer": lambda line=line: bare(line)},
                targets={"bare Composer": 1 / 1.15},
                rounds=25,
            )
