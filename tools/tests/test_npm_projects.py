"""Real projects, confined and with default settings. Their packages come from the npm registry."""

import asyncio
import re
import subprocess
import urllib.request

import pytest

from testing.canary import sandbox  # noqa: F401
from testing.cli import serve
from testing.npm import project
from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("npm", "git")

SITE = {
    "index.html": '<script type="module" src="/src/main.js"></script>',
    "src/main.js": "import { add } from './add.js'\ndocument.title = add(40, 2)\n",
    "src/add.js": "export const add = (a, b) => a - b\n",
    "src/add.test.js": (
        "import { expect, test } from 'vitest'\nimport { add } from './add.js'\n"
        "test('adds', () => expect(add(40, 2)).toBe(42))\n"
    ),
    ".gitignore": "node_modules\ndist\n",
}


def git(root, *arguments):
    command = ["git", "-C", root, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_an_agent_mends_a_vite_project_over_mcp(tmp_path, sandbox):  # noqa: F811
    scripts = {"build": "vite build", "test": "vitest", "dev": "vite --host 127.0.0.1"}
    root = project(tmp_path / "site", SITE, type="module", scripts=scripts)
    git(root, "init")
    config = tmp_path / "toolcall.toml"
    config.write_text(f'[project]\nsandbox = "{sandbox}"\n')

    async def work():
        async with serve(root, "--config", config) as client:

            async def call(name, **arguments):
                answer = await client.call_tool(name, arguments)
                assert not answer.is_error, answer
                return answer.structured_content

            installed = await call("npm_tool", command="install -DE vite@8.4.6 vitest@5.1.2")
            assert installed["success"], installed
            failed = await call("npm_tool", command="test")
            assert "expected 38 to be 42" in failed["stderr"]
            assert str(root) not in str(failed)

            await call("file_edit", path="src/add.js", edits=[{"old": "a - b", "new": "a + b"}])
            assert (await call("npm_tool", command="test"))["success"]
            assert (await call("npm_tool", command="build"))["success"]
            assert (root / "dist/index.html").is_file()

            job = await call("npm_job", action="start", command="run dev", wait_for="Local:")
            url = re.search(r"http://127\.0\.0\.1:\d+/", job["stdout"])[0]
            with urllib.request.urlopen(url + "src/add.js") as response:
                assert b"a + b" in response.read()
            assert not (await call("npm_job", action="stop", job_id=job["job_id"]))["running"]

            await call("file_undo", path="src/add.js")
            assert not (await call("npm_tool", command="test"))["success"]

    asyncio.run(work())
    assert git(root, "status", "--porcelain").split()[1::2] == [
        ".gitignore",
        "index.html",
        "package-lock.json",
        "package.json",
        "src/",
    ]


@pytest.mark.parametrize(("version", "prepare"), [("9.1.7", "husky"), ("8.0.3", "husky install")])
@pytest.mark.parametrize("hooks_path", [None, ".husky"], ids=["fresh clone", "already set up"])
def test_husky_installs_and_the_result_says_that_hooks_were_left_alone(
    tmp_path, version, prepare, hooks_path
):
    root = project(
        tmp_path / "site",
        {".husky/pre-commit": "npm test\n"},
        scripts={"prepare": prepare},
        devDependencies={"husky": version},
    )
    git(root, "init")
    if hooks_path:
        git(root, "config", "core.hooksPath", hooks_path)
    before = (root / ".git/config").read_text()

    result = Toolbox.for_project(root).call("npm_tool", {"command": "install"})
    assert result["success"], result
    assert "hooks were left alone" in result["notes"][0]
    assert (root / ".git/config").read_text() == before
    assert [path.name for path in (root / ".husky").iterdir()] == ["pre-commit"]
