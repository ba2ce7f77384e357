"""No secret of a generated project appears in any tool's result."""

import base64
import json
import random
import re
import string
import subprocess
from urllib.parse import quote

import pytest

from testing.cli import toolcall
from testing.plugin import fault_rounds
from toolcall_safe_path.masking import MASK
from toolcall_spi import Toolbox, ToolError, render

pytestmark = [pytest.mark.needs("git", "npm", "composer"), pytest.mark.faults]

ALPHANUMERIC = string.ascii_letters + string.digits
KEYS = ["DB_PASSWORD", "API_KEY", "JWT_SECRET", "accessToken", "SMTP_PASS", "CLIENT_SECRET"]
PRINTERS = [
    str,
    json.dumps,
    repr,
    lambda value: f"db://app:{quote(value, safe='')}@db",
    lambda value: json.dumps({"message": json.dumps(value).replace("/", "\\/")}),
]
FRAGMENT = 7


class Project:
    """A repository with secrets of many kinds in many places, also in its earlier commit."""

    def __init__(self, path, seed):
        self.path, self.chance, self.secrets = path, random.Random(seed), []
        self.files = {}
        path.mkdir()
        self.git("init", "-q")
        self.put(".env", self.env(self.values(2)))
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")
        values = self.values(4)
        self.put(".env", self.env(values))
        self.put("apps/web/.env.local", self.env(self.values(2)))
        self.put(".npmrc", f"fund=false\n//registry.test/:_authToken={self.token(24)}\n")
        self.put(".yarnrc.yml", f'npmAuthToken: "{self.token(24)}"\n')
        self.put("auth.json", json.dumps({"bearer": {"repo.test": self.values(1)[0]}}))
        server = {"command": "true", "env": {"API_KEY": self.values(1)[0]}}
        self.put(".mcp.json", json.dumps({"mcpServers": {"a": server}}, indent=2))
        self.put(
            "compose.yaml", f"services:\n  r:\n    command: r --requirepass {self.token(20)}\n"
        )
        self.put("deploy.pem", self.key())
        self.put("src/keys.js", f"const gh = 'ghp_{self.token(36)}', k = {json.dumps(self.key())};")
        lines = [f"line {self.chance.choice(PRINTERS)(value)} end" for value in values * 60]
        self.put("app.log", "\n".join(lines))
        scripts = {"dump": "cat .env auth.json app.log src/keys.js; exit 1"}
        self.put("package.json", json.dumps({"name": "shop", "scripts": scripts}))
        config = {"github-oauth": {"github.com": self.token(40)}}
        self.put("composer.json", json.dumps({"scripts": scripts, "config": config}, indent=4))

    def git(self, *words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@a.test"]
        subprocess.run(["git", *identity, *words], cwd=self.path, check=True)

    def put(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)
        self.files[name] = text

    def token(self, length, alphabet=ALPHANUMERIC):
        self.secrets.append("".join(self.chance.choices(alphabet, k=length - 1)) + "7")
        return self.secrets[-1]

    def values(self, count):
        alphabets = [ALPHANUMERIC, "0123456789abcdef", ALPHANUMERIC + '!#$%&*+/<=>?@^_~"\\ ']
        lengths = self.chance.choices(range(12, 48), k=count)
        return [self.token(length, self.chance.choice(alphabets)) for length in lengths]

    def env(self, values):
        layouts = ["{}='{}'", "export {}='{}' # live", "{} = '{}'", "# {}='{}'"]
        keys = self.chance.sample(KEYS, len(values))
        lines = [self.chance.choice(layouts).format(*p) for p in zip(keys, values, strict=True)]
        return self.chance.choice(["\n", "\r\n"]).join(["DB_HOST=db", *lines])

    def key(self):
        lines = base64.encodebytes(self.chance.randbytes(200)).decode().split()
        self.secrets += lines
        begin, end = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))
        return "\n".join([begin, *lines, end, ""])

    def calls(self):
        for path in self.files:
            yield "file_read", {"paths": [path]}
            yield "file_read", {"paths": [path], "encoding": "base64"}
            yield "file_read", {"paths": [path], "offset": 2, "column": self.chance.randint(1, 30)}
            for old in ("=", "DB_HOST=db", "DB_HOST = db", "line  ", "const gh"):
                edits = [{"old": old, "new": f"{old} ", "replace_all": True}]
                yield "file_edit", {"path": path, "edits": edits, "dry_run": True}
        for pattern in (".", "=", "[A-Z]\\d"):
            search = {"pattern": pattern, "regex": True, "context": 2, "limit": 1000}
            yield "file_search", search | {"include_ignored": True}
        yield "composer_json_read", {}
        yield "composer", {"operation": "run_script", "script": "dump"}
        yield "npm_tool", {"command": "run dump"}
        every = " ".join(self.files)
        yield (
            "shell",
            {"command": f"grep -H . {every}; tail -qn 2 deploy.pem .env; cut -c1-28 .env"},
        )
        yield "shell", {"command": f"for n in $(seq 20); do cat {every}; done"}
        for number in range(1, 4):
            yield (
                "file_read",
                {"paths": [f"output:{number}"], "offset": self.chance.randint(1, 200)},
            )
        yield "shell_job", {"action": "start", "command": f"cat {every}", "wait_for": "require"}
        yield "git", {"command": "add -A"}
        for command in (
            "diff --cached",
            "log -p",
            "show HEAD:.env",
            "grep -n . HEAD",
            "blame .env",
        ):
            yield "git", {"command": command}
        yield "shell", {"command": "echo > .env; rm deploy.pem; sed -i s/end/END/ app.log"}
        yield "file_read", {"paths": ["app.log"]}


def answer(box, name, arguments):
    """Return all that a program or a model could see of a call."""
    try:
        result = box.call(name, arguments)
    except ToolError as error:
        return str(error)
    files = result.get("files", []) if arguments.get("encoding") == "base64" else []
    decoded = [base64.b64decode(file.get("content", "")).decode() for file in files]
    return "\n".join([str(result), render(result), *decoded])


@pytest.mark.parametrize("seed", range(fault_rounds(2)))
def test_no_part_of_a_secret_is_in_any_result(tmp_path, seed):
    project = Project(tmp_path / "shop", seed)
    runs = [run for secret in project.secrets for run in re.findall(r"[A-Za-z0-9]+", secret)]
    parts = {run[n : n + FRAGMENT] for run in runs for n in range(len(run) - FRAGMENT + 1)}
    leak = re.compile("|".join(parts))
    masking_tools = set()
    with Toolbox.for_project(project.path) as box:
        for name, arguments in project.calls():
            text = answer(box, name, arguments)
            found = leak.search(text)
            assert not found, (name, arguments, text[max(0, found.start() - 80) : found.end() + 80])
            masking_tools.update([name] * (MASK in text))
        last = box.call("shell", {"command": "touch done"})["changes"]["id"] - 1
    # A call that only failed would pass without showing anything.
    assert masking_tools == {name for name, _ in project.calls()}
    diff = toolcall("changes", last, "--root", project.path).stdout
    assert MASK in diff
    assert not leak.search(diff)
