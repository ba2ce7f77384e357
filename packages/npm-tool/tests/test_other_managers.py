"""npm leaves other managers' projects, and the user's safety settings, as they are."""

import os
import shutil

import pytest

from testing.npm import project
from toolcall_spi import InvalidToolCallError, ToolExecutionError

pytestmark = pytest.mark.needs("npm")
PNPM, YARN_4 = {"pnpm-lock.yaml": ""}, {"yarn.lock": "__metadata:\n"}
YARN_1 = {"yarn.lock": "# yarn lockfile v1\n"}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("evidence", "command", "instead"),
    [
        (PNPM, "install", "pnpm install"),
        (PNPM, "i -D a@^1 -w web", "pnpm add -D --filter web 'a@^1'"),
        (PNPM, "audit fix", "pnpm audit --fix"),
        ({"pnpm-workspace.yaml": ""}, "ci", "pnpm install --frozen-lockfile"),
        (YARN_1, "update a", "yarn upgrade a"),
        (YARN_1, "ci", "yarn install --frozen-lockfile"),
        (YARN_4, "update a", "yarn up a"),
        (YARN_4, "rm a -w web", "yarn workspace web remove a"),
        ({"bun.lock": ""}, "install a", "bun add a"),
        (
            {"package.json": '\ufeff{"packageManager": "yarn@4.1.0"}'},
            "ci",
            "yarn install --immutable",
        ),
        (PNPM | {"package-lock.json": "", "node_modules/.modules.yaml": ""}, "i", "pnpm install"),
    ],
)
def test_a_changing_command_is_refused_with_the_right_one(npm, root, evidence, command, instead):
    before = files(project(root, evidence))
    for safe_mode in (True, False):
        with pytest.raises(InvalidToolCallError) as caught:
            npm(command, safe_mode=safe_mode)
        assert str(caught.value).endswith(f": {instead}")
    assert files(root) == before


def test_a_workspace_decides_for_its_own_packages_only(npm, root):
    project(root, PNPM | {"pnpm-workspace.yaml": "packages: ['apps/**', '!apps/old']"})
    for name in ("apps/web/site", "apps/old", "docs"):
        project(root / name)
    with pytest.raises(InvalidToolCallError, match="pnpm"):
        npm("install", "apps/web/site")
    for own in ("apps/old", "docs"):
        assert npm("install --no-audit", own)["success"]


def test_a_stray_lock_file_does_not_stop_a_project_that_npm_installed(npm, root, registry):
    registry.publish("a")
    npm("install a --no-audit")
    (root / "pnpm-lock.yaml").touch()
    assert npm("uninstall a --no-audit")["success"]


def test_scripts_run_and_a_failure_names_the_manager(npm, root):
    project(root, YARN_4, scripts={"fine": "true", "test": "vitest"})
    assert "notes" not in npm("run fine")
    assert "with yarn instead" in npm("test")["notes"][-1]


def test_an_install_leaves_no_lock_file_in_one_package_of_a_monorepo(make_box, root):
    project(root, {"package-lock.json": "{}"}, workspaces=["packages/*"])
    web = project(root / "packages/web", scripts={"test": "hoisted-tool"})
    box = make_box(web)
    with pytest.raises(InvalidToolCallError, match="choose the repository as the root"):
        box.call("npm_tool", {"command": "install"})
    assert os.listdir(web) == ["package.json"]
    assert "as the root" in box.call("npm_tool", {"command": "test"})["notes"][0]


@pytest.mark.parametrize(
    ("setting", "loose", "strict"),
    [
        ("min-release-age=7", "--min-release-age=0", "--min-release-age=30"),
        ("min-release-age=7", "--before=2999-01-01", "--ignore-scripts"),
        ("before=2020-01-01", "--before=2999-01-01", "--before=2019-01-01"),
        ("ignore-scripts=true", "--no-ignore-scripts", "--ignore-scripts"),
        ("allow-git=root", "--allow-git all", "--allow-git none"),
    ],
)
def test_a_flag_can_tighten_a_safety_setting_but_not_loosen_it(npm, home, setting, loose, strict):
    (home / "global-npmrc").write_text(setting)
    with pytest.raises(InvalidToolCallError, match="loosen"):
        npm(f"install {loose}")
    assert npm(f"install --no-audit {strict}")["success"]


def test_a_scripts_own_flag_is_not_npms(npm, root, home):
    (home / "global-npmrc").write_text("min-release-age=7")
    project(root, scripts={"report": "echo"})
    assert npm("run -s report -- --before=2999")["stdout"] == "--before=2999\n"


def test_a_runner_that_would_watch_is_told_that_nobody_is_there(npm, root):
    watch = 'echo passed; [ -n "$CI" ] || sleep 300'
    project(root, scripts={"test": watch, "build": 'echo "ci=$CI"'})
    assert npm("test -s", default_timeout=60)["stdout"] == "passed\n"
    assert npm("build -s")["stdout"] == "ci=\n"


def test_a_call_can_set_its_timeout_up_to_the_cap(make_box, root):
    project(root, scripts={"slow": "sleep 1.5", "test": "sleep 300"})
    box = make_box(default_timeout=1, max_timeout=60)
    assert box.call("npm_tool", {"command": "run slow", "timeout": 60})["success"]
    with pytest.raises(ToolExecutionError, match="timed out after 2 s"):
        box.call("npm_tool", {"command": "test", "timeout": 2})
    with pytest.raises(InvalidToolCallError, match="max_timeout"):
        box.call("npm_tool", {"command": "test", "timeout": 61})


def test_an_npm_given_by_path_finds_the_node_beside_it(npm, tmp_path, monkeypatch):
    prefix, other = tmp_path / "node-20/bin", tmp_path / "other/bin"
    for folder, names in ((prefix, ("node", "npm")), (other, ("sh", "bwrap"))):
        folder.mkdir(parents=True)
        for name in filter(shutil.which, names):
            (folder / name).symlink_to(os.path.realpath(shutil.which(name)))
    monkeypatch.setenv("PATH", str(other))
    assert npm("--version", npm_path=str(prefix / "npm"))["success"]
