"""Undo across the tools: scripts in the sandbox, file calls, jobs, Composer and the CLI."""

import asyncio
import contextlib
import os
import pty
import random
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testing.cli import TOOLCALL, toolcall, wait_until
from testing.history import format1_project, tree_of
from testing.plugin import fault_rounds
from toolcall_safe_path import Root
from toolcall_spi import Toolbox

REPOSITORY = Path(__file__).parents[2]
SECRET = "k7Hq2mZp9xW4vB6n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture
def box(project):
    with Toolbox.for_project(project, {"file_write": {"allow_overwrite": True}}) as box:
        yield box


def put(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def commit_all(project):
    git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], check=True)


def shell(box, command):
    result = box.call("shell", {"command": command})
    assert result["exit_code"] == 0, result
    return result


def undo(box, **arguments):
    result = box.call("file_undo", arguments)
    assert result["ok"], result
    return result


def edit(box, path, old, new):
    result = box.call("file_edit", {"path": path, "edits": [{"old": old, "new": new}]})
    assert result["ok"], result


def cli(project, *arguments):
    done = toolcall(*arguments, "--root", str(project))
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.needs("git")
@pytest.mark.parametrize("script", ["rm -rf src .env", "git clean -fdx", "cp .env.example .env"])
def test_a_destructive_script_is_reported_and_one_undo_brings_all_back(project, box, script):
    put(project, {".gitignore": ".env\n", ".env.example": "API_KEY=\n", "src/a.js": "a"})
    commit_all(project)
    put(project, {".env": f"API_KEY={SECRET}\n", "src/uncommitted.js": "b"})
    before = tree_of(project)
    changes = shell(box, script)["changes"]
    assert ".env" in changes["deleted"] + changes["modified"]
    assert SECRET not in str(undo(box, change=changes["id"]))
    assert tree_of(project) == before


@pytest.mark.needs("npm")
def test_an_npm_script_is_undone_like_any_other(project, box):
    put(project, {"package.json": '{"scripts": {"clean": "rm notes.md"}}', "notes.md": "mine"})
    changes = box.call("npm_tool", {"command": "run clean"})["changes"]
    undo(box, change=changes["id"])
    assert (changes["deleted"], (project / "notes.md").read_text()) == (["notes.md"], "mine")


@pytest.mark.needs("git", "node", "prettier")
def test_a_prettier_run_over_a_repository_is_undone_and_earlier_edits_stay(project, box):
    for folder in ("packages", ".github"):
        ignored = shutil.ignore_patterns("src", "__pycache__", "*.py")
        shutil.copytree(REPOSITORY / folder, project / folder, ignore=ignored)
    put(project, {".gitignore": "node_modules/\n"}), commit_all(project)
    prettier = Path(shutil.which("prettier")).resolve().parents[1]
    shutil.copytree(prettier, project / "node_modules/prettier")
    readmes = [f"packages/{name}/README.md" for name in ("cli", "file-tool", "safe-path")]
    original = tree_of(project, skip=(".git", "node_modules"))
    for path in readmes:
        title = (project / path).read_text().partition("\n\n")[0]
        edit(box, path, f"{title}\n\n", f"{title}\n\nThe agent's own line.\n\n")
    edited = tree_of(project, skip=(".git", "node_modules"))

    run = (
        "node node_modules/prettier/bin/prettier.cjs --prose-wrap always -w packages/*/*.md .github"
    )
    changes = shell(box, run)["changes"]
    assert set(readmes) <= set(changes["modified"])
    undo(box, change=changes["id"])
    assert tree_of(project, skip=(".git", "node_modules")) == edited
    for path in readmes:
        undo(box, path=path)
    assert tree_of(project, skip=(".git", "node_modules")) == original


NAMES = ["a", "b c", "d", "d/a", "d/e", "d/e/f", "link", "é", ".env", "new/deep/file"]
SCRIPTS = [
    "echo {n} > '{a}'",
    "printf '{n}\\r\\n' >> '{a}'",
    "head -c 70000 /dev/zero >> '{a}'",
    ": > '{a}'",
    "rm -rf '{a}'",
    "mkdir -p '{a}'",
    "mv '{a}' '{b}'",
    "cp -RP '{a}' '{b}'",
    "ln -s '{b}' '{a}'",
    "chmod 7{n}0 '{a}'",
]


def random_call(choice):
    """Return a tool, its arguments, and for a file tool the path by which to undo it."""
    a, b, n = choice.choice(NAMES), choice.choice(NAMES), choice.randrange(8)
    if choice.random() < 0.5:
        lines = (
            script.format(a=choice.choice(NAMES), b=choice.choice(NAMES), n=n)
            for script in choice.choices(SCRIPTS, k=choice.randint(1, 6))
        )
        return "shell", {"command": "; ".join(lines)}, None
    mode = choice.choice(["overwrite", "append"])
    tool, arguments = choice.choice(
        [
            ("file_write", {"files": [{"path": a, "content": f"{n}\n", "mode": mode}]}),
            ("file_edit", {"path": a, "edits": [{"old": "text", "new": f"text {n}"}]}),
            ("file_delete", {"paths": [a]}),
            ("directory_delete", {"paths": [a]}),
            ("file_move", {"source": a, "destination": b}),
        ]
    )
    return tool, arguments, a


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(fault_rounds(6)))
def test_random_scripts_and_file_calls_undone_in_reverse_restore_each_tree(project, box, seed):
    put(project, {"a": "text", "d/a": "text\r\n", "d/e/f": "text", ".env": "PORT=1\n"})
    (project / "link").symlink_to("d/a")
    choice, done = random.Random(seed), []
    for _ in range(30):
        tool, arguments, path = random_call(choice)
        before = tree_of(project)
        result = box.call(tool, arguments)
        if tool == "shell":
            assert ("changes" in result) == (tree_of(project) != before), arguments
            if "changes" in result:
                done.append(({"change": result["changes"]["id"]}, before, arguments))
        elif result.get("files", result.get("directories", [result]))[0]["ok"]:
            done.append(({"path": path}, before, arguments))
    last, redo = tree_of(project), []
    with Toolbox.for_project(project, only=["file_undo"]) as later:
        for which, before, arguments in reversed(done):
            redo.append(undo(later, **which).get("changes"))
            assert tree_of(project) == before, arguments
        for changes in filter(None, reversed(redo)):
            undo(later, change=changes["id"])
    assert len(done) > 3
    assert tree_of(project) == last


@pytest.mark.faults
@pytest.mark.parametrize("seed", range(fault_rounds(2)))
def test_any_undo_among_the_persons_edits_is_refused_whole_or_can_be_undone(project, box, seed):
    put(project, {"a": "text", "d/a": "text\r\n", "d/e/f": "text", ".env": "PORT=1\n"})
    choice = random.Random(seed)
    for number in range(40):
        tool, arguments, _ = random_call(choice)
        if tool == "shell" and choice.random() < 0.3:
            person = ["sh", "-c", arguments["command"]]
            subprocess.run(person, cwd=project, stderr=subprocess.DEVNULL, check=False)
        else:
            box.call(tool, arguments)
        which = {"change": choice.randint(1, number + 1), "path": choice.choice(NAMES)}
        which = dict(choice.sample(sorted(which.items()), choice.randint(1, 2)))
        before = tree_of(project)
        result = box.call("file_undo", which | {"skip_changed": choice.random() < 0.5})
        if "changes" in result:
            undo(box, change=result["changes"]["id"])
        assert tree_of(project) == before, (number, which, result)


def test_what_a_job_changes_between_calls_is_kept_and_marked(project, box):
    put(project, {"notes.md": "mine"})
    script = "echo ready; while [ ! -e go ]; do sleep 0.02; done; rm notes.md; sleep 600"
    box.call("shell_job", {"action": "start", "command": script, "wait_for": "ready"})
    put(project, {"go": ""})
    wait_until(lambda: not (project / "notes.md").exists())
    assert "(possibly by you)" in cli(project, "changes")
    assert "may be the person's" in box.call("file_undo", {"path": "notes.md"})["message"]
    undo(box, change=1, path="notes.md")
    assert sorted(os.listdir(project)) == ["go", "notes.md"]


def test_waiting_writes_hold_up_neither_reads_nor_writes_of_other_files(project, box):
    put(project, {"composer.json": "", "a": "text"})

    def append(path):
        return "file_write", {"files": [{"path": path, "content": "x", "mode": "append"}]}

    async def main():
        with Root(project).reserve(["composer.json"]):
            assert (await box.acall(*append("a")))["files"][0]["ok"]
            waiting = [asyncio.create_task(box.acall(*append("composer.json"))) for _ in range(70)]
            await asyncio.sleep(0)
            assert (await box.acall("file_read", {"paths": ["a"]}))["files"][0]["ok"]
            assert not any(task.done() for task in waiting)
        await asyncio.gather(*waiting)

    asyncio.run(main())
    assert (project / "composer.json").read_text() == "x" * 70


def test_parallel_scripts_and_writes_can_all_be_undone(project, box):
    def call(number):
        if number % 2:
            return shell(box, f"echo {number} > {number}")
        return box.call("file_write", {"files": [{"path": f"{number}", "content": "text"}]})

    with ThreadPoolExecutor(8) as pool:
        assert len([*pool.map(call, range(16))]) == len(os.listdir(project))
    while box.call("file_undo", {"path": "."})["ok"]:
        pass
    assert os.listdir(project) == []


def test_the_person_lists_reads_and_takes_back_changes(project, box):
    put(project, {"a.js": "one\ntwo\n", "b.js": "b\n", ".env": f"PORT=1\nAPI_KEY={SECRET}\n"})
    put(project, {"server.key": "a closed file\n"})
    assert "No change" in toolcall("changes", "--root", str(project)).stderr
    edit(box, "a.js", "two", "2")
    script = "cp .env leak.txt; echo PORT=2 > .env; chmod +x a.js; rm b.js server.key"
    shell(box, f"{script}; printf '\\033[2J\\n' > \"$(printf 'x\\ny')\" # {SECRET}")

    listing = re.sub(r"today [\d:]{5}|[\d-]{10} [\d:]{5}", "today", cli(project, "changes"))
    assert [" ".join(line.split())[:45] for line in listing.splitlines()] == [
        "ID When Changed By",
        "2 today 6 files shell: cp .env leak.txt; echo",
        "1 today 1 file file_edit: a.js",
    ]
    assert cli(project, "changes", "1").endswith("modified a.js\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n")
    diff = cli(project, "changes", "2")
    for part in ["-PORT=1\n", "+PORT=2\n", "deleted b.js\n", "to -rwx", "x\\ny\n", "+\\x1b[2J\n"]:
        assert part in diff
    assert SECRET not in listing + diff
    assert "a closed file" not in diff

    assert "To bring it back: toolcall undo 3" in cli(project, "undo")
    assert "(undone)" in cli(project, "changes")
    put(project, {"a.js": "the person's\n"})
    refused = toolcall("undo", "--root", str(project))
    assert (refused.returncode, "'a.js' has changed since" in refused.stderr) == (1, True)
    assert "`toolcall changes` lists the IDs" in refused.stderr
    assert "No change 9" in toolcall("changes", "9", "--root", str(project)).stderr
    assert sorted(os.listdir(project)) == [".env", "a.js", "b.js", "server.key"]


def test_the_commands_find_the_project_from_a_folder_in_it(project, box):
    rows = "".join(f"{number % 3}\n" for number in range(1000))
    put(project, {"src/a.csv": f"{rows}old\n{rows}", "b": "b\n", "src/lib/.git/HEAD": ""})
    shell(box, "sed 's/old/new/' src/a.csv > t; mv t src/a.csv; printf 'b\\r\\n' > b")

    def in_src(*arguments):
        return toolcall(*arguments, cwd=project / "src")

    shown = in_src("changes", "1", "--path", "a.csv")
    assert shown.stderr == f"In the project {project.resolve()}\n"
    hunk = "@@ -998,7 +998,7 @@\n 1\n 2\n 0\n-old\n+new\n 0\n 1\n 2\n"
    assert shown.stdout.endswith(f"\n\nmodified src/a.csv\n{hunk}")
    assert "modified b" not in shown.stdout
    assert "modified b\n  Only line ends changed.\n" in in_src("changes", "1").stdout
    names = in_src("changes", "1", "--name-only").stdout
    assert names.endswith("\n\nmodified b\nmodified src/a.csv\n")
    assert "No change" in toolcall("changes", cwd=project / "src/lib").stderr
    assert "'src/a.csv' is back" in in_src("undo", "--path", ".").stdout


def test_in_a_terminal_the_list_fits_the_width_and_a_long_diff_is_paged(project, box):
    shell(box, f"seq 100 > numbers # {'a long command ' * 10}")
    environment = os.environ | {"COLUMNS": "80", "LINES": "24", "PAGER": "sed s/^/paged:/"}

    def lines(*arguments):
        screen, terminal = pty.openpty()
        command, shown = [TOOLCALL, *arguments, "--root", project], b""
        with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=environment):
            os.close(terminal)
            # Linux ends a terminal's output with an error.
            with open(screen, "rb", 0) as output, contextlib.suppress(OSError):
                while piece := output.read(4096):
                    shown += piece
        return re.sub(r"\x1b\[\d+m", "", shown.decode()).splitlines()

    [_, row] = lines("changes")
    assert (len(row), row.endswith("...")) == (80, True)
    assert "paged:+100" in lines("changes", "1")


@pytest.mark.needs("composer")
def test_a_composer_change_that_the_first_release_left_unfinished_is_reported(project, box):
    format1_project(project)
    manifest = (project / "composer.json").read_bytes()
    told = str(box.call("composer", {"operation": "validate"}))
    [folder] = re.findall(r"as they were before it are in (\S+)", told)
    assert Path(folder, "composer.json").read_bytes() == manifest
    assert "cut short" not in str(box.call("composer", {"operation": "validate"}))
