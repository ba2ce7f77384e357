"""Project code reaches the ports that its own Compose stack publishes, and no other."""

import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from docker_engine import IMAGE
from testing.docker import engine, engine_host  # noqa: F401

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


@pytest.mark.needs("bwrap", "busybox", "nsenter")
def test_a_program_reaches_the_stack_that_the_user_started(tmp_path, engine, engine_host):  # noqa: F811
    pid_file = Path(engine_host.removeprefix("unix://")).with_name("pid")
    if not pid_file.exists():
        pytest.skip("a borrowed engine publishes on the machine's own network")
    root = tmp_path / f"ports{uuid.uuid4().hex[:10]}"
    root.mkdir()
    (root / "compose.yaml").write_text(COMPOSE)
    (root / "index.html").write_text("CANARY\n")
    # The engine's network namespace stands in for the machine's.
    argv = [
        "nsenter",
        f"--net=/proc/{int(pid_file.read_text())}/ns/net",
        sys.executable,
        "-c",
        SESSION,
    ]
    try:
        done = subprocess.run(argv, cwd=root, capture_output=True, text=True)
    finally:
        engine("compose", "--project-name", root.name, "down", check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["stack\n", "", "stack\n", ""]
