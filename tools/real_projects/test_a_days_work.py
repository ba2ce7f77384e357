"""Install, test, debug, upgrade, refactor and commit, while a person works in the same folder."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from real_projects.projects import PROJECTS
from testing.person import Person, eventually, opening_task

SECRET = "Zq7xW2pLk9vB4nTc"
TASK = opening_task("true")


@contextmanager
def typing_notes(root):
    """Have the person save a file over and over, and check that no save is ever disturbed."""
    person, stop = Person(root), threading.Event()

    def type_on():
        text = ""
        while not stop.wait(0.5):
            assert not text or (root / "notes.md").read_text() == text
            text += "One more line.\n"
            person.save_by_rename("notes.md", text)

    with ThreadPoolExecutor() as pool:
        typing = pool.submit(type_on)
        try:
            yield
        finally:
            stop.set()
        typing.result()


@pytest.mark.parametrize("name", PROJECTS)
def test_a_day_in_a_public_repository(name, tmp_path, agent_in, terminal):
    project, root = PROJECTS[name], tmp_path / "project"
    project.check_out(root)
    person = Person(root)
    person.write(".env", f"API_TOKEN={SECRET}\n")
    person.git("switch", "-c", "editor")
    person.commit({".vscode/tasks.json": TASK})
    person.git("switch", "main")
    agent = agent_in(root)
    path, right, wrong = project.bug

    with typing_notes(root):
        agent.shell(project.install)
        agent.shell(project.test)
        job = agent.call("shell_job", action="start", command="tail -f /dev/null")

        # The person switches branches, makes a worktree, runs the manager, and commits a bug.
        person.git("switch", "editor")
        person.git("worktree", "add", "-b", "other", tmp_path / "other")
        terminal(root, project.install)
        person.commit({path: (root / path).read_text().replace(right, wrong)})

        agent.shell(project.test, fails=True)
        assert wrong.strip() in agent.git("show")
        agent.git("switch -c fix")
        agent.replace(path, wrong, right)
        agent.shell(project.test)
        agent.shell(project.upgrade)
        assert SECRET not in agent.shell("cat .env")["stdout"]

    # A bad formatter and a careless script are taken back, and the fix stays.
    fixed = terminal(root, "git diff; git status --porcelain")
    for command in (project.reformat, "git clean -fdx .env notes.md; rm -r test*"):
        change = agent.shell(command)["changes"]
        assert terminal(root, "git diff; git status --porcelain") != fixed
        agent.call("file_undo", change=change["id"])
        assert terminal(root, "git diff; git status --porcelain") == fixed

    agent.git("commit -am 'Fix the bug'")
    agent.call("shell_job", action="stop", job_id=job["job_id"])
    assert terminal(root, "git log -1 --format=%an:%s") == "Person:Fix the bug\n"
    assert terminal(root, "git status --porcelain --untracked-files=no") == ""
    assert "blocked-" not in terminal(root, "git status --porcelain --ignored -uall")
    assert (root / ".vscode/tasks.json").read_text() == TASK
    assert (root / ".env").read_text() == f"API_TOKEN={SECRET}\n"
    terminal(root, f"git fsck --connectivity-only && {project.install} && {project.test}")


SCAFFOLDS = {
    "Vite": (
        "npm create --yes vite@9 . -- --template react && npm install",
        "src/App.jsx",
        "/src/App.jsx",
    ),
    "Next.js": (
        "npx --yes create-next-app@16 . --js --app --empty --use-npm --yes",
        "app/page.js",
        "/",
    ),
}


@pytest.mark.parametrize("name", SCAFFOLDS)
def test_a_new_app_is_scaffolded_served_built_and_committed(name, tmp_path, agent_in, terminal):
    scaffold, source, page = SCAFFOLDS[name]
    (root := tmp_path / "site").mkdir()
    agent = agent_in(root)
    agent.shell(scaffold)
    start = {"command": "run dev", "wait_for": "ready in", "wait_seconds": 120}
    job = agent.call("npm_job", action="start", **start)
    [port] = job["ports"]

    def browse():
        address = f"http://localhost:{port['host_port']}{page}"
        return build_opener(ProxyHandler({})).open(address, timeout=300).read().decode()

    # The person's browser and the agent's next call both see each other's edits.
    Person(root).write(source, "export default function Page() { return <p>First draft</p> }\n")
    eventually(lambda: "First draft" in browse())
    agent.replace(source, "First draft", "Second draft")
    eventually(lambda: "Second draft" in browse())
    assert "Second draft" in agent.shell(f"curl -s localhost:{port['port']}{page}")["stdout"]
    agent.call("npm_job", action="stop", job_id=job["job_id"])

    assert agent.call("npm_tool", command="run build", timeout=900)["success"]
    if not (root / ".git").exists():
        agent.git("init")
    agent.git("add .")
    agent.git("commit -m 'Draft the page'")
    assert terminal(root, "git status --porcelain") == ""
    terminal(root, "npm ci && npm run build")
