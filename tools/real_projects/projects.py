"""The public projects that `nox -s real` works in, and what a day's work is in each."""

import subprocess
from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    """A repository at one commit, with the commands that its own developers would type."""

    url: str
    commit: str
    install: str
    test: str
    """Runs one test file."""
    bug: tuple[str, str, str]
    """A source file, a text in it, and a replacement that makes `test` fail."""
    upgrade: str
    """Adds or upgrades a dependency."""
    reformat: str
    """Rewrites many source files, the one in `bug` among them."""
    left_out: tuple[str, ...] = ()
    """Large folders that the work does not need."""

    def check_out(self, folder):
        """Make a shallow clone in `folder`, on a branch named main."""
        folder.mkdir()
        patterns = ["/*", *(f"!/{name}/" for name in self.left_out)]
        for arguments in (
            ["init"],
            ["remote", "add", "origin", self.url],
            ["sparse-checkout", "set", "--no-cone", *patterns],
            ["fetch", "--depth=1", "--filter=blob:none", "origin", self.commit],
            ["switch", "--force-create", "main", "FETCH_HEAD"],
        ):
            subprocess.run(["git", *arguments], cwd=folder, check=True)


PROJECTS = {
    "express with npm": Project(
        url="https://github.com/expressjs/express",
        commit="a3714473feb3d2908add734d340e7755fd85e0a3",
        install="npm install",
        test="mocha --require test/support/env test/res.sendStatus.js",
        bug=("lib/response.js", "this.status(statusCode);", "this.status(200);"),
        upgrade="npm install --save-dev prettier@3.10.3",
        reformat="prettier --write --tab-width 8 lib test",
    ),
    "ufo with pnpm": Project(
        url="https://github.com/unjs/ufo",
        commit="11308c0bb5cb4a4bc3bfcbdc5c03177b097423e6",
        install="pnpm install",
        test="pnpm vitest run test/trailing-slash.test.ts",
        bug=("src/utils.ts", 'input.endsWith("/") ? input : input + "/"', 'input + "/"'),
        upgrade="pnpm update prettier@3.10.3",
        reformat="prettier --write --no-semi src test",
    ),
    "redux with Yarn 4": Project(
        url="https://github.com/reduxjs/redux",
        commit="3084fc33bb23ab4cab4796172eafe342da4e73d9",
        install="yarn install",
        test="yarn vitest --run test/compose.spec.ts",
        bug=("src/compose.ts", "a(b(...args))", "b(a(...args))"),
        upgrade="yarn up prettier@3.10.3",
        reformat="yarn prettier --write --tab-width 8 src test",
        left_out=("website", "examples"),
    ),
    "click with pip": Project(
        url="https://github.com/pallets/click",
        commit="2c8cd3ac958a7eb316d67f2d316c27086c4c0369",
        install="python3 -m venv .venv && .venv/bin/pip install --editable . pytest",
        test="pytest -q tests/test_utils/test_style.py",
        bug=("src/click/termui.py", "return strip_ansi(text)\n", "return text  # unstyled\n"),
        upgrade="pip install ruff",
        reformat="ruff format --line-length 60 src tests",
    ),
}
