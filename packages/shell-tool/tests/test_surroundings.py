"""What a program finds in the sandbox, and what the result says when something is kept from it."""

import os
import subprocess
import sys

import pytest

from testing.npm import project

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a private /tmp")


def write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def git(folder, *arguments):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    local = ["-c", "protocol.file.allow=always"]
    subprocess.run(["git", *who, *local, *arguments], cwd=folder, check=True, capture_output=True)


def repository(folder):
    write(folder / "a.txt", "1\n")
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder


def run(box, command):
    return box.call("shell", {"command": command})


def notes(result):
    return " ".join(result.get("notes", []))


@pytest.mark.parametrize("settings", [{}, {"confine": False}])
def test_the_home_and_temporary_folders_last_and_are_private(make_box, home, settings):
    write(home / "diary", "private")
    command = "echo 1 > ~/kept; echo 2 > $TMPDIR/report; echo 3 > ~/.cache/c"
    run(make_box(project=settings), command)
    reading = "cat ~/diary ~/kept $TMPDIR/report ~/.cache/c"
    assert run(make_box(project=settings), reading)["stdout"] == "1\n2\n3\n"
    assert not (home / "kept").exists()
    (home / "code/other").mkdir()
    assert run(make_box(home / "code/other", project=settings), reading)["stdout"] == ""


@linux
def test_a_report_in_tmp_is_read_by_the_next_call(sh):
    name = f"/tmp/report-{os.getpid()}.json"
    sh(f"echo 42 > {name}")
    assert sh(f"cat {name}")["stdout"] == "42\n"
    assert not os.path.exists(name)


def test_old_temporary_files_go(make_box):
    run(make_box(), "cd $TMPDIR; mkdir old; touch old/a new; touch -t 200001010000 old")
    assert run(make_box(), "cd $TMPDIR; ls -d old new")["stdout"] == "new\n"


def test_the_operator_can_give_unconfined_programs_the_real_home(make_box, home):
    write(home / ".npmrc", "own=1\n")
    box = make_box(project={"confine": False, "pass_env": ["HOME"]})
    assert run(box, "cat ~/.npmrc")["stdout"] == (home / ".npmrc").read_text() == "own=1\n"


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r ~/.config ~/.npmrc; ln -s {outside} ~/.config; ln -s {outside}/file ~/.npmrc",
        "rm -r ~/.config ~/.npmrc; touch ~/.config; mkdir -p ~/.npmrc/a",
        "rm ~/.npmrc; mkfifo ~/.npmrc; chmod 0 ~/.config ~",
    ],
)
def test_a_damaged_home_is_mended_and_leads_the_host_nowhere(sh, home, tmp_path, damage):
    write(home / ".npmrc", "save-exact=true\n")
    outside = write(tmp_path / "outside/file", "canary").parent
    assert sh(damage.format(outside=outside))["exit_code"] == 0
    assert sh("cat ~/.npmrc; ls ~/.config/git/config >&2")["stdout"].count("save-exact") == 1
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "canary")]


@pytest.mark.needs("git")
class TestGit:
    @pytest.fixture(params=["repository", "worktree", "submodule"])
    def checkout(self, request, root):
        repository(root)
        if request.param == "worktree":
            git(root, "worktree", "add", "../feature")
            return root.parent / "feature"
        if request.param == "submodule":
            outer = repository(root.parent / "outer")
            git(outer, "submodule", "add", str(root), "inner")
            return outer / "inner"
        return root

    def test_git_reads_and_a_write_is_explained(self, make_box, checkout, home):
        write(home / ".config/git/ignore", "*.swp\n")
        write(checkout / "a.txt", "2\n")
        write(checkout / "a.swp")
        box = make_box(checkout)
        assert run(box, "git status --short; git log --format=%s") == {
            "exit_code": 0,
            "stdout": " M a.txt\nFirst\n",
            "stderr": "",
            "timed_out": False,
        }
        for command in ("commit -am x", "branch b", "config a.b c", "stash", "tag t"):
            refused = run(box, f"git -c user.name=A -c user.email=a@b.c {command}")
            assert refused["exit_code"]
            assert "git can only read" in notes(refused), refused

    def test_a_patch_shows_no_old_secret(self, sh, root):
        write(repository(root) / ".env", "OLD=canary\n")
        git(root, "add", ".env"), git(root, "commit", "-m", "Settings")
        (root / ".env").unlink()
        shown = sh("git diff; git log -p | cat")["stdout"]
        assert ("canary" in shown, "+1" in shown) == (False, True)

    @pytest.mark.needs("git-lfs")
    def test_only_a_changed_lfs_file_shows_as_changed(self, sh, root):
        git(repository(root), "lfs", "install")
        write(root / ".gitattributes", "*.bin filter=lfs\n")
        write(root / "a.bin", "1"), write(root / "b.bin", "1")
        git(root, "add", "."), git(root, "commit", "-m", "Large files")
        assert sh("touch a.bin; printf 2 > b.bin; git status --short")["stdout"] == " M b.bin\n"

    def test_a_hook_gets_no_advice_that_is_meant_for_npm(self, sh, root):
        repository(root)
        [note] = sh("echo x > .git/hooks/pre-commit")["notes"]
        assert note.startswith(".git/hooks/pre-commit is protected")
        assert "notes" not in sh("git stash list; false")

    def test_a_pointer_that_no_repository_confirms_opens_nothing(self, make_box, root):
        other = repository(root.parent / "other")
        git(other, "worktree", "add", "../feature")
        for target in (other / ".git", other / ".git/worktrees/feature"):
            write(root / ".git", f"gitdir: {target}\n")
            result = run(make_box(), f"git log; cat {other}/.git/HEAD")
            assert result["stdout"] == ""

    def test_a_root_below_the_repository_is_told_so(self, make_box, root):
        write(repository(root) / "web/b.txt")
        assert "choose the repository as the root" in notes(run(make_box(root / "web"), "git log"))


def test_a_package_of_a_monorepo_is_told_where_its_tools_are(make_box, root):
    project(root, {"package-lock.json": "{}"}, workspaces=["packages/*"])
    write(root / "node_modules/.bin/hoisted", "#!/bin/sh\n", 0o755)
    box = make_box(project(root / "packages/web"))
    assert "choose the repository as the root" in notes(run(box, "hoisted"))
    assert "second lock file" in notes(run(box, "echo {} > package-lock.json"))
    assert "notes" not in run(box, "false")


@pytest.mark.parametrize(
    "command",
    [
        "echo x > .vscode/settings.json; true",
        "cd .vscode && tee $PWD/settings.json < /dev/null",
        pytest.param(
            """node -e 'fs.writeFileSync(".vscode/settings.json", "")'""",
            marks=pytest.mark.needs("node"),
        ),
    ],
)
def test_a_refused_write_names_the_setting(sh, root, command):
    write(root / ".vscode/settings.json", "{}")
    assert notes(sh(command)).startswith(".vscode/settings.json is protected")


@pytest.mark.needs("node")
def test_nodes_misleading_error_for_a_new_folder_is_explained(sh):
    assert "write_paths" in notes(
        sh("""node -e 'fs.promises.mkdir("/usr/lib/a/b", {recursive: true})'""")
    )


def test_a_refusal_that_names_no_path_is_explained(sh):
    said = "echo The application path is not writable, please check folder permissions"
    assert "$TMPDIR" in notes(sh(f"{said}; false"))
    assert "notes" not in sh(said)


def test_a_path_outside_names_the_setting_and_the_setting_opens_it(make_box, root):
    shared = write(root.parent / "neighbour/lib.js", "shared")
    for path in (shared, "../neighbour/lib.js"):
        assert "read_paths" in notes(run(make_box(), f"cat {path}"))
    box = make_box(project={"read_paths": [str(shared.parent)]})
    assert run(box, f"cat {shared}")["stdout"] == "shared"
    assert "write_paths" in notes(run(box, f"touch {shared}"))


def test_a_failure_that_a_pipeline_hides_is_explained_too(sh):
    assert "read_paths" in notes(sh("cat ~/diary 2>&1 | tail -5"))
    assert "notes" not in sh("echo cat: ~/diary: No such file")


def test_a_path_is_found_in_phps_nested_message(sh, home):
    said = f"(tried: {home}/dom.so ({home}/dom.so: cannot open shared object file)"
    assert f"If {home}/dom.so is" in notes(sh(f"echo '{said}'; false"))


def test_the_missing_container_engine_is_explained(sh):
    said = "Cannot connect to the Docker daemon at unix:///nonexistent"
    assert "container engine" in notes(sh(f"echo {said}; false"))


def test_a_note_does_not_tell_whether_a_hidden_path_exists(sh, home):
    absent = notes(sh(f"cat {home}/diary"))
    write(home / "diary")
    assert notes(sh(f"cat {home}/diary")) == absent


@pytest.mark.parametrize(
    "command",
    [
        "cat missing.txt",
        "ls /usr/no-such-thing",
        "no-such-program",
        "echo 'GET /api/users: not found'; false",
        "echo 'a test of EROFS passed'",
    ],
)
def test_an_ordinary_failure_gets_no_note(sh, command):
    assert "notes" not in sh(command)


@pytest.mark.parametrize("variable", [None, "XDG_CACHE_HOME", "PLAYWRIGHT_BROWSERS_PATH"])
def test_installed_browsers_are_found_and_more_can_be_added(make_box, home, monkeypatch, variable):
    folder = home / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "ms-playwright"
    if variable:
        folder = home / "elsewhere/ms-playwright"
        monkeypatch.setenv(variable, str(folder.parent if "XDG" in variable else folder))
    write(folder / "chromium-1200/chrome", "#!/bin/sh\necho browser\n", 0o755)
    result = run(
        make_box(),
        "cd $PLAYWRIGHT_BROWSERS_PATH; chromium-1200/chrome; touch chromium-1200/x; "
        "mkdir chromium-1300 && echo added",
    )
    assert result["stdout"] == "browser\nadded\n"
    assert sorted(path.name for path in folder.rglob("*")) == ["chrome", "chromium-1200"]


@pytest.mark.needs("node")
def test_the_users_heap_size_carries_over_without_their_preloads(sh, monkeypatch):
    monkeypatch.setenv("NODE_OPTIONS", "--require /home/me/hook.js --max-old-space-size=4096")
    assert sh("node -p process.env.NODE_OPTIONS")["stdout"] == "--max-old-space-size=4096\n"


@pytest.mark.needs("php")
def test_the_users_php_settings_carry_over(sh, home, monkeypatch):
    folder = write(home / "Herd/config/php/84/php.ini", "precision=7\n").parent
    monkeypatch.setenv("PHP_INI_SCAN_DIR", f":{folder}")
    monkeypatch.setenv("HERD_PHP_84_INI_SCAN_DIR", str(folder))
    shown = sh("""php -r 'echo ini_get("precision");'; cat $HERD_PHP_84_INI_SCAN_DIR/php.ini""")
    assert shown["stdout"] == "7precision=7\n"


def test_a_program_on_the_path_may_be_a_link_into_a_hidden_folder(sh, home, monkeypatch):
    tool = home / ".local/share/pipx/venvs/fmt"
    write(tool / "lib/data", "works")
    write(tool / "bin/fmt-tool", f"#!/bin/sh\ncat {tool}/lib/data\n", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/fmt-tool").symlink_to(tool / "bin/fmt-tool")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    assert sh("true && A=1 fmt-tool")["stdout"] == "works"


def test_a_virtual_environment_finds_its_interpreter_but_no_other_file(sh, home, root):
    python = write(home / ".local/share/uv/python/3.13/bin/python", "#!/bin/sh\necho 3.13\n", 0o755)
    write(root / ".venv/pyvenv.cfg", f"home = {home}/keys\n")
    (root / ".venv/bin").mkdir()
    (root / ".venv/bin/python").symlink_to(python)
    (root / ".venv/bin/python3").symlink_to(write(home / "keys/key", "private"))
    assert sh("python; cat .venv/bin/python3")["stdout"] == "3.13\n"
