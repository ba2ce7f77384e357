"""Do, in a scratch clone of HEAD, all that a user or a release does. Nothing leaves the machine."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

from testing.readme import blocks

from .building import run, tool
from .workspace import git, packages

# In the order of a first release: each after the packages that it needs.
RELEASES = {
    "toolcall-spi": "0.2.0",
    "safe-path": "0.3.1",
    "command-executor": "0.4.0",
    "file-tool": "1.2.3",
    "shell-tool": "0.5.0",
    "git-tool": "0.6.0",
}

THIRD_PARTY = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "my-package"
version = "1"
"""


def output(*command, **options):
    return subprocess.check_output([*map(str, command)], text=True, **options)


def new_venv(path):
    tool("venv", path)
    return path / "bin"


def installed(bin_folder):
    listing = json.loads(output(bin_folder / "pip", "list", "--format=json"))
    return {p["name"]: p["version"] for p in listing if p["name"].startswith("toolcall")}


def install_as_a_user(scratch):
    first_command = blocks("README.md", "sh")[0].strip()
    assert '"ok":true' in output("bash", "-c", first_command)

    from_git = new_venv(scratch / "from-git")
    run(from_git / "pip", "install", "--quiet", f"git+{Path.cwd().as_uri()}")
    for folder in (from_git, Path(".venv/bin")):
        assert installed(folder).keys() >= {package.name for package in packages()}

    one_tool = new_venv(scratch / "one-tool")
    folders = ("toolcall-spi", "safe-path", "file-tool")
    urls = [f"git+{Path.cwd().as_uri()}#subdirectory=packages/{folder}" for folder in folders]
    run(one_tool / "pip", "install", "--quiet", *urls)
    assert len(installed(one_tool)) == len(folders)

    # The guide for tool authors, followed to the letter.
    guide, plugin = "packages/toolcall-spi/README.md", scratch / "plugin"
    plugin.mkdir()
    (plugin / "pyproject.toml").write_text(THIRD_PARTY + blocks(guide, "toml")[0])
    (plugin / "my_package.py").write_text(blocks(guide)[-1])
    run(from_git / "pip", "install", "--quiet", plugin, "pytest")
    run(from_git / "pytest", "-q", "my_package.py", cwd=plugin)
    assert "count_files" in output(from_git / "toolcall", "list", cwd=plugin)


def set_up_a_host_without_a_clone(scratch):
    """Run the README's `uvx` line, and then the command that it tells a host to run."""
    [line] = [block for block in blocks("README.md", "sh") if block.startswith("uvx ")]
    line = line.replace("URL", Path.cwd().as_uri()).replace("claude-code", "cursor")
    (project := scratch / "project").mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = output("sh", "-c", line, cwd=project, env=os.environ | {"PATH": path})
    server = json.loads(printed)["mcpServers"]["toolcall"]
    client = {"name": "rehearsal", "version": "1"}
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}
    # A host has no variables but these, and starts the server in another folder.
    env = {"HOME": os.environ["HOME"], **server["env"]}
    command = [server["command"], *server["args"]]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, cwd="/", env=env, text=True, **pipes) as process:
        print(json.dumps(request), file=process.stdin, flush=True)
        assert str(project) in json.loads(process.stdout.readline())["result"]["instructions"]


@contextmanager
def index(folder):
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "pypiserver", "run", "-i", "127.0.0.1", "-p", str(port)]
    command += ["-a", ".", "-P", ".", "--disable-fallback", folder]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/"
        finally:
            server.terminate()


def release(scratch):
    with index(scratch / "index") as url:
        os.environ["UV_INDEX"] = url + "simple/"
        for folder, version in RELEASES.items():
            tool("nox", "-r", "-s", "release", "--", folder, version)
            tool("nox", "-r", "-s", "build_tag", "--", f"{folder}-v{version}")
            files = sorted(Path("dist").glob("*-*"))
            assert len(files) == 2, files
            tool("twine", "upload", "--repository-url", url, "-u", "-", "-p", "-", *files)

        names = {package.folder: package.name for package in packages()}
        for folder, version in RELEASES.items():
            venv = new_venv(scratch / f"by-name-{folder}")
            extra = f"--extra-index-url={url}simple/"
            run(venv / "pip", "install", "--quiet", extra, f"{names[folder]}=={version}")
            assert installed(venv).items() <= {names[f]: v for f, v in RELEASES.items()}.items()
            print("Installed by name:", installed(venv))


def main():
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        git("clone", "--no-tags", ".", scratch / "clone")
        with chdir(scratch / "clone"):
            git("remote", "remove", "origin")
            git("checkout", "-B", "main")
            git("config", "user.name", "Rehearsal")
            git("config", "user.email", "rehearsal@example.invalid")
            install_as_a_user(scratch)
            set_up_a_host_without_a_clone(scratch)
            release(scratch)
    print("The rehearsal passed.")


if __name__ == "__main__":
    main()
