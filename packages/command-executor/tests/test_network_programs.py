"""Real npm and a real dev server work in the private network, with no settings of ours."""

import json
import os
import re
import socket
import urllib.request

import pytest

from testing import npm
from testing.network import has_lan, lan, looked_up  # noqa: F401
from testing.person import eventually
from toolcall_command_executor import Command
from toolcall_command_executor.managers import PackageManagers

pytestmark = [pytest.mark.usefixtures("has_lan", "looked_up"), pytest.mark.needs("npm")]


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.lower().startswith("npm_")]:
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def mirror():
    with npm.Registry() as registry:
        registry.url = registry.url.replace("127.0.0.1", "mirror.corp.test")
        registry.publish("left")
        registry.publish("right", dependencies={"left": "*"})
        yield registry


def run(executor, *argv):
    return executor.run(PackageManagers(executor).prepare(Command(argv)).command)


def test_npm_ci_reaches_the_users_own_mirror(confined_by, project, home, mirror):
    (home / ".npmrc").write_text(f"registry={mirror.url}\naudit=false\n")
    npm.project(project, dependencies={"right": "*"})
    executor = confined_by()
    assert run(executor, "npm", "install", "--package-lock-only").ok
    outcome = run(executor, "npm", "ci")
    assert (outcome.ok, outcome.notes) == (True, ()), outcome
    assert (project / "node_modules/left/index.js").exists()


@pytest.mark.usefixtures("home")
def test_the_projects_own_files_add_no_host(confined_by, project, mirror):
    locked = {"version": "1.0.0", "resolved": f"{mirror.url}left/-/left-1.0.0.tgz"}
    packages = {"": {"dependencies": {"left": "*"}}, "node_modules/left": locked}
    files = {
        ".npmrc": f"registry={mirror.url}\naudit=false\nfetch-retries=0\n",
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": packages}),
        "composer.json": json.dumps({"repositories": [{"type": "composer", "url": mirror.url}]}),
    }
    npm.project(project, files, dependencies={"left": "*"})
    outcome = run(confined_by(), "npm", "ci")
    assert (outcome.ok, mirror.requests) == (False, [])
    assert 'allow_network = ["mirror.corp.test' in outcome.notes[0]


def receive_until(connection, text):
    received = b""
    while text not in received:
        more = connection.recv(4096)
        assert more, received
        received += more


@pytest.mark.needs("vite")
@pytest.mark.usefixtures("home")
def test_vite_reloads_in_the_persons_browser_and_a_test_reaches_it(confined_by, project):
    test = """require("node:test")("the page has its script", async () => {
        const page = await fetch(`http://localhost:${process.argv[2]}/`);
        require("node:assert").match(await page.text(), /main.js/);
    })"""
    files = {
        "index.html": '<script type="module" src="/main.js"></script>',
        "main.js": "import.meta.hot.accept(); console.log('first')",
        "page.test.cjs": test,
    }
    npm.project(project, files)
    executor = confined_by()
    with executor.start(Command(["vite"], background=True, stdin=None)) as vite:
        assert vite.wait_for("Local:", timeout=200), vite.stop()
        [published] = vite.ports()

        def browse(path):
            url = f"http://localhost:{published.host_port}{path}"
            with urllib.request.urlopen(url, timeout=120) as reply:
                return reply.read().decode()

        assert "first" in browse("/main.js")
        token = re.search(r'wsToken = "(.+?)"', browse("/@vite/client"))[1]
        handshake = (
            f"GET /?token={token} HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
            "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Protocol: vite-hmr\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
        )
        with socket.create_connection(("localhost", published.host_port), 120) as browser:
            browser.sendall(handshake.encode())
            receive_until(browser, b'"connected"')

            def saved_and_seen():
                # Vite misses a change that comes before its watcher is ready.
                (project / "main.js").write_text("import.meta.hot.accept(); console.log('second')")
                return vite.wait_for("hmr update", timeout=1)

            eventually(saved_and_seen, 120)
            receive_until(browser, b'"js-update"')
        eventually(lambda: "second" in browse("/main.js"))
        outcome = executor.run(Command(["node", "page.test.cjs", str(published.port)]))
        assert (outcome.ok, outcome.notes) == (True, ()), outcome
