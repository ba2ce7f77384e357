"""Project code reaches the ports that its own Compose stack publishes, and no other."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from docker_engine import IMAGE
from testing.canary import sandbox  # noqa: F401
from testing.docker import engine, engine_host  # noqa: F401
from testing.network import as_ordinary_user

COMPOSE = f"""\
services:
  web:
    image: {IMAGE}
    init: true
    command: sh -c 'echo stack > /tmp/index.html; httpd -f -h /tmp'
    healthcheck: {{test: [CMD, wget, -qO-, localhost], interval: 100ms}}
    ports: ["28601:80", "127.0.0.2:28602:80"]
"""
# The user starts the stack, and docker_tool is never called. Port 28602 of the loopback is
# another program's, and so is 28601 once the stack is down.
SESSION = """
import http.server, json, subprocess, threading, time
from toolcall_spi import Toolbox

def serve(port):
    server = http.server.HTTPServer(("127.0.0.1", port), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

def fetch(port):
    command = f"busybox wget -qO- http://localhost:{port}/index.html"
    return box.call("shell", {"command": command})["stdout"]

def compose(*args):
    subprocess.run(["docker", "compose", *args], check=True, capture_output=True)

def eventually(port, wanted):
    deadline = time.monotonic() + 30
    while (text := fetch(port)) != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    return text

serve(28602)
compose("up", "--detach", "--wait")
with Toolbox.for_project(".") as box:
    seen = [fetch(28601), fetch(28602)]
    compose("down")
    compose("up", "--detach", "--wait")
    seen.append(eventually(28601, "stack\\n"))
    compose("down")
    serve(28601)
    seen.append(eventually(28601, ""))
print(json.dumps(seen))
"""
AGENT = """
import sys
from toolcall_spi import Toolbox

with Toolbox.for_project(sys.argv[1], {"project": {"sandbox": sys.argv[2]}}) as box:
    box.call("docker_tool", {"action": "compose_up", "wait": True})
    result = box.call("shell", {"command": "node stack.test.js"})
    assert (result["exit_code"], result.get("notes")) == (0, None), result
"""
NODE_TEST = """require("node:test")("the service answers", async () => {
    const reply = await fetch("http://localhost:28601/");
    require("node:assert").equal(await reply.text(), "stack\\n");
})"""


@pytest.fixture
def on_the_engines_machine(engine_host):  # noqa: F811
    """The start of an argv. The engine's network namespace stands in for the machine's."""
    pid_file = Path(engine_host.removeprefix("unix://")).with_name("pid")
    if not pid_file.exists():
        pytest.skip("a borrowed engine publishes on the machine's own network")
    return ["nsenter", f"--net=/proc/{int(pid_file.read_text())}/ns/net"]


@pytest.fixture
def root(tmp_path, engine):  # noqa: F811
    root = tmp_path / f"ports{uuid.uuid4().hex[:10]}"
    root.mkdir()
    (root / "compose.yaml").write_text(COMPOSE)
    yield root
    engine("compose", "--project-name", root.name, "down", check=False)


@pytest.mark.needs("bwrap", "busybox", "nsenter")
def test_a_program_reaches_the_stack_that_the_user_started(on_the_engines_machine, root):
    (root / "index.html").write_text("CANARY\n")
    argv = [*on_the_engines_machine, sys.executable, "-c", SESSION]
    done = subprocess.run(argv, cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["stack\n", "", "stack\n", ""]


@pytest.mark.needs("bwrap", "node", "nsenter", "setpriv")
@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_a_test_reaches_the_stack_that_the_agent_started(
    on_the_engines_machine,
    root,
    engine_host,  # noqa: F811
    sandbox,  # noqa: F811
    user,
):
    (root / "stack.test.js").write_text(NODE_TEST)
    engine_socket = engine_host.removeprefix("unix://")
    as_user = as_ordinary_user(root.parent, engine_socket) if user == "ordinary" else []
    argv = [*on_the_engines_machine, *as_user, sys.executable, "-c", AGENT, root, sandbox]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
