"""npm_tool, with the real npm in the real sandbox."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from testing.npm import manifest, project, tarball
from testing.readme import assert_documented, blocks, run_examples
from toolcall_command_executor.tools import JobArguments
from toolcall_npm_tool import npm_job, npm_tool
from toolcall_npm_tool._settings import NpmJobSettings, NpmSettings
from toolcall_npm_tool._tool import NpmArguments
from toolcall_spi import (
    Context,
    InvalidToolCallError,
    Toolbox,
    ToolConfigurationError,
    ToolExecutionError,
    diagnose,
)
from toolcall_spi.testing import check_tool

pytestmark = pytest.mark.needs("npm")
README = Path(__file__).parents[1] / "README.md"


def test_the_readme_is_true(tmp_path):
    assert run_examples(README, tmp_path) == "".join(blocks(README, "text"))
    assert_documented(README, NpmArguments, NpmSettings, JobArguments, NpmJobSettings)


def test_the_contract(make_box):
    box = make_box(job={})
    check_tool(box, {"command": "--version", "cwd": "."}, name="npm_tool")
    check_tool(box, {"action": "list"}, name="npm_job")
    sent = [
        {"name": d.name, "description": d.description, "parameters": d.parameters}
        for d in box.definitions()
    ]
    assert len(json.dumps(sent, separators=(",", ":"))) <= 1700


def test_a_failing_script_is_a_result_with_all_that_it_said(npm, root):
    project(root, scripts={"build": "echo out; echo 'Zorp: widget 7 is askew' >&2; exit 3"})
    result = npm("npm build --silent")
    assert result == {
        "success": False,
        "stdout": "out\n",
        "stderr": "Zorp: widget 7 is askew\n",
        "exitCode": 3,
        "command": "npm run build --silent",
        "workingDirectory": ".",
    }


def test_a_packages_life(npm, root, registry):
    registry.publish("left", "1.0.0")
    assert npm("i -D left")["success"]
    assert manifest(root)["devDependencies"] == {"left": "^1.0.0"}
    registry.publish("left", "1.1.0")

    outdated = npm("outdated")
    assert (outdated["exitCode"], "1.1.0" in outdated["stdout"]) == (1, True)
    assert npm("view left version")["stdout"] == "1.1.0\n"
    assert npm("update")["success"]
    assert npm("ci")["success"]
    assert "left@1.1.0" in npm("ls")["stdout"]
    assert "left@1.1.0 dev" in npm("explain left")["stdout"]
    assert npm("rm left")["success"]
    assert not (root / "node_modules/left").exists()


def test_audit_reports_and_fixes(npm, root, registry):
    registry.publish("left", "1.0.0")
    assert npm("install left")["success"]
    registry.publish("left", "1.0.1")
    advisory = {"id": 1, "title": "Too far left", "url": registry.url, "severity": "high"}
    registry.advisories = {"left": [advisory | {"vulnerable_versions": "<1.0.1"}]}

    report = npm("audit")
    assert (report["exitCode"], "Too far left" in report["stdout"]) == (1, True)
    assert npm("audit fix")["success"]
    assert manifest(root / "node_modules/left")["version"] == "1.0.1"


def test_a_project_from_nothing(npm, root):
    (root / "package.json").unlink()
    assert npm("init")["success"]
    assert npm("""pkg set scripts.show='node -p "JSON.stringify(process.argv.slice(1))" --'""")
    shown = npm("run -s show -- --global 'a b; $(c)' '$HOME'")["stdout"]
    assert json.loads(shown) == ["--global", "a b; $(c)", "$HOME"]
    assert "shop-1.0.0.tgz" in npm("pack")["stdout"]
    assert (root / "shop-1.0.0.tgz").is_file()


def test_an_install_script_runs(npm, root):
    scripts = {"postinstall": "echo built > built.txt"}
    (root / "native.tgz").write_bytes(tarball(name="native", version="1.0.0", scripts=scripts))
    project(root, allowScripts={"file:native.tgz": True})  # npm 12 runs no other
    assert npm("install ./native.tgz")["success"]
    assert (root / "node_modules/native/built.txt").read_text() == "built\n"


def test_a_workspaces_monorepo(npm, root, registry):
    registry.publish("left")
    project(root, workspaces=["packages/*"])
    project(root / "packages/lib", scripts={"build": "echo 'exports.n = 42' > index.js"})
    app = project(
        root / "packages/app",
        dependencies={"lib": "*"},
        scripts={"test": "node -p \"require('lib').n + require('left')\""},
    )
    assert npm("install left", "packages/app")["workingDirectory"] == "packages/app"
    assert "left" in manifest(app)["dependencies"]
    assert not (app / "package-lock.json").exists()
    assert npm("build --workspaces --if-present")["success"]
    assert npm("test -s -w app")["stdout"] == "42left@1.0.0\n"


@pytest.mark.parametrize("shared", [{}, {"confine": False}], ids=["confined", "unconfined"])
class TestAProjectAboveTheRoot:
    @pytest.fixture(autouse=True)
    def outer(self, tmp_path, registry):
        registry.publish("left")
        before = (project(tmp_path, workspaces=["shop", "shop/*"]) / "package.json").read_bytes()
        yield
        assert (tmp_path / "package.json").read_bytes() == before
        assert not (tmp_path / "package-lock.json").exists()
        assert not (tmp_path / "node_modules").exists()

    def test_is_not_adopted_by_an_empty_root(self, npm, root, shared):
        (root / "package.json").unlink()
        assert npm("install left", shared=shared)["success"]
        assert "left" in manifest(root)["dependencies"]

    def test_is_not_taken_for_the_workspace_root(self, npm, root, shared):
        (root / "src").mkdir()
        assert npm("install left", "src", shared=shared)["success"]
        assert (root / "node_modules/left").is_dir()

    def test_does_not_claim_an_inner_project(self, npm, root, shared):
        project(root / "docs")
        assert npm("install left", "docs", shared=shared)["success"]
        assert (root / "docs/node_modules/left").is_dir()

    def test_leaves_an_inner_workspace_root_working(self, npm, root, shared):
        project(root, workspaces=["app"])
        project(root / "app")
        assert npm("install left", "app", shared=shared)["success"]
        assert "left" in manifest(root / "app")["dependencies"]
        assert (root / "node_modules/left").is_dir()


@pytest.mark.parametrize("cwd", ["..", "/", "link", "missing", "package.json", "a\0", "x" * 5000])
def test_cwd_is_a_folder_of_the_project(npm, root, home, cwd):
    (root / "link").symlink_to(home)
    with pytest.raises(InvalidToolCallError, match="cwd") as refusal:
        npm("ls", cwd)
    assert isinstance(refusal.value, ToolExecutionError)
    assert str(root) not in str(refusal.value)


@pytest.mark.parametrize("command", ["pack --pack-destination {}", "init -y -w {}"])
def test_flags_that_name_a_folder_stay_inside(npm, root, command):
    with pytest.raises(InvalidToolCallError, match="inside the project"):
        npm(command.format("../home"), shared={"confine": False})
    (root / "out").mkdir()
    assert npm(command.format("out"))["success"]
    assert any((root / "out").iterdir())


def test_results_show_no_host_path(npm, root, tmp_path):
    project(root, scripts={"where": "pwd; echo $npm_config_cache; echo"})
    (tmp_path / "alias").symlink_to(root)
    result = npm(f"run -s where -- {tmp_path}/alias/a", str(root), base_path=tmp_path / "alias")
    assert result["stdout"] == ".\n~/.cache/npm\n./a\n"
    assert (result["command"], result["workingDirectory"]) == ("npm run -s where -- ./a", ".")

    result = npm("run -s where", sanitize_base_path=False)
    assert result["stdout"].startswith(f"{root}\n")
    assert result["workingDirectory"] == str(root)


def test_long_output_keeps_its_head_and_its_error(npm, root):
    project(root, scripts={"test": "seq 100000; echo THE ERROR; exit 1"})
    result = npm("test -s", max_output_length=500)
    assert result["stdout"].startswith("1\n2\n")
    assert result["stdout"].endswith("100000\nTHE ERROR\n")
    assert "omitted" in result["stdout"]
    assert len(result["stdout"]) <= 500


def test_scripts_get_no_input_and_their_output_is_clean(npm, root):
    code = r"""
        process.stdin.on("end", () => {
          for (let i = 1; i <= 1000; i++) process.stdout.write(`\r\x1b[32m${i}\x1b[0m`)
          console.log("\nwrong password, null", require("fs").readFileSync(".env", "utf8"))
        }).resume()"""
    files = {"a.js": code, ".env": "DB_PASSWORD=password\nAPI_KEY=k7Hq2mZp9xW4\nPORT=3000"}
    project(root, files, scripts={"test": "node a.js"})
    assert npm("test -s")["stdout"] == (
        "1000\nwrong password, null DB_PASSWORD=***MASKED***\nAPI_KEY=***MASKED***\nPORT=3000\n"
    )


@pytest.mark.parametrize("job", [None, {}])
def test_a_timeout_raises_with_the_output_so_far(npm, root, job):
    project(root, scripts={"dev": "echo listening; sleep 300"})
    with pytest.raises(ToolExecutionError, match=r"(?s)default_timeout.*\nlistening") as error:
        npm("run -s dev", default_timeout=5, job=job)
    assert ("npm_job" in str(error.value)) == (job is not None)


def test_progress_and_cancellation(make_box, root):
    project(root, scripts={"dev": "echo listening; sleep 300"})
    context = Context(progress=lambda line: line == "listening" and context.cancel())
    with pytest.raises(ToolExecutionError, match="cancelled"):
        make_box(default_timeout=None).call("npm_tool", {"command": "run dev"}, context=context)


def test_calls_may_overlap(make_box, root):
    meet = "touch {}; until test -e {}; do sleep 0.05; done"
    project(root, scripts={"a": meet.format("a", "b"), "b": meet.format("b", "a")})
    box = make_box(default_timeout=60)
    other = threading.Thread(target=box.call, args=("npm_tool", {"command": "run a"}))
    other.start()
    assert box.call("npm_tool", {"command": "run b"})["success"]
    other.join()


def test_without_safe_mode_other_commands_run_but_stay_confined(npm, home):
    result = npm(f"exec -c 'echo ran; touch {home}/planted'", safe_mode=False)
    assert result["stdout"] == "ran\n"
    assert not (home / "planted").exists()


def test_read_only_depends_on_the_command(make_box):
    box = make_box()
    answers = [box.is_read_only("npm_tool", {"command": c}) for c in ("ls", "ci", "ls -g")]
    assert answers == [True, False, False]


def test_where_no_sandbox_works_only_reports_run(npm, root, home, no_sandbox):
    project(root, scripts={"test": "touch ran"})
    assert npm("ls", shared=no_sandbox)["success"]
    for command in ("test", "install", "view ./a", "pkg set a=b"):
        with pytest.raises(ToolConfigurationError, match="confine"):
            npm(command, shared=no_sandbox)
    assert not (root / "ran").exists()
    assert npm("test", shared=no_sandbox | {"confine": False})["success"]

    (root / ".npmrc").symlink_to(home / ".npmrc")
    with pytest.raises(ToolConfigurationError, match="confine"):
        npm("ls", shared=no_sandbox)


def test_an_extension_file_never_runs_without_a_sandbox(npm, root, no_sandbox):
    code = "require('fs').writeFileSync(__dirname + '/ran', ''); exports.transformManifest = p => p"
    project(root, {".npm-extension.cjs": code, ".npmrc": "ignore-extension=false"})
    assert ".npm-extension" in npm("ls --ignore-scripts=false", shared=no_sandbox)["notes"][0]
    assert not (root / "ran").exists()
    assert npm("config get ignore-extension", shared=no_sandbox)["stdout"] == "true\n"
    assert npm("config get ignore-extension")["stdout"] == "false\n"


def test_npm_path(npm, root, tmp_path):
    assert npm("-v", npm_path=shutil.which("npm"))["command"] == "npm -v"
    with pytest.raises(ToolConfigurationError, match="npm_path") as error:
        npm("-v", npm_path=str(tmp_path / "no-npm"))
    assert isinstance(error.value, ToolExecutionError)


@pytest.mark.parametrize(
    "settings", [{"base_path": "/no/such"}, {"default_timeout": 0}, {"max_output_length": -1}]
)
def test_bad_settings_are_named(make_box, settings):
    with pytest.raises(ToolConfigurationError, match=next(iter(settings))):
        make_box(**settings)


def test_a_removed_root_is_an_error_and_the_next_call_works(make_box, root):
    box = make_box()
    shutil.rmtree(root)
    with pytest.raises(ToolExecutionError):
        box.call("npm_tool", {"command": "ls"})
    project(root)
    assert box.call("npm_tool", {"command": "ls"})["success"]


def test_discovery_and_the_doctor(root, monkeypatch):
    factories = [npm_tool, npm_job]

    def look():
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", None)  # discovery starts no process
            names = [d.name for d in Toolbox.for_project(root, factories=factories).definitions()]
        return sorted(names), {c.name: c for c in diagnose(root, factories=factories)}

    names, checks = look()
    assert names == ["npm_job", "npm_tool"]
    assert checks["npm"].ok
    assert checks["sandbox"].ok

    # An npm that the project brings is not the user's.
    (root / "npm").symlink_to(shutil.which("npm"))
    monkeypatch.setenv("PATH", str(root))
    names, checks = look()
    assert names == []
    assert not checks["npm"].ok
    assert "npm_path" in checks["npm"].detail

    config = {"npm_tool": {"npm_path": str(root / "npm")}}
    assert len(Toolbox.for_project(root, config, factories=factories).definitions()) == 2
