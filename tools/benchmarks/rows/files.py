"""Read, search and glob, through `Toolbox.call` with the path policy, masking and .gitignore on."""

import os
import shutil
import subprocess
from unittest import mock

from deepagents.backends import FilesystemBackend
from harness import OURS, Row
from langchain_community.tools.file_management import FileSearchTool

from toolcall_spi import Toolbox

TOOLS = ["file_read", "file_search", "file_list"]
SOURCE = "".join(f"def function_{n:02}(value): return value + {n:02}  # plain\n" for n in range(84))
GITIGNORE = "__pycache__/\n*.py[cod]\n*.log\n.venv/\n/dist\nnode_modules/\n.DS_Store\n*.egg-info/\n"
NEEDLE = "needle_in_the_tree"


def rows(work):
    yield from read_rows(work / "read")
    yield from tree_rows(work / "tree")


def read_rows(root):
    paths = [f"src/app/core/module_{n}.py" for n in range(100)]
    (root / "src/app/core").mkdir(parents=True)
    for path in paths:
        (root / path).write_text(SOURCE)
    box = Toolbox.for_project(root, only=TOOLS)
    peer = FilesystemBackend(root_dir=root, virtual_mode=True)

    def texts(name, result):
        if name == OURS:
            result = [item["content"] for item in result["files"]]
        elif name == "deepagents":
            result = [item.file_data["content"] for item in result]
        return [text.rstrip("\n") for text in result]

    for name, some in (("Read 4 kB at depth 4", paths[:1]), ("Read 100 files", paths)):
        contenders = {
            OURS: lambda some=some: box.call("file_read", {"paths": some}),
            "deepagents": lambda some=some: [peer.read(f"/{path}") for path in some],
            "dir_fd walk": lambda some=some: [walk_and_read(root, path) for path in some],
        }
        yield Row(name, contenders, {"deepagents": 2}, texts)


def walk_and_read(root, path):
    fd = os.open(root, os.O_RDONLY)
    for name in path.split("/"):
        parent, fd = fd, os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=fd)
        os.close(parent)
    try:
        return os.read(fd, 65536).decode()
    finally:
        os.close(fd)


def tree_rows(root):
    for n in range(20_000):
        folder = root / f"package_{n // 1000}" / f"part_{n // 20 % 50}"
        folder.mkdir(parents=True, exist_ok=True)
        hit = f"{NEEDLE} = {n}\n" if n % 99 == 1 and n < 19_999 else ""
        (folder / f"file_{n}.{'py' if n % 20 else 'md'}").write_text(SOURCE + hit)
    (root / ".gitignore").write_text(GITIGNORE)
    box = Toolbox.for_project(root, only=TOOLS)
    peer = FilesystemBackend(root_dir=root, virtual_mode=True)

    def without_ripgrep():
        with mock.patch.object(peer, "_ripgrep_search", return_value=(None, False)):
            return peer.grep(NEEDLE)

    def hits(name, result):
        if name == "ripgrep":
            return sorted(tuple(line[2:].split(":")[:2]) for line in result.splitlines())
        matches = result["matches"] if name == OURS else result.matches
        return sorted((match["path"].lstrip("/"), str(match["line"])) for match in matches)

    contenders = {
        OURS: lambda: box.call("file_search", {"pattern": NEEDLE, "limit": 1000}),
        "deepagents without ripgrep": without_ripgrep,
    }
    targets = {"deepagents without ripgrep": 5}
    if shutil.which("rg"):
        argv = ["rg", "--line-number", "--fixed-strings", NEEDLE, "."]
        contenders["deepagents with ripgrep"] = lambda: peer.grep(NEEDLE)
        contenders["ripgrep"] = lambda: subprocess.check_output(argv, cwd=root, text=True)
        targets["ripgrep"] = 1 / 1.5
    yield Row("Search 20,000 files, 202 hits", contenders, targets, hits, rounds=5)

    def names(name, result):
        if name == OURS:
            return sorted(entry["path"] for entry in result["entries"])
        return sorted(result.splitlines() if name.startswith("LangChain") else result)

    langchain = FileSearchTool(root_dir=str(root))
    # The peer gives names only, as we do in a listing this long. Sizes cost a system call each.
    for name, sizes in (("Glob, 19,000 hits", {}), ("The same, asking for sizes", {"sizes": True})):
        args = {"pattern": "**/*.py", "limit": 20_000, **sizes}
        contenders = {
            OURS: lambda args=args: box.call("file_list", args),
            "LangChain, names only": lambda: langchain.invoke({"pattern": "*.py"}),
            "scandir": lambda sizes=sizes: scan(str(root), "", bool(sizes)),
        }
        targets = {} if sizes else {"LangChain, names only": 2}
        yield Row(name, contenders, targets, names, rounds=9)


def scan(folder, prefix, sizes):
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                found += scan(entry.path, f"{prefix}{entry.name}/", sizes)
            elif entry.name.endswith(".py") and (not sizes or entry.stat().st_size):
                found.append(prefix + entry.name)
    return found
