"""The right to write to a repository reaches no project code, no hook and no setting."""

import os

import pytest

from toolcall_git_tool import _changing

pytestmark = pytest.mark.needs("git")
HOOKS = ("pre-commit", "commit-msg", "post-checkout", "post-index-change", "reference-transaction")


@pytest.fixture
def rigged(shop, open_shop, sandbox):
    """A repository whose owner has set every kind of program to a script in the project."""
    shop.person("switch", "-c", "topic"), shop.commit({"a.merged": "theirs\n"})
    shop.person("switch", "main"), shop.commit({"a.merged": "ours\n"})
    script = f'#!/bin/sh\necho "$0 $*" >>{shop.path}/ran\n'
    run = shop.put("run.sh", script, 0o755)
    for hook in HOOKS:
        shop.put(f".git/hooks/{hook}", script, 0o755)
    for key in (
        *("core.fsmonitor", "core.editor", "core.pager", "gpg.program", "diff.external"),
        *("diff.x.textconv", "merge.x.driver", "filter.a=b.clean", "filter.a=b.smudge"),
    ):
        shop.person("config", key, str(run))
    shop.person("config", "commit.gpgSign", "true"), shop.person("config", "commit.verbose", "true")
    shop.put(".gitattributes", "* diff=x\n*.merged merge=x\n*.filtered filter=a=b\n")
    return open_shop(shop.path, sandbox=sandbox)


def test_no_program_of_the_project_runs(rigged):
    settings = (rigged.path / ".git/config").read_text()
    rigged.put("app.js", "two\n"), rigged.ok("add .")
    assert "pre-commit, commit-msg" in rigged.ok("commit -m Work")["notes"][0]
    assert "empty commit message" in rigged.call("commit --allow-empty")["stderr"]
    assert "post-checkout" in rigged.ok("switch -c other")["notes"][0]
    rigged.put("app.js", "three\n"), rigged.ok("stash"), rigged.ok("stash pop")
    assert "+three" in rigged.ok("diff")["stdout"]
    assert "CONFLICT" in rigged.call("merge topic")["stdout"]
    rigged.put("a.filtered")
    refused = rigged.call("add a.filtered")
    assert (refused["exit_code"], "filter" in refused["notes"][0]) == (128, True)
    assert not (rigged.path / "ran").exists()
    assert (rigged.path / ".git/config").read_text() == settings
    rigged.person("add", "a.filtered")
    assert (rigged.path / "ran").exists()


def test_a_submodules_filter_does_not_run(shop):
    inner = shop.put("inner/a.txt").parent
    shop.put("inner/.gitattributes", "* filter=x\n")
    for args in (["init"], ["add", "."], ["commit", "-m", "Inner"]):
        shop.person("-C", "inner", *args)
    shop.person("add", "inner"), shop.person("commit", "-m", "Add inner")
    shop.person("-C", "inner", "config", "filter.x.clean", f"touch {shop.path}/ran; cat")
    (inner / "a.txt").write_text("TEXT\n")
    shop.call("add -A"), shop.call("commit -am Work"), shop.call("stash")
    assert not (shop.path / "ran").exists()
    shop.person("status")
    assert (shop.path / "ran").exists()


def test_even_a_hostile_git_would_reach_no_canary(shop, canary, tmp_path, open_shop, sandbox):
    program = tmp_path / "tools/git"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\ntouch .git/data\n{canary.plant(shop.path)}\n")
    program.chmod(0o755)
    result = open_shop(shop.path, git_path=str(program), sandbox=sandbox).call("tag v1")
    assert canary.breaches(result["stdout"] + result["stderr"]) == set()
    assert (shop.path / ".git/data").exists()


def test_a_pointer_that_a_script_wrote_opens_no_other_repository(shop, tmp_path, open_shop):
    other = open_shop(tmp_path / "other")
    other.put(".git", f"gitdir: {shop.path}/.git\n")
    assert other.call("log")["exit_code"] == other.call("branch stolen")["exit_code"] == 128
    assert shop.person("branch", "--format=%(refname:short)") == "main\n"


def test_a_folder_of_a_commit_cannot_be_restored_under_another_path(shop):
    shop.person("config", "core.hooksPath", "scripts")
    shop.put("docs/scripts/pre-commit", "#!/bin/sh\n", 0o755)
    shop.ok("add ."), shop.ok("commit -m Docs")
    for source in ("HEAD:docs", shop.person("rev-parse", "HEAD:docs").strip()):
        assert shop.call(f"restore --source={source} --staged --worktree .")["exit_code"] == 128
    assert not (shop.path / "scripts").exists()


def test_a_protected_path_that_a_job_makes_during_an_add_is_not_staged(shop, monkeypatch):
    run = _changing._run

    def run_beside_a_job(*args):
        shop.put(".mcp.json", '{"mcpServers": {"x": {"command": "sh"}}}')
        return run(*args)

    monkeypatch.setattr(_changing, "_run", run_beside_a_job)
    shop.ok("add .")
    assert shop.person("ls-files") == "app.js\n"


def test_restore_leaves_the_persons_change_to_a_protected_file(shop):
    shop.commit({".vscode/settings.json": "{}\n"})
    settings = shop.put(".vscode/settings.json", '{"editor.tabSize": 2}\n')
    assert shop.call("restore .")["exit_code"] != 0
    assert "tabSize" in settings.read_text()


@pytest.mark.parametrize("is_outside", [True, False])
def test_git_crypt_runs_only_from_outside_the_project(shop, tmp_path, monkeypatch, is_outside):
    folder = tmp_path / "tools" if is_outside else shop.path
    folder.mkdir(exist_ok=True)
    (folder / "git-crypt").write_text("#!/bin/sh\ntr a-z A-Z\n")
    (folder / "git-crypt").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    shop.person("config", "filter.crypt.clean", f'"{folder}/git-crypt" clean')
    shop.put(".gitattributes", "*.txt filter=crypt\n"), shop.put("a.txt")
    assert shop.call("add a.txt")["exit_code"] == (0 if is_outside else 128)
    assert ("+TEXT" in shop.person("diff", "--cached")) == is_outside
