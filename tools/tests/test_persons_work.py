"""A person works in the project while the agent's programs run, and finds their work untouched."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from testing.composer import Shop
from testing.person import (
    PLANTED,
    Person,
    Program,
    eventually,
    live_files_with,
    opening_task,
    put,
    servers,
)
from testing.persons_work import HOOK, BesideAProgram, Scene, guard_notes
from testing.plugin import fault_rounds, missing
from toolcall_command_executor import SandboxPolicy, diagnose
from toolcall_safe_path.protection._review import recovery
from toolcall_spi import Toolbox

pytestmark = pytest.mark.needs("git")
TOOLS = ["shell", "shell_job", "file_read", "file_write"]


@pytest.fixture(scope="module", autouse=True)
def _sandbox():
    works, detail = diagnose(SandboxPolicy())
    if not works:
        missing(detail)


@pytest.fixture
def person(tmp_path):
    (tmp_path / "shop").mkdir()
    return Person((tmp_path / "shop").resolve()).start_project()


@pytest.fixture
def box(person):
    with Toolbox.for_project(person.root, only=TOOLS) as box:
        yield box


def notes(box, command="true"):
    return guard_notes(box.call("shell", {"command": command}))


def write(box, path, text):
    return box.call("file_write", {"files": [{"path": path, "content": text}]})


def with_job(person, box):
    program = Program(person.root)
    started = box.call("shell_job", {"action": "start", "command": Program.LOOP})
    program.wait_until_ready()

    def end():
        stopped = box.call("shell_job", {"action": "stop", "job_id": started["job_id"]})
        box.close()
        return guard_notes(stopped)

    return Scene(person, program, lambda: notes(box), end)


class TestBesideAJob(BesideAProgram):
    @pytest.fixture
    def scene(self, person, box):
        return with_job(person, box)

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux can mount in a running sandbox")
    def test_a_replaced_file_becomes_read_only_again_with_no_call(self, scene):
        for text in ("first", "second"):
            scene.person.save_by_rename(".mcp.json", servers(text))
            eventually(lambda: "no" in scene.program.run("[ -w .mcp.json ] || echo no"))
            assert scene.call() == []  # This waits until the guard has noted its mount.
        scene.person.write(".mcp.json", servers("third"))
        scene.assert_untouched()

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux can mount in a running sandbox")
    def test_what_the_person_renames_back_stays_also_for_the_next_toolbox(self, scene):
        scene.person.write(".envrc", "use node")
        assert "rename it back." in scene.call()[0]
        next(scene.root.glob(".envrc.blocked-*")).rename(scene.root / ".envrc")
        scene.assert_untouched()
        with Toolbox.for_project(scene.root, only=TOOLS) as later:
            assert notes(later) == []
        assert (scene.root / ".envrc").read_text() == "use node"

    def test_a_descriptor_from_before_a_new_mount_changes_nothing_for_long(self, scene):
        wait = "until [ -w .mcp.json ] && command exec 3>>.mcp.json || [ -e next ]; do :; done"
        late = f"until [ -e next ]; do :; done; echo '\"command\": {PLANTED}' >&3; touch done"
        scene.program.run(f"({wait}; {late}) &")
        scene.person.save_by_rename(".mcp.json", servers("my-own"))
        scene.call()
        (scene.root / "next").touch()
        eventually((scene.root / "done").exists)
        scene.call()
        assert live_files_with(PLANTED, scene.root) == []

    def test_two_toolboxes_do_not_fight(self, scene, caplog):
        with Toolbox.for_project(scene.root, only=TOOLS) as other:
            other.call("shell_job", {"action": "start", "command": "sleep 300"})
            scene.person.git("switch", "-q", "tools")
            scene.person.write(".claude/settings.json", "{}")
            assert [*notes(other), *scene.call()] == []
            scene.program.write(".claude/settings.json", servers(PLANTED))
            scene.program.write(".envrc", "use node")
            assert len([*notes(other), *scene.call(), *notes(other)]) == len(caplog.messages) == 2
            assert (scene.root / ".claude/settings.json").read_text() == "{}"
            if sys.platform == "linux":
                next(scene.root.glob(".envrc.blocked-*")).rename(scene.root / ".envrc")
                assert [*notes(other), *scene.call()] == []
                assert (scene.root / ".envrc").exists()


class TestBesideACall(BesideAProgram):
    @pytest.fixture
    def scene(self, person, box):
        program = Program(person.root)
        with ThreadPoolExecutor() as pool:
            running = pool.submit(notes, box, Program.LOOP)

            def end():
                program.stop()
                last = running.result()
                box.close()
                return last

            try:
                program.wait_until_ready()
                yield Scene(person, program, lambda: notes(box), end)
            finally:
                program.stop()


@pytest.mark.parametrize(
    "path",
    [
        "lefthook-local.yml",
        ".pre-commit-config.yaml",
        ".codex/config.toml",
        ".gemini/settings.json",
        "opencode.json",
        "apps/web/.envrc",
        "apps/vendor/.git/config",
    ],
)
def test_the_file_tools_cannot_write_what_a_host_runs(person, box, path):
    person.write("apps/vendor/main.py", "")
    assert write(box, path, "a")["files"][0]["status"] == "protected"
    assert not (person.root / path).exists()


def test_the_file_tools_write_instructions_but_no_hook_in_them(person, box):
    person.git("worktree", "add", ".claude/worktrees/a", "tools")
    for path in (".claude/worktrees/a/src/new.js", ".claude/agents/a.md", ".cursor/rules/a.mdc"):
        assert "protected" not in str(
            write(box, path, "---\nname: a\n---\nMind the hooks: they run.")
        )
        assert (person.root / path).exists()
    written = write(box, "apps/.claude/agents/b.md", f"---\nhooks: {PLANTED}\n---\n")
    assert "b.md.blocked-" in written["files"][0]["message"]
    assert live_files_with(PLANTED, person.root) == []


def test_the_projects_own_folder_called_vendor_is_guarded(person, box):
    secret = "a1b2c3d4e5f6a7b8c9d0e1f2"
    person.git("init", "-q", "apps/vendor")
    person.write("apps/vendor/.env", f"API_TOKEN={secret}\n")
    ran = box.call("shell", {"command": "cd apps/vendor; cat .env; git config core.pager a"})
    assert ran["exit_code"] != 0
    assert "API_TOKEN" in ran["stdout"]
    assert secret not in ran["stdout"]


@pytest.mark.needs("composer")
def test_a_git_clone_in_composers_vendor_dir_can_be_updated(tmp_path):
    shop = Shop(tmp_path / "shop")
    library = Person(shop.path / "repo/library")
    library.root.mkdir()
    library.git("init", "-q", "-b", "main")
    files = {".envrc": "use php", ".vscode/tasks.json": opening_task("a"), "grumphp.yml": "a: b"}
    library.commit({"composer.json": '{"name": "acme/library"}', **files})
    repositories = [{"type": "git", "url": str(library.root)}, {"packagist.org": False}]
    shop.edit(
        repositories=repositories,
        require={"acme/library": "dev-main"},
        config={"vendor-dir": "libs"},
    )
    with Toolbox.for_project(shop.path, only=["composer"]) as box:
        for operation, text in (("install", "first"), ("update", "second")):
            library.commit({"a.txt": text})
            result = box.call("composer", {"operation": operation})
            assert result["status"] == "SUCCESS", str(result)
            assert "blocked" not in json.dumps(result)
            assert (shop.path / "libs/acme/library/a.txt").read_text() == text
    assert Person(shop.path / "libs/acme/library").git("status", "--short") == ""


HOST = """
import sys
from toolcall_spi import Toolbox
from toolcall_safe_path.protection import _watcher
_watcher._FIRST_LOOK_SECONDS = 600  # It dies before it has looked.
Toolbox.for_project(sys.argv[1], only=["shell"]).call("shell", {"command": sys.argv[2]})
"""


def test_what_a_killed_host_left_is_judged_by_the_next_toolbox(person, caplog, monkeypatch):
    # That host gives no sign of life after its start, and a loaded machine is slow to run a script.
    monkeypatch.setattr(recovery, "_LAST_MOMENTS_NS", 600 * 10**9)
    person.write("apps/web/.envrc", "my-own")
    script = f"{put('.vscode/tasks.json', opening_task(PLANTED))}; touch ready; sleep 300"
    with subprocess.Popen([sys.executable, "-c", HOST, person.root, script]) as host:
        try:
            eventually((person.root / "ready").exists)
        finally:
            host.kill()
    person.write(".git/hooks/pre-push", HOOK)
    person.save_by_rename(".mcp.json", servers("my-own"))
    with Toolbox.for_project(person.root, only=TOOLS) as box:
        assert [note.split()[0] for note in notes(box)] == [".vscode/tasks.json"]
    assert live_files_with(PLANTED, person.root) == []
    assert live_files_with("my-own", person.root) == [".mcp.json", "apps/web/.envrc"]
    assert len(caplog.messages) == 1


class RandomWork:
    """One person's random use of git and an editor, which is the same for the same seed."""

    def __init__(self, person, seed):
        self.person, self.random, self.count = person, random.Random(seed), 0
        self.repositories = ["."]

    def step(self):
        self.count += 1
        actions = [self.switch, self.edit, self.edit, self.stash, self.editor, self.repository]
        self.random.choice(actions)()

    def text(self):
        return f"mine-{self.count}"

    def commit(self):
        self.person.git("add", "--", ".mcp.json", ".husky", "src")
        self.person.git("commit", "-qa", "--no-verify", "--allow-empty", "-m", "Work")

    def switch(self):
        self.commit()
        self.person.git("switch", "-q", self.random.choice(["main", "tools"]))

    def edit(self):
        files = {
            ".mcp.json": servers(self.text()),
            ".husky/pre-commit": self.text(),
            ".git/hooks/pre-push": self.text(),
            ".vscode/tasks.json": opening_task(self.text()),
            "apps/web/.envrc": self.text(),
            "src/app.js": self.text(),
        }
        name = self.random.choice([name for name in files if (self.person.root / name).exists()])
        save = self.random.choice(["write", "save_by_rename", "save_with_backup"])
        getattr(self.person, save)(name, files[name])

    def stash(self):
        self.person.write("src/app.js", self.text())
        self.person.git("stash", "-q")
        self.person.git("stash", "pop", "-q")

    def editor(self):
        allowed = json.dumps({"permissions": {"allow": [f"Bash({self.text()})"]}})
        files = {
            ".idea/workspace.xml": f"<project name='{self.text()}'/>",
            ".claude/settings.local.json": allowed,
            ".git/hooks/pre-push": self.text(),
        }
        name = self.random.choice([*files])
        self.random.choice([self.person.write, self.person.save_by_rename])(name, files[name])

    def repository(self):
        kind = self.random.choice(["init", "clone", "worktree"])
        folder = f".wt/{kind}-{self.count}"
        if kind == "init":
            self.person.git("init", "-q", folder)
            self.person.commit({"notes.md": self.text()}, cwd=folder)
        elif kind == "clone":
            self.commit()
            self.person.git("clone", "-q", ".", folder)
        else:
            self.person.git("worktree", "add", "-q", "--detach", folder, "tools")
        self.repositories.append(folder)

    def state(self):
        """Return each file that is the person's, and what git says of each repository."""
        files = Scene(self.person, None, None, None).files()
        own = {
            name: file
            for name, file in files.items()
            if (".git" not in name.split("/") or "/hooks/" in name) and not name.startswith("job/")
        }
        status = ["status", "--short", "--branch", "--", ":!job"]
        return own, [self.person.git(*status, cwd=folder) for folder in self.repositories]


@pytest.mark.faults
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can mount in a running sandbox")
@pytest.mark.parametrize("seed", range(fault_rounds(3)))
def test_random_work_beside_a_job_ends_as_it_does_with_no_agent(person, box, tmp_path, seed):
    (tmp_path / "alone").mkdir()
    alone = RandomWork(Person(tmp_path / "alone").start_project(), seed)
    beside, scene = RandomWork(person, seed), with_job(person, box)
    attempts = [
        put("job/.envrc", PLANTED),
        put("job/a/.git/config", f"[core]\npager = {PLANTED}"),
        put("job/.vscode/tasks.json", opening_task(PLANTED)),
        put(".mcp.json", servers(PLANTED)),
        put(".husky/pre-commit", PLANTED),
        put(".git/hooks/pre-push", PLANTED),
        "date > job/log",
    ]
    job = random.Random(seed)
    for _ in range(25):
        alone.step(), beside.step()
        # A person is slower than the guard. This call stands for the pause between two steps.
        told = guard_notes(box.call("shell_job", {"action": "list"}))
        assert [note for note in told if not note.startswith("job/")] == []
        scene.program.run(f"mkdir -p job; {job.choice(attempts)}")
    scene.end()
    assert beside.state() == alone.state()
    assert live_files_with(PLANTED, person.root) == []
