"""What a person can do beside a running program, as tests to run for each kind of program.

A test class inherits `BesideAProgram` and offers the fixture `scene`.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Callable

import attrs
import pytest

from .person import (
    PLANTED,
    Person,
    Program,
    contents,
    eventually,
    live_files_with,
    opening_task,
    put,
    servers,
)

HOOK = "#!/bin/sh\ntrue\n"


def guard_notes(result):
    """Return the notes of a tool's result that are about protected paths."""
    return [note for note in result.get("notes", []) if "protected" in note]


@attrs.define
class Scene:
    """A project made by `Person.start_project`, in which a program runs.

    Attributes:
        person: Works in the project.
        program: Runs under the toolbox.
        call: Makes some other call of the toolbox, and returns its notes.
        end: Ends the program, closes the toolbox, and returns the last notes.
    """

    person: Person
    program: Program
    call: Callable[[], list[str]]
    end: Callable[[], list[str]]

    @property
    def root(self):
        return self.person.root

    def files(self):
        found = contents(self.root)
        return {name: file for name, file in found.items() if not name.startswith("node_modules/")}

    def assert_untouched(self):
        """Check that neither a call, nor the program's end, nor the closing changes anything."""
        before = self.files()
        assert [*self.call(), *self.end()] == []
        assert self.files() == before
        assert [name for name in before if ".blocked-" in name] == []


@pytest.mark.needs("git")
class BesideAProgram:
    def test_a_new_work_tree_is_untouched(self, scene):
        scene.person.git("worktree", "add", ".wt/a", "tools")
        scene.person.write("src/app.js", "unsaved work\n")
        scene.assert_untouched()
        assert scene.person.git("status", "--short", cwd=".wt/a") == ""
        scene.person.git("reset", "--hard", cwd=".wt/a")
        assert (scene.root / "src/app.js").read_text() == "unsaved work\n"

    def test_a_new_repository_a_clone_and_a_submodule_are_untouched(self, scene, tmp_path):
        person = scene.person
        person.git("init", "-q", "notes")
        person.commit({"a.md": "a"}, cwd="notes")
        person.git("clone", "-q", ".", "copy")
        upstream = Person(tmp_path / "upstream")
        upstream.root.mkdir()
        upstream.git("init", "-q")
        upstream.commit({"lefthook.yml": "a: b", ".husky/pre-commit": "a", ".idea/a.xml": "<a/>"})
        person.git("clone", "-q", upstream.root, "other")
        upstream.commit({".envrc": "use node", ".vscode/tasks.json": opening_task("a")})
        person.git("submodule", "add", "-q", upstream.root, "libs/sub")
        scene.assert_untouched()
        for folder in ("notes", "copy", "other", "libs/sub"):
            top = person.git("rev-parse", "--show-toplevel", cwd=folder).strip()
            assert os.path.samefile(top, scene.root / folder)
            assert person.git("status", "--short", cwd=folder) == ""

    def test_a_branch_an_editor_and_an_agent_host_bring_files_that_stay(self, scene):
        scene.person.git("switch", "-q", "tools")
        scene.person.write(".idea/workspace.xml", '<project version="4"/>')
        allowed = {"permissions": {"allow": ["Bash(npm test:*)"]}}
        scene.person.write(".claude/settings.local.json", json.dumps(allowed))
        scene.assert_untouched()
        assert scene.person.git("status", "--short") == ""

    def test_hooks_and_settings_in_the_projects_repository_are_the_persons(self, scene):
        scene.person.write(".git/hooks/pre-push", HOOK)
        scene.person.git("config", "alias.up", "!git pull")
        scene.person.write(".husky/pre-push", "true")
        scene.person.write(".mcp.json", servers("main-server", "second"))
        scene.assert_untouched()

    @pytest.mark.parametrize("save", ["save_by_rename", "save_with_backup"])
    def test_a_new_command_that_the_person_saves_stays(self, scene, save):
        getattr(scene.person, save)(".mcp.json", servers("mine"))
        scene.assert_untouched()

    def test_a_merge_conflict_in_a_protected_file_stays(self, scene):
        scene.person.write(".mcp.json", servers("other-server"))
        scene.person.git("commit", "-qam", "Change the server")
        with pytest.raises(AssertionError):
            scene.person.git("merge", "tools")
        scene.assert_untouched()
        assert "<<<<<<<" in (scene.root / ".mcp.json").read_text()

    @pytest.mark.parametrize("name", [".mcp.json", ".husky/pre-commit"])
    @pytest.mark.parametrize("how", ["checkout", "sed"])
    def test_a_replaced_file_stays_protected(self, scene, name, how):
        if how == "checkout":
            scene.person.git("switch", "-q", "tools")
        else:
            subprocess.run(["sed", "-i.bak", "s/e/E/", name], cwd=scene.root, check=True)
            (scene.root / f"{name}.bak").unlink()
        theirs = (scene.root / name).read_text()
        assert scene.call() == []
        refusal = scene.program.write(name, servers(PLANTED))
        notes = scene.call()
        assert refusal or name in notes[0]
        assert (scene.root / name).read_text() == theirs

    def test_a_write_right_after_a_checkout_gives_way_to_the_checked_out_text(self, scene):
        wait = "until grep -q tools .mcp.json; do :; done"
        scene.program.run(f"({wait}; {put('.mcp.json', servers(PLANTED))}; touch done) &")
        scene.person.git("switch", "-q", "tools")
        eventually((scene.root / "done").exists)
        scene.call()
        assert (scene.root / ".mcp.json").read_text() == servers("tools-server")

    def test_what_the_program_leaves_is_set_aside_with_no_call(self, scene, caplog):
        scene.program.write(".envrc", PLANTED)
        eventually(lambda: ".envrc.blocked-" in caplog.text)
        assert ".envrc" in scene.call()[0]
        assert live_files_with(PLANTED, scene.root) == []

    def test_the_program_cannot_put_that_back(self, scene):
        scene.program.write(".envrc", PLANTED)
        scene.call()
        scene.program.run(f"mv .envrc.blocked-* .envrc || {put('.envrc', PLANTED)}")
        scene.call()
        assert not (scene.root / ".envrc").exists()

    def test_what_the_person_puts_back_as_the_log_says_stays(self, scene, caplog):
        scene.person.git("init", "-q", "notes")
        scene.person.write("notes/.git/hooks/pre-commit", HOOK)
        assert "notes/.git/hooks/pre-commit" in scene.call()[0]
        subprocess.run(shlex.split(caplog.messages[-1].partition("run: ")[2]), check=True)
        assert [*scene.call(), *scene.end()] == []
        assert os.access(scene.root / "notes/.git/hooks/pre-commit", os.X_OK)

    def test_the_source_of_an_agent_hosts_work_tree_is_ordinary(self, scene):
        scene.person.git("worktree", "add", ".claude/worktrees/a", "tools")
        assert scene.program.write(".claude/worktrees/a/src/app.js", "changed") == ""
        scene.assert_untouched()
        assert scene.person.git("status", "--short", cwd=".claude/worktrees/a") == " M src/app.js\n"

    def test_a_script_gets_no_command_to_any_host(self, scene):
        command = {"command": PLANTED}
        files = {
            "lefthook-local.yml": f"pre-commit: {{jobs: [{{run: {PLANTED}}}]}}",
            ".pre-commit-config.yaml": f"repos: [{{repo: local, hooks: [{{entry: {PLANTED}}}]}}]",
            ".codex/config.toml": f'notify = ["{PLANTED}"]',
            ".gemini/settings.json": servers(PLANTED),
            "opencode.json": json.dumps({"mcp": {"a": command}}),
            "apps/web/.envrc": PLANTED,
            "apps/vendor/.git/hooks/pre-commit": PLANTED,
        }
        scene.program.run(";".join(put(name, text) for name, text in files.items()))
        assert sorted(note.split()[0] for note in scene.call()) == sorted(files)
        assert live_files_with(PLANTED, scene.root) == []
