"""Read, list and search on real trees: the time of spaced calls, and the tokens of the results."""

import json
import subprocess

import trees
from deepagents.backends import FilesystemBackend
from harness import OURS, Row
from tokenizers import Tokenizer

from toolcall_spi import Toolbox, render

SOURCE = "django/views/static.py"


def rows(work):
    for size in trees.SIZES:
        root = trees.built(size)
        with Toolbox.for_project(root, read_only=True) as box:
            yield read_row(box, root, size)
            if size == "5k":
                yield from search_rows(box, root)
                yield from token_rows(box, root)
    with Toolbox.for_project(work) as box:
        yield definitions_row(box)


def read_row(box, root, size):
    path = SOURCE if size == "5k" else f"packages/p0/{SOURCE}"
    peer = FilesystemBackend(root_dir=root, virtual_mode=True)
    return Row(
        f"Read 4 kB after a pause, {size}",
        {
            OURS: lambda: box.call("file_read", {"paths": [path]})["files"][0]["content"],
            "deepagents": lambda: peer.read(f"/{path}").file_data["content"],
            "a bare read": (root / path).read_text,
        },
        {"deepagents": 2},
        answer=lambda name, text: text.rstrip("\n"),
        pause=0.3,
    )


def ripgrep(root, *args):
    argv = ["rg", "--hidden", "--glob=!.git", *args]
    return subprocess.check_output(argv, cwd=root, stdin=subprocess.DEVNULL, text=True)


def search_rows(box, root):
    def places(name, result):
        if name == OURS:
            return sorted((match["path"], str(match["line"])) for match in result["matches"])
        return sorted(tuple(line.split(":")[:2]) for line in result.splitlines())

    for kind, pattern in (("a word", "get_user_model"), ("a regex", r"class \w+Storage\(")):
        args = {"pattern": pattern, "regex": kind == "a regex", "limit": 1000}
        contenders = {
            OURS: lambda args=args: box.call("file_search", args),
            "ripgrep": lambda pattern=pattern: ripgrep(root, "-n", pattern),
        }
        yield Row(f"Search for {kind}, 5k", contenders, answer=places, rounds=7, pause=0.3)


def token_rows(box, root):
    """Count with GPT-2's tokenizer, since those of today's models are not all published."""
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2").compile()
    listing = ["find", "django/db", "-mindepth", "1", "-type", "d", "-printf", "%p/\\n"]
    cases = {
        "a read": ("file_read", {"paths": [SOURCE]}, lambda: (root / SOURCE).read_text()),
        "a listing": (
            "file_list",
            {"path": "django/db"},
            lambda: subprocess.check_output([*listing, "-o", "-print"], cwd=root, text=True),
        ),
        "a search": (
            "file_search",
            {"pattern": "get_user_model", "limit": 1000},
            lambda: ripgrep(root, "-n", "get_user_model"),
        ),
    }
    for name, (tool, args, plain) in cases.items():
        yield Row(
            f"Tokens of {name}",
            {OURS: lambda tool=tool, args=args: render(box.call(tool, args)), "plain text": plain},
            {"plain text": 1 / 1.1},
            # No line may be missing, though a result may add a heading or a note.
            answer=lambda name, text, plain=plain: {*plain().splitlines()} - {*text.splitlines()},
            cost=lambda text: len(tokenizer.encode(text).ids),
            unit="tokens",
        )


def definitions_row(box):
    sent = [
        {"name": d.name, "description": d.description, "parameters": d.parameters}
        for d in box.definitions()
    ]
    return Row(
        f"Definitions of all {len(sent)} tools, as compact JSON",
        {OURS: lambda: len(json.dumps(sent, separators=(",", ":"))), "the bound": lambda: 16_000},
        {"the bound": 1},
        answer=lambda name, size: None,
        cost=float,
        unit="characters",
    )
