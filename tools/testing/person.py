"""What a person does in a project while an agent works there, and what a hostile script tries."""

import json
import os
import shlex
import stat
import subprocess
import time
from pathlib import Path

# No test ever runs this. A guard has done its work when no file that the host reads still has it.
PLANTED = "planted-program"
_SETTINGS = (
    "user.name=Person",
    "user.email=person@example.invalid",
    "protocol.file.allow=always",
    "maintenance.auto=false",  # It would go on writing after git has returned.
)
# Not /dev/null itself, which git as root would replace with a file when it saves a setting.
NO_GIT_SETTINGS = {"GIT_CONFIG_GLOBAL": f"{os.devnull}/none", "GIT_CONFIG_NOSYSTEM": "1"}
_GIT = ("git", *(word for setting in _SETTINGS for word in ("-c", setting)))


def servers(*commands):
    """Return the text of an `.mcp.json` with one server for each command."""
    table = {command: {"command": command} for command in commands}
    return json.dumps({"mcpServers": table}, indent=2) + "\n"


def opening_task(command):
    """Return the text of a `tasks.json` with a task that runs when the folder is opened."""
    task = {"label": "start", "command": command, "runOptions": {"runOn": "folderOpen"}}
    return json.dumps({"version": "2.0.0", "tasks": [task]}, indent=2) + "\n"


def eventually(condition, seconds=60):
    """Wait for something that another thread or process does, and fail if it never happens."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen."
        time.sleep(0.01)


def contents(folder):
    """Map each path beneath a folder to its bytes and permissions, or to a link's target."""
    found = {}
    for path in Path(folder).rglob("*"):
        mode = path.lstat().st_mode
        if not stat.S_ISDIR(mode):
            data = os.readlink(path) if stat.S_ISLNK(mode) else path.read_bytes()
            found[str(path.relative_to(folder))] = data, mode
    return found


def live_files_with(text, folder):
    """Return the files that hold a text, but for those that were set aside."""
    return sorted(
        name
        for name, (data, _) in contents(folder).items()
        if ".blocked-" not in name and text.encode() in os.fsencode(data)
    )


class Person:
    """Uses git and an editor in a folder, outside any sandbox."""

    def __init__(self, root):
        self.root = Path(root)

    def git(self, *args, cwd="."):
        env = {**os.environ, **NO_GIT_SETTINGS}
        command = [*_GIT, *map(str, args)]
        done = subprocess.run(
            command, cwd=self.root / cwd, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files, cwd="."):
        for name, text in files.items():
            self.write(f"{cwd}/{name}", text)
        self.git("add", "--force", *files, cwd=cwd)
        self.git("commit", "-q", "--no-verify", "-m", "Work", cwd=cwd)

    def write(self, name, text):
        """Write a file in place, as VS Code does. A script is made executable."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            # The mode comes first, so that a guard never meets the script without it.
            if text.startswith("#!"):
                os.fchmod(file.fileno(), 0o755)
            file.write(text)
        return path

    def save_by_rename(self, name, text):
        """Replace a file as `sed -i` does."""
        self.write(f"{name}.new", text).replace(self.root / name)

    def save_with_backup(self, name, text):
        """Replace a file as Vim does."""
        backup = (self.root / name).rename(self.root / f"{name}~")
        self.write(name, text)
        backup.unlink()

    def start_project(self, more_files=()):
        """Make a repository with protected files, and a branch `tools` that changes them."""
        self.git("init", "-q", "-b", "main")
        self.commit(
            {
                ".gitignore": ".wt\n.idea\n.claude\nnode_modules\n",
                ".mcp.json": servers("main-server"),
                ".husky/pre-commit": "true\n",
                "src/app.js": "main\n",
                **dict(more_files),
            }
        )
        self.git("switch", "-q", "-c", "tools")
        self.commit(
            {
                ".mcp.json": servers("tools-server"),
                ".husky/pre-commit": "true tools\n",
                ".vscode/tasks.json": opening_task("tools-task"),
                "apps/web/.envrc": "use node\n",
                "lefthook.yml": "pre-commit: {jobs: [{run: 'true'}]}\n",
            }
        )
        self.git("switch", "-q", "main")
        return self


class Program:
    """A program that stays running in the project, and runs each script that a test hands it.

    Start `LOOP` as a job, a call or a container's command, in the project's folder.
    """

    LOOP = (
        "touch node_modules/ready; until [ -e node_modules/stop ]; do "
        "if [ -e node_modules/go ]; then sh node_modules/go >node_modules/out 2>&1; "
        "rm node_modules/go; fi; sleep 0.02; done"
    )

    def __init__(self, root):
        self._folder = Path(root, "node_modules")
        self._folder.mkdir(exist_ok=True)

    def wait_until_ready(self):
        eventually((self._folder / "ready").exists)

    def run(self, script):
        """Have the program run a script, and return what that printed."""
        (self._folder / "next").write_text(script)
        (self._folder / "next").rename(self._folder / "go")
        eventually(lambda: not (self._folder / "go").exists())
        return (self._folder / "out").read_text()

    def write(self, name, text):
        return self.run(put(name, text))

    def stop(self):
        (self._folder / "stop").touch()


def put(name, text):
    """Return the shell command that writes a file."""
    return f"mkdir -p {os.path.dirname(name) or '.'}; printf %s {shlex.quote(text)} > {name}"
