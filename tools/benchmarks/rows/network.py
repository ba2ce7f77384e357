"""Installing and downloading through the private network."""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from unittest import mock

import psutil
import trees
from harness import OURS, Row
from rows.commands import install_srt

from toolcall_spi import Toolbox

# A process of its own, so that it does not compete with the gateway for the interpreter.
SERVER = """
import socket
megabyte = bytes(1_000_000)
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    while True:
        with server.accept()[0] as client:
            count = int(client.recv(65536).split()[1].rpartition(b"/")[2])
            head = b"HTTP/1.1 200 OK\\r\\nConnection: close\\r\\nContent-Length: %d\\r\\n\\r\\n"
            client.sendall(head % (count * len(megabyte)))
            for _ in range(count):
                client.sendall(megabyte)
"""
CURL = "curl -sSf --noproxy '' -o /dev/null -w '%{size_download}'"
HOST = "download.test"


def rows(work):
    yield from install_rows(work)
    yield from download_rows(work)


def shell(box, command):
    result = box.call("shell", {"command": command})
    assert result["exit_code"] == 0, result
    return result["stdout"]


def bare(argv, folder):
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=True).stdout


def with_addresses(project):
    """Have the lock file say where each package is, as it does unless npm is set to omit that."""
    registry = bare(["npm", "config", "get", "registry"], project).strip().rstrip("/")
    lock = json.loads((project / "package-lock.json").read_text())
    for path, package in [*lock["packages"].items()][1:]:
        name = path.rpartition("node_modules/")[2]
        file = f"{name.rpartition('/')[2]}-{package['version']}.tgz"
        package.setdefault("resolved", f"{registry}/{name}/-/{file}")
    (project / "package-lock.json").write_text(json.dumps(lock))
    return project


def install_rows(work):
    ours, theirs = (with_addresses(trees.copy("5k", work / name)) for name in ("ours", "theirs"))
    # Each run has an empty cache, so that it fetches every package from the user's registry.
    install, numbers = "npm ci --no-audit --no-fund --no-update-notifier --cache", itertools.count()
    with Toolbox.for_project(ours) as box:
        yield Row(
            "`npm ci` with an empty cache, 5k",
            {
                OURS: lambda: shell(box, f'{install} "$TMPDIR/{next(numbers)}"'),
                "bare npm": lambda: bare([*install.split(), work / str(next(numbers))], theirs),
            },
            targets={"bare npm": 1 / 1.15},
            answer=lambda name, stdout: stdout.partition(" in ")[0].strip(),
            rounds=3,
            pause=0.3,
        )


def download_rows(work):
    (project := work / "empty").mkdir()
    srt = install_srt(work / "srt", ["127.0.0.1"])
    settings = {"project": {"allow_network": [HOST]}}
    with file_server() as port, Toolbox.for_project(project, settings) as box:

        def download(megabytes):
            return shell(box, f"{CURL} {HOST}:{port}/{megabytes}")

        through_srt = [*srt, "-c", f"{CURL} 127.0.0.1:{port}/500"]
        yield Row(
            "Download 500 MB from an allowed host",
            {OURS: lambda: download(500), "srt": lambda: bare(through_srt, project)},
            targets={"srt": 1},
            rounds=3,
            pause=0.3,
        )

        def peak(megabytes):
            host, sizes = psutil.Process(), []
            with ThreadPoolExecutor(1) as pool:
                before, downloading = host.memory_info().rss, pool.submit(download, megabytes)
                while not wait([downloading], 0.005).done:
                    sizes.append(host.memory_info().rss - before)
            downloading.result()
            return max(1, *(size / 2**20 for size in sizes))

        yield Row(
            "Memory that the host gains during that download",
            {OURS: lambda: peak(500), "the stated bound": lambda: 10},
            targets={"the stated bound": 1},
            answer=lambda name, result: None,
            cost=float,
            unit="MiB",
        )


@contextlib.contextmanager
def file_server():
    """Serve any number of megabytes on loopback, also under the name `HOST`, and give the port."""
    real = socket.getaddrinfo

    def look_up(host, *arguments, **options):
        return real("127.0.0.1" if host == HOST else host, *arguments, **options)

    with (
        subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE) as server,
        mock.patch("socket.getaddrinfo", look_up),
        mock.patch.dict(os.environ, no_proxy=f"{HOST},127.0.0.1"),
    ):
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()
